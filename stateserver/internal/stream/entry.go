package stream

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// A stored entry is its tag (4 bytes), the previous tag (4), the time in Unix ms (6), a kind (1) and a body. Numbers
// are big-endian.
const tagBytes, entryHeader = 4, 15

// The kinds of entry. The body of a membership change is the user IDs, one on each line, in a group's stream; and the
// group's ID in an inbox.
const (
	kindMessage = 'm' // the body is an encoded MessageCommand
	KindAdded   = '+'
	KindRemoved = '-'
	// kindTyped is for every other delivery. Its body is a line "TYPE SEQ SIZE" and then data of that size. A SEQ that is
	// not 0 is that of the entry that it refers to, which scripts add at its end when they read it.
	kindTyped = 't'
)

// Entry is an element of a stream.
type Entry struct {
	Cursor      *protocol.Cursor
	PreviousTag uint32
	Time        time.Time
	Type        protocol.CommandType // UNKNOWN if this release cannot read it
	Data        []byte               // as in a delivery
	Marks       []string             // the users whom a membership change concerns, sorted
}

// Delivery returns the entry as a client receives it.
func (e *Entry) Delivery() *protocol.Command {
	return &protocol.Command{Type: e.Type, Data: e.Data, Cursor: e.Cursor}
}

// Proto returns the entry as a gateway receives it.
func (e *Entry) Proto() *state.Entry {
	payload, _ := e.Delivery().MarshalVT() // It cannot fail.
	return &state.Entry{
		Seq:         e.Cursor.GetSeq(),
		Tag:         e.Cursor.GetTag(),
		PreviousTag: e.PreviousTag,
		Payload:     payload,
		Marks:       e.Marks,
	}
}

// Overhead is about how much larger than its stored form a delivery is.
func Overhead(stream string) int { return len(stream) + 32 }

// NewRecord returns an entry from its time onwards, which is the part that is known before a script appends it.
func NewRecord(at time.Time, kind byte, body []byte) []byte {
	record := binary.BigEndian.AppendUint64(make([]byte, 0, 9+len(body)), uint64(at.UnixMilli()))[2:]
	return append(append(record, kind), body...)
}

// NewEventRecord is [NewRecord] for an event. If message is not 0, the event is an amendment, and is given the message
// at that seq whenever it is read. So no copy of an edit's text outlives a recall.
func NewEventRecord(at time.Time, event *protocol.Event, message uint64) []byte {
	data, _ := proto.Marshal(event) // It fails only on invalid UTF-8, which no ID has.
	return NewRecord(at, kindTyped, fmt.Appendf(nil, "%d %d %d\n%s", protocol.CommandType_EVENT, message, len(data), data))
}

// decodeTyped reads the body of an entry of kindTyped.
func decodeTyped(body string) (protocol.CommandType, []byte) {
	var kind, seq, size int
	line, rest, _ := strings.Cut(body, "\n")
	if _, err := fmt.Sscan(line, &kind, &seq, &size); err != nil || size <= 0 || size > len(rest) {
		return protocol.CommandType_UNKNOWN, []byte{kindTyped}
	}
	data, referred := []byte(rest[:size]), rest[size:]
	event, message := &protocol.Event{}, &protocol.MessageCommand{}
	if protocol.CommandType(kind) == protocol.CommandType_EVENT && len(referred) > entryHeader &&
		proto.Unmarshal(data, event) == nil && event.GetAmendment() != nil && proto.Unmarshal([]byte(referred[entryHeader:]), message) == nil {
		event.GetAmendment().Message = message
		data, _ = proto.Marshal(event) // What was decoded can be encoded.
	}
	return protocol.CommandType(kind), data
}

// Referred returns the seq of the entry that a stored one is to be followed by when it is read, or 0.
func Referred(stored string) (seq uint64) {
	if len(stored) > entryHeader && stored[entryHeader-1] == kindTyped {
		var kind int
		_, _ = fmt.Sscan(stored[entryHeader:], &kind, &seq) // NewEventRecord wrote it.
	}
	return seq
}

// AmendmentOf returns the amendment that a stored entry is, or nil. Unlike [Referred], it names its message whoever may see that.
func AmendmentOf(stored string) *protocol.Amendment {
	if len(stored) <= entryHeader || stored[entryHeader-1] != kindTyped {
		return nil
	}
	return DecodeEntry("", "", 0, stored).Event().GetAmendment()
}

// MessageHeader returns what comes before the data when the entry, which must be a message, is stored.
func (e *Entry) MessageHeader() []byte {
	return slices.Concat(encodeTag(e.Cursor.GetTag()), encodeTag(e.PreviousTag), NewRecord(e.Time, kindMessage, nil))
}

// StoredWith returns the entry, which must be a message, as it is stored with another in its place.
func (e *Entry) StoredWith(m *protocol.MessageCommand) []byte {
	data, _ := m.MarshalVT() // It cannot fail.
	return append(e.MessageHeader(), data...)
}

// Message decodes the entry, which may be nil, if it is a message. Otherwise it returns nil.
func (e *Entry) Message() *protocol.MessageCommand {
	if e != nil && e.Type == protocol.CommandType_MESSAGE {
		if m := (&protocol.MessageCommand{}); m.UnmarshalVT(e.Data) == nil {
			return m
		}
	}
	return nil
}

// Event decodes the entry if it is an event. Otherwise it returns nil.
func (e *Entry) Event() *protocol.Event {
	if e.Type == protocol.CommandType_EVENT {
		if event := (&protocol.Event{}); proto.Unmarshal(e.Data, event) == nil {
			return event
		}
	}
	return nil
}

// Membership decodes the entry if it is a change of members. Otherwise it returns nil.
func (e *Entry) Membership() *protocol.Membership {
	if e.Type == protocol.CommandType_MEMBERSHIP {
		if change := (&protocol.Membership{}); proto.Unmarshal(e.Data, change) == nil {
			return change
		}
	}
	return nil
}

// DecodeEntry decodes an entry that a script has read.
func DecodeEntry(stream, epoch string, seq uint64, stored string) *Entry {
	var header [entryHeader]byte
	body := stored[copy(header[:], stored):]
	e := &Entry{
		Cursor:      &protocol.Cursor{Stream: stream, Epoch: epoch, Seq: seq, Tag: binary.BigEndian.Uint32(header[:])},
		PreviousTag: binary.BigEndian.Uint32(header[4:]),
		Time:        time.UnixMilli(int64(binary.BigEndian.Uint64(header[6:]) << 16 >> 16)),
	}
	switch kind := header[14]; kind {
	case kindMessage:
		e.Type, e.Data = protocol.CommandType_MESSAGE, []byte(body)
	case KindAdded, KindRemoved:
		_, id, _ := strings.Cut(stream, ":")
		change := &protocol.Membership{GroupId: body}
		e.Marks = []string{id}
		if kindOf(stream) == protocol.KindGroup {
			change.GroupId, e.Marks = id, strings.Split(body, "\n")
		}
		if kind == KindAdded {
			change.Added = e.Marks
		} else {
			change.Removed = e.Marks
		}
		e.Type = protocol.CommandType_MEMBERSHIP
		e.Data, _ = proto.Marshal(change) // It fails only on invalid UTF-8, which no ID has.
	case kindTyped:
		e.Type, e.Data = decodeTyped(body)
	default:
		// Clients step over a delivery of unknown type, provided that it has data.
		e.Data = []byte{kind}
	}
	return e
}

// decodePage decodes the consecutive entries that follow a seq.
func decodePage(stream, epoch string, after uint64, stored redisx.Reply) []*state.Entry {
	entries := make([]*state.Entry, len(stored))
	for i := range stored {
		entries[i] = DecodeEntry(stream, epoch, after+1+uint64(i), stored.Str(i)).Proto()
	}
	return entries
}

func kindOf(stream string) protocol.StreamKind {
	kind, _, _ := strings.Cut(stream, ":")
	return protocol.StreamKind(kind)
}

// DecodeCursor reads an epoch, a seq and a tag from a reply, starting at element i.
func DecodeCursor(stream string, r redisx.Reply, i int) *protocol.Cursor {
	return &protocol.Cursor{Stream: stream, Epoch: r.Str(i), Seq: r.Uint(i + 1), Tag: DecodeTag(r.Str(i + 2))}
}

// Position returns a cursor's epoch, seq and tag as arguments of a script.
func Position(c *protocol.Cursor) []any {
	return []any{c.GetEpoch(), encodeSeq(c.GetSeq()), encodeTag(c.GetTag())}
}

// encodeSeq keeps a seq from outside within Lua's integers. No stream gets that far.
func encodeSeq(seq uint64) uint64 { return min(seq, 1<<53) }

func encodeTag(tag uint32) []byte { return binary.BigEndian.AppendUint32(nil, tag) }

// DecodeTag reads a tag as it is stored.
func DecodeTag(text string) uint32 {
	var tag [tagBytes]byte
	copy(tag[:], text)
	return binary.BigEndian.Uint32(tag[:])
}

// NewEpoch returns a random epoch. Epochs and tags only have to differ, and need not be secret.
func NewEpoch() string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, rand.Uint64()))
}

// NewTag returns a random tag that is not 0, as it is stored.
func NewTag() []byte { return encodeTag(1 + rand.Uint32N(math.MaxUint32)) }
