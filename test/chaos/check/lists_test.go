package check

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
)

const ann, bob = "user:ann", "user:bob"

func cursor(stream string, seq uint64) *protocol.Cursor {
	return &protocol.Cursor{Stream: stream, Epoch: "e", Seq: seq, Tag: uint32(seq)}
}

// text is a message to a user or to the group, sent at the time n. Its uuid is the nth letter after a.
func text(n int, from, to string) *protocol.MessageCommand {
	m := &protocol.MessageCommand{Uuid: string(rune('a' + n)), SentAt: int64(n), SenderId: from, ReceiverId: to, Content: "hi"}
	if to == group {
		m.ConversationType, m.ReceiverId = protocol.ConversationGroup, "team"
	}
	return m
}

func tombstone(m *protocol.MessageCommand) *protocol.MessageCommand {
	m.Content, m.Recalled, m.Revision = "", true, 1
	return m
}

func recall(conversation string, seq uint64) *protocol.Event {
	amendment := &protocol.Amendment{Seq: seq, Revision: 1, Recall: true}
	return &protocol.Event{Conversation: conversation, Change: &protocol.Event_Amendment{Amendment: amendment}}
}

func marked(conversation string, m *protocol.Mark) *protocol.Event {
	return &protocol.Event{Conversation: conversation, Change: &protocol.Event_Mark{Mark: m}}
}

func configured(conversation string, s *protocol.Settings) *protocol.Event {
	return &protocol.Event{Conversation: conversation, Change: &protocol.Event_Settings{Settings: s}}
}

// entries numbers messages, events and membership changes from 1.
func entries(stream string, contents ...proto.Message) (all []*backend.HistoryEntry) {
	for i, content := range contents {
		e := &backend.HistoryEntry{Cursor: cursor(stream, uint64(i+1))}
		switch content := content.(type) {
		case *protocol.MessageCommand:
			e.Content = &backend.HistoryEntry_Message{Message: content}
		case *protocol.Event:
			e.Content = &backend.HistoryEntry_Event{Event: content}
		case *protocol.Membership:
			e.Content = &backend.HistoryEntry_Membership{Membership: content}
		}
		all = append(all, e)
	}
	return all
}

func delivery(t *testing.T, m *protocol.MessageCommand) *protocol.Command {
	data, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return &protocol.Command{Type: protocol.CommandType_MESSAGE, Data: data}
}

// chat is a faultless run with one list of ann's, into which a test plants a fault.
type chat struct {
	Conversations
	list         *List
	direct, team *protocol.Conversation // its rows
}

func newChat(t *testing.T) *chat {
	joins := &protocol.Membership{GroupId: "team", Added: []string{"ann"}}
	leaves := &protocol.Membership{GroupId: "team", Removed: []string{"ann"}}
	receipt := &protocol.Event{Conversation: bob, Change: &protocol.Event_Receipt{Receipt: &protocol.Receipt{PeerReadSeq: 2}}}
	c := &chat{}
	c.Retained = 100
	c.Stored = map[string][]*backend.HistoryEntry{
		ann: entries(ann,
			text(1, "bob", "ann"),            // 1
			text(2, "ann", "bob"),            // 2
			receipt,                          // 3
			text(3, "ann", "bob"),            // 4
			text(4, "bob", "ann"),            // 5
			tombstone(text(5, "bob", "ann")), // 6
			text(6, "bob", "ann"),            // 7
			marked(bob, &protocol.Mark{ReadSeq: 5, Unread: 2, AsOf: cursor(ann, 7)}), // 8
			recall(bob, 6), // 9
			joins,          // 10
			marked(group, &protocol.Mark{ReadSeq: 2, AsOf: cursor(group, 2)}), // 11
			configured(group, &protocol.Settings{Muted: true}),                // 12
			leaves, // 13
			joins,  // 14
			configured(bob, &protocol.Settings{HiddenAt: cursor(ann, 6)}), // 15
		),
		bob:   entries(bob, text(2, "ann", "bob"), tombstone(text(5, "bob", "ann"))),
		group: entries(group, joins, text(7, "bob", group), leaves, text(8, "bob", group), joins, text(9, "bob", group)),
	}
	c.direct = &protocol.Conversation{
		Id: bob, AsOf: cursor(ann, 15), Unread: 1, ReadSeq: 5, UnreadAfter: 5, PeerReadSeq: 4,
		Last: delivery(t, text(6, "bob", "ann")), LastSeq: 7, ActiveAt: 6,
	}
	c.team = &protocol.Conversation{
		Id: group, AsOf: cursor(group, 6), InboxAsOf: cursor(ann, 15), Unread: 1, UnreadAfter: 5,
		Last: delivery(t, text(9, "bob", group)), LastSeq: 6, ActiveAt: 9,
	}
	c.Lists = []List{{User: "ann", Asked: time.Minute, Reply: &protocol.ConversationsReply{
		Conversations: []*protocol.Conversation{c.team, c.direct}, TotalUnread: 2, InboxAsOf: cursor(ann, 15),
	}}}
	c.list = &c.Lists[0]
	c.Writes = []*Write{
		{User: "ann", Conversation: bob, Command: &protocol.MessageCommand{}, Message: Ref{"ann", "c"}, Acked: time.Second},
		{User: "ann", Conversation: bob, Command: &protocol.MarkCommand{ReadSeq: 5}, Acked: time.Second},
		{User: "bob", Conversation: ann, Message: Ref{"bob", "f"}, Acked: time.Second,
			Command: &protocol.AmendCommand{Change: &protocol.AmendCommand_Recall{Recall: true}}},
	}
	return c
}

func (c *chat) check() ConversationReport {
	c.Logs = map[string]*Log{}
	for stream, entries := range c.Stored {
		c.Logs[stream] = new(Log)
		c.Logs[stream].Add(entries)
	}
	return JudgeConversations(&c.Conversations)
}

func TestConversationRules(t *testing.T) {
	miscounted := []Rule{Miscounted}
	groupMark := func(acked time.Duration) func(*chat) {
		return func(c *chat) {
			c.team.ReadSeq, c.team.UnreadAfter, c.team.Unread = 6, 6, 0
			c.Writes = append(c.Writes,
				&Write{User: "ann", Conversation: group, Command: &protocol.MarkCommand{ReadSeq: 6}, Acked: acked})
		}
	}
	hide := func(c *chat) { c.Stored[ann][14].GetEvent().GetSettings().HiddenAt = cursor(ann, 7) }
	dropDirect := func(c *chat) { c.list.Reply.Conversations = c.list.Reply.GetConversations()[:1] }
	for _, tc := range []struct {
		name  string
		plant func(*chat)
		want  []Rule
	}{
		{"no fault", func(*chat) {}, nil},
		{"no fault, when all is quiet", func(c *chat) { c.list.Quiet = true }, nil},
		{"a recalled message counts", func(c *chat) { c.direct.Unread = 2 }, miscounted},
		{"it counts until its event", func(c *chat) { c.direct.AsOf, c.direct.Unread = cursor(ann, 8), 2 }, nil},
		{"a row that stays behind", func(c *chat) {
			c.direct.AsOf, c.direct.Unread, c.list.Reply.TotalUnread, c.list.Quiet = cursor(ann, 8), 2, 3, true
		}, miscounted},
		{"a row after one's own message", func(c *chat) {
			proto.Reset(c.direct)
			proto.Merge(c.direct, &protocol.Conversation{
				Id: bob, AsOf: cursor(ann, 4), ReadSeq: 4, UnreadAfter: 4, PeerReadSeq: 2,
				Last: delivery(t, text(3, "ann", "bob")), LastSeq: 4, ActiveAt: 3,
			})
		}, nil},
		{"a reply that is no receipt", func(c *chat) { c.direct.PeerReadSeq = 2 }, miscounted},
		{"another last message", func(c *chat) { c.direct.Last = delivery(t, text(4, "bob", "ann")) }, miscounted},
		{"no last message", func(c *chat) { c.direct.Last = nil }, miscounted},
		{"a last message that is trimmed", func(c *chat) { c.direct.Last, c.Retained = nil, 8 }, nil},
		{"a last message without its recall", func(c *chat) { c.Stored[ann][8].Content = &backend.HistoryEntry_Event{Event: recall(bob, 7)} }, miscounted},
		{"messages from before joining count", func(c *chat) { c.team.Unread = 2 }, miscounted},
		{"a mark outlasts leaving", func(c *chat) { c.team.ReadSeq = 2 }, miscounted},
		{"a setting outlasts leaving", func(c *chat) { c.team.Muted = true }, miscounted},
		{"a group's mark ahead of its event", groupMark(0), nil},
		{"an acknowledged mark without its event", groupMark(time.Second), []Rule{Lost, Miscounted}},
		{"a mark with a wrong count", func(c *chat) { c.Stored[ann][7].GetEvent().GetMark().Unread = 1 }, miscounted},
		{"hidden despite a later message", func(c *chat) { c.direct.Hidden, c.list.Only = true, true }, miscounted},
		{"a hidden row on a page", func(c *chat) { hide(c); c.direct.Hidden = true }, miscounted},
		{"a hidden row is left out, and counts", func(c *chat) { hide(c); dropDirect(c); c.list.Quiet = true }, nil},
		{"a missing row", dropDirect, miscounted},
		{"a missing group", func(c *chat) {
			c.list.Reply.Conversations, c.list.Reply.TotalUnread, c.list.Quiet = []*protocol.Conversation{c.direct}, 1, true
		}, miscounted},
		{"the oldest row first", func(c *chat) { slices.Reverse(c.list.Reply.GetConversations()) }, miscounted},
		{"a wrong total", func(c *chat) { c.list.Reply.TotalUnread, c.list.Only = 3, true }, miscounted},

		{"a message in one inbox only", func(c *chat) { c.Writes[0].Message = Ref{"ann", "d"} }, []Rule{Lost}},
		{"a message twice", func(c *chat) { c.Stored[bob][1].Content = c.Stored[bob][0].GetContent() }, []Rule{Repeated}},
		{"an edit of one copy", func(c *chat) { c.Stored[bob][0].GetMessage().Content = "ho" }, []Rule{Disagreed}},
		{"a recall of one copy", func(c *chat) { c.Stored[bob][1].GetMessage().Content = "hi" }, []Rule{Disagreed, Leaked}},
		{"a recalled text in an event", func(c *chat) {
			c.Stored[ann][8].GetEvent().GetAmendment().Message = text(5, "bob", "ann")
		}, []Rule{Leaked}},
		{"a text read after its recall", func(c *chat) {
			c.Sightings = []Sighting{{Message: Ref{"bob", "f"}, Asked: time.Minute}}
		}, []Rule{Leaked}},
		{"a text asked for before its recall", func(c *chat) {
			c.Sightings = []Sighting{{Message: Ref{"bob", "f"}, Asked: time.Millisecond}}
		}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newChat(t)
			tc.plant(c)
			report := c.check()
			if diff := cmp.Diff(tc.want, slices.Sorted(maps.Keys(report.Violations))); diff != "" || report.Skipped > 0 {
				t.Errorf("%d rows skipped; rules broken (-want +got):\n%s%q", report.Skipped, diff, report.Examples)
			}
		})
	}
}

func TestRowAtALostEntryIsCountedAsSkipped(t *testing.T) {
	c := newChat(t)
	c.direct.AsOf.Tag, c.direct.Unread = 99, 7
	if r := c.check(); r.Rows != 1 || r.Skipped != 1 || len(r.Violations) > 0 {
		t.Errorf("got %+v, want one row compared and one skipped", r)
	}
}

func TestLogKeepsBothSidesOfARewind(t *testing.T) {
	before := entries(ann, text(1, "bob", "ann"), text(2, "bob", "ann"), text(3, "bob", "ann"))
	after := entries(ann, text(1, "bob", "ann"), text(4, "bob", "ann"))
	after[1].Cursor.Tag = 99

	var log Log
	if log.Add(before[1:]) || !log.Add(before[:2]) || !log.Add(before[1:]) || log.Add(after[1:]) || !log.Add(after) {
		t.Fatal("the log must take just the pages that overlap it, or start at 1")
	}
	for at, want := range map[*protocol.Cursor]string{before[2].GetCursor(): "bcd", log.Head(): "be"} {
		replayed, _ := log.upTo(at)
		var got []byte
		for _, e := range replayed {
			got = append(got, e.GetMessage().GetUuid()...)
		}
		if string(got) != want {
			t.Errorf("up to %v the log has %q, want %q", at, got, want)
		}
	}
}
