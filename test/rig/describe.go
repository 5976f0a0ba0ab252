package rig

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Describe gives "BEGIN FRESH", "LIVE", "END 7", "+[alice] -[]", a message's content, an event in a few words, or
// "bob online".
func Describe(t testing.TB, c *protocol.Command) string {
	t.Helper()
	var (
		begin      protocol.Begin
		m          protocol.MessageCommand
		membership protocol.Membership
	)
	switch c.GetType() {
	case protocol.CommandType_BEGIN:
		testenv.Check(t, proto.Unmarshal(c.GetData(), &begin))
		if begin.Snapshot != nil {
			return fmt.Sprintf("BEGIN %v %s", begin.GetReason(), begin.GetSnapshot())
		}
		return fmt.Sprint("BEGIN ", begin.GetReason())
	case protocol.CommandType_END:
		return fmt.Sprint("END ", c.GetCode())
	case protocol.CommandType_MEMBERSHIP:
		testenv.Check(t, proto.Unmarshal(c.GetData(), &membership))
		return fmt.Sprintf("+%v -%v", membership.GetAdded(), membership.GetRemoved())
	case protocol.CommandType_MESSAGE:
		testenv.Check(t, proto.Unmarshal(c.GetData(), &m))
		return m.GetContent()
	case protocol.CommandType_EVENT:
		var event protocol.Event
		testenv.Check(t, proto.Unmarshal(c.GetData(), &event))
		return describeEvent(&event)
	case protocol.CommandType_PRESENCE:
		var p protocol.Presence
		testenv.Check(t, proto.Unmarshal(c.GetData(), &p))
		switch {
		case p.GetOnline():
			return p.GetUserId() + " online"
		case p.GetLastSeen() > 0:
			return p.GetUserId() + " seen"
		}
		return p.GetUserId() + " never seen"
	default:
		return c.GetType().String()
	}
}

func describeEvent(e *protocol.Event) string {
	switch a := e.GetAmendment(); {
	case e.GetMark() != nil:
		return fmt.Sprintf("read %d, unread %d", e.GetMark().GetReadSeq(), e.GetMark().GetUnread())
	case e.GetReceipt() != nil:
		return fmt.Sprint("peer read ", e.GetReceipt().GetPeerReadSeq())
	case a.GetMessage().GetRecalled():
		return fmt.Sprintf("%d is recalled at revision %d", a.GetSeq(), a.GetMessage().GetRevision())
	case a != nil:
		return fmt.Sprintf("%d is %s at revision %d", a.GetSeq(), a.GetMessage().GetContent(), a.GetMessage().GetRevision())
	case e.GetSettings().GetPinned():
		return "settings pinned"
	case e.GetSettings() != nil:
		return "settings"
	default:
		return "history shown"
	}
}

// List asks for the first page of the user's conversations, and describes it as "TOTAL: ID UNREAD LAST, ...", sorted by ID.
func (c *Client) List() string {
	c.t.Helper()
	var reply protocol.ConversationsReply
	testenv.Check(c.t, proto.Unmarshal(c.Must(protocol.CommandType_CONVERSATIONS, &protocol.ConversationsCommand{}).GetData(), &reply))
	var rows []string
	for _, row := range reply.GetConversations() {
		if rows = append(rows, fmt.Sprint(row.GetId(), " ", row.GetUnread())); row.GetLast() != nil {
			rows[len(rows)-1] += " " + Describe(c.t, row.GetLast())
		}
	}
	slices.Sort(rows)
	return fmt.Sprintf("%d: %s", reply.GetTotalUnread(), strings.Join(rows, ", "))
}

// NextPresence describes the next PRESENCE or other frame about a watch, and drops what comes before it.
func (c *Client) NextPresence() string {
	c.t.Helper()
	for {
		command := c.Next()
		ofWatch := strings.HasPrefix(command.GetCursor().GetStream(), string(protocol.KindPresence))
		if command.GetType() == protocol.CommandType_PRESENCE || ofWatch {
			return Describe(c.t, command)
		}
	}
}
