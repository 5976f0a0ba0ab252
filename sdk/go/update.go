package holdfast

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Update moves one stream's cursor. Exactly one of its pointers is set, and the application may keep what they point
// to.
type Update struct {
	// Cursor is where the stream stands once the update is committed.
	Cursor Cursor
	// Previous is where it stood before, or zero. A Store that finds another cursor in its place is racing with a
	// second process.
	Previous Cursor

	Message    *Message
	Membership *Membership
	Begin      *Begin
	Unknown    *Unknown
	// Event is set only if [Config.Events] is.
	Event *Event
}

// Membership is a change to a group. It arrives in the group's stream and in the inbox of each user concerned.
type Membership struct {
	Group          string
	Added, Removed []string
}

// Begin says that a stream starts, or starts over, after the update's cursor. A stream that simply resumes has no
// Begin.
type Begin struct {
	Reason BeginReason
	// Snapshot, unless it is nil, is the topic's state up to and including the cursor, and replaces the application's
	// own. It may be empty.
	Snapshot []byte
	// Truncated means that the stream has earlier entries which the application lacks, and that no snapshot covers.
	// State that is built by adding up entries would be incomplete. It can be set for any Reason, also Fresh.
	Truncated bool
}

func decodeBegin(begin *protocol.Begin, at Cursor) *Begin {
	return &Begin{
		Reason:   BeginReason(begin.GetReason()),
		Snapshot: begin.GetSnapshot(),
		// An older server does not set the field, but a start after seq 0 without a snapshot means the same.
		Truncated: begin.GetTruncated() || (at.Seq > 0 && begin.GetSnapshot() == nil),
	}
}

// Lost reports whether continuity is lost: the application has missed entries, or has seen some that the server no
// longer has.
func (b *Begin) Lost() bool { return b.Reason != Fresh }

// BeginReason is why a stream begins. Newer servers may give further reasons.
type BeginReason int32

// The reasons for a [Begin].
const (
	Fresh    BeginReason = 2 // the client had no cursor
	Trimmed  BeginReason = 3 // entries after the cursor have left history
	NewEpoch BeginReason = 4 // the stream was lost or deleted, and has started again
	Diverged BeginReason = 5 // the server's store has lost recent writes
	Rejoined BeginReason = 6 // the user left the group and joined again
)

var reasonNames = map[BeginReason]string{
	Fresh:    "fresh",
	Trimmed:  "trimmed",
	NewEpoch: "new epoch",
	Diverged: "diverged",
	Rejoined: "rejoined",
}

func (r BeginReason) String() string {
	return cmp.Or(reasonNames[r], fmt.Sprintf("reason %d", int32(r)))
}

// Unknown is an entry that this version of the client cannot read. Its cursor must be committed all the same.
type Unknown struct {
	Type int32
	Data []byte
}

// decodeEntries decodes entries that follow each other, the first of them after previous.
func (c *Client) decodeEntries(frames []*protocol.Command, previous Cursor) []Update {
	updates := make([]Update, len(frames))
	for i, frame := range frames {
		updates[i] = c.decodeEntry(frame)
		updates[i].Previous, previous = previous, updates[i].Cursor
	}
	return updates
}

func (c *Client) decodeEntry(frame *protocol.Command) Update {
	u := Update{Cursor: cursorFromWire(frame.GetCursor())}
	if u.Message = decodeMessage(frame); u.Message != nil {
		return u
	}
	if c.cfg.Events {
		if u.Event = decodeEvent(frame); u.Event != nil {
			return u
		}
	}
	var m protocol.Membership
	if frame.GetType() == protocol.CommandType_MEMBERSHIP && proto.Unmarshal(frame.GetData(), &m) == nil {
		u.Membership = &Membership{Group: m.GetGroupId(), Added: m.GetAdded(), Removed: m.GetRemoved()}
		return u
	}
	u.Unknown = &Unknown{Type: int32(frame.GetType()), Data: frame.GetData()}
	return u
}
