package check

import (
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// place is what one reader knows of one stream.
type place struct {
	*stream
	user string
	at   Position
	// joined is the seq of the reader's latest joining that it has seen, and joinedWhenAsked what that was when it last
	// asked for history.
	joined, joinedWhenAsked uint64
}

// checkReader follows one client through all of its connections.
func (c *checker) checkReader(client *Client) {
	places := map[string]*place{}
	placeIn := func(name string) *place {
		if places[name] == nil {
			places[name] = &place{stream: c.stream(name), user: client.User}
		}
		return places[name]
	}

	for _, conn := range client.Conns {
		for _, e := range conn.Events {
			switch p := placeIn(e.Stream); e.Kind {
			case Begin:
				c.report.Begins[e.Reason]++
				isTrue := c.beginIsTrue(p, e) && (c.Archive == nil || c.beginFitsArchive(p, e))
				if !isTrue && (!goesBack(e.Reason) || !c.readerIsRewound(e.Time)) {
					c.violate(Misled, "%s was at %s %v, and at %v got BEGIN %v at %v", p.user, p.name, p.at, e.Time, e.Reason, e.At)
				}
				p.at = e.At
			case End:
				if !c.endIsTrue(p, e.Time) && (!isGroup(p.name) || !c.readerIsRewound(e.Time)) {
					c.violate(Misled, "%s was at %s %v, and at %v got END", p.user, p.name, p.at, e.Time)
				}
			case Delivery:
				c.checkRight(client, p, e, p.joined)
				if known := p.entries[e.At]; known != nil && known.kept && known.adds(p.user) && isGroup(p.name) {
					p.joined = max(p.joined, e.At.Seq)
				}
				p.at = e.At
			case Asked:
				p.joinedWhenAsked = p.joined
			case Recalled:
				c.report.Recalled++
				c.checkRight(client, p, e, p.joinedWhenAsked)
				if known := p.entries[e.At]; known != nil && !known.equal(e.Content) {
					c.violate(Disagreed, "%s got other content at %s %v from history than was delivered", p.user, p.name, e.At)
				}
			}
		}
	}

	for name, head := range c.Heads {
		last := c.stream(name).entries[head]
		if slices.Contains(client.Follows, name) || last != nil && last.members[client.User] {
			if p := placeIn(name); p.at != head {
				c.violate(LeftBehind, "%s is at %s %v, which ends at %v", p.user, name, p.at, head)
			}
		}
	}
}

// beginIsTrue reports whether a BEGIN's reason fits where the reader was. That RESUMED is not said of a lost entry
// follows from entries having one predecessor, and from every reader ending at the head.
func (c *checker) beginIsTrue(p *place, begin Event) bool {
	from, to := p.at, begin.At
	onwards := from.Epoch == to.Epoch && from.Seq < to.Seq
	trimmed := c.mayBeTrimmed(p.stream, to.Seq, begin.Time)
	switch begin.Reason {
	case protocol.BeginReason_RESUMED:
		return from == to
	case protocol.BeginReason_FRESH:
		return from == Position{} && (to.Seq == 0 || trimmed || p.joinsAfter(to))
	case protocol.BeginReason_NEW_EPOCH:
		return from != Position{} && from.Epoch != to.Epoch
	case protocol.BeginReason_DIVERGED:
		e := p.entries[from]
		return from.Epoch == to.Epoch && from.Seq > 0 && (e == nil || !e.kept)
	case protocol.BeginReason_TRIMMED:
		return onwards && trimmed
	case protocol.BeginReason_REJOINED:
		// History may have been trimmed past the joining.
		return onwards && isGroup(p.name) && (trimmed || p.joinsAfter(to))
	default:
		return false
	}
}

// goesBack reports whether a reason says that the store lacks the reader's last entry.
func goesBack(reason protocol.BeginReason) bool {
	return reason == protocol.BeginReason_DIVERGED || reason == protocol.BeginReason_NEW_EPOCH
}

// joinsAfter reports whether the next entry, kept or lost, adds the reader to a group.
func (p *place) joinsAfter(after Position) bool {
	if !isGroup(p.name) {
		return false
	}
	if next := p.keptAfter(after.Seq); len(next) > 0 && next[0].adds(p.user) {
		return true
	}
	for _, e := range p.entries {
		if e.previous == after && e.adds(p.user) {
			return true
		}
	}
	return false
}

// endIsTrue reports whether the reader has been delivered its removal, or cannot be any more: the removal is trimmed,
// or the reader is on a branch that was lost.
func (c *checker) endIsTrue(p *place, when time.Duration) bool {
	if !isGroup(p.name) {
		return false
	}
	if e := p.entries[p.at]; e != nil && (e.removes(p.user) || !e.kept) {
		return true
	}
	if e := p.entries[p.at]; e != nil && c.Archive != nil && e.members != nil && !e.members[p.user] {
		return true // The stream began before a joining, which Redis then lost.
	}
	return slices.ContainsFunc(p.keptAfter(p.at.Seq), func(e *entry) bool {
		return e.removes(p.user) && c.mayBeTrimmed(p.stream, e.at.Seq, when)
	})
}

func (c *checker) mayBeTrimmed(s *stream, seq uint64, when time.Duration) bool {
	return c.LostData || c.Archive == nil && seq+c.Retained <= min(c.Heads[s.name].Seq, s.mostAt(when))
}

// checkRight checks that the reader may see an entry: in a group, one from its latest joining up to and including its
// removal.
func (c *checker) checkRight(client *Client, p *place, e Event, joined uint64) {
	allowed := p.name == inbox(p.user) || slices.Contains(client.Follows, p.name)
	if isGroup(p.name) {
		// The members are unknown if nobody saw the earlier entries. If the store kept those, trace has reported it.
		known := p.entries[e.At]
		allowed = (known == nil || known.members == nil || known.members[p.user] || known.removes(p.user)) &&
			(e.At.Seq >= joined || c.readerIsRewound(e.Time))
	}
	if !allowed {
		c.violate(Leaked, "%s was shown %s %v at %v", p.user, p.name, e.At, e.Time)
	}
}
