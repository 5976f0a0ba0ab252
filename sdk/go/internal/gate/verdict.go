package gate

import "github.com/holdfast-im/holdfast/api/protocol"

// Verdict is what to do with a frame, or what came of a commit.
type Verdict string

// The verdicts.
const (
	Stale     Verdict = "STALE"     // of an earlier generation: ignore it
	Paused    Verdict = "PAUSED"    // the stream is paused: ignore it
	Duplicate Verdict = "DUPLICATE" // committed before: ignore it
	Gap       Verdict = "GAP"       // the stream is now paused: subscribe again
	Commit    Verdict = "COMMIT"    // have the application commit it, then call Committed
	Applied   Verdict = "APPLIED"   // the cursor has advanced
	Failed    Verdict = "FAILED"    // the stream is now paused: Reload, then subscribe again
	Resumed   Verdict = "RESUMED"   // the stream continues from the cursor
	Live      Verdict = "LIVE"      // the stream has caught up
	Ended     Verdict = "ENDED"     // the stream has stopped
)

// These status codes are temporary failures, which say nothing of the user's rights. The stream is tried again.
const (
	codeResourceExhausted = 8
	codeInternal          = 13
	codeUnavailable       = 14
)

// admit applies the checks that all frames share. It returns the stream if the frame passes them.
func (g *Gate) admit(generation uint64, name string) (*stream, Verdict) {
	if !g.Current(generation) {
		return nil, Stale
	}
	if !g.loaded || g.Ignores(name) {
		return nil, Paused
	}
	s := g.stream(name)
	if s.held || s.inDoubt {
		return nil, Paused
	}
	return s, ""
}

// admitEntry is admit for an entry or a LIVE, which also need a stream that has begun, in the same epoch.
func (g *Gate) admitEntry(generation uint64, at Cursor) (*stream, Verdict) {
	s, refusal := g.admit(generation, at.Stream)
	switch {
	case s == nil:
		return nil, refusal
	case !s.flowing:
		return nil, Paused
	case at.Epoch != s.cursor.Epoch:
		return nil, s.gap()
	}
	return s, ""
}

// gap pauses the stream until it is subscribed to again.
func (s *stream) gap() Verdict {
	s.held, s.flowing = true, false
	return Gap
}

// Deliver judges an entry.
func (g *Gate) Deliver(generation uint64, at Cursor) Verdict {
	s, refusal := g.admitEntry(generation, at)
	switch {
	case s == nil:
		return refusal
	case at.Seq <= s.cursor.Seq:
		return Duplicate
	case at.Seq-1 != s.cursor.Seq && s.mode != LatestOnly:
		return s.gap()
	}
	g.running = &commit{cursor: at}
	return Commit
}

// Extend adds an entry to the commit that Deliver has allowed, if it is the next one, and so makes a batch. Call it
// before the commit starts. A refusal changes nothing, and the entry is judged in its own turn.
func (g *Gate) Extend(generation uint64, at Cursor) bool {
	if g.running == nil || g.running.begin {
		return false
	}
	last := g.running.cursor
	if at.Stream != last.Stream || at.Epoch != last.Epoch || at.Seq == 0 || at.Seq-1 != last.Seq {
		return false
	}
	if s, _ := g.admit(generation, at.Stream); s == nil || !s.flowing {
		return false
	}
	g.running.cursor = at
	return true
}

// Begin judges a BEGIN.
func (g *Gate) Begin(generation uint64, at Cursor, reason protocol.BeginReason) Verdict {
	s, refusal := g.admit(generation, at.Stream)
	// A BEGIN answers the position that the server was given. If ours is another, say because a commit finished after
	// we asked, its reason does not hold for us, and accepting it could repeat entries or hide a loss.
	switch {
	case s == nil:
		return refusal
	case !s.flowing && s.asked != s.position(),
		reason == protocol.BeginReason_FRESH && s.position() != Cursor{},
		reason == protocol.BeginReason_RESUMED && !s.matches(at):
		return s.gap()
	}
	s.flowing, s.ended = true, false
	if reason == protocol.BeginReason_RESUMED {
		return Resumed
	}
	g.running = &commit{cursor: at, begin: true}
	return Commit
}

// matches reports whether the cursor at which the server resumes agrees with our position.
func (s *stream) matches(at Cursor) bool {
	switch {
	case s.position() == Cursor{}, at.Epoch != s.cursor.Epoch:
		return false
	case at.Seq != s.cursor.Seq:
		return s.mode == LatestOnly
	default:
		return at.Tag == s.cursor.Tag || at.Tag == 0 || s.cursor.Tag == 0
	}
}

// Live judges a LIVE.
func (g *Gate) Live(generation uint64, at Cursor) Verdict {
	s, refusal := g.admitEntry(generation, at)
	switch {
	case s == nil:
		return refusal
	case at.Seq > s.cursor.Seq && s.mode != LatestOnly:
		return s.gap()
	}
	return Live
}

// End judges an END, or the refusal of a SUBSCRIBE, by its status code.
func (g *Gate) End(generation uint64, name string, code int32) Verdict {
	s, refusal := g.admit(generation, name)
	switch {
	case s == nil:
		return refusal
	case code == codeResourceExhausted || code == codeInternal || code == codeUnavailable:
		return s.gap()
	}
	s.mode, s.ended, s.attempt = "", true, attempt{}
	return Ended
}

// Committed ends the commit that a verdict of Commit started. It counts even if the connection has gone since: the
// store has changed all the same.
func (g *Gate) Committed(ok bool) Verdict {
	done := g.running
	g.running = nil
	s := g.stream(done.cursor.Stream)
	if !ok {
		s.inDoubt, s.flowing = true, false
		return Failed
	}
	s.cursor = done.cursor
	if done.begin && s.mode == Snapshot {
		s.mode = Replay
	}
	return Applied
}
