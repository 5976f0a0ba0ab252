package delivery

import (
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/follow"
	"github.com/holdfast-im/holdfast/gateway/internal/interest"
)

// This file spares a login most of its reads. The inbox is opened with the login itself. A group needs no read if this
// gateway remembers that the client's cursor is its head, and the other groups are checked many in a call. Only those that
// have changed are opened one by one.

// maxChecks is the most groups that a call checks. Each is a script, which other clients' commands may wait behind.
const maxChecks = 64

var resumed, _ = (&protocol.Begin{Reason: protocol.BeginReason_RESUMED}).MarshalVT()

// openedWithLogin begins the inbox, which a StateServer has opened unasked, and then the groups that need no read.
func (subs *Subscriptions) openedWithLogin(inbox *state.SubscriptionChange, sentAt time.Duration) {
	ss, s := subs.streams, subs.find(inbox.GetCursor().GetStream())
	if s == nil {
		return
	}
	s.stream.renewedAt = min(s.stream.renewedAt, sentAt)
	if ss.index.PushedSince(s.stream.name, ss.clock.Time(sentAt)) { // That push came before the subscription.
		s.MarkUnverified()
	}
	s.opened(inbox.GetOpened(), nil)
	if !inbox.GetOpened().GetResumed() { // The store may just have lost data, and lease mode is yet to end.
		return
	}

	now := ss.clock.Time(ss.clock.Now)
	for _, s := range subs.list {
		if !s.mayResume() || subs.conn.Full() {
			continue
		}
		if at, ok := ss.index.Recall(s.head(), now); ok {
			s.stream.renewedAt = min(s.stream.renewedAt, ss.clock.Now-now.Sub(at))
			s.resumeAtHead()
		}
	}
}

// mayResume reports whether the subscription is to a group, has a cursor and waits to be opened.
func (s *subscription) mayResume() bool {
	return s.Need() == follow.Open && s.Position().Epoch != "" && isKind(s.stream.name, protocol.KindGroup)
}

func (s *subscription) resumeAtHead() {
	if s.ResumedAtHead() {
		s.announce(protocol.CommandType_BEGIN, resumed)
	}
	s.announceLive()
	s.takeEarly()
	s.scheduleRead(0)
}

func (s *subscription) head() interest.Head {
	return interest.Head{User: s.conn().User(), Stream: s.stream.name, Position: s.Position()}
}

// rememberHead lets the user's next login skip a group that is at its head. The subscription has seen every push that
// arrived before since, and the route has been renewed after that.
func (s *subscription) rememberHead(since time.Duration) {
	if ss := s.owner.streams; s.AtHead() && isKind(s.stream.name, protocol.KindGroup) {
		ss.index.Remember(s.head(), ss.clock.Time(since))
	}
}

// startChecks turns the request that opens a group into a check of it and of the next ones, and returns those others.
func (s *subscription) startChecks(request *state.OpenRequest) (others []reader) {
	subs := s.owner
	if subs.unchecked == 0 || s.Position().Epoch == "" || !isKind(s.stream.name, protocol.KindGroup) {
		return nil
	}
	for ; int(subs.unchecked) < len(subs.list) && len(others) < maxChecks-1; subs.unchecked++ {
		if other := subs.list[subs.unchecked]; other.mayResume() {
			others = append(others, reader{other, other.Call()})
			request.AlsoCheck = append(request.AlsoCheck, other.Position().In(other.stream.name))
		}
	}
	return others
}

// checked resumes a group that a check has found at its head, and has any other opened.
func (s *subscription) checked(atHead bool, sentAt time.Duration) {
	if atHead && !s.conn().Full() {
		s.resumeAtHead()
		s.rememberHead(sentAt)
	} else {
		s.scheduleRead(0)
	}
}
