package live_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/live"
)

// user is the user in all cases.
const user = "alice"

func TestListConformance(t *testing.T) {
	for _, tc := range readCases(t, "list.json") {
		t.Run(tc.Name, func(t *testing.T) {
			list := live.NewList(user, tc.PageSize, tc.limits(t))
			see := func() string {
				return fmt.Sprintf("%q badge=%d more=%t", describeRows(list.Rows()), list.Badge(), list.HasMore())
			}
			for i, s := range tc.Steps {
				var got, want string
				switch in, isInput := s.input(); {
				case isInput:
					if before := see(); !list.Apply(in) {
						got, want = see(), before
					}
				case s.Do == "more":
					list.WantMore()
				case s.Do == "request":
					got, want = describeListRequest(list.Request()), s.Expect
				case s.Do == "reply":
					list.Reply(s.conversationsReply())
				case s.Do == "failed":
					list.Failed()
				case s.Do == "see":
					got, want = see(), fmt.Sprintf("%q badge=%d more=%t", s.Seen, s.Badge, s.More)
				default:
					t.Fatalf("step %d: there is no %q", i, s.Do)
				}
				if got != want {
					t.Fatalf("step %d, %s:\n got %s\nwant %s", i, s.Do, got, want)
				}
			}
		})
	}
}

func TestTimelineConformance(t *testing.T) {
	for _, tc := range readCases(t, "timeline.json") {
		t.Run(tc.Name, func(t *testing.T) {
			var around *protocol.MessageRef
			if sender, uuid, ok := strings.Cut(tc.Around, "/"); ok {
				around = &protocol.MessageRef{SenderId: sender, Uuid: uuid}
			}
			timeline := live.NewTimeline(user, tc.Conversation, around, tc.PageSize, tc.limits(t))
			see := func() string {
				var seen []string
				for _, e := range timeline.Entries() {
					seen = append(seen, describeMessage(e.At, e.Message))
				}
				return fmt.Sprintf("%q older=%t newer=%t", seen, timeline.Has(live.Older), timeline.Has(live.Newer))
			}
			for i, s := range tc.Steps {
				var got, want string
				switch in, isInput := s.input(); {
				case isInput:
					if before := see(); !timeline.Apply(in) {
						got, want = see(), before
					}
				case s.Do == "older":
					timeline.Want(live.Older)
				case s.Do == "newer":
					timeline.Want(live.Newer)
				case s.Do == "request":
					got, want = describeTimelineRequest(timeline.Request()), s.Expect
				case s.Do == "reply":
					timeline.Reply(s.historyReply())
				case s.Do == "failed":
					timeline.Failed()
				case s.Do == "see":
					got, want = see(), fmt.Sprintf("%q older=%t newer=%t", s.Seen, s.Older, s.Newer)
				default:
					t.Fatalf("step %d: there is no %q", i, s.Do)
				}
				if got != want {
					t.Fatalf("step %d, %s:\n got %s\nwant %s", i, s.Do, got, want)
				}
			}
		})
	}
}

func (s step) conversationsReply() *protocol.ConversationsReply {
	reply := &protocol.ConversationsReply{TotalUnread: s.TotalUnread, InboxAsOf: s.InboxAsOf.Cursor}
	for _, r := range s.Rows {
		reply.Conversations = append(reply.Conversations, r.wire())
	}
	if s.More {
		reply.NextPageToken = "next"
	}
	return reply
}

func (s step) historyReply() *protocol.HistoryReply {
	reply := &protocol.HistoryReply{More: s.More, MoreNewer: s.MoreNewer}
	for _, e := range s.Entries {
		reply.Entries = append(reply.Entries, e.wire())
	}
	return reply
}

// words joins the words that are not empty.
func words(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(w string) bool { return w == "" }), " ")
}

// word returns a formatted word if present, and otherwise "".
func word(present bool, format string, args ...any) string {
	if !present {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func describeMessage(at *protocol.Cursor, m *protocol.MessageCommand) string {
	return fmt.Sprintf("%d/%d/%s%s", at.GetSeq(), m.GetRevision(), m.GetContent(), word(m.GetRecalled(), "(recalled)"))
}

func describeRows(rows []*protocol.Conversation) (described []string) {
	for _, r := range rows {
		described = append(described, words(
			fmt.Sprintf("%s unread=%d read=%d", r.GetId(), r.GetUnread(), r.GetReadSeq()),
			word(r.GetPeerReadSeq() > 0, "peerRead=%d", r.GetPeerReadSeq()),
			word(r.GetLastMessage() != nil, "last=%s", describeMessage(r.GetLast().GetCursor(), r.GetLastMessage())),
			word(r.GetMuted(), "muted"), word(r.GetPinned(), "pinned"), word(r.GetBlocked(), "blocked"),
		))
	}
	return described
}

func describeListRequest(c *protocol.ConversationsCommand) string {
	return words(
		word(c == nil, "none"),
		word(c.GetLimit() > 0, "limit=%d", c.GetLimit()),
		word(len(c.GetOnly()) > 0, "only=%s", strings.Join(c.GetOnly(), ",")),
		word(len(c.GetExcept()) > 0, "except=%s", strings.Join(c.GetExcept(), ",")),
	)
}

func describeTimelineRequest(c *protocol.MessagesCommand) string {
	if c == nil {
		return "none"
	}
	return words(
		fmt.Sprintf("limit=%d", c.GetLimit()),
		word(c.GetBeforeSeq() > 0, "before=%d", c.GetBeforeSeq()),
		word(c.AfterSeq != nil, "after=%d", c.GetAfterSeq()),
		word(c.GetAround() != nil, "around=%s/%s", c.GetAround().GetSenderId(), c.GetAround().GetUuid()),
	)
}
