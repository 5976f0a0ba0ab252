package check

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// stream is every entry of one stream that some reader was delivered.
type stream struct {
	name    string
	entries map[Position]*entry
	kept    []*entry           // the path to the final head, oldest first
	stored  map[Message]*entry // the messages on that path
	sent    []time.Duration    // when each message for it was first written, in order
	unsent  int                // how many of entries no Send accounts for, such as membership changes
}

type entry struct {
	Content
	at, previous Position
	kept         bool
	// members is a group's membership after this entry; nil if nobody saw an earlier one.
	members map[string]bool
}

func isGroup(stream string) bool { return strings.HasPrefix(stream, protocol.KindGroup.Stream("")) }

func inbox(user string) string { return protocol.KindUser.Stream(user) }

func (c *checker) stream(name string) *stream {
	s := c.streams[name]
	if s == nil {
		s = &stream{name: name, entries: map[Position]*entry{}, stored: map[Message]*entry{}}
		c.streams[name] = s
	}
	return s
}

// merge adds a client's sends and deliveries to the streams, and checks that each delivery follows the one before.
func (c *checker) merge(client *Client) {
	for _, send := range client.Sends {
		for _, name := range slices.Compact([]string{send.Stream, send.replyStream(client.User)}) {
			s := c.stream(name)
			s.sent = append(s.sent, send.Time)
		}
	}
	for _, conn := range client.Conns {
		begun := map[string]Position{}
		for _, e := range conn.Events {
			switch e.Kind {
			case Begin:
				begun[e.Stream] = e.At
			case End:
				delete(begun, e.Stream)
			case Delivery:
				c.report.Deliveries++
				previous, ok := begun[e.Stream]
				switch {
				case !ok || e.At.Epoch != previous.Epoch:
					c.violate(Misled, "%s got %s %v without a BEGIN", client.User, e.Stream, e.At)
				case e.At.Seq <= previous.Seq:
					c.violate(Repeated, "%s got %s %v after %v", client.User, e.Stream, e.At, previous)
				case e.At.Seq > previous.Seq+1:
					c.violate(Skipped, "%s got %s %v after %v", client.User, e.Stream, e.At, previous)
				default:
					c.add(client.User, e, previous)
				}
				begun[e.Stream] = e.At
			}
		}
	}
}

func (c *checker) add(user string, e Event, previous Position) {
	s := c.stream(e.Stream)
	switch known := s.entries[e.At]; {
	case known == nil:
		s.entries[e.At] = &entry{Content: e.Content, at: e.At, previous: previous}
		if e.Change != nil || e.Other != "" {
			s.unsent++
		}
	case !known.equal(e.Content):
		c.violate(Disagreed, "%s got other content at %s %v than an earlier reader", user, e.Stream, e.At)
	case known.previous != previous:
		c.violate(Disagreed, "%s got %s %v after %v, and another reader after %v", user, e.Stream, e.At, previous, known.previous)
	}
}

func (c Content) equal(other Content) bool {
	a, b := c.Change, other.Change
	if a == nil || b == nil {
		return c == other
	}
	return a.Stream == b.Stream && slices.Equal(a.Added, b.Added) && slices.Equal(a.Removed, b.Removed)
}

func (c Content) adds(user string) bool {
	return c.Change != nil && slices.Contains(c.Change.Added, user)
}

func (c Content) removes(user string) bool {
	return c.Change != nil && slices.Contains(c.Change.Removed, user)
}

// trace finds the path that the store kept, and the members at each entry.
func (c *checker) trace(s *stream) {
	at := c.Heads[s.name]
	for e := s.entries[at]; e != nil; e = s.entries[at] {
		e.kept, s.kept, at = true, append(s.kept, e), e.previous
	}
	slices.Reverse(s.kept)
	if at.Seq > 0 && !c.LostData {
		c.violate(Lost, "nobody was delivered %s %v in its turn", s.name, at)
	}
	for _, e := range s.entries {
		if !e.kept && (e.at.Epoch != at.Epoch || e.at.Seq > at.Seq) {
			c.report.Undone++
		}
	}

	if !isGroup(s.name) {
		return
	}
	bySeq := func(a, b *entry) int { return cmp.Compare(a.at.Seq, b.at.Seq) }
	for _, e := range slices.SortedFunc(maps.Values(s.entries), bySeq) {
		if e.at.Seq == 1 {
			e.members = map[string]bool{}
		} else if previous := s.entries[e.previous]; previous != nil {
			e.members = previous.members
		}
		if e.members != nil && e.Change != nil {
			e.members = maps.Clone(e.members)
			for _, user := range e.Change.Added {
				e.members[user] = true
			}
			for _, user := range e.Change.Removed {
				delete(e.members, user)
			}
		}
	}
}

// mostAt is the highest seq that the stream can have had at a time.
func (s *stream) mostAt(when time.Duration) uint64 {
	written, _ := slices.BinarySearch(s.sent, when+1)
	return uint64(written + s.unsent)
}

// keptAfter returns the kept entries beyond a seq.
func (s *stream) keptAfter(seq uint64) []*entry {
	i, _ := slices.BinarySearchFunc(s.kept, seq+1, func(e *entry, seq uint64) int { return cmp.Compare(e.at.Seq, seq) })
	return s.kept[i:]
}
