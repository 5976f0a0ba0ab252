package check

import (
	"fmt"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// History is all that the clients of one run sent and saw. Times count from its start.
type History struct {
	Clients []*Client
	// Changes are the membership changes that the backend API acknowledged.
	Changes []Change
	// Heads is where each stream ended, as told to readers who came after the last send.
	Heads map[string]Position
	// Excuses are the only reasons for which a connection may have been closed.
	Excuses []Excuse
	// Retained is how many entries of a stream the store keeps.
	Retained uint64
	// LostData says that the store was made to lose what it had acknowledged. Readers must then still be told.
	LostData bool
	// Archive is nil for a run without one. With one, nothing is trimmed, whatever Retained says.
	Archive *Archive
}

// Client is one device. It has one connection at a time, and on each it resumes every stream from the last position
// that it saw. Only one of a user's devices sends.
type Client struct {
	User    string
	Follows []string // the streams other than groups that it must have read to the end
	Sends   []Send   // indexed by Message.N
	Conns   []*Conn
}

// Message is a message's identity and a checksum of its content.
type Message struct {
	Sender string
	N      int
	Sum    uint32
}

func (m Message) String() string { return fmt.Sprintf("message %d of %s", m.N, m.Sender) }

// Send is a message and what became of it. A client numbers its writes from 1, across connections, and writes a message
// again until it is settled.
type Send struct {
	Stream  string // the receiver's
	Sum     uint32
	First   int           // the write that first carried it
	Time    time.Duration // of that write
	Acked   int           // the write that was acknowledged, or 0
	At      Position      // from the acknowledgement
	Refusal int32         // the code of a final refusal, or 0
	// Answered is the time of the acknowledgement or the refusal.
	Answered time.Duration
}

func (s *Send) span() Span { return Span{s.Time, s.Answered} }

// Conn is one WebSocket connection.
type Conn struct {
	Addr           string
	Opened, Closed time.Duration
	// Code is that of the close frame, Abrupt, or 0 if the client chose to leave.
	Code   int
	Events []Event
	// Garbage describes frames that could not be read, or answered no command.
	Garbage []string
}

// Abrupt is the close code of a connection that ended without a close frame.
const Abrupt = 1006

// Excuse is a fault that may close the connections to an address with one code.
type Excuse struct {
	Addr     string
	From, To time.Duration
	Code     int
}

// Position is a cursor without its stream's name. No epoch means no position.
type Position struct {
	Epoch string
	Seq   uint64
	Tag   uint32
}

func (p Position) String() string { return fmt.Sprintf("%s/%d/%08x", p.Epoch, p.Seq, p.Tag) }

// Kind is the kind of an Event.
type Kind uint8

// The kinds of Event.
const (
	Begin    Kind = iota + 1
	Delivery      // of any entry
	End
	Asked    // the client wrote HISTORY; it has one such request at a time
	Recalled // an entry in the reply
)

// Event is something that happened to a stream on a connection.
type Event struct {
	Kind   Kind
	Reason protocol.BeginReason
	Time   time.Duration
	Stream string
	At     Position
	Content
}

// Content is what an entry holds: a message, a change, or something else.
type Content struct {
	Message Message
	Change  *Change
	// Other names an entry whose content may change: an event, or a messenger's message. Readers must agree on the
	// name, and the content is left to [JudgeConversations].
	Other string
}

// Change is users joining or leaving a group.
type Change struct {
	Stream         string
	Added, Removed []string
}
