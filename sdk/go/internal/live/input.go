// Package live holds the state machines that keep a conversation list and a timeline equal to the server's.
// sdk/conformance/conversations.md specifies them.
//
// They do no I/O: the caller gives them what the gate has let through, sends the request that they ask for, and gives
// them its reply. They are not safe for concurrent use.
package live

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Limits bounds the memory of a machine.
type Limits struct {
	Rows         int // known rows of a list, and stale ones
	Batch        int // rows in one request
	Kept         int // inputs that are kept while a request is in flight
	KeptBytes    int
	Messages     int // in a timeline
	MessageBytes int
}

// DefaultLimits returns the limits of the specification.
func DefaultLimits() Limits {
	return Limits{
		Rows: protocol.MaxExcept, Batch: protocol.MaxConversationsPage,
		Kept: 1000, KeptBytes: 4 << 20,
		Messages: 5000, MessageBytes: 16 << 20,
	}
}

type inputKind int

const (
	deliver inputKind = iota
	begin
	end
)

// Input is something that has happened to a stream. Several machines may share one, as none changes it.
type Input struct {
	kind   inputKind
	at     *protocol.Cursor
	reason protocol.BeginReason
	size   int

	// At most one of these is set.
	typeZero   bool // an event that a server without the feature has served without its body
	message    *protocol.MessageCommand
	event      *protocol.Event
	membership *protocol.Membership
}

// Deliver returns the input for a committed entry.
func Deliver(frame *protocol.Command) Input {
	in := Input{kind: deliver, at: frame.GetCursor(), size: len(frame.GetData())}
	switch frame.GetType() {
	case protocol.CommandType_UNKNOWN:
		in.typeZero = true
	case protocol.CommandType_MESSAGE:
		in.message = decode(frame, new(protocol.MessageCommand))
	case protocol.CommandType_EVENT:
		in.event = decode(frame, new(protocol.Event))
	case protocol.CommandType_MEMBERSHIP:
		in.membership = decode(frame, new(protocol.Membership))
	}
	return in
}

// Begin returns the input for a committed BEGIN.
func Begin(at *protocol.Cursor, reason protocol.BeginReason) Input {
	return Input{kind: begin, at: at, reason: reason}
}

// End returns the input for a stream that has ended.
func End(stream string) Input { return Input{kind: end, at: &protocol.Cursor{Stream: stream}} }

// decode returns the frame's data as m, or nil if it is malformed.
func decode[M proto.Message](frame *protocol.Command, m M) (_ M) {
	if proto.Unmarshal(frame.GetData(), m) != nil {
		return
	}
	return m
}

// conversation returns the conversation of a message or of an event of a known kind, and otherwise "".
func (in Input) conversation(user string) string {
	switch {
	case in.message != nil:
		return protocol.ConversationOf(in.message, user)
	case in.event.GetChange() != nil:
		return in.event.GetConversation()
	default:
		return ""
	}
}

// keptInputs holds the inputs that have come while a request is in flight. Its reply may not reflect them, so they are
// applied again after it.
type keptInputs struct {
	inFlight   bool
	inputs     []Input
	size       int
	overflowed bool // too many have come, so the reply cannot be used
}

func (k *keptInputs) add(in Input, limits Limits) {
	if !k.inFlight || k.overflowed {
		return
	}
	k.inputs, k.size = append(k.inputs, in), k.size+in.size
	if len(k.inputs) > limits.Kept || k.size > limits.KeptBytes {
		k.inputs, k.overflowed = nil, true
	}
}

// take ends the request, and returns what was kept.
func (k *keptInputs) take() []Input {
	inputs := k.inputs
	*k = keptInputs{}
	return inputs
}

func isGroup(name string) bool { return strings.HasPrefix(name, protocol.KindGroup.Stream("")) }

func sameEpoch(a, b *protocol.Cursor) bool { return a.GetEpoch() == b.GetEpoch() }

// after reports whether a is later than b in the same epoch.
func after(a, b *protocol.Cursor) bool { return sameEpoch(a, b) && a.GetSeq() > b.GetSeq() }

// within reports whether a is at or before b in the same epoch.
func within(a, b *protocol.Cursor) bool { return sameEpoch(a, b) && a.GetSeq() <= b.GetSeq() }

// reusesSeq reports whether a and b are different entries with one seq, which means that the store has lost writes.
func reusesSeq(a, b *protocol.Cursor) bool {
	return sameEpoch(a, b) && a.GetSeq() == b.GetSeq() && a.GetTag() != b.GetTag() && a.GetTag() != 0 && b.GetTag() != 0
}

// revisionOf returns the revision to which an amendment brings its message.
func revisionOf(a *protocol.Amendment) uint32 {
	return max(a.GetRevision(), a.GetMessage().GetRevision())
}
