// Package gate decides what a client does with everything that arrives on a stream. It is a pure state machine;
// sdk/conformance specifies it.
//
// The invariant: a stream's cursor moves only when the application has committed it, and only to the next entry or to
// where a BEGIN says.
//
// A Gate is not safe for concurrent use, and runs one commit at a time.
package gate

import (
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Cursor is a position in a stream. The zero Cursor is no position.
type Cursor struct {
	Stream string
	Epoch  string
	Seq    uint64
	Tag    uint32
}

// Mode is how a topic is followed.
type Mode string

// The modes.
const (
	Replay     Mode = "REPLAY"      // continue from the cursor
	Snapshot   Mode = "SNAPSHOT"    // start without a cursor, then as Replay
	LatestOnly Mode = "LATEST_ONLY" // seqs may skip
)

// Gate holds each stream's committed cursor, and the generation, which numbers the attempts to connect so that frames
// of an earlier connection can be ignored. The zero Gate is ready for Connect.
type Gate struct {
	generation uint64
	loaded     bool // this generation has read the store
	stopped    bool
	streams    map[string]*stream
	running    *commit // the commit in progress, if any
}

type stream struct {
	cursor  Cursor
	mode    Mode // empty unless it is a followed topic
	ended   bool // the server has ended it, so it is left out of logins until it begins again
	inDoubt bool // a commit failed, and only the store knows the cursor
	attempt
}

// attempt is the part of a stream's state that is reset for each connection.
type attempt struct {
	asked      Cursor // the cursor last sent to the server, in LOGIN or SUBSCRIBE
	held       bool   // it is paused until a SUBSCRIBE is sent
	unanswered int    // SUBSCRIBEs without a reply; frames before the last reply belong to an older subscription
	flowing    bool   // its BEGIN has been accepted, so entries may pass
}

type commit struct {
	cursor Cursor
	begin  bool
}

func (g *Gate) stream(name string) *stream {
	s := g.streams[name]
	if s == nil {
		if g.streams == nil {
			g.streams = make(map[string]*stream)
		}
		s = new(stream)
		g.streams[name] = s
	}
	return s
}

// peek returns a copy of a stream's state without creating it. That of an unknown stream is zero.
func (g *Gate) peek(name string) stream {
	if s := g.streams[name]; s != nil {
		return *s
	}
	return stream{}
}

// wanted reports whether the client has any use for the stream. The server chooses the inbox and the groups; the
// application chooses the topics.
func (g *Gate) wanted(name string) bool { return !isTopic(name) || g.peek(name).mode != "" }

func isTopic(name string) bool { return strings.HasPrefix(name, string(protocol.KindTopic)+":") }

// Connect starts a generation, in which every stream is paused until its BEGIN. It returns 0 after Stop.
func (g *Gate) Connect() uint64 {
	if g.stopped {
		return 0
	}
	g.generation++
	g.loaded = false
	for _, s := range g.streams {
		s.attempt = attempt{held: s.mode != ""}
	}
	return g.generation
}

// Stop ends the current generation for good, so that every later frame is Stale.
func (g *Gate) Stop() { g.stopped = true }

// Current reports whether the generation is the latest, and the gate has not been stopped.
func (g *Gate) Current(generation uint64) bool { return !g.stopped && generation == g.generation }

// Load takes the cursors that the store holds. No frame of a generation passes until it has. It refuses them while a
// commit runs, as they may have been read before that commit.
func (g *Gate) Load(generation uint64, stored []Cursor) bool {
	if !g.Current(generation) || g.running != nil {
		return false
	}
	for _, s := range g.streams {
		s.cursor, s.inDoubt = Cursor{}, false
	}
	for _, c := range stored {
		g.stream(c.Stream).cursor = c
	}
	g.loaded = true
	return true
}

// Reload takes one stream's cursor from those that the store holds, after a failed commit. The stream then needs a
// SUBSCRIBE.
func (g *Gate) Reload(name string, stored []Cursor) {
	s := g.stream(name)
	s.cursor, s.inDoubt = Cursor{}, false
	if i := slices.IndexFunc(stored, func(c Cursor) bool { return c.Stream == name }); i >= 0 {
		s.cursor = stored[i]
	}
	g.Hold(name)
}

// Cursor returns the stream's committed cursor.
func (g *Gate) Cursor(name string) Cursor { return g.peek(name).cursor }

// Cursors returns every committed cursor, in no order.
func (g *Gate) Cursors() []Cursor {
	var all []Cursor
	for _, s := range g.streams {
		if s.cursor != (Cursor{}) {
			all = append(all, s.cursor)
		}
	}
	return all
}

// Login returns the cursors for a LOGIN, sorted by stream name. If there are more than limit, it prefers the inbox's,
// then groups', then topics'. Held then gives the topics to subscribe to. A cursor that is left out loses nothing:
// Begin notices that the server did not have it, and the stream is subscribed to again.
func (g *Gate) Login(limit int) []Cursor {
	names := slices.Sorted(maps.Keys(g.streams))
	inbox, _ := slices.BinarySearch(names, protocol.KindUser.Stream("")) // It sorts last.

	var resume []Cursor
	for _, name := range slices.Concat(names[inbox:], names[:inbox]) {
		s := g.streams[name]
		// A topic that is latest-only or has no cursor needs a SUBSCRIBE, as LOGIN cannot express either.
		if len(resume) < limit && s.cursor != (Cursor{}) && !s.ended && (s.mode == Replay || !isTopic(name)) {
			s.attempt = attempt{asked: s.cursor}
			resume = append(resume, s.cursor)
		} else {
			s.attempt = attempt{held: s.mode != ""}
		}
	}
	slices.SortFunc(resume, func(a, b Cursor) int { return strings.Compare(a.Stream, b.Stream) })
	return resume
}

// Follow makes a topic wanted. It then needs a SUBSCRIBE.
func (g *Gate) Follow(name string, mode Mode) {
	s := g.stream(name)
	s.mode, s.ended = mode, false
	g.Hold(name)
}

// Unfollow makes a topic unwanted. Its cursor stays.
func (g *Gate) Unfollow(name string) {
	if s := g.streams[name]; s != nil {
		s.mode, s.held, s.flowing = "", false, false
	}
}

// Hold pauses a stream until it is subscribed to again.
func (g *Gate) Hold(name string) {
	if g.wanted(name) {
		g.stream(name).gap()
	}
}

// Held returns the streams that need a SUBSCRIBE, by name.
func (g *Gate) Held() []string {
	var names []string
	for name, s := range g.streams {
		if s.held {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// IsHeld reports whether the stream needs a SUBSCRIBE.
func (g *Gate) IsHeld(name string) bool { return g.peek(name).held }

// Expects reports whether more of the stream can arrive: it is wanted, and the server has not ended it.
func (g *Gate) Expects(name string) bool { return g.wanted(name) && !g.peek(name).ended }

// InDoubt reports whether the stream needs a Reload.
func (g *Gate) InDoubt(name string) bool { return g.peek(name).inDoubt }

// Subscribe notes that a SUBSCRIBE is being sent, and returns what it must say.
func (g *Gate) Subscribe(name string) (resume Cursor, latestOnly bool) {
	s := g.stream(name)
	s.attempt = attempt{asked: s.position(), unanswered: s.unanswered + 1}
	return s.asked, s.mode == LatestOnly
}

// position is where the stream should continue from.
func (s *stream) position() Cursor {
	if s.mode == Snapshot {
		return Cursor{}
	}
	return s.cursor
}

// Answered notes the reply to a SUBSCRIBE. Pass a refusal on to End.
func (g *Gate) Answered(generation uint64, name string) {
	if s := g.streams[name]; g.Current(generation) && s != nil && s.unanswered > 0 {
		s.unanswered--
	}
}

// Ignores reports whether frames that arrive on the stream now can be dropped without being queued: the stream is not
// wanted, or they belong to a subscription that is being replaced.
func (g *Gate) Ignores(name string) bool { return !g.wanted(name) || g.peek(name).unanswered > 0 }
