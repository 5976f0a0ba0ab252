package holdfast

import (
	"strings"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
)

// Stream names a user's inbox, a group or a topic: "user:alice", "group:team", "topic:prices". It is also the address
// of a message, and the name of a conversation: User(peer), Group(id) or [System].
type Stream string

// System is the conversation of the direct messages that have no sender. It is neither a stream nor an address.
const System Stream = protocol.SystemConversation

// User returns the stream of a user's inbox, which holds the direct messages to and from that user.
func User(id string) Stream { return Stream(protocol.KindUser.Stream(id)) }

// Group returns a group's stream.
func Group(id string) Stream { return Stream(protocol.KindGroup.Stream(id)) }

// Topic returns a topic's stream.
func Topic(id string) Stream { return Stream(protocol.KindTopic.Stream(id)) }

// ID returns the ID of the user, group or topic.
func (s Stream) ID() string {
	_, id, _ := strings.Cut(string(s), ":")
	return id
}

// Cursor is a position in a stream. A [Store] keeps all four fields.
type Cursor struct {
	Stream Stream
	// Epoch changes when the stream is lost or deleted and starts again. Seqs of different epochs are unrelated.
	Epoch string
	// Seq numbers the entries from 1 without holes; 0 is before the first.
	Seq uint64
	// Tag tells this entry from another that got the same Seq after the server's store lost recent writes.
	Tag uint32
}

// IsZero reports whether c is no position at all.
func (c Cursor) IsZero() bool { return c == Cursor{} }

func (c Cursor) toGate() gate.Cursor {
	return gate.Cursor{Stream: string(c.Stream), Epoch: c.Epoch, Seq: c.Seq, Tag: c.Tag}
}

func cursorFromGate(c gate.Cursor) Cursor {
	return Cursor{Stream: Stream(c.Stream), Epoch: c.Epoch, Seq: c.Seq, Tag: c.Tag}
}

func cursorFromWire(c *protocol.Cursor) Cursor {
	return Cursor{Stream: Stream(c.GetStream()), Epoch: c.GetEpoch(), Seq: c.GetSeq(), Tag: c.GetTag()}
}

func cursorToWire(c gate.Cursor) *protocol.Cursor {
	if c == (gate.Cursor{}) {
		return nil
	}
	return &protocol.Cursor{Stream: c.Stream, Epoch: c.Epoch, Seq: c.Seq, Tag: c.Tag}
}
