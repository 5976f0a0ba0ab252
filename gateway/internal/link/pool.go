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
	// Loop and Done are for Config.Deliver, which is given the call once, with its Answer. That may only say why there is
	// none.
	Loop   int
	Done   func(*state.Answer)
	Answer *state.Answer

	waiter    chan *state.Answer // takes the answer instead, for Pool.Do
	abandoned atomic.Bool
	failedAt  time.Time // of the first failure
	sentAt    time.Time // of the last attempt
	avoid     *link     // on which it last failed

	bytes         int       // of Request
	mayStartUntil time.Time // when the StateServer will no longer start the last attempt
}

// Abandon stops the call from being sent, or sent again. It may still be answered.
func (c *Call) Abandon() { c.abandoned.Store(true) }

// end gives the call its answer, and appends it to the calls to deliver unless Pool.Do waits for it.
func (c *Call) end(ended []*Call, answer *state.Answer) []*Call {
	if c.Answer = answer; c.waiter == nil {
		return append(ended, c)
	}
	c.waiter <- answer
	return ended
}

// Config says whom a Pool talks to.
type Config struct {
	// Addresses are host:port. A name stands for all of its IP addresses.
	Addresses []string
	Keys      *clusterkey.Keyring
	Hello     *state.Hello

	// Deliver is given the calls that have ended and the pushes that came with them, which may be nil. It is never called
	// from within Submit, and may block only briefly.
	Deliver func([]*Call, *state.PushBatch)
	// Broken is called when a link ends without the StateServer having announced its shutdown.
	Broken func()
	// Doubt is called when a call that writes sessions has failed, or a StateServer cannot vouch that the gateway misses nothing. olderServer
	// says that the StateServer has no lease mode. It must not block.
	Doubt func(olderServer bool)
	Log   *slog.Logger
}

// Pool is the links to all StateServers. Its callers bound the number of calls.
type Pool struct {
	config   Config
	lastID   atomic.Uint64
	stopped  atomic.Bool
	warnings rate.Sometimes

	ignoresHeartbeats atomic.Bool // set with links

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

// Busy reports whether a call waits for its answer.
func (p *Pool) Busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.links, func(l *link) bool { return l.load() > 0 })
}

// WantsHeartbeats reports whether heartbeats must be passed on: a StateServer wraps them, or there is none, which clients
// should learn.
func (p *Pool) WantsHeartbeats() bool { return !p.ignoresHeartbeats.Load() }

// LinkedTo reports whether each of some StateServers takes calls.
func (p *Pool) LinkedTo(servers []string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !slices.ContainsFunc(servers, func(id string) bool {
		return !slices.ContainsFunc(p.links, func(l *link) bool { return l.server == id })
	})
}

// Submit sends calls together, without blocking.
func (p *Pool) Submit(calls ...*Call) {
	for _, c := range calls {
		c.Request.Id = p.lastID.Add(1)
		c.bytes = c.Request.SizeVT()
	}
	p.dispatch(calls...)
}

// Do makes one call and waits for its outcome, or returns nil when ctx ends.
func (p *Pool) Do(ctx context.Context, request *state.Call) *state.Answer {
	c := &Call{Request: request, waiter: make(chan *state.Answer, 1)}
	p.Submit(c)
	select {
	case a := <-c.waiter:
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
	if read := c.Request.GetOpen() != nil || c.Request.GetFetch() != nil; !read && (!c.sentAt.IsZero() || !c.abandoned.Load()) {
		p.config.Doubt(false) // A login may have left a session behind, and a release may not have removed one.
	}
	if c.failedAt.IsZero() {
		c.failedAt = time.Now()
	}
	c.avoid = failed
	failing := time.Since(c.failedAt)
	pause := min(max(failing/2, minPause), maxPause)
	pause = pause/2 + rand.N(pause/2)
	time.AfterFunc(pause, func() {
		if failing+pause >= RetryLimit || c.abandoned.Load() || p.stopped.Load() {
			p.config.Deliver(c.end(nil, &state.Answer{Response: &state.Answer_Unavailable{Unavailable: reason}}), nil)
		} else {
			p.dispatch(c)
		}
	})
}

func (p *Pool) add(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLinks(append(p.links, l))
}

// remove gives l no further call.
func (p *Pool) remove(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLinks(slices.DeleteFunc(p.links, func(other *link) bool { return other == l }))
}

func (p *Pool) setLinks(links []*link) {
	p.links = links
	p.ignoresHeartbeats.Store(len(links) > 0 && !slices.ContainsFunc(links, func(l *link) bool { return l.wrapsHeartbeat }))
}
