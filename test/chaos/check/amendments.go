package check

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// checkWrites checks that each acknowledged message is stored once in each of its streams, and that each acknowledged
// mark holds.
func (c *listChecker) checkWrites() {
	type place struct {
		stream  string
		message Ref
	}
	stored := map[place]int{}
	for stream, log := range c.Logs {
		entries, _ := log.upTo(log.Head())
		for _, e := range entries {
			if m := e.GetMessage(); m != nil {
				p := place{stream, RefOf(m)}
				if stored[p]++; stored[p] == 2 {
					c.violate(Repeated, "%v is in %s twice", p.message, stream)
				}
			}
		}
	}

	type row struct{ user, conversation string }
	marks := map[row]uint64{}
	for _, w := range c.Writes {
		if w.Acked == 0 {
			continue
		}
		switch command := w.Command.(type) {
		case *protocol.MessageCommand:
			// A direct conversation has the name of the peer's inbox.
			for _, stream := range []string{w.Conversation, streamOf(w.User, w.Conversation)} {
				if stored[place{stream, w.Message}] == 0 {
					c.violate(Lost, "%v was acknowledged, and is not in %s", w.Message, stream)
					break
				}
			}
		case *protocol.MarkCommand:
			marks[row{w.User, w.Conversation}] = max(marks[row{w.User, w.Conversation}], command.GetReadSeq())
		}
	}
	for at, seq := range marks {
		if r := c.recountAtEnd(at.user, at.conversation); max(r.read, r.joined) < seq {
			c.violate(Lost, "%s's mark at %d in %s was acknowledged, and the inbox has it at %d",
				at.user, seq, at.conversation, r.read)
		}
	}
}

// checkCopies checks that the two copies of a direct message are alike, where the store still has both.
func (c *listChecker) checkCopies() {
	first := map[Ref]*protocol.MessageCommand{}
	for _, entries := range c.Stored {
		for _, e := range entries {
			m := e.GetMessage()
			if m == nil {
				continue
			}
			other := first[RefOf(m)]
			if other == nil {
				first[RefOf(m)] = m
				continue
			}
			if c.Pairs++; !proto.Equal(m, other) {
				c.violate(Disagreed, "the copies of a direct message are {%v} and {%v}", m, other)
			}
		}
	}
}

// HasText reports whether a message has any of what a recall takes away.
func HasText(m *protocol.MessageCommand) bool { return m.GetContent() != "" || len(m.GetExtra()) > 0 }

// checkRecalls checks that nobody who asked after a recall's acknowledgement got the text.
func (c *listChecker) checkRecalls() {
	recalled := map[Ref]time.Duration{}
	for _, w := range c.Writes {
		if amend, ok := w.Command.(*protocol.AmendCommand); ok && amend.GetRecall() && w.Acked > 0 {
			if c.Recalls++; recalled[w.Message] == 0 || w.Acked < recalled[w.Message] {
				recalled[w.Message] = w.Acked
			}
		}
	}
	for _, s := range c.Sightings {
		if at := recalled[s.Message]; at > 0 && s.Asked > at {
			c.violate(Leaked, "%v was recalled at %v, and %s read it at %v", s.Message, at, s.User, s.Asked)
		}
	}
	for stream, entries := range c.Stored {
		for _, e := range entries {
			for _, m := range []*protocol.MessageCommand{e.GetMessage(), e.GetEvent().GetAmendment().GetMessage()} {
				if recalled[RefOf(m)] > 0 && (HasText(m) || !m.GetRecalled()) {
					c.violate(Leaked, "%v was recalled, and is in %s at %d: %v", RefOf(m), stream, e.GetCursor().GetSeq(), m)
				}
			}
		}
	}
}
