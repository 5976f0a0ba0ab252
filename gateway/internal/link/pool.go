// Package link carries a gateway's calls to the StateServers. It keeps one stream to each, sends calls in batches to
// the least busy, and repeats them elsewhere when one fails. A Pool is safe for concurrent use.
package link

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

const (
	// RetryLimit is for how long a call is repeated after its first failure.
	RetryLimit = 10 * time.Second

	minPause = 25 * time.Millisecond
	maxPause = 500 * time.Millisecond
)

// Call is one request to a StateServer, from Submit until it is answered or given up.
type Call struct {
	// Request must not be modified once it is submitted. Its Id is set by the pool.
	Request *state.Call
	// Done is called once, never from within Submit, with the answer or with the reason why there is none. It may block
	// only briefly.
	Done func(*state.Answer)

	abandoned atomic.Bool
	failedAt  time.Time // of the first failure
	sentAt    time.Time // of the last attempt
	avoid     *link     // on which it last failed

	bytes         int       // of Request
	mayStartUntil time.Time // when the StateServer will no longer start the last attempt
}

// Abandon stops the call from being sent, or sent again. It may still be answered.
func (c *Call) Abandon() { c.abandoned.Store(true) }

// Config says whom a Pool talks to.
type Config struct {
	// Addresses are host:port. A name stands for all of its IP addresses.
	Addresses []string
	Keys      *clusterkey.Keyring
	Hello     *state.Hello
	// Broken is called when a link ends without the StateServer having announced its shutdown.
	Broken func()
	Log    *slog.Logger
}

// Pool is the links to all StateServers. Its callers bound the number of calls.
type Pool struct {
	config   Config
	lastID   atomic.Uint64
	stopped  atomic.Bool
	warnings rate.Sometimes

	mu    sync.Mutex
	links []*link // that take calls, oldest first
	turn  int     // breaks ties between them
}

// NewPool returns a pool that has no link until it runs.
func NewPool(config Config) *Pool {
	return &Pool{config: config, warnings: rate.Sometimes{Interval: warnInterval}}
}

// Run keeps the links until ctx ends. Calls fail from then on.
func (p *Pool) Run(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { p.stopped.Store(true) })()
	p.discover(ctx)
}

// Servers returns the number of StateServers that take calls.
func (p *Pool) Servers() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	for i := range p.links {
		if !p.isDuplicate(i) {
			n++
		}
	}
	return n
}

// Submit sends calls together, without blocking.
func (p *Pool) Submit(calls ...*Call) {
	for _, c := range calls {
		c.Request.Id = p.lastID.Add(1)
		c.bytes = proto.Size(c.Request)
	}
	p.dispatch(calls...)
}

// Do makes one call and waits for its outcome, or returns nil when ctx ends.
func (p *Pool) Do(ctx context.Context, request *state.Call) *state.Answer {
	answered := make(chan *state.Answer, 1)
	c := &Call{Request: request, Done: func(a *state.Answer) { answered <- a }}
	p.Submit(c)
	select {
	case a := <-answered:
		return a
	case <-ctx.Done():
		c.Abandon()
		return nil
	}
}

func (p *Pool) dispatch(calls ...*Call) {
	if len(calls) == 0 {
		return
	}
	p.mu.Lock()
	l := p.choose(calls[0].avoid)
	if l != nil {
		l.enqueue(calls)
	}
	p.mu.Unlock()
	if l == nil {
		for _, c := range calls {
			p.retry(c, nil, "no StateServer can be reached")
		}
	}
}

// choose returns the link with the fewest unanswered calls, and avoid only if there is no other. Calls pile up on a
// frozen StateServer, so it soon gets no more.
func (p *Pool) choose(avoid *link) (best *link) {
	p.turn++
	for i := range p.links {
		i = (i + p.turn) % len(p.links)
		l := p.links[i]
		if !p.isDuplicate(i) && (best == nil || best == avoid || l != avoid && l.load() < best.load()) {
			best = l
		}
	}
	return best
}

// isDuplicate reports whether an older link leads to the same process as link i.
func (p *Pool) isDuplicate(i int) bool {
	return slices.ContainsFunc(p.links[:i], func(l *link) bool { return l.server == p.links[i].server })
}

// retry sends a call again after a pause that grows, or gives up with reason.
func (p *Pool) retry(c *Call, failed *link, reason string) {
	if c.failedAt.IsZero() {
		c.failedAt = time.Now()
	}
	c.avoid = failed
	failing := time.Since(c.failedAt)
	pause := min(max(failing/2, minPause), maxPause)
	pause = pause/2 + rand.N(pause/2)
	time.AfterFunc(pause, func() {
		if failing+pause >= RetryLimit || c.abandoned.Load() || p.stopped.Load() {
			c.Done(&state.Answer{Response: &state.Answer_Unavailable{Unavailable: reason}})
		} else {
			p.dispatch(c)
		}
	})
}

func (p *Pool) add(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = append(p.links, l)
}

// remove gives l no further call.
func (p *Pool) remove(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = slices.DeleteFunc(p.links, func(other *link) bool { return other == l })
}
