package holdfast

import (
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Event is a change to a conversation, for an application that keeps conversations in a database of its own. Exactly
// one field besides Conversation is set. An amendment arrives in the stream that has its message, and the others in the
// inbox.
type Event struct {
	Conversation Stream

	Mark      *Mark
	Receipt   *Receipt
	Amendment *Amendment
	Settings  *Settings
	// HistoryShown means that the user may now read the group's messages from before they joined.
	HistoryShown bool
}

// Mark says that the user has read further, on this device or another. Ignore one that is not above the known ReadSeq.
type Mark struct {
	ReadSeq uint64
	// Unread is the count that the mark leaves, when the conversation's stream stands at AsOf.
	Unread int
	AsOf   Cursor
}

// Receipt says that the peer of a direct conversation has read the user's messages up to PeerReadSeq.
type Receipt struct {
	PeerReadSeq uint64
}

// Amendment says that the message at Seq has been edited, recalled or reacted to.
type Amendment struct {
	Seq uint64
	// Revision is the one that this change made.
	Revision uint32
	// Recall means that this change is the recall.
	Recall bool
	// Message is the message as it stands now, so perhaps at a later revision. If it is nil, [Client.Messages] can read
	// it.
	Message *Message
}

// Settings is all of the user's settings of a conversation, after a change.
type Settings struct {
	Muted, Pinned, Blocked bool
	// HiddenAt, unless it is zero, hides the conversation while it has no message after this cursor.
	HiddenAt Cursor
}

// decodeEvent returns nil unless the frame holds an event of a kind that this version knows.
func decodeEvent(frame *protocol.Command) *Event {
	var wire protocol.Event
	if frame.GetType() != protocol.CommandType_EVENT || proto.Unmarshal(frame.GetData(), &wire) != nil {
		return nil
	}
	e := &Event{Conversation: Stream(wire.GetConversation())}
	switch m, a, s := wire.GetMark(), wire.GetAmendment(), wire.GetSettings(); {
	case m != nil:
		e.Mark = &Mark{ReadSeq: m.GetReadSeq(), Unread: int(m.GetUnread()), AsOf: cursorFromWire(m.GetAsOf())}
	case wire.GetReceipt() != nil:
		e.Receipt = &Receipt{PeerReadSeq: wire.GetReceipt().GetPeerReadSeq()}
	case a != nil:
		e.Amendment = &Amendment{
			Seq: a.GetSeq(), Revision: a.GetRevision(), Recall: a.GetRecall(), Message: messageFromWire(a.GetMessage()),
		}
	case s != nil:
		e.Settings = &Settings{
			Muted: s.GetMuted(), Pinned: s.GetPinned(), Blocked: s.GetBlocked(), HiddenAt: cursorFromWire(s.GetHiddenAt()),
		}
	case wire.GetHistoryShown() != nil:
		e.HistoryShown = true
	default:
		return nil
	}
	return e
}
