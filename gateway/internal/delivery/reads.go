package delivery

import (
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/follow"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

// A read is a call that opens a halted subscription, or fetches a page for one that is behind.
const (
	// These are the most reads in flight, for a connection and for a loop. Further ones wait their turn.
	maxReadsOfConn = 4
	maxReadsOfLoop = 512

	// retryAfter is the wait after a read that no StateServer served.
	retryAfter = time.Second
)

type fetchKey struct {
	stream     *stream
	from       follow.Position
	latestOnly bool
}

// fetch is one call, shared by the subscribers that are at the same place in the same turn. One from an earlier turn is
// not shared, as it may miss what was pushed since.
type fetch struct {
	readers []reader
}

// reader is a subscription that waits for a read.
type reader struct {
	*subscription
	callID follow.CallID
}

// NextDue returns when QueueReads will have work that it does not have now.
func (subs *Subscriptions) NextDue() time.Duration {
	if subs.readAt <= subs.streams.clock.Now { // It waits for room or for an answer, not for a time.
		return clock.Never
	}
	return subs.readAt
}

// Behind returns the number of subscriptions that need a read or wait for one.
func (subs *Subscriptions) Behind() (n int) {
	if subs.readAt == clock.Never && subs.reads == 0 {
		return 0
	}
	for _, s := range subs.list {
		if s.Calling() || s.Need() != follow.Nothing {
			n++
		}
	}
	return n
}

func (subs *Subscriptions) mayRead() bool {
	return subs.readAt <= subs.streams.clock.Now && subs.conn.HasRoom() &&
		subs.reads < maxReadsOfConn && (subs.reads == 0 || !subs.oneRead)
}

// QueueReads gets the connection a turn in StartReads, if it has reads to make and room for their answers.
func (subs *Subscriptions) QueueReads() {
	if !subs.waiting && subs.mayRead() {
		subs.waiting = true
		subs.streams.waiting = append(subs.streams.waiting, subs)
	}
}

// PendingReads returns the number of reads in flight, plus that of the connections that wait to make some.
func (ss *Streams) PendingReads() int { return ss.inFlight + len(ss.waiting) }

// StartReads makes the reads of the queued connections, as far as the limit allows. It ends each turn.
func (ss *Streams) StartReads() {
	for ; len(ss.waiting) > 0 && ss.inFlight < maxReadsOfLoop; ss.waiting = ss.waiting[1:] {
		ss.waiting[0].waiting = false
		ss.waiting[0].startReads()
	}
	if len(ss.waiting) == 0 {
		ss.waiting = nil
	}
	clear(ss.fetches)
}

// startReads makes the reads that the subscriptions need. They take turns, so that a long replay does not hold up
// the others. The inbox never waits for its turn: a direct message matters more than a page of one of many groups.
func (subs *Subscriptions) startReads() {
	if len(subs.list) > 0 && subs.mayRead() && !subs.oneRead {
		subs.list[0].read()
	}
	for range subs.list {
		if !subs.mayRead() {
			return
		}
		subs.next = uint16((int(subs.next) + 1) % len(subs.list))
		subs.list[subs.next].read()
	}
	subs.readAt, subs.oneRead = clock.Never, false
}

func (s *subscription) read() {
	switch s.Need() {
	case follow.Open:
		s.open()
	case follow.Fetch:
		s.fetch()
	case follow.Nothing:
	}
}

func (ss *Streams) read(request *state.Call, answered func(*state.Answer)) {
	ss.inFlight++
	ss.call(request, func(answer *state.Answer) {
		ss.inFlight--
		answered(answer)
	})
}

func (s *subscription) startRead() reader {
	s.owner.reads++
	return reader{s, s.Call()}
}

// endRead reports whether the answer is to be acted on.
func (r reader) endRead(served bool) bool {
	r.owner.reads--
	r.conn().MarkDirty()
	if !r.Answered(r.callID) {
		return false
	}
	if !served {
		r.MarkUnverified()
		r.scheduleRead(retryAfter)
	}
	return served
}

func (s *subscription) open() {
	ss, r := s.owner.streams, s.startRead()
	request := &state.OpenRequest{
		Uid: s.conn().User(), Session: s.conn().SessionData(),
		Cursor: s.Position().In(s.stream.name), LatestOnly: s.LatestOnly(), MaxBytes: ss.pageBytes,
	}
	sentAt, others := ss.clock.Now, s.startChecks(request)
	ss.inFlight += len(others)
	ss.read(&state.Call{Request: &state.Call_Open{Open: request}}, func(answer *state.Answer) {
		ss.inFlight -= len(others)
		response := answer.GetOpen()
		atHead := response.GetAtHead()
		switch {
		case !r.endRead(response != nil):
		case len(atHead) > 0:
			s.checked(atHead[0], sentAt)
		default:
			s.opened(response, answer.GetTail())
			s.rememberHead(sentAt)
		}
		for i, other := range others {
			if other.Answered(other.callID) {
				other.checked(i+1 < len(atHead) && atHead[i+1], sentAt)
			}
		}
	})
}

func (s *subscription) opened(response *state.OpenResponse, snapshot []byte) {
	switch subs := s.owner; {
	case len(response.GetEnd()) > 0:
		s.refused(response.GetEnd())
	case subs.conn.Full(): // A snapshot may be large, so it is asked for again once there is room.
		subs.oneRead = subs.oneRead || len(snapshot) > 0
		s.scheduleRead(0)
	default:
		if s.Opened(response) {
			subs.conn.Send(response.GetBegin(), snapshot)
		}
		s.takePage(response.GetPage(), commandsOf(response.GetPage()))
		if isKind(s.stream.name, protocol.KindUser) {
			subs.endPausedGroups(response.GetAlsoFollow())
			subs.unchecked = 1
		}
		subs.followGroups(response.GetAlsoFollow())
	}
}

// refused ends a subscription that a StateServer would not open. It is kept if it has a cursor to go on from.
func (s *subscription) refused(end []byte) {
	if envelope.Code(end) == codes.InvalidArgument && isKind(s.stream.name, protocol.KindPresence) {
		s.Fail() // A StateServer that has no presence was asked. Another may be next time.
		s.conn().StreamFailed()
		return
	}
	if s.End() {
		s.conn().Send(end, nil)
	}
	switch {
	case envelope.Code(end) == codes.Internal && !isKind(s.stream.name, protocol.KindTopic):
		s.Fail()
		s.conn().StreamFailed()
	case s.Position().Epoch == "":
		s.owner.unsubscribe(s)
	default:
		s.owner.hasEnded = true
	}
}

func (s *subscription) fetch() {
	ss, key := s.owner.streams, fetchKey{s.stream, s.Position(), s.LatestOnly()}
	f := ss.fetches[key]
	if f == nil {
		f = new(fetch)
		ss.fetches[key] = f
		ss.read(&state.Call{Request: &state.Call_Fetch{Fetch: &state.FetchRequest{
			Cursor: key.from.In(s.stream.name), LatestOnly: key.latestOnly, MaxBytes: ss.pageBytes,
		}}}, f.answered)
	}
	f.readers = append(f.readers, s.startRead())
}

func (f *fetch) answered(answer *state.Answer) {
	page := answer.GetFetch()
	commands := commandsOf(page)
	for _, r := range f.readers {
		if r.endRead(page != nil) {
			if r.Paged(page); page.GetBroken() && r.stream.early != nil {
				*r.stream.early = earlyPushes{} // They may be from a history that the store has lost.
			}
			r.takePage(page, commands)
		}
	}
}

func commandsOf(page *state.Page) []codec.Shared {
	commands := make([]codec.Shared, len(page.GetEntries()))
	for i, entry := range page.GetEntries() {
		commands[i].Command = entry.GetPayload()
	}
	return commands
}

// takePage writes as much of a page as fits. The rest is fetched again.
func (s *subscription) takePage(page *state.Page, commands []codec.Shared) {
	for i, entry := range page.GetEntries() {
		if !s.conn().Full() && s.TakePaged(entry, s.conn().User()) {
			s.deliver(&commands[i])
		}
	}
	s.announceLive()
	s.takeEarly()
	s.scheduleRead(0)
}
