package holdfast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// OutboxState is how far a message in an [Outbox] has got.
type OutboxState int

const (
	// OutboxSending means that the message waits for its turn or a connection, or is on its way.
	OutboxSending OutboxState = iota
	// OutboxSent means that the server has acknowledged it. It stays listed until its own copy has been committed, and
	// so is in the live timelines.
	OutboxSent
	// OutboxFailed means that the server refused it, or that nobody can tell whether it was stored. It stays until it
	// is retried or discarded.
	OutboxFailed
)

var outboxStateNames = map[OutboxState]string{OutboxSending: "sending", OutboxSent: "sent", OutboxFailed: "failed"}

func (s OutboxState) String() string {
	return cmp.Or(outboxStateNames[s], fmt.Sprintf("state %d", int(s)))
}

// OutboxMessage is a message in an [Outbox] at one moment.
type OutboxMessage struct {
	// Message has its ID, and none of the fields that the server sets.
	Message
	State OutboxState
	// CreatedAt is when it was added to the outbox.
	CreatedAt time.Time
	// Cursor is where a sent message is stored. It is zero if only the receiver's history still has the message.
	Cursor Cursor
	// Err is why it has failed. As from [Client.Send], it has [ErrOutcomeUnknown] if the message may have been stored.
	Err error
}

// outboxEntry is what an Outbox knows of one message.
type outboxEntry struct {
	// These never change once the entry is listed.
	id        string
	to        Stream
	message   *protocol.MessageCommand
	size      int
	createdAt time.Time
	position  int64

	// Guarded by Client.mu.
	attemptedAt time.Time // as outgoing.since, but set from the start of the attempt
	restored    bool      // attemptedAt is from before the outbox was opened
	err         error     // why it has failed
	acked       bool
	cursor      Cursor
	abort       context.CancelFunc // ends the sending, if that has begun
}

func newOutboxEntry(r *protocol.OutboxRecord) *outboxEntry {
	e := &outboxEntry{
		id: r.GetMessage().GetUuid(), to: messageFromWire(r.GetMessage()).To, message: r.GetMessage(), size: proto.Size(r.GetMessage()),
		createdAt: time.UnixMilli(r.GetCreatedAt()), position: r.GetPosition(),
		attemptedAt: optionalTime(r.GetAttemptedAt()), restored: r.GetAttemptedAt() != 0,
	}
	if r.GetFailed() {
		e.err = errors.New(r.GetMsg())
		if r.GetCode() != 0 {
			e.err = &Error{Code: Code(r.GetCode()), Message: r.GetMsg()}
		}
		if e.restored {
			e.err = unknownOutcome(e.err)
		}
	}
	return e
}

// encode returns the entry's OutboxRecord.
func (e *outboxEntry) encode() []byte {
	r := &protocol.OutboxRecord{Message: e.message, Position: e.position, CreatedAt: e.createdAt.UnixMilli(), Failed: e.failed()}
	if !e.attemptedAt.IsZero() {
		r.AttemptedAt = e.attemptedAt.UnixMilli()
	}
	if refusal, ok := errors.AsType[*Error](e.err); ok {
		r.Code, r.Msg = int32(refusal.Code), refusal.Message
	} else if e.failed() {
		r.Msg = strings.TrimPrefix(e.err.Error(), ErrOutcomeUnknown.Error()+": ") // AttemptedAt says that.
	}
	r.Msg = strings.ToValidUTF8(r.GetMsg(), "\uFFFD")
	return marshal(r)
}

// decodeOutbox returns the entries in a store's records, by position.
func decodeOutbox(records map[string][]byte) ([]*outboxEntry, error) {
	var entries []*outboxEntry
	for _, key := range slices.Sorted(maps.Keys(records)) {
		r := new(protocol.OutboxRecord)
		err := proto.Unmarshal(records[key], r)
		switch m := r.GetMessage(); {
		case err != nil:
		case m == nil || m.GetUuid() != key:
			err = errors.New("it holds no message with that ID")
		default:
			_, err = messageFromWire(m).encode()
		}
		if err != nil {
			return nil, fmt.Errorf("read the outbox's record %q: %w", key, err)
		}
		entries = append(entries, newOutboxEntry(r))
	}
	slices.SortStableFunc(entries, byPosition)
	return entries, nil
}

func byPosition(a, b *outboxEntry) int { return cmp.Compare(a.position, b.position) }

// fitsOutbox reports whether an outbox with these unsent messages has room for another.
func fitsOutbox(unsent []*outboxEntry, e *outboxEntry) bool {
	size := e.size
	for _, other := range unsent {
		size += other.size
	}
	return len(unsent) < maxUnsent && size <= maxUnsentBytes
}

func (e *outboxEntry) failed() bool { return e.err != nil }

func (e *outboxEntry) discardable() bool { return e.failed() || (!e.acked && e.attemptedAt.IsZero()) }

func (e *outboxEntry) snapshot() OutboxMessage {
	m := OutboxMessage{Message: *messageFromWire(e.message), CreatedAt: e.createdAt, Cursor: e.cursor, Err: e.err}
	m.SentAt = time.Time{}
	switch {
	case e.acked:
		m.State = OutboxSent
	case e.failed():
		m.State = OutboxFailed
	}
	return m
}
