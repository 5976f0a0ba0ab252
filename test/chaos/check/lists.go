package check

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
)

// Conversations is all that the messengers of one run did and were shown. Times count from its start.
type Conversations struct {
	// Logs are the messengers' inboxes and groups, by stream, read until all was quiet.
	Logs map[string]*Log
	// Stored is what the store had of those streams then, with messages as they stood.
	Stored map[string][]*backend.HistoryEntry
	// Retained is how many entries of a stream the store keeps.
	Retained uint64

	Writes    []*Write
	Lists     []List
	Sightings []Sighting
}

// A Write is a command that was repeated until it was acknowledged or refused.
type Write struct {
	User, Conversation string
	// Command is a MessageCommand, MarkCommand, AmendCommand or ConfigureCommand.
	Command proto.Message
	// Message is the one that is sent or amended.
	Message Ref
	// Acked is when it was acknowledged, or 0.
	Acked time.Duration
}

// Ref names a message in both of its copies. No sender uses a uuid twice.
type Ref struct{ Sender, UUID string }

// RefOf returns a message's name.
func RefOf(m *protocol.MessageCommand) Ref { return Ref{m.GetSenderId(), m.GetUuid()} }

// A List is a reply to CONVERSATIONS, or what an SDK's live list shows.
type List struct {
	User, Device string
	Asked        time.Duration
	Reply        *protocol.ConversationsReply
	// Only says that every conversation was asked for by name, so that the hidden ones are there too.
	Only bool
	// Quiet says that nothing was under way. The list must then reach the end of every stream.
	Quiet bool
}

// A Sighting is a message that still had its text, in the reply to a command.
type Sighting struct {
	Message Ref
	User    string
	Asked   time.Duration
}

// ConversationReport is the verdict on conversations, and how much it rests on.
type ConversationReport struct {
	Verdict
	Rows    int // compared with a recount
	Skipped int // rows at a cursor that the store lost before it was read
	Marks   int // events whose unread count was compared
	Pairs   int // direct messages whose copies were compared
	Recalls int // acknowledged
}

type listChecker struct {
	*Conversations
	ConversationReport
}

// JudgeConversations judges the lists and the stored messages of a finished run.
func JudgeConversations(h *Conversations) ConversationReport {
	c := &listChecker{Conversations: h}
	for _, list := range h.Lists {
		c.checkList(list)
	}
	for stream := range h.Logs {
		if kind, user, _ := protocol.ParseStream(stream); kind == protocol.KindUser {
			c.checkMarkEvents(user)
		}
	}
	c.checkWrites()
	c.checkCopies()
	c.checkRecalls()
	slices.Sort(c.Examples)
	return c.ConversationReport
}

// streamOf returns the stream that has a user's messages of a conversation.
func streamOf(user, conversation string) string {
	if isGroup(conversation) {
		return conversation
	}
	return inbox(user)
}

// recountAt reports false if either cursor is unknown.
func (c *listChecker) recountAt(user, conversation string, asOf, inboxAsOf *protocol.Cursor) (*recount, bool) {
	stream, known := c.Logs[streamOf(user, conversation)].upTo(asOf)
	if !isGroup(conversation) {
		return countAgain(user, conversation, stream, stream), known
	}
	own, ownKnown := c.Logs[inbox(user)].upTo(inboxAsOf)
	return countAgain(user, conversation, stream, own), known && ownKnown
}

func (c *listChecker) recountAtEnd(user, conversation string) *recount {
	r, _ := c.recountAt(user, conversation, c.Logs[streamOf(user, conversation)].Head(), c.Logs[inbox(user)].Head())
	return r
}

func (c *listChecker) checkList(list List) {
	rows, who := list.Reply.GetConversations(), fmt.Sprintf("%s's %s at %v", list.User, list.Device, list.Asked)
	if !list.Only && !slices.IsSortedFunc(rows, protocol.CompareConversations) {
		c.violate(Miscounted, "%s has its rows out of order: %v", who, rows)
	}

	listed, total := map[string]bool{}, uint32(0)
	for _, row := range rows {
		if listed[row.GetId()] || row.GetHidden() && !list.Only {
			c.violate(Miscounted, "%s lists %s twice, or though it is hidden", who, row.GetId())
		}
		if listed[row.GetId()] = true; !row.GetMuted() {
			total += row.GetUnread()
		}
		r, known := c.recountRow(list, row)
		if !known {
			c.Skipped++
			continue
		}
		c.Rows++
		if differences := c.differences(row, r); len(differences) > 0 {
			c.violate(Miscounted, "%s shows %s as of %v and %v with %q", who, row.GetId(),
				PositionOf(row.GetAsOf()), PositionOf(row.GetInboxAsOf()), differences)
		}
	}

	// A group that is not listed has no cursor to recount at, so those are known only when all is quiet.
	for conversation := range c.Logs {
		var r *recount
		switch {
		case listed[conversation] || conversation == inbox(list.User):
			continue
		case list.Quiet:
			r = c.recountAtEnd(list.User, conversation)
		case isGroup(conversation):
			continue
		default:
			r, _ = c.recountAt(list.User, conversation, list.Reply.GetInboxAsOf(), nil)
		}
		if r.exists && (list.Only || !r.hidden()) {
			c.violate(Miscounted, "%s lacks %s", who, conversation)
		} else if r.exists && !r.settings.GetMuted() {
			total += r.unread()
		}
	}
	if (list.Only || list.Quiet) && total != list.Reply.GetTotalUnread() {
		c.violate(Miscounted, "%s has a total of %d unread, not %d", who, list.Reply.GetTotalUnread(), total)
	}
}

func (c *listChecker) recountRow(list List, row *protocol.Conversation) (r *recount, known bool) {
	if list.Quiet {
		r, known = c.recountAtEnd(list.User, row.GetId()), true
	} else {
		r, known = c.recountAt(list.User, row.GetId(), row.GetAsOf(), row.GetInboxAsOf())
	}
	// A group's mark is stored before its event, so a list may show one that has not been acknowledged.
	if isGroup(row.GetId()) && row.GetReadSeq() > r.read && slices.ContainsFunc(c.Writes, func(w *Write) bool {
		mark, ok := w.Command.(*protocol.MarkCommand)
		return ok && w.User == list.User && w.Conversation == row.GetId() && mark.GetReadSeq() == row.GetReadSeq() &&
			(w.Acked == 0 || w.Acked > list.Asked)
	}) {
		r.mark(row.GetReadSeq())
	}
	return r, known
}

// differences describes each field in which a row is not what the recount gives.
func (c *listChecker) differences(row *protocol.Conversation, r *recount) (found []string) {
	compare := func(field string, got, want any) {
		if got != want {
			found = append(found, fmt.Sprintf("%s %v, not %v", field, got, want))
		}
	}
	compare("unread", row.GetUnread(), r.unread())
	compare("read_seq", row.GetReadSeq(), r.read)
	compare("unread_after", row.GetUnreadAfter(), max(r.read, r.joined))
	compare("peer_read_seq", row.GetPeerReadSeq(), r.peerRead)
	compare("last_seq", row.GetLastSeq(), r.lastSeq())
	compare("muted", row.GetMuted(), r.settings.GetMuted())
	compare("pinned", row.GetPinned(), r.settings.GetPinned())
	compare("blocked", row.GetBlocked(), r.settings.GetBlocked())
	compare("hidden", row.GetHidden(), r.hidden())
	if isGroup(row.GetId()) {
		compare("membership", true, r.exists)
	}
	if r.last == nil {
		compare("a last message", row.GetLast() != nil, false)
		return found
	}

	compare("active_at", row.GetActiveAt(), r.last.GetMessage().GetSentAt())
	if row.GetLast() == nil && r.last.seq+c.Retained <= c.Logs[r.last.GetCursor().GetStream()].highest {
		return found // It may have been trimmed.
	}
	// The message is as it stands now, which may be after later amendments.
	var last protocol.MessageCommand
	compare("an error in last", proto.Unmarshal(row.GetLast().GetData(), &last), nil)
	compare("last", RefOf(&last), RefOf(r.last.GetMessage()))
	compare("last's revision", min(last.GetRevision(), r.lastRevision), r.lastRevision)
	compare("last's recall", last.GetRecalled() && r.lastRecalled, r.lastRecalled)
	return found
}

// checkMarkEvents checks the unread count that each mark in an inbox carries, which devices take over as it is.
func (c *listChecker) checkMarkEvents(user string) {
	log := c.Logs[inbox(user)]
	entries, _ := log.upTo(log.Head())
	for _, e := range entries {
		mark := e.GetEvent().GetMark()
		if mark == nil {
			continue
		}
		stream, known := c.Logs[streamOf(user, e.conversation)].upTo(mark.GetAsOf())
		r := replayMessages(user, e.conversation, stream)
		if !known || mark.GetReadSeq() <= r.read {
			continue // Devices ignore a mark that their own message has overtaken.
		}
		c.Marks++
		if r.mark(mark.GetReadSeq()); r.unread() != mark.GetUnread() {
			c.violate(Miscounted, "%s's mark in %s at %v leaves %d unread: %v", user, e.conversation, e.seq, r.unread(), mark)
		}
	}
}
