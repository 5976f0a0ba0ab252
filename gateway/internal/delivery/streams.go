// Package delivery gets each entry of a stream to each of its subscribers, once and in order. A push is written
// to those for whom it is next and who have room. Any other subscriber is behind, and a page is fetched for it
// when it has room, so nothing queues for a slow reader. Package follow makes that decision for one subscription.
//
// It does no I/O. A Streams and its Subscriptions are for one goroutine.
package delivery

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/follow"
	"github.com/holdfast-im/holdfast/gateway/internal/interest"
)

// reorderWait is how long a missing push is waited for before it is fetched. StateServers race on a busy stream, so it
// is most often only a little late.
const reorderWait = 20 * time.Millisecond

// Conn is the connection that a Subscriptions belongs to.
type Conn interface {
	// User and SessionData identify the client to a StateServer.
	User() string
	SessionData() []byte
	// HasRoom reports whether a push may be written now.
	HasRoom() bool
	// Full reports whether even an entry that has been fetched for the client should be left out.
	Full() bool
	// Send writes an encoded Command, given in two parts, and does not keep head. SendShared writes one that others get too.
	Send(head, tail []byte)
	SendShared(*codec.Shared)
	// MarkDirty tells it to call QueueReads, and to look at NextDue, before the turn ends.
	MarkDirty()
	// StreamFailed tells it to call ReopenFailed after a while.
	StreamFailed()
}

// Streams is the streams that the connections of one loop follow.
type Streams struct {
	clock     *clock.Clock
	call      func(request *state.Call, answered func(*state.Answer))
	pageBytes uint32
	index     *interest.Index
	loop      int // in index

	byName    map[string]*stream
	withEarly []*stream // those that keep early pushes

	waiting  []*Subscriptions // for their turn to read, oldest first
	inFlight int              // reads, and the groups that they check
	fetches  map[fetchKey]*fetch

	scratch []byte // for encoding a BEGIN or a LIVE
}

// NewStreams returns the Streams of one of an index's loops, for connections that are full at fullBytes of output. call
// asks a StateServer, and runs answered in a later turn.
func NewStreams(c *clock.Clock, index *interest.Index, loop int, fullBytes uint32, call func(request *state.Call, answered func(*state.Answer))) *Streams {
	return &Streams{
		clock: c, call: call, index: index, loop: loop,
		pageBytes: fullBytes / maxReadsOfConn, // so that a connection can take all the pages that it has asked for
		byName:    map[string]*stream{}, fetches: map[fetchKey]*fetch{},
	}
}

// PageBytes returns the most that a read asks for.
func (ss *Streams) PageBytes() uint32 { return ss.pageBytes }

type stream struct {
	name        string
	subscribers []*subscription
	renewedAt   time.Duration // its route has been registered or renewed since, or is about to be
	early       *earlyPushes  // nil unless pushes have lately come out of order
}

// pushed is an entry on its way to subscribers.
type pushed struct {
	epoch   string
	entry   *state.Entry
	command *codec.Shared
}

// Push delivers what a StateServer has pushed. It only reads it, since other loops may be given the same.
func (ss *Streams) Push(push *state.Push) {
	st := ss.byName[push.GetStream()]
	if st == nil {
		return
	}
	p := pushed{epoch: push.GetEpoch(), entry: push.GetEntry(), command: &codec.Shared{Command: push.GetEntry().GetPayload()}}
	if !push.GetEphemeral() {
		ss.offer(st, p)
		return
	}
	for _, s := range st.subscribers { // Whoever cannot take an ephemeral message now misses it.
		if s.conn().HasRoom() && s.Admits(p.epoch, p.entry.GetSeq()) {
			s.conn().SendShared(p.command)
		}
	}
}

// offer writes an entry to the subscribers for whom it is next, and leaves the rest behind.
func (ss *Streams) offer(st *stream, p pushed) {
	at := follow.Position{Epoch: p.epoch, Seq: p.entry.GetSeq(), Tag: p.entry.GetTag()}
	early := false
	for _, s := range st.subscribers {
		if s.take(p) {
			s.takeEarly()
			continue
		}
		s.Observe(at)
		s.scheduleRead(reorderWait)
		early = early || s.conn().HasRoom() && !s.Stopped() && at.Seq > s.Position().Seq
	}
	if early {
		ss.keepEarly(st, p)
	}
}

// CheckHeads compares subscribers with the heads of their streams, and has those that differ catch up.
func (ss *Streams) CheckHeads(heads []*protocol.Cursor) {
	for _, head := range heads {
		if st := ss.byName[head.GetStream()]; st != nil {
			for _, s := range st.subscribers {
				s.Observe(follow.PositionOf(head))
				s.scheduleRead(0)
			}
		}
	}
}

// ExpireRoutes makes every route due for renewal, as the store may have lost them.
func (ss *Streams) ExpireRoutes() {
	for _, st := range ss.byName {
		st.renewedAt = -clock.Never
	}
}

// Each stream keeps early pushes up to these bounds. A subscriber that needs one that was dropped fetches it.
const (
	earlyEntries = 256
	earlyBytes   = 256 << 10
	earlyAge     = time.Second
)

// earlyPushes is the pushes of one stream that came before some subscriber had the entry ahead of them.
type earlyPushes struct {
	pushes  []pushed // by seq
	bytes   int
	addedAt time.Duration
}

// search returns the index of the first push at or after seq.
func (e *earlyPushes) search(seq uint64) int {
	i, _ := slices.BinarySearchFunc(e.pushes, seq, func(p pushed, seq uint64) int { return cmp.Compare(p.entry.GetSeq(), seq) })
	return i
}

func (ss *Streams) keepEarly(st *stream, p pushed) {
	if st.early == nil {
		st.early = new(earlyPushes)
		ss.withEarly = append(ss.withEarly, st)
	}
	e := st.early
	e.pushes = slices.Insert(e.pushes, e.search(p.entry.GetSeq()), p)
	e.bytes += len(p.entry.GetPayload())
	e.addedAt = ss.clock.Now
	for len(e.pushes) > earlyEntries || e.bytes > earlyBytes {
		e.bytes -= len(e.pushes[0].entry.GetPayload())
		e.pushes = slices.Delete(e.pushes, 0, 1)
	}
}

// ExpireEarly drops the early pushes of streams that have had none for a while.
func (ss *Streams) ExpireEarly() {
	ss.withEarly = slices.DeleteFunc(ss.withEarly, func(st *stream) bool {
		if ss.clock.Now-st.early.addedAt > earlyAge {
			st.early = nil
		}
		return st.early == nil
	})
}

// takeEarly writes the early pushes that are now next for the subscription.
func (s *subscription) takeEarly() {
	if e := s.stream.early; e != nil {
		for i := e.search(s.Position().Seq + 1); i < len(e.pushes) && s.take(e.pushes[i]); {
			i = e.search(s.Position().Seq + 1)
		}
	}
}
