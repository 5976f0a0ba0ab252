package live_test

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/live"
)

// This file reads the notation of the cases, which sdk/conformance/conversations.md describes.

type testCase struct {
	Name         string
	PageSize     int
	Limits       json.RawMessage
	Conversation string
	Around       string
	Steps        []step
}

type step struct {
	Do     string
	Entry  entry
	At     cursor
	Reason string
	Stream string
	Expect string

	Rows        []row
	TotalUnread uint32
	InboxAsOf   cursor
	Entries     []entry
	More        bool
	MoreNewer   bool

	Seen         []string
	Badge        int
	Older, Newer bool
}

func readCases(t *testing.T, name string) []testCase {
	t.Helper()
	file, err := os.Open("../../../conformance/" + name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	var cases []testCase
	if err := decoder.Decode(&cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	return cases
}

func (tc testCase) limits(t *testing.T) live.Limits {
	t.Helper()
	limits := live.DefaultLimits()
	if tc.Limits != nil {
		decoder := json.NewDecoder(strings.NewReader(string(tc.Limits)))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&limits); err != nil {
			t.Fatal(err)
		}
	}
	return limits
}

// input returns the input of a step, if it is one.
func (s step) input() (live.Input, bool) {
	switch s.Do {
	case "deliver":
		return live.Deliver(s.Entry.wire()), true
	case "begin":
		return live.Begin(s.At.Cursor, protocol.BeginReason(protocol.BeginReason_value[s.Reason])), true
	case "end":
		return live.End(s.Stream), true
	default:
		return live.Input{}, false
	}
}

type cursor struct{ *protocol.Cursor }

func (c *cursor) UnmarshalText(text []byte) error {
	fields := append(strings.Fields(string(text)), "0")
	seq, err := strconv.ParseUint(fields[2], 10, 64)
	if err != nil {
		return err
	}
	tag, err := strconv.ParseUint(fields[3], 10, 32)
	c.Cursor = &protocol.Cursor{Stream: fields[0], Epoch: fields[1], Seq: seq, Tag: uint32(tag)}
	return err
}

type message struct {
	From, To, Text string
	SentAt         int64
	Revision       uint32
	Recalled       bool
}

func (m *message) wire() *protocol.MessageCommand {
	if m == nil {
		return nil
	}
	kind, receiver, _ := strings.Cut(m.To, ":")
	types := map[string]int32{"user": protocol.ConversationDirect, "group": protocol.ConversationGroup}
	return &protocol.MessageCommand{
		SenderId: m.From, ReceiverId: receiver, ConversationType: types[kind], Content: m.Text, SentAt: m.SentAt,
		Revision: m.Revision, Recalled: m.Recalled,
	}
}

type entry struct {
	At           cursor
	Type         *protocol.CommandType
	Message      *message
	Membership   string
	Conversation string
	Mark         *struct {
		ReadSeq uint64
		Unread  uint32
		AsOf    cursor
	}
	Receipt   uint64
	Amendment *struct {
		Seq      uint64
		Revision uint32
		Recall   bool
		Message  *message
	}
	Settings *struct {
		Muted, Pinned, Blocked bool
		HiddenAt               cursor
	}
	HistoryShown bool
}

func (e *entry) wire() *protocol.Command {
	frame := func(kind protocol.CommandType, m proto.Message) *protocol.Command {
		data, _ := proto.Marshal(m)
		return &protocol.Command{Type: kind, Data: data, Cursor: e.At.Cursor}
	}
	switch {
	case e == nil:
		return nil
	case e.Type != nil:
		return &protocol.Command{Type: *e.Type, Data: []byte{0}, Cursor: e.At.Cursor}
	case e.Message != nil:
		return frame(protocol.CommandType_MESSAGE, e.Message.wire())
	case e.Membership != "":
		return frame(protocol.CommandType_MEMBERSHIP, &protocol.Membership{GroupId: e.Membership})
	default:
		return frame(protocol.CommandType_EVENT, e.event())
	}
}

func (e *entry) event() *protocol.Event {
	event := &protocol.Event{Conversation: e.Conversation}
	switch m, a, s := e.Mark, e.Amendment, e.Settings; {
	case m != nil:
		event.Change = &protocol.Event_Mark{Mark: &protocol.Mark{ReadSeq: m.ReadSeq, Unread: m.Unread, AsOf: m.AsOf.Cursor}}
	case e.Receipt > 0:
		event.Change = &protocol.Event_Receipt{Receipt: &protocol.Receipt{PeerReadSeq: e.Receipt}}
	case a != nil:
		event.Change = &protocol.Event_Amendment{Amendment: &protocol.Amendment{
			Seq: a.Seq, Revision: a.Revision, Recall: a.Recall, Message: a.Message.wire(),
		}}
	case s != nil:
		event.Change = &protocol.Event_Settings{Settings: &protocol.Settings{
			Muted: s.Muted, Pinned: s.Pinned, Blocked: s.Blocked, HiddenAt: s.HiddenAt.Cursor,
		}}
	case e.HistoryShown:
		event.Change = &protocol.Event_HistoryShown{HistoryShown: &protocol.HistoryShown{}}
	}
	return event
}

type row struct {
	ID                                         string
	Last                                       *entry
	Unread                                     uint32
	ReadSeq, PeerReadSeq, UnreadAfter, LastSeq uint64
	ActiveAt                                   int64
	AsOf, InboxAsOf                            cursor
	Muted, Pinned, Hidden, Blocked             bool
}

func (r row) wire() *protocol.Conversation {
	return &protocol.Conversation{
		Id: r.ID, Last: r.Last.wire(), Unread: r.Unread, ReadSeq: r.ReadSeq, PeerReadSeq: r.PeerReadSeq,
		UnreadAfter: r.UnreadAfter, LastSeq: r.LastSeq, ActiveAt: r.ActiveAt, AsOf: r.AsOf.Cursor,
		InboxAsOf: r.InboxAsOf.Cursor, Muted: r.Muted, Pinned: r.Pinned, Hidden: r.Hidden, Blocked: r.Blocked,
	}
}
