package delivery

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/follow"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

// maxStreamName bounds the memory that a client's cursors take before a StateServer has checked them.
const maxStreamName = 2 * protocol.MaxIDBytes

var tooManyStreams = fmt.Sprintf("a connection may follow %d streams", protocol.MaxStreams)

// Subscriptions is the subscriptions of one connection. It must not be copied once it has any.
type Subscriptions struct {
	streams *Streams
	conn    Conn
	list    []*subscription // the inbox first

	readAt    time.Duration // when the list is next searched for reads to start
	next      uint16        // the index of the one that had the last turn to read
	reads     uint8         // in flight
	waiting   bool          // it is in Streams.waiting
	oneRead   bool          // a large answer has found no room, so reads go one at a time
	unchecked uint16        // the index from which groups may be checked together; 0 until the inbox has been opened

	// Each of these is false only if no subscription is in that state, which saves searching the list.
	hasEnded, hasPaused bool
}

// Subscriptions returns a connection's subscriptions, of which there are none yet.
func (ss *Streams) Subscriptions(conn Conn) Subscriptions {
	return Subscriptions{streams: ss, conn: conn, readAt: clock.Never}
}

func (subs *Subscriptions) find(name string) *subscription {
	return subs.findIn(subs.streams.byName[name])
}

// findIn returns the subscription to a stream, which may be nil. It searches the shorter of the two lists that have it.
func (subs *Subscriptions) findIn(st *stream) *subscription {
	if st == nil {
		return nil
	}
	list := subs.list
	if len(st.subscribers) < len(list) {
		list = st.subscribers
	}
	for _, s := range list {
		if s.stream == st && s.owner == subs {
			return s
		}
	}
	return nil
}

// mayFollow reports whether there is room for a stream that the client names.
//
// Only topics are held to protocol.MaxStreams, as a user must get each of their groups. A group counts against
// that limit once it has begun: until then, its cursor may be for one that the user has left.
func (subs *Subscriptions) mayFollow(name string) bool {
	if len(subs.list) < protocol.MaxStreams || subs.find(name) != nil {
		return true
	}
	named, followed := 0, 0
	for _, s := range subs.list {
		if !s.Ended() {
			named++
		}
		if s.counts() {
			followed++
		}
	}
	// The inbox is among the named whether or not the login had its cursor.
	return named <= protocol.MaxCursors && (isKind(name, protocol.KindGroup) || followed < protocol.MaxStreams)
}

// counts reports whether the subscription counts against protocol.MaxStreams.
func (s *subscription) counts() bool {
	return !s.Ended() && (s.Begun() || !isKind(s.stream.name, protocol.KindGroup))
}

// hasShortRoute reports whether a stream's route must be renewed often even in lease mode. Any client can name a topic, so
// its route expires soon. A watch is renewed to find the changes that nobody pushes.
func hasShortRoute(name string) bool {
	return isKind(name, protocol.KindTopic) || isKind(name, protocol.KindPresence)
}

func isKind(name string, kind protocol.StreamKind) bool {
	prefix, _, _ := strings.Cut(name, ":")
	return prefix == string(kind)
}

// subscribe returns the subscription to a stream, which it adds if need be, at the limit in place of an ended one.
func (subs *Subscriptions) subscribe(name string) *subscription {
	st := subs.streams.byName[name]
	if s := subs.findIn(st); s != nil {
		return s
	}
	if subs.hasEnded && len(subs.list) >= protocol.MaxStreams {
		i := slices.IndexFunc(subs.list, (*subscription).Ended)
		if subs.hasEnded = i >= 0; subs.hasEnded {
			subs.unsubscribe(subs.list[i])
		}
	}
	if st == nil {
		st = &stream{name: name, renewedAt: subs.streams.clock.Now}
		subs.streams.byName[name] = st
		subs.streams.index.Follow(subs.streams.loop, name)
	}
	s := &subscription{owner: subs, stream: st, index: len(st.subscribers)}
	st.subscribers, subs.list = append(st.subscribers, s), append(subs.list, s)
	return s
}

func (subs *Subscriptions) unsubscribe(s *subscription) {
	s.detach()
	subs.list = slices.DeleteFunc(subs.list, func(other *subscription) bool { return other == s })
}

// Clear drops all subscriptions.
func (subs *Subscriptions) Clear() {
	for _, s := range subs.list {
		// A push that came before the last renewal may not have reached this loop yet, though not for as long as a lease.
		s.rememberHead(s.stream.renewedAt - state.LeaseTTL)
		s.detach()
	}
	subs.list, subs.readAt = nil, clock.Never
}

// StreamLimitError returns an error to replace the reply to a command that asks for just one stream, or to a WATCH, if
// there is no room for that. Otherwise it returns nil, and Apply refuses such streams one by one.
func (subs *Subscriptions) StreamLimitError(command []byte, changes []*state.SubscriptionChange) []byte {
	switch {
	case len(changes) == 0:
	case isKind(changes[0].GetCursor().GetStream(), protocol.KindPresence) && !subs.mayWatch(changes),
		len(changes) == 1 && !changes[0].GetStop() && !subs.mayFollow(changes[0].GetCursor().GetStream()):
		return envelope.Error(command, codes.ResourceExhausted, tooManyStreams)
	}
	return nil
}

// mayWatch reports whether there is room for all the changes of a WATCH.
func (subs *Subscriptions) mayWatch(changes []*state.SubscriptionChange) bool {
	followed := map[string]bool{}
	for _, s := range subs.list {
		if s.counts() {
			followed[s.stream.name] = true
		}
	}
	before := len(followed)
	for _, change := range changes {
		if name := change.GetCursor().GetStream(); change.GetStop() {
			delete(followed, name)
		} else {
			followed[name] = true
		}
	}
	return len(followed) <= max(before, protocol.MaxStreams)
}

// Apply makes the changes that a StateServer has sent with its reply to a command, which left at sentAt or later.
func (subs *Subscriptions) Apply(command, reply []byte, changes []*state.SubscriptionChange, sentAt time.Duration) {
	if subs.hasPaused && len(changes) == 0 {
		subs.unpauseIfRefused(command, reply)
	}
	if subs.list == nil { // A login, most of whose changes add a stream.
		subs.list = slices.Grow(subs.list, min(len(changes), protocol.MaxStreams))
	}
	for _, change := range changes {
		switch name := change.GetCursor().GetStream(); {
		case change.GetStop():
			if s := subs.find(name); s != nil && change.GetPause() {
				s.Pause()
				subs.hasPaused = true
			} else if s != nil {
				subs.unsubscribe(s)
			}
		case len(name) > maxStreamName:
			subs.refuse(name, codes.InvalidArgument, "the stream's name is too long")
		case !subs.mayFollow(name):
			subs.refuse(name, codes.ResourceExhausted, tooManyStreams)
		default:
			s := subs.subscribe(name)
			s.Restart(follow.PositionOf(change.GetCursor()), change.GetLatestOnly())
			s.scheduleRead(0)
		}
	}
	if len(changes) > 0 && changes[0].GetOpened() != nil {
		subs.openedWithLogin(changes[0], sentAt)
	}
}

func (subs *Subscriptions) refuse(name string, code codes.Code, msg string) {
	end := &protocol.Command{Type: protocol.CommandType_END, Cursor: &protocol.Cursor{Stream: name}, Code: int32(code), Msg: msg}
	subs.conn.Send(envelope.Marshal(end), nil)
}

// unpauseIfRefused ends the pause of a stream whose SUBSCRIBE was refused for good. The client now takes the stream for
// ended, and would not ask again if it were let back in.
func (subs *Subscriptions) unpauseIfRefused(command, reply []byte) {
	asked, subscribe := envelope.Read(command), &protocol.SubscribeCommand{}
	if asked.GetType() != protocol.CommandType_SUBSCRIBE || proto.Unmarshal(asked.GetData(), subscribe) != nil {
		return
	}
	code := envelope.Code(reply)
	if s := subs.find(subscribe.GetStream()); s != nil && s.Paused() && (code == codes.NotFound || code == codes.PermissionDenied) {
		s.End()
		s.reopen() // The user may have been let back in already.
	}
}

// followGroups opens the user's groups, whatever else the connection follows; the store bounds their number.
// One that is being opened is asked about again, as the answer under way may predate the user's joining.
func (subs *Subscriptions) followGroups(groups []string) {
	for _, name := range groups {
		if s := subs.subscribe(name); !s.Following() {
			s.reopen()
		}
	}
}

// endPausedGroups ends the paused groups that the user has left, so that they stop counting against the limit,
// and begin again if the user is let back in.
func (subs *Subscriptions) endPausedGroups(current []string) {
	for _, s := range subs.list {
		if s.Paused() && isKind(s.stream.name, protocol.KindGroup) && !slices.Contains(current, s.stream.name) {
			s.End() // The client hears of it when it subscribes.
			subs.hasEnded = true
		}
	}
}

// ReopenFailed opens the inbox and the groups that a fault in the store has stopped. No client subscribes to those, so
// none would ask again once the fault is fixed.
func (subs *Subscriptions) ReopenFailed() {
	for _, s := range subs.list {
		if s.Failed() {
			s.reopen()
		}
	}
}

// ReopenAll halts every subscription until the user's rights are checked again.
func (subs *Subscriptions) ReopenAll() {
	for _, s := range subs.list {
		if !s.Ended() {
			s.reopen()
		}
	}
}

// ClaimRoutes returns the streams whose routes the caller must renew: those that are open, and that no
// subscriber has had renewed within maxAge, or for a topic or a watch within maxTopicAge.
func (subs *Subscriptions) ClaimRoutes(maxAge, maxTopicAge time.Duration) (names []string) {
	for _, s := range subs.list {
		st, now := s.stream, subs.streams.clock.Now
		if age := now - st.renewedAt; s.Following() && (age >= maxAge || age >= maxTopicAge && hasShortRoute(st.name)) {
			st.renewedAt, names = now, append(names, st.name)
		}
	}
	return names
}

// Save adds the subscriptions to the state of a handover.
func (subs *Subscriptions) Save(saved *state.SavedConnection) {
	for _, s := range subs.list {
		saved.Subscriptions = append(saved.Subscriptions, s.Save(s.stream.name))
	}
}

// Restore is the reverse of Save. Each subscription is opened again, which registers its route to this process.
func (subs *Subscriptions) Restore(saved *state.SavedConnection) {
	for _, sub := range saved.GetSubscriptions() {
		s := subs.subscribe(sub.GetCursor().GetStream())
		s.Subscription = follow.Restore(sub)
		subs.hasEnded, subs.hasPaused = subs.hasEnded || s.Ended(), subs.hasPaused || s.Paused()
		s.scheduleRead(0)
	}
}
