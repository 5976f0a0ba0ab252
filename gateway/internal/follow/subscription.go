// Package follow decides what one subscriber may be sent, and what must be asked of a StateServer for it. It does no
// I/O.
//
// A subscription is a cursor, and takes only the entry that comes next after it. Any other push or head shows
// that it is behind, and a fetch then catches it up. So resuming, reordered and lost pushes, slow readers and
// handover are one case, and none needs a queue. A Subscription is for one goroutine.
package follow

import (
	"slices"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
)

// Position is a cursor without its stream's name. No epoch means no position.
type Position struct {
	Epoch string
	Seq   uint64
	Tag   uint32 // 0: not known
}

// PositionOf returns the position of a cursor, which may be nil.
func PositionOf(c *protocol.Cursor) Position {
	return Position{Epoch: c.GetEpoch(), Seq: c.GetSeq(), Tag: c.GetTag()}
}

// In returns the position as a cursor in the named stream.
func (p Position) In(stream string) *protocol.Cursor {
	return &protocol.Cursor{Stream: stream, Epoch: p.Epoch, Seq: p.Seq, Tag: p.Tag}
}

// Need is the call that a subscription is waiting to have made.
type Need uint8

// The needs.
const (
	Nothing Need = iota
	Open
	Fetch
)

type phase uint8

const (
	halted    phase = iota // takes nothing until a StateServer has opened it
	following              // takes each next entry
	ended                  // kept for its cursor, in case the user is let back in
	paused                 // by the client, which alone restarts it
	failed                 // by a fault in the store, and to be opened again later
)

// CallID is the number of a call, by which a late answer to an earlier call is told apart.
type CallID uint32

// Subscription is one connection's place in one stream. The zero value has no position, and needs opening.
type Subscription struct {
	at      Position // of the last entry written, or of BEGIN
	checked uint64   // the opening checked the rights up to this seq, so marks in its page do not halt
	head    uint64   // the stream's last seq when the last page was read; LIVE is due there
	seen    uint64   // the highest seq pushed since the last call
	callID  CallID   // of the call in flight

	phase      phase
	latestOnly bool
	calling    bool
	unverified bool // a push or head since the last call does not fit the cursor, so a fetch must check it
	asked      bool // the client awaits BEGIN or END
	begun      bool // the client has had BEGIN, and no END since
	replaying  bool // the client awaits LIVE
}

// Position returns where the subscription is.
func (s *Subscription) Position() Position { return s.at }

// LatestOnly reports whether it may skip entries.
func (s *Subscription) LatestOnly() bool { return s.latestOnly }

// Following reports whether it is open. If it is not, it has Stopped or is halted.
func (s *Subscription) Following() bool { return s.phase == following }

// Ended reports whether a StateServer has refused it.
func (s *Subscription) Ended() bool { return s.phase == ended }

// Paused reports whether the client has paused it.
func (s *Subscription) Paused() bool { return s.phase == paused }

// Failed reports whether it waits to be opened again after a fault.
func (s *Subscription) Failed() bool { return s.phase == failed }

// Stopped reports whether it has ended, has failed or is paused, and so wants no entries.
func (s *Subscription) Stopped() bool { return s.Ended() || s.Failed() || s.Paused() }

// Begun reports whether the client has had BEGIN, and no END since.
func (s *Subscription) Begun() bool { return s.begun }

// Calling reports whether a call for it is in flight.
func (s *Subscription) Calling() bool { return s.calling }

// Restart moves it to where the client asks to continue.
func (s *Subscription) Restart(at Position, latestOnly bool) {
	if len(at.Epoch) > protocol.MaxIDBytes {
		at.Epoch = "?" // An overlong epoch matches no stream. Nor does this one, which takes less memory.
	}
	s.at, s.latestOnly, s.asked = at, latestOnly, true
	s.phase, s.calling = halted, false
}

// Halt stops it until it is opened again, and voids any call in flight. It revives one that has ended or failed, but
// not one that is paused.
func (s *Subscription) Halt() {
	if s.phase != paused {
		s.phase, s.calling = halted, false
	}
}

// Pause stops it until the next Restart, and voids any call in flight.
func (s *Subscription) Pause() {
	if !s.Stopped() {
		s.phase, s.calling = paused, false
	}
}

// Need returns the call to make for it now.
func (s *Subscription) Need() Need {
	switch {
	case s.calling || s.Stopped():
		return Nothing
	case s.phase == halted:
		return Open
	case s.unverified || max(s.head, s.seen) > s.at.Seq:
		return Fetch
	default:
		return Nothing
	}
}

// Call notes that its need is being met. The call must be sent after this, so that the answer covers all that was seen
// so far.
func (s *Subscription) Call() CallID {
	s.calling, s.unverified, s.seen = true, false, 0
	s.callID++
	return s.callID
}

// Answered reports whether an answer still applies. If it does, the caller goes on with Opened, End, Paged or
// MarkUnverified.
func (s *Subscription) Answered(t CallID) bool {
	if !s.calling || t != s.callID {
		return false
	}
	s.calling = false
	return true
}

// MarkUnverified makes it ask again, because an answer or a push may have been lost.
func (s *Subscription) MarkUnverified() { s.unverified = true }

// Opened starts it as a StateServer has said, and reports whether to write BEGIN. The caller then offers the page's
// entries to TakePaged.
func (s *Subscription) Opened(r *state.OpenResponse) (begin bool) {
	s.at, s.checked, s.head = PositionOf(r.GetCursor()), r.GetCheckedSeq(), r.GetPage().GetHeadSeq()
	return s.startFollowing(r.GetResumed())
}

// ResumedAtHead is Opened for a subscription whose cursor is known to be the head, and the user's to follow.
func (s *Subscription) ResumedAtHead() (begin bool) {
	s.checked, s.head = s.at.Seq, s.at.Seq
	return s.startFollowing(true)
}

func (s *Subscription) startFollowing(resumed bool) (begin bool) {
	begin = s.asked || !s.begun || !resumed
	s.phase, s.asked, s.begun = following, false, true
	s.replaying = s.replaying || begin
	return begin
}

// AtHead reports whether it is open, and knows of no entry that it lacks.
func (s *Subscription) AtHead() bool {
	return s.phase == following && !s.calling && s.Need() == Nothing
}

// End stops it, and reports whether to write END. A client is not told of a stream that it neither asked for nor saw.
func (s *Subscription) End() (tell bool) {
	tell = s.asked || s.begun
	s.phase, s.calling, s.asked, s.begun, s.replaying = ended, false, false, false, false
	return tell
}

// Fail marks a subscription as stopped by a fault, so that it is opened again later.
func (s *Subscription) Fail() { s.phase = failed }

// Paged takes note of a fetched page, whose entries the caller then offers to TakePaged.
func (s *Subscription) Paged(page *state.Page) {
	if page.GetBroken() {
		s.Halt()
		return
	}
	s.head, s.checked = page.GetHeadSeq(), 0
}

// Take reports whether e is next for the given user, and if so moves past it: the caller must write it. The
// subscription halts after an entry whose marks name the user, which means that it may change their rights.
func (s *Subscription) Take(epoch string, e *state.Entry, user string) bool {
	if s.phase != following || epoch != s.at.Epoch || !s.precedes(e) {
		return false
	}
	s.advance(e, user, 0)
	return true
}

// TakePaged is Take for an entry of the page just noted. The StateServer has checked the cursor, so a latest-only
// subscription may skip ahead to it.
func (s *Subscription) TakePaged(e *state.Entry, user string) bool {
	skips := s.latestOnly && e.GetSeq() > s.at.Seq
	if s.phase != following || !skips && !s.precedes(e) {
		return false
	}
	s.advance(e, user, s.checked)
	return true
}

func (s *Subscription) precedes(e *state.Entry) bool {
	return e.GetSeq() == s.at.Seq+1 && (s.at.Tag == 0 || s.at.Tag == e.GetPreviousTag())
}

func (s *Subscription) advance(e *state.Entry, user string, checked uint64) {
	s.at.Seq, s.at.Tag = e.GetSeq(), e.GetTag()
	if _, marked := slices.BinarySearch(e.GetMarks(), user); marked && e.GetSeq() > checked {
		s.Halt()
	}
}

// Observe takes note of a position that the stream has had: a head, or a push that was not taken. One below the cursor
// is most often just late, but it is also what a store that went back in time looks like, so it is checked.
func (s *Subscription) Observe(p Position) {
	switch {
	case s.phase == following && p.Epoch == s.at.Epoch && p.Seq > s.at.Seq:
		s.seen = max(s.seen, p.Seq)
	case s.phase != following || p != s.at:
		s.unverified = true
	}
}

// Admits reports whether an ephemeral message may be written that is for subscribers who have reached seq in epoch.
func (s *Subscription) Admits(epoch string, seq uint64) bool {
	return s.phase == following && (seq == 0 || epoch == s.at.Epoch && s.at.Seq >= seq)
}

// CaughtUp reports, once after each BEGIN, that LIVE is to be written.
func (s *Subscription) CaughtUp() bool {
	if !s.replaying || s.phase != following || s.at.Seq < s.head {
		return false
	}
	s.replaying = false
	return true
}

// Save returns what another process needs to carry on.
func (s *Subscription) Save(stream string) *state.SavedSubscription {
	return &state.SavedSubscription{
		Cursor: s.at.In(stream), LatestOnly: s.latestOnly, Ended: s.Ended() || s.Paused(), Paused: s.Paused(),
		Asked: s.asked, Begun: s.begun, Replaying: s.replaying,
	}
}

// Restore is the reverse of Save. The subscription comes back halted, and opening it registers the new process's route.
func Restore(saved *state.SavedSubscription) Subscription {
	s := Subscription{
		at: PositionOf(saved.GetCursor()), latestOnly: saved.GetLatestOnly(),
		asked: saved.GetAsked(), begun: saved.GetBegun(), replaying: saved.GetReplaying(),
	}
	if saved.GetPaused() {
		s.phase = paused
	} else if saved.GetEnded() {
		s.phase = ended
	}
	return s
}
