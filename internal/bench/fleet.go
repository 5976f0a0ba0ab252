package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/sync/errgroup"
)

const (
	// connectsAtOnce is how many clients are between dialling and being live.
	connectsAtOnce = 100
	// heartbeatInterval is that of the SDKs at their defaults.
	heartbeatInterval = 30 * time.Second
)

// Config is the server that a fleet talks to, and how.
type Config struct {
	Dialect Dialect `json:"-"`
	// URLs, and Sources if there are any, are given to the clients in turn.
	URLs    []string
	Sources []netip.Addr
	Signer  Signer
	// MessageBytes is the size of each message's content, at least MinSize.
	MessageBytes int
	// Timeout is for how long the server may give nothing of what it owes.
	Timeout time.Duration
}

// Fleet is a set of clients. After a phase has failed it is only good for Close.
type Fleet struct {
	Config
	clients []*client
	flows   []*flow
	origin  time.Time

	nextFlow, nextHeartbeat int
	heartbeatDue            time.Duration

	connections              atomic.Int64
	owedAcks, owedDeliveries atomic.Int64
	owedBeats                atomic.Int64 // A server may take its time over these, so they hold up no message.
	// The goroutine that runs the phases is woken once no more than wakeAt is owed.
	wakeAt   atomic.Int64
	wake     chan struct{}
	patience *time.Timer
	tally    atomic.Pointer[tally]

	aborted context.Context // ends, with the cause, when carrying on is pointless
	abort   context.CancelCauseFunc

	mu     sync.Mutex
	faults Faults
}

// A tally is the counts of one phase.
type tally struct {
	began               time.Time
	sent, delivered     atomic.Int64
	latency, lag, login histogram
}

// Result is what happened in one phase.
type Result struct {
	Seconds     float64 `json:"seconds"`
	Connections int64   `json:"connections"` // open at its end
	Sent        int64   `json:"sent"`
	Delivered   int64   `json:"delivered"`
	// Latency runs from the time at which a message was due to be sent to its delivery.
	Latency Latency `json:"latency,omitzero"`
	// Lag is the part of that before the write: the generator's own lateness, or a full socket.
	Lag Latency `json:"lag,omitzero"`
	// Login runs from dialling to the end of replay.
	Login Latency `json:"login,omitzero"`
}

// NewFleet returns clients that are not yet connected. Their user and topic IDs
// start with "bench-" and a random word, so that fleets never meet.
func NewFleet(config Config, layout Layout, size int) *Fleet {
	f := &Fleet{
		Config:   config,
		origin:   time.Now(),
		wake:     make(chan struct{}, 1),
		patience: time.NewTimer(config.Timeout),
	}
	f.aborted, f.abort = context.WithCancelCause(context.Background())
	f.tally.Store(&tally{began: f.origin})
	f.arrange(layout, size, "bench-"+strings.ToLower(rand.Text()[:8])+"-")
	return f
}

// Connect connects all who are away. Those who have been connected before resume
// their inboxes, and must be given what they have missed.
func (f *Fleet) Connect(ctx context.Context) (Result, error) {
	return f.connect(ctx, func(*client) bool { return true })
}

// ConnectSenders is Connect without the receivers.
func (f *Fleet) ConnectSenders(ctx context.Context) (Result, error) {
	return f.connect(ctx, func(c *client) bool { return c.sends })
}

func (f *Fleet) connect(ctx context.Context, wanted func(*client) bool) (Result, error) {
	return f.phase(ctx, func(ctx context.Context, t *tally) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(connectsAtOnce)
		for _, c := range f.clients {
			if c.link != nil || !wanted(c) {
				continue
			}
			group.Go(func() error {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				began := time.Now()
				if err := c.connect(ctx); err != nil {
					return err
				}
				t.login.add(time.Since(began))
				return nil
			})
		}
		return group.Wait()
	})
}

// Hold keeps the connections open for a while.
func (f *Fleet) Hold(ctx context.Context, duration time.Duration) (Result, error) {
	return f.phase(ctx, func(ctx context.Context, _ *tally) error {
		ticker := time.NewTicker(max(f.heartbeatGap(), time.Millisecond))
		defer ticker.Stop()
		f.heartbeatDue = f.now()
		for end := time.After(duration); ; {
			f.beat()
			select {
			case <-ticker.C:
			case <-end:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	})
}

func (f *Fleet) heartbeatGap() time.Duration {
	return heartbeatInterval / time.Duration(len(f.clients))
}

// beat sends the heartbeats that are due. They are evenly spread over the clients.
func (f *Fleet) beat() {
	for ; f.heartbeatDue <= f.now(); f.heartbeatDue += f.heartbeatGap() {
		c := f.clients[f.nextHeartbeat%len(f.clients)]
		f.nextHeartbeat++
		if beat := f.Dialect.AppendHeartbeat(nil); len(beat) > 0 && c.link != nil {
			f.owedBeats.Add(1)
			c.link.write(appendFrame(nil, ws.OpBinary, beat))
		}
	}
}

// DropReceivers resets the connections of all but the senders.
func (f *Fleet) DropReceivers() {
	for _, c := range f.clients {
		if !c.sends {
			c.leave()
		}
	}
}

// Close resets every connection, and returns once their readers have.
func (f *Fleet) Close() {
	for _, c := range f.clients {
		c.leave()
	}
}

// Progress returns the current phase so far.
func (f *Fleet) Progress() Result {
	t := f.tally.Load()
	return Result{
		Seconds:     time.Since(t.began).Seconds(),
		Connections: f.connections.Load(),
		Sent:        t.sent.Load(),
		Delivered:   t.delivered.Load(),
		Latency:     t.latency.summary(),
		Lag:         t.lag.summary(),
		Login:       t.login.summary(),
	}
}

// Faults returns those of all phases.
func (f *Fleet) Faults() Faults {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.faults
}

// phase runs work, waits for what the server then owes, and fails on any fault.
func (f *Fleet) phase(ctx context.Context, work func(context.Context, *tally) error) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(f.aborted, func() { cancel(context.Cause(f.aborted)) })()

	t := &tally{began: time.Now()}
	f.tally.Store(t)
	f.heartbeatDue = f.now() + f.heartbeatGap()
	err := work(ctx, t)
	if err == nil {
		err = f.await(ctx, 0, func() int64 { return f.owed() + f.owedBeats.Load() })
	}
	if errors.Is(err, errStalled) {
		f.mu.Lock()
		f.faults.Lost, f.faults.Unacknowledged = f.owedDeliveries.Load(), f.owedAcks.Load()+f.owedBeats.Load()
		f.mu.Unlock()
	}
	// What aborted the fleet is the cause of whatever else went wrong.
	return f.Progress(), cmp.Or(context.Cause(f.aborted), f.Faults().err(), err)
}

var errStalled = errors.New("the server has stopped answering")

// await waits until a count of what the server owes is at most limit.
func (f *Fleet) await(ctx context.Context, limit int64, count func() int64) error {
	f.wakeAt.Store(limit)
	for owed := count(); owed > limit; owed = count() {
		f.patience.Reset(f.Timeout)
		select {
		case <-f.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-f.patience.C:
			if count() == owed {
				return errStalled
			}
		}
	}
	return nil
}

func (f *Fleet) owed() int64 { return f.owedAcks.Load() + f.owedDeliveries.Load() }

// countOff takes one off a count of what is expected, and reports whether any was.
// An extra reply is a fault, and must not make up for something that is missing.
func (f *Fleet) countOff(count *atomic.Int64) bool {
	if count.Add(-1) >= 0 {
		return true
	}
	count.Add(1)
	f.fault(&f.faults.Repeated)
	return false
}

// receive takes one off a count of what the server owes.
func (f *Fleet) receive(count *atomic.Int64) {
	f.countOff(count)
	if f.owed() <= f.wakeAt.Load() {
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
}

// fault adds one to a field of f.faults.
func (f *Fleet) fault(count *int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*count++
}

func (f *Fleet) now() time.Duration { return time.Since(f.origin) }
