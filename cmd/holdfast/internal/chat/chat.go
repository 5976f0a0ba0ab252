// Package chat is "holdfast chat": a line-oriented client for a terminal or a pipe.
//
// Lines run one at a time, in order, while the client's callbacks print what arrives. All output passes through one
// printer, which lets no control character of anyone's text reach the terminal.
package chat

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/internal/certificate"
	"github.com/holdfast-im/holdfast/internal/secretfile"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

const (
	// DevURL is where "holdfast dev" listens.
	DevURL = "ws://127.0.0.1:8002"
	// DefaultTimeout is long enough for a command to outlast a rollout or a Redis failover.
	DefaultTimeout = time.Minute

	// connectTries is how many attempts may fail before the first login. Until then a wrong address is likelier than an
	// outage, so the command gives up instead of retrying for ever.
	connectTries = 4
	// echoWait bounds the wait at exit for the user's own messages to come back.
	echoWait = 2 * time.Second
)

// Options are the command's flags.
type Options struct {
	URL       string
	CAFile    string
	Token     string
	TokenFile string
	Device    string
	To        string
	FromHead  bool
	Timeout   time.Duration
}

// chat is one run of the command.
type chat struct {
	opts   Options
	client *holdfast.Client
	print  *printer
	abort  context.CancelCauseFunc

	// Used only by the goroutine that runs the lines.
	to     holdfast.Stream
	more   func(context.Context) error // shows the page after the last one shown; nil if there is none
	topics map[holdfast.Stream]bool    // those that are followed
	sent   map[holdfast.Stream]uint64  // the seq of our last message or change in each stream

	// Used only by the client's callbacks.
	loggedIn, online bool
	failedTries      int

	changed  *sync.Cond                 // its lock guards the three below, and it is signalled after a change to them
	shown    map[holdfast.Stream]uint64 // the seq of the last entry printed
	replayed map[holdfast.Stream]bool   // whether the stream has caught up or ended
	watched  map[string]bool            // whether the user's presence has been printed
}

// Run chats until the input or ctx ends, or the client stops for good, as when the user is kicked.
func Run(ctx context.Context, opts Options, stdin io.Reader, stdout, stderr io.Writer) error {
	c := &chat{
		opts:     opts,
		topics:   make(map[holdfast.Stream]bool),
		sent:     make(map[holdfast.Stream]uint64),
		changed:  sync.NewCond(new(sync.Mutex)),
		shown:    make(map[holdfast.Stream]uint64),
		replayed: make(map[holdfast.Stream]bool),
		watched:  make(map[string]bool),
	}
	token, err := opts.token()
	if err != nil {
		return err
	}
	if opts.Timeout <= 0 {
		return errors.New("--timeout must be positive")
	}
	if opts.To != "" {
		if c.to, err = parseAddress(opts.To); err != nil {
			return fmt.Errorf("--to: %w", err)
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if transport.TLSClientConfig, err = certificate.Trusting(opts.CAFile); err != nil {
		return fmt.Errorf("--ca-file: %w", err)
	}
	ctx, c.abort = context.WithCancelCause(ctx)
	defer c.abort(nil)

	con, err := openConsole(ctx, stdin, stdout, stderr, func() { c.abort(nil) })
	if err != nil {
		return err
	}
	defer con.close()
	c.print = con.printer
	c.client = holdfast.New(holdfast.Config{
		URL:         opts.URL,
		HTTPClient:  &http.Client{Transport: transport},
		Token:       token,
		DeviceID:    opts.Device,
		FromHead:    opts.FromHead,
		Events:      true,
		OnUpdate:    c.onUpdate,
		OnPresence:  c.onPresence,
		OnEphemeral: c.onEphemeral,
		OnState:     c.onState,
		OnStream:    c.onStream,
	})
	defer c.client.Close()

	err = c.runLines(ctx, con)
	switch cause := context.Cause(ctx); {
	case c.client.Err() != nil:
		err = c.client.Err()
	case cause != nil && !errors.Is(cause, context.Canceled):
		err = cause
	}
	if err != nil {
		return escapedError{err}
	}
	return nil
}

func (o Options) token() (holdfast.TokenFunc, error) {
	switch {
	case o.Token != "" && o.TokenFile != "":
		return nil, errors.New("give --token or --token-file, not both")
	case o.Token != "":
		return holdfast.StaticToken(o.Token), nil
	case o.TokenFile == "":
		return nil, errors.New("give --token or --token-file; under 'holdfast dev' the token is the user ID, as in --token alice")
	}
	file, err := secretfile.Watch(o.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	return func(context.Context) (string, error) { return string(file.Value()), nil }, nil
}

// runLines executes each line of input. In a terminal a failure is only printed. In a pipe it also fails the command at
// the end, since a script needs the exit status.
func (c *chat) runLines(ctx context.Context, con *console) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	if con.interactive {
		c.print.notice("type /help for the commands")
	}
	failed := 0
	for number := 1; ; number++ {
		var line inputLine
		select {
		case line = <-con.lines:
		case <-ctx.Done():
			line.err = io.EOF
		}
		err := line.err
		if err == nil {
			err = c.execute(ctx, line.text)
		}
		switch {
		case err == nil:
		case errors.Is(line.err, io.EOF), errors.Is(err, errQuit):
			c.awaitEchoes(ctx)
			if failed > 0 {
				return fmt.Errorf("%d of %d lines failed", failed, number-1)
			}
			return nil
		case line.err != nil && !errors.Is(err, errLongLine):
			return fmt.Errorf("read line %d: %w", number, err)
		case con.interactive:
			c.print.notice("%v", err)
		case ctx.Err() != nil, errors.Is(err, context.DeadlineExceeded): // The next line would fare no better.
			return fmt.Errorf("stopped at line %d: %w", number, err)
		default:
			failed++
			c.print.notice("line %d: %v", number, err)
		}
	}
}

// connect logs in and lets the inbox replay, so that old messages precede new ones.
func (c *chat) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.opts.Timeout)
	defer cancel()
	if err := c.client.Connect(ctx); err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	c.awaitReplay(ctx, holdfast.User(c.client.UserID()))
	return nil
}

func (c *chat) awaitReplay(ctx context.Context, stream holdfast.Stream) {
	c.await(ctx, func() bool { return c.replayed[stream] })
}

// awaitEchoes waits briefly for the user's own messages to come back, so that they are printed before exit.
func (c *chat) awaitEchoes(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, echoWait)
	defer cancel()
	for stream, seq := range c.sent {
		if c.receives(stream) {
			c.await(ctx, func() bool { return c.shown[stream] >= seq })
		}
	}
}

// receives reports whether our messages to a stream come back to us. Those to a topic do only if it is followed.
func (c *chat) receives(stream holdfast.Stream) bool {
	return stream != holdfast.Topic(stream.ID()) || c.topics[stream]
}

// await waits until done, which runs under the lock, or until ctx ends.
func (c *chat) await(ctx context.Context, done func() bool) {
	defer context.AfterFunc(ctx, func() { c.change(func() {}) })()
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for ctx.Err() == nil && !done() {
		c.changed.Wait()
	}
}

// change runs apply under the lock, and wakes await.
func (c *chat) change(apply func()) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	apply()
	c.changed.Broadcast()
}

func (c *chat) onUpdate(_ context.Context, u holdfast.Update) error {
	c.print.update(u)
	c.change(func() { c.shown[u.Cursor.Stream] = u.Cursor.Seq })
	return nil
}

func (c *chat) onEphemeral(m holdfast.Message) {
	if m.From != c.client.UserID() || m.Content != typingText {
		c.print.ephemeral(m)
	}
}

func (c *chat) onStream(e holdfast.StreamEvent) {
	if e.Err != nil {
		c.print.notice("%s %s: %v", e.Stream, e.State, e.Err)
	}
	if e.State != holdfast.StreamInterrupted {
		c.change(func() { c.replayed[e.Stream] = true })
	}
}

func (c *chat) onState(e holdfast.StateEvent) {
	switch e.State {
	case holdfast.Connecting:
	case holdfast.Connected:
		c.loggedIn, c.online = true, true
		c.print.notice("connected as %s", c.client.UserID())
	case holdfast.Disconnected:
		c.onDisconnect(e.Err)
	case holdfast.Closed:
		c.abort(e.Err)
	}
}

func (c *chat) onDisconnect(err error) {
	c.failedTries++
	switch {
	case errors.Is(err, holdfast.ErrTokenExpired) && c.opts.Token != "":
		c.abort(fmt.Errorf("%w; with --token-file a new token is picked up without a restart", err))
	case !c.loggedIn && errors.As(err, new(x509.UnknownAuthorityError)):
		c.abort(fmt.Errorf("connect: %w; give its authority in --ca-file", err))
	case !c.loggedIn && c.failedTries >= connectTries && c.opts.URL == DevURL && errors.As(err, new(*net.OpError)):
		c.abort(fmt.Errorf("connect: %w; start 'holdfast dev', or give --url", err))
	case !c.loggedIn && c.failedTries >= connectTries:
		c.abort(fmt.Errorf("connect: %w", err))
	case c.online: // Once for each outage, not for each attempt.
		c.online = false
		c.print.notice("disconnected: %v; reconnecting", err)
	}
}
