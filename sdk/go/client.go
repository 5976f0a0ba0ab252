package holdfast

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
)

// closeWait bounds Close. It leaves time for the WebSocket closing handshake.
const closeWait = closeHandshakeWait + time.Second

// Client is one user's connection to Holdfast, kept up until Close.
//
// An idle Client has one goroutine, the manager, which reconnects and reads. Others exist only while they have work:
// the socket's writer, the dispatcher, which runs the application's callbacks, and those that read for a live list or
// timeline, restore watches or send a conversation's messages from the outbox.
type Client struct {
	cfg     Config
	ctx     context.Context // ends, with the cause, when the client stops
	cancel  context.CancelCauseFunc
	done    chan struct{}
	started sync.Once
	// callers counts the method calls that are waiting for the server. One of them may come from a callback, so while
	// there are any, the client must not wait for callbacks, or it could deadlock.
	callers atomic.Int32

	// mu guards the rest, and each session. It is never held across I/O or a callback. Methods whose names end in
	// Locked need it.
	mu          sync.Mutex
	gate        gate.Gate
	queue       receiveQueue
	dispatching bool
	unbatched   map[string]int // by stream, how many entries are still committed singly after a batch has failed
	session     *session       // nil unless logged in
	online      chan struct{}  // closed while session is set
	userID      string
	lastErr     error // why the client is not connected
	storeRead   bool  // the Store's cursors have been read at least once
	turns       map[turnKey]*turnQueue
	views       map[*view]bool // the open lists and timelines
	outbox      *Outbox        // nil unless one is open
	watches     watchList
	subscribers map[string][]chan<- error // the Subscribe calls that wait for a stream to begin
}

// New returns a client that has not connected yet, so that its callbacks can refer to it. A mistake in cfg is reported
// by Connect.
func New(cfg Config) *Client {
	c := &Client{
		cfg:         cfg.withDefaults(),
		done:        make(chan struct{}),
		online:      make(chan struct{}),
		unbatched:   make(map[string]int),
		turns:       make(map[turnKey]*turnQueue),
		views:       make(map[*view]bool),
		watches:     watchList{users: make(map[string]*watch), notices: make(map[string]Presence)},
		subscribers: make(map[string][]chan<- error),
	}
	c.queue = receiveQueue{limit: c.cfg.BufferSize, room: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// Connect starts the client and waits until it is logged in. If ctx ends first, the error names the latest failure, and
// the client keeps trying until Close.
//
// It may be called again, to wait for a reconnect. The other methods that need a connection call it implicitly.
func (c *Client) Connect(ctx context.Context) error {
	defer c.trackCaller()()
	_, err := c.await(ctx)
	return err
}

// Close stops the client for good and fails the calls that are waiting. It waits up to 3 s for the server's close frame
// and for a running callback, whose context it cancels; Done tells when one that takes longer has returned.
func (c *Client) Close() {
	c.stop(nil)
	c.start()
	select {
	case <-c.done:
	case <-time.After(closeWait):
	}
}

// Done is closed once the client has stopped and its last callback has returned.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err is nil until the client stops. Then it is [ErrClosed], which wraps the cause unless that was Close.
func (c *Client) Err() error { return context.Cause(c.ctx) }

// UserID returns who the server says the user is. It is empty before the first login.
func (c *Client) UserID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.userID
}

func (c *Client) start() {
	c.started.Do(func() {
		if err := c.cfg.check(); err != nil {
			c.stop(err)
		}
		go c.manage()
	})
}

// stop ends the client. Only the first cause counts.
func (c *Client) stop(cause error) {
	err := ErrClosed
	if cause != nil {
		err = fmt.Errorf("%w: %w", ErrClosed, cause)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate.Stop()
	c.cancel(err)
}

// trackCaller starts the client, and counts a method in callers until done is called.
func (c *Client) trackCaller() (done func()) {
	c.start()
	c.callers.Add(1)
	return func() { c.callers.Add(-1) }
}

// await returns the logged-in session as soon as there is one.
func (c *Client) await(ctx context.Context) (*session, error) {
	for c.ctx.Err() == nil && ctx.Err() == nil {
		c.mu.Lock()
		s, online := c.session, c.online
		c.mu.Unlock()
		if s != nil {
			return s, nil
		}
		select {
		case <-online:
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
	}
	return nil, c.waitError(ctx)
}

// sleep waits for d, or returns why it could not.
func (c *Client) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
	case <-c.ctx.Done():
	}
	return c.waitError(ctx)
}

// waitError returns the error for a wait that ended because ctx did or the client stopped.
func (c *Client) waitError(ctx context.Context) error {
	if err := c.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastErr != nil {
		return fmt.Errorf("%w (not connected: %w)", ctx.Err(), c.lastErr)
	}
	return ctx.Err()
}
