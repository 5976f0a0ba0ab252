package delivery

import (
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/follow"
)

// subscription ties a connection to a stream.
type subscription struct {
	follow.Subscription
	owner  *Subscriptions
	stream *stream
	index  int // in stream.subscribers
}

func (s *subscription) conn() Conn { return s.owner.conn }

// take writes a push if it is next and the connection has room, and reports whether it did.
func (s *subscription) take(p pushed) bool {
	if !s.conn().HasRoom() || !s.Take(p.epoch, p.entry, s.conn().User()) {
		return false
	}
	s.deliver(p.command)
	return true
}

// deliver writes an entry that the cursor has just moved past.
func (s *subscription) deliver(entry *codec.Shared) {
	s.conn().SendShared(entry)
	s.announceLive()
	if !s.Following() {
		s.scheduleRead(0)
	}
}

func (s *subscription) announceLive() {
	if s.CaughtUp() && !isKind(s.stream.name, protocol.KindPresence) {
		s.announce(protocol.CommandType_LIVE, nil)
	}
}

// announce writes a BEGIN or a LIVE at the cursor. A login has two for each group, so it allocates only the frame.
func (s *subscription) announce(kind protocol.CommandType, data []byte) {
	ss, command := s.owner.streams, protocol.Command{Type: kind, Data: data, Cursor: s.Position().In(s.stream.name)}
	size := command.SizeVT()
	ss.scratch = slices.Grow(ss.scratch[:0], size)[:size]
	_, _ = command.MarshalToSizedBufferVT(ss.scratch) // It cannot fail.
	s.conn().Send(ss.scratch, nil)
}

// scheduleRead has the subscription opened or fetched for, if it needs either, after at most the given wait.
func (s *subscription) scheduleRead(wait time.Duration) {
	if at := s.owner.streams.clock.Now + wait; at < s.owner.readAt && s.Need() != follow.Nothing {
		s.owner.readAt = at
		s.conn().MarkDirty()
	}
}

// reopen halts the subscription until a StateServer has opened it again, which checks the user's rights.
func (s *subscription) reopen() {
	s.Halt()
	s.scheduleRead(0)
}

// detach takes the subscription out of its stream, and voids any call for it. The route is left to expire.
func (s *subscription) detach() {
	s.End()
	st := s.stream
	last := len(st.subscribers) - 1
	st.subscribers[s.index] = st.subscribers[last]
	st.subscribers[s.index].index = s.index
	st.subscribers = slices.Delete(st.subscribers, last, last+1)
	if last == 0 {
		ss := s.owner.streams
		delete(ss.byName, st.name)
		ss.index.Unfollow(ss.loop, st.name)
	}
}
