package gateway

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/command"
	"github.com/holdfast-im/holdfast/gateway/internal/delivery"
	"github.com/holdfast-im/holdfast/gateway/internal/input"
	"github.com/holdfast-im/holdfast/gateway/internal/link"
	"github.com/holdfast-im/holdfast/gateway/internal/output"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/session"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/tls13"
	"github.com/holdfast-im/holdfast/gateway/internal/wheel"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

const (
	// wheelSlots makes a revolution of the wheel longer than the time to any quiet connection's next deadline.
	wheelSlots = 1024
	// mailboxSize is how many functions may wait for a loop. Posting more blocks.
	mailboxSize = 1024
	// scratchBytes is the most that one read or write moves.
	scratchBytes = 64 << 10
)

// loop owns a share of the connections. It works in turns: first it takes in all that has happened, which only
// changes state and marks connections as dirty; then it serves each of those once. So whatever a turn has for
// one client goes out in one write, and all of its calls go out in one batch.
type loop struct {
	group   *loopGroup
	index   int // among the group's loops
	poller  *poll.Poller
	mailbox chan func()
	posting sync.RWMutex  // held for reading during a post, so that stop can wait for those
	stopped chan struct{} // closed when the mailbox takes no more
	sockets atomic.Int32  // len(conns), for other goroutines

	// Only the loop's goroutine uses the rest.
	clock        *clock.Clock
	wheel        *wheel.Wheel[*conn]
	stepped      bool // the wheel has advanced in this turn
	conns        map[uint64]*conn
	handshakes   map[*conn]*tlsHandshake
	dirty        []*conn
	calls        []*link.Call // to submit at the end of this turn
	tick         time.Time    // at which the batcher expects a turn, if it is not zero
	holdRequests bool         // a handover is waiting for the last requests, so no new one is sent
	toVersion1   bool         // that handover is to a gateway that has neither TLS nor subprotocols

	// These are what each part of a connection shares with the same part of the others.
	tlsStreams tls13.Streams
	parser     input.Parser
	logins     command.Logins
	timeouts   session.Timeouts
	renewer    session.Renewer
	streams    *delivery.Streams
	writer     output.Writer
}

// newLoop returns the next loop of a group.
func newLoop(g *loopGroup, poller *poll.Poller) *loop {
	config, c := &g.config, clock.New()
	l := &loop{
		group: g, index: len(g.loops), poller: poller, mailbox: make(chan func(), mailboxSize), stopped: make(chan struct{}),
		clock: c, wheel: wheel.New[*conn](clock.Step, wheelSlots), conns: map[uint64]*conn{}, handshakes: map[*conn]*tlsHandshake{},

		parser:   input.Parser{Clock: c, Rate: config.CommandRate, Decoder: wire.Decoder{MaxMessageBytes: config.MaxMessageBytes}},
		logins:   command.Logins{Limiter: g.loginRate},
		timeouts: session.Timeouts{Login: config.LoginTimeout, Idle: config.IdleTimeout, Ping: config.pingInterval()},
		writer:   output.Writer{Clock: c, Scratch: make([]byte, scratchBytes)},
	}
	call := func(request *state.Call, answered func(*state.Answer)) { l.submit(request, answered) }
	l.streams = delivery.NewStreams(c, g.interest, l.index, output.FullBytes, call)
	l.renewer = session.Renewer{Clock: c, Call: call, CallLimit: link.RetryLimit, Renewed: func(r *state.RenewResponse) {
		l.applyHeadsAndEvictions(r.GetHeads(), r.GetEvictions())
	}}
	return l
}

// post has the loop run f, and reports false if it never will. The loop itself must not call it.
func (l *loop) post(f func()) bool {
	l.posting.RLock()
	defer l.posting.RUnlock()
	select {
	case <-l.stopped:
		return false
	default:
	}
	select {
	case l.mailbox <- f:
		l.poller.Wake()
		return true
	case <-l.stopped:
		return false
	}
}

// do is post that waits for f to return.
func (l *loop) do(f func()) bool {
	done := make(chan struct{})
	if !l.post(func() { f(); close(done) }) {
		return false
	}
	<-done
	return true
}

func (l *loop) run(ctx context.Context) error {
	defer l.stop()
	defer context.AfterFunc(ctx, l.poller.Wake)()
	for ctx.Err() == nil {
		if err := l.wait(); err != nil {
			return err
		}
		l.clock.Now = l.clock.Read()
		l.takeIn()
		l.serve()
	}
	return nil
}

// wait returns when there is work for a turn. A loop that has clients' input in every tick of the batcher reads it only
// then: its calls would not leave sooner, and waking for each message costs more than reading it.
func (l *loop) wait() error {
	deadline := l.clock.Time(min(l.wheel.NextStep(), l.writer.NextPace()))
	if l.tick.IsZero() {
		return l.poller.Wait(deadline)
	}
	if l.tick.Before(deadline) {
		deadline = l.tick
	}
	if l.poller.Active() {
		return l.poller.Sleep(deadline)
	}
	return l.poller.Wait(deadline)
}

func (l *loop) takeIn() {
	for id, events := range l.poller.Ready {
		if c := l.conns[id]; c != nil {
			c.ready(events)
		}
	}
	l.runPosted()
	if l.stepped = l.clock.Now >= l.wheel.NextStep(); l.stepped {
		l.wheel.Advance(l.clock.Now, (*conn).tick)
		l.streams.ExpireEarly()
		l.tlsStreams.DropIdleCiphers(l.clock.Now)
		l.shedStalledHandshakes()
	}
}

func (l *loop) runPosted() {
	for range len(l.mailbox) {
		(<-l.mailbox)()
	}
}

func (l *loop) serve() {
	l.shedUnfinished()
	l.writer.Pace()
	for _, c := range l.dirty {
		c.serve()
		c.dirty = false
	}
	clear(l.dirty)
	l.dirty = l.dirty[:0]

	l.logins.Admit(l.clock.Time(l.clock.Now))
	l.streams.StartReads()
	l.renewer.Flush()
	l.tick = l.group.batcher.EndTurn(l.index, l.clock.Time(l.clock.Now), l.calls, l.poller.Active())
	clear(l.calls)
	l.calls = l.calls[:0]
}

// stop runs the last posted functions, which may own sockets, and then closes every socket.
func (l *loop) stop() {
	close(l.stopped)
	l.posting.Lock()
	l.runPosted()
	l.posting.Unlock()
	for _, c := range l.conns {
		c.drop(reasonDraining)
	}
	_ = l.poller.Close()
}

// submit asks a StateServer at the end of this turn. The loop runs answered in a later one.
func (l *loop) submit(request *state.Call, answered func(*state.Answer)) *link.Call {
	if request.GetFetch() != nil {
		l.group.metrics.fetches.Inc()
	}
	call := &link.Call{Request: request, Loop: l.index, Done: answered}
	l.calls = append(l.calls, call)
	return call
}

// newConn returns a connection whose client and session are still to be set. saved is nil for a new client.
func (l *loop) newConn(socket poll.Socket, saved *state.SavedConnection) *conn {
	c := &conn{loop: l, codec: codec.Choose(l.group.config.codecs, saved.GetSubprotocol())}
	c.subscriptions, c.timer.Owner = l.streams.Subscriptions(c), c
	if saved.GetTls() != nil { // It needs no certificate, so it goes on even if this gateway has none.
		c.transport.Stream = l.tlsStreams.Open(socket, saved.GetTls())
	} else {
		c.transport.Stream = l.group.config.transport(socket, saved)
	}
	return c
}

// add makes the loop the owner of a connection and its socket.
func (l *loop) add(c *conn) {
	l.conns[c.session.ID()] = c
	l.sockets.Add(1)
	if c.transport.Register(l.poller, c.session.ID()) != nil {
		c.drop(reasonOverloaded)
	}
	c.MarkDirty()
}
