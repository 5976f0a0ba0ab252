package load

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// connectsAtOnce is how many clients may be logging in at one time.
	connectsAtOnce = 100
	// heartbeatInterval is that of the SDKs at their defaults.
	heartbeatInterval = 30 * time.Second
)

// ErrStalled ends a phase whose replies and deliveries have stopped coming. What is missing then counts as lost. A
// caller that cancels a phase's context with this cause has the same effect.
var ErrStalled = errors.New("the server has stopped answering")

// Config says which server a generator talks to, and how.
type Config struct {
	// Protocol is what bare clients speak. Nil means Holdfast's.
	Protocol Protocol `json:"-"`
	// URLs, and Sources if there are any, are given to the users in turn.
	URLs    []string
	Sources []netip.Addr
	Signer  Signer
	// TLS is for wss://. Nil means the system's authorities.
	TLS *tls.Config `json:"-"`
	// MessageBytes is the size of each message's content, at least MinSize.
	MessageBytes int
	// Timeout is how long a phase waits when none of its pending replies and deliveries arrives.
	Timeout time.Duration
}

// A Generator connects users, sends their messages and checks what they receive. After a phase has failed it is only
// good for Close.
type Generator struct {
	Config
	Users []*User
	Flows []*Flow

	// These belong to the goroutine that runs the phases.
	origin              time.Time
	turn, nextHeartbeat int
	heartbeatDue        time.Duration
	stallTimer          *time.Timer
	payload, frames     []byte // buffers that all bare clients send from

	connections                    atomic.Int64 // of bare clients
	pendingAcks, pendingDeliveries atomic.Int64
	pendingHeartbeats              atomic.Int64 // A server may take its time over these, so they hold up no message.
	// The goroutine that runs the phases is woken once no more than wakeAt acks and deliveries are pending.
	wakeAt   atomic.Int64
	wake     chan struct{}
	counters atomic.Pointer[counters]

	aborted context.Context // ends, with the cause, when carrying on is pointless
	abort   context.CancelCauseFunc

	mu     sync.Mutex
	faults Faults
}

// counters are the figures of one phase.
type counters struct {
	began               time.Time
	sent, delivered     atomic.Int64
	latency, lag, login Histogram
}

// Result is what happened in one phase.
type Result struct {
	Seconds     float64 `json:"seconds"`
	Connections int64   `json:"connections"` // the bare ones that were open at its end
	Sent        int64   `json:"sent"`
	Delivered   int64   `json:"delivered"`
	// Latency runs from the time at which a message was due to be sent to its delivery.
	Latency Latency `json:"latency,omitzero"`
	// Lag is the part of that before the write: the generator's own lateness, or a full socket.
	Lag Latency `json:"lag,omitzero"`
	// Login runs from dialling to the end of replay.
	Login Latency `json:"login,omitzero"`
}

// New returns a generator without users.
func New(config Config) *Generator {
	if config.Protocol == nil {
		config.Protocol = holdfast{}
	}
	g := &Generator{Config: config, origin: time.Now(), wake: make(chan struct{}, 1), stallTimer: time.NewTimer(config.Timeout)}
	g.aborted, g.abort = context.WithCancelCause(context.Background())
	g.counters.Store(&counters{began: g.origin})
	return g
}

// Connect connects all users who are not connected. Those who have been before resume their inboxes, and must be given
// what they have missed.
func (g *Generator) Connect(ctx context.Context) (Result, error) { return g.connect(ctx, true) }

// ConnectSenders is Connect without the users who only receive.
func (g *Generator) ConnectSenders(ctx context.Context) (Result, error) { return g.connect(ctx, false) }

func (g *Generator) connect(ctx context.Context, receivers bool) (Result, error) {
	return g.phase(ctx, func(ctx context.Context, c *counters) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(connectsAtOnce)
		for _, u := range g.Users {
			if u.connected || !u.sends && !receivers {
				continue
			}
			group.Go(func() error {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				began := time.Now()
				if err := u.connect(ctx); err != nil {
					return err
				}
				c.login.Add(time.Since(began))
				return nil
			})
		}
		return group.Wait()
	})
}

// Hold keeps the connections open for a while.
func (g *Generator) Hold(ctx context.Context, duration time.Duration) (Result, error) {
	return g.phase(ctx, func(ctx context.Context, _ *counters) error {
		ticker := time.NewTicker(max(g.heartbeatGap(), time.Millisecond))
		defer ticker.Stop()
		g.heartbeatDue = g.now()
		for end := time.After(duration); ; {
			g.sendHeartbeats()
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

func (g *Generator) heartbeatGap() time.Duration {
	return heartbeatInterval / time.Duration(len(g.Users))
}

// sendHeartbeats sends those that are due, evenly spread over the users. Clients that are not bare see to their own.
func (g *Generator) sendHeartbeats() {
	for ; g.heartbeatDue <= g.now(); g.heartbeatDue += g.heartbeatGap() {
		if c, ok := g.Users[g.nextHeartbeat%len(g.Users)].Client.(*bareClient); ok {
			c.sendHeartbeat()
		}
		g.nextHeartbeat++
	}
}

// DropReceivers disconnects the users who only receive.
func (g *Generator) DropReceivers() { g.disconnect(false) }

// Close disconnects all users.
func (g *Generator) Close() { g.disconnect(true) }

// disconnect closes all clients at once, since an SDK waits for the server's close frame.
func (g *Generator) disconnect(senders bool) {
	var closing sync.WaitGroup
	for _, u := range g.Users {
		if u.connected && (senders || !u.sends) {
			u.connected = false
			closing.Go(u.Client.Close)
		}
	}
	closing.Wait()
}

// Progress returns the current phase so far.
func (g *Generator) Progress() Result {
	c := g.counters.Load()
	return Result{
		Seconds:     time.Since(c.began).Seconds(),
		Connections: g.connections.Load(),
		Sent:        c.sent.Load(),
		Delivered:   c.delivered.Load(),
		Latency:     c.latency.Summary(),
		Lag:         c.lag.Summary(),
		Login:       c.login.Summary(),
	}
}

// Faults returns those of all phases.
func (g *Generator) Faults() Faults {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.faults
}

// phase runs work, waits for the replies and deliveries that are then pending, and fails on any fault.
func (g *Generator) phase(ctx context.Context, work func(context.Context, *counters) error) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(g.aborted, func() { cancel(context.Cause(g.aborted)) })()

	c := &counters{began: time.Now()}
	g.counters.Store(c)
	g.heartbeatDue = g.now() + g.heartbeatGap()
	err := work(ctx, c)
	if err == nil {
		err = g.await(ctx, 0, func() int64 { return g.pending() + g.pendingHeartbeats.Load() })
	}
	if errors.Is(err, ErrStalled) {
		g.mu.Lock()
		g.faults.Lost, g.faults.Unacknowledged = g.pendingDeliveries.Load(), g.pendingAcks.Load()+g.pendingHeartbeats.Load()
		g.mu.Unlock()
	}
	// What aborted the generator is the cause of whatever else went wrong.
	return g.Progress(), cmp.Or(context.Cause(g.aborted), g.Faults().Err(), err)
}

// await waits until a count of what is pending is at most limit.
func (g *Generator) await(ctx context.Context, limit int64, count func() int64) error {
	g.wakeAt.Store(limit)
	for pending := count(); pending > limit; pending = count() {
		g.stallTimer.Reset(g.Timeout)
		select {
		case <-g.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-g.stallTimer.C:
			if count() == pending {
				return ErrStalled
			}
		}
	}
	return nil
}

func (g *Generator) pending() int64 { return g.pendingAcks.Load() + g.pendingDeliveries.Load() }

// decrement takes one off a count of what is pending, and reports whether anything was. If not it records a repeat,
// since an extra reply must not make up for one that is missing.
func (g *Generator) decrement(count *atomic.Int64) bool {
	if count.Add(-1) >= 0 {
		return true
	}
	count.Add(1)
	g.fault(&g.faults.Repeated)
	return false
}

// arrived is decrement for one of the counts that a phase waits on.
func (g *Generator) arrived(count *atomic.Int64) {
	g.decrement(count)
	if g.pending() <= g.wakeAt.Load() {
		select {
		case g.wake <- struct{}{}:
		default:
		}
	}
}

// fault adds one to a field of g.faults.
func (g *Generator) fault(count *int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	*count++
}

func (g *Generator) now() time.Duration { return time.Since(g.origin) }
