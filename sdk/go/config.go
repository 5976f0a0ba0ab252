package holdfast

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Config configures a [Client]. Only URL and Token are required.
type Config struct {
	// URL is the gateway's address, as ws://host:port or wss://host.
	URL string
	// Token is asked for every login, and again before a token expires. After an error the client tries again later,
	// unless the error is [Permanent].
	Token TokenFunc
	// DeviceID names this device. A login replaces the same user's earlier connection from the same device. Empty: each
	// connection is its own device.
	DeviceID string
	// LoginExtra is passed to the application's authenticate hook.
	LoginExtra []byte
	// FromHead makes a client that has no cursor for its inbox start the inbox and its groups at their newest entry,
	// instead of replaying them. Use it with [Client.OpenList] and [Client.OpenTimeline], which read what they show.
	FromHead bool
	// Events makes read marks, amendments and settings arrive as an Update's Event. Otherwise they arrive as its
	// Unknown. Live lists and timelines do not need it.
	Events bool

	// OnUpdate receives each update, with cursors kept in memory: a new Client starts from the oldest entry that the
	// server retains. An update for which it returns an error comes again later. ctx ends when the client stops.
	OnUpdate func(ctx context.Context, u Update) error
	// Store takes the place of OnUpdate when cursors must outlive the process. It may be a [BatchStore].
	Store Store
	// OnEphemeral receives the messages that are not stored, such as "typing".
	OnEphemeral func(Message)
	// OnState is told of each change of the connection. The last call of any callback is this one's, with [Closed].
	OnState func(StateEvent)
	// OnStream is told when a stream has caught up, is interrupted or has ended.
	OnStream func(StreamEvent)
	// OnPresence is told of the users given to [Client.Watch]: once for each, and then of each change. If it falls
	// behind, it gets only a user's latest.
	OnPresence func(Presence)

	// HTTPClient makes the WebSocket handshake. Set it for a dialer, a proxy or TLS settings of your own. The default
	// is [http.DefaultClient].
	HTTPClient *http.Client
	// Header is added to the handshake.
	Header http.Header
	// MinBackoff and MaxBackoff bound the wait before a retry, which doubles with each failure and is jittered. The
	// defaults are 250 ms and 15 s.
	MinBackoff, MaxBackoff time.Duration
	// Timeout bounds a call of Token, a dial, and the wait for any sign of life after a heartbeat. The default is 30 s.
	Timeout time.Duration
	// BufferSize is how many bytes the client reads ahead of the application. If a callback blocks while a call awaits
	// its reply, the client reads on to find that reply, and may hold up to 16 times as many. They are not allocated in
	// advance. The default is 1 MiB.
	BufferSize int
}

// TokenFunc returns a token that is valid now. It may be called concurrently with the other callbacks, and must return
// when ctx ends.
type TokenFunc func(ctx context.Context) (string, error)

// StaticToken returns a TokenFunc for a token that never changes.
func StaticToken(token string) TokenFunc {
	return func(context.Context) (string, error) { return token, nil }
}

// Store is an application's durable state, together with the cursors that say how much of each stream it reflects.
type Store interface {
	// Cursors returns the last committed cursor of each stream. It is called for each connection and after a failed
	// Commit.
	Cursors(ctx context.Context) ([]Cursor, error)
	// Commit applies the update and saves u.Cursor, both or neither. It may return an error when it does not know
	// which: the client pauses the stream, asks Cursors and resumes from there. A [Permanent] error stops the client.
	Commit(ctx context.Context, u Update) error
}

// BatchStore is a [Store] that can commit several updates in one transaction. The client then hands it a backlog in
// batches, which is much faster where each transaction waits for a disk.
type BatchStore interface {
	Store
	// CommitBatch applies all of the updates in order and saves the last one's Cursor, or does neither. They are 2 to
	// 256 entries of one stream that follow each other; a lone entry and a Begin go to Commit. An error means what it
	// does from Commit, and the client then commits as many of the stream's entries one at a time.
	CommitBatch(ctx context.Context, updates []Update) error
}

func (c Config) withDefaults() Config {
	c.MinBackoff = cmp.Or(c.MinBackoff, 250*time.Millisecond)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(15*time.Second, c.MinBackoff))
	c.MinBackoff = min(c.MinBackoff, c.MaxBackoff)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.BufferSize = cmp.Or(c.BufferSize, 1<<20)
	return c
}

func (c Config) check() error {
	// The URL stays out of the error, as it may hold credentials.
	u, err := url.Parse(c.URL)
	switch {
	case err != nil || u.Host == "" || (u.Scheme != "ws" && u.Scheme != "wss"):
		return errors.New("the URL must have the form ws://host:port or wss://host")
	case c.Token == nil:
		return errors.New("the Config has no Token")
	case c.Store != nil && c.OnUpdate != nil:
		return errors.New("the Config has both a Store and OnUpdate; the Store's Commit takes the place of OnUpdate")
	case c.MinBackoff < 0 || c.Timeout < 0 || c.BufferSize < 0:
		return errors.New("the Config has a negative backoff, Timeout or BufferSize")
	case c.DeviceID != "":
		return protocol.CheckID("the device ID", c.DeviceID)
	}
	return nil
}

// backoff returns the wait after the given number of earlier failures: with the defaults 125 to 250 ms, then 250 to 500
// ms, and so on up to 7.5 to 15 s.
func (c *Config) backoff(failures int) time.Duration {
	ceiling := c.MinBackoff
	for ; failures > 0 && ceiling < c.MaxBackoff; failures-- {
		ceiling += min(ceiling, c.MaxBackoff-ceiling)
	}
	return ceiling - rand.N(ceiling/2+1) //nolint:gosec // Jitter is no secret.
}
