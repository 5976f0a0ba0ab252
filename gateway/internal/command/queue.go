// Package command holds a client's commands from their arrival until their replies. A queue has at most one
// request in flight, which is what keeps its commands in order whichever StateServer gets them.
// It does no I/O, and is for one goroutine.
package command

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

const (
	// A queue is full at this many commands, or bytes of them.
	maxCommands = 128
	maxBytes    = 256 << 10

	// quietAfter is the time without a request after which a client counts as quiet.
	quietAfter = 5 * time.Second
)

// Queue is one client's commands that have no reply yet. The zero value is empty.
type Queue struct {
	commands     [][]byte // oldest first
	refusal      *[]byte  // the reply to a message after them, which was no command
	waitingSince time.Duration
	bytes        int32
	inFlight     bool
	throttled    bool // it waits in Logins
}

// Push appends an encoded command, and keeps it.
func (q *Queue) Push(command []byte) {
	q.commands = append(q.commands, command)
	q.bytes += int32(len(command))
}

// Refuse appends the reply to a message that is no command. The queue is full until that has been taken, which keeps
// the replies in order.
func (q *Queue) Refuse(reply []byte) { q.refusal = &reply }

// TakeRefusal removes the reply that Refuse has appended and returns it, if there is one and it is next.
func (q *Queue) TakeRefusal() (reply []byte) {
	if q.refusal != nil && q.Empty() {
		reply, q.refusal = *q.refusal, nil
	}
	return reply
}

// Empty reports whether every command has had its reply.
func (q *Queue) Empty() bool { return len(q.commands) == 0 }

// Full reports whether the client should not be read from.
func (q *Queue) Full() bool {
	return len(q.commands) >= maxCommands || q.bytes >= maxBytes || q.refusal != nil
}

// InFlight reports whether a request has been sent and not answered.
func (q *Queue) InFlight() bool { return q.inFlight }

// Waiting reports whether the client is being kept waiting, for an answer or for its turn to log in.
func (q *Queue) Waiting() bool { return q.inFlight || q.throttled }

// WaitingSince returns when the current or last wait began.
func (q *Queue) WaitingSince() time.Duration { return q.waitingSince }

// HasLogin reports whether one of the commands is a LOGIN.
func (q *Queue) HasLogin() bool {
	return slices.ContainsFunc(q.commands, func(command []byte) bool {
		return envelope.Type(command) == protocol.CommandType_LOGIN
	})
}

// OnlyHeartbeat reports whether all that there is to send is the heartbeat of a quiet client, which is in no hurry.
func (q *Queue) OnlyHeartbeat(now time.Duration) bool {
	return now-q.waitingSince > quietAfter && !q.Waiting() && len(q.commands) == 1 && q.refusal == nil &&
		envelope.Type(q.commands[0]) == protocol.CommandType_HEARTBEAT
}

// AnswerHeartbeat removes the command that OnlyHeartbeat has found, and returns its reply. If its data is malformed, it
// leaves it to a StateServer and returns nil.
func (q *Queue) AnswerHeartbeat() []byte {
	heartbeat, _ := envelope.Peek(q.commands[0])
	if !envelope.IsProtobuf(heartbeat.Data) {
		return nil
	}
	q.Clear()
	return envelope.Marshal(&protocol.Command{Type: heartbeat.Type, RequestId: heartbeat.RequestID})
}

// Send returns the commands for the next request, which is in flight from then on. The queue keeps them,
// as the answer may reply to only the first few.
func (q *Queue) Send(now time.Duration) [][]byte {
	if !q.throttled {
		q.waitingSince = now
	}
	q.inFlight = true
	return slices.Clone(q.commands)
}

// Reply is the reply to one command.
type Reply struct {
	Command    []byte
	Head, Tail []byte                      // the encoded reply, in two parts
	Changes    []*state.SubscriptionChange // to be made once the reply is written
}

// Answered ends the request in flight, which had sent commands. It removes the commands that the answer replies
// to and appends their replies, which are errors if no StateServer served the request. After Clear there are none.
func (q *Queue) Answered(replies []Reply, sent int, answer *state.Answer) []Reply {
	q.inFlight = false
	heads, changes := answer.GetReceive().GetResponsePayload(), answer.GetReceive().GetChanges()
	if sent = min(sent, len(q.commands)); len(heads) == 0 {
		for _, command := range q.commands[:sent] {
			heads = append(heads, envelope.Error(command, codes.Unavailable, answer.GetUnavailable()))
		}
	}
	heads = heads[:min(sent, len(heads))]
	for i, head := range heads {
		n := 0
		for n < len(changes) && int(changes[n].GetReply()) <= i {
			n++
		}
		replies, changes = append(replies, Reply{Command: q.commands[i], Head: head, Changes: changes[:n]}), changes[n:]
		if i == len(heads)-1 {
			replies[len(replies)-1].Tail = answer.GetTail()
		}
		q.bytes -= int32(len(q.commands[i]))
	}
	if q.commands = slices.Delete(q.commands, 0, len(heads)); q.Empty() {
		q.commands = nil // so that an idle client holds no memory
	}
	return replies
}

// Clear drops the commands. A request in flight remains so until it is answered.
func (q *Queue) Clear() { q.commands, q.refusal, q.bytes = nil, nil, 0 }

// Save adds the commands to the state of a handover. The next owner sends all of them, also those in flight here.
func (q *Queue) Save(saved *state.SavedConnection) {
	if saved.Commands = q.commands; q.refusal != nil {
		saved.Refusal = *q.refusal
	}
}

// Restore is the reverse of Save.
func (q *Queue) Restore(saved *state.SavedConnection) {
	for _, command := range saved.GetCommands() {
		q.Push(command)
	}
	if reply := saved.GetRefusal(); len(reply) > 0 && !q.Empty() { // A refusal is saved only behind a command.
		q.Refuse(reply)
	}
}
