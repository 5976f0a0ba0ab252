package holdfast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// sendAll is the goroutine that sends one conversation's messages, oldest first, until none is waiting.
func (o *Outbox) sendAll(to Stream) {
	for {
		o.c.mu.Lock()
		i := slices.IndexFunc(o.unsent, func(e *outboxEntry) bool { return e.to == to && !e.failed() })
		if i < 0 || o.ctx.Err() != nil {
			delete(o.senders, to)
			o.c.mu.Unlock()
			return
		}
		ctx, abort := context.WithCancel(o.ctx)
		e := o.unsent[i]
		e.abort = abort
		o.c.mu.Unlock()
		o.send(ctx, e)
		abort()
	}
}

// send takes one message to its result. If ctx ends first, the message was discarded or stays in the store as it is.
func (o *Outbox) send(ctx context.Context, e *outboxEntry) {
	o.c.mu.Lock()
	m := &outgoing{data: marshal(e.message), isReply: e.message.GetReplyTo() != nil, since: e.attemptedAt}
	restored := e.restored
	o.c.mu.Unlock()
	m.beforeFirst = func(now time.Time) error {
		return o.withStore(ctx, func(ctx context.Context) error { return o.saveAttempt(ctx, e, now) })
	}

	leave, err := o.c.takeTurn(ctx, turnKey{sendTurn, e.to})
	if err != nil {
		return
	}
	stored, failure := o.c.sendAtAnyAge(ctx, e.to, e.id, m, restored)
	leave() // Before the wait below, as the callback that it waits for may be sending to the same conversation.

	var result OutboxMessage
	err = o.withStore(ctx, func(ctx context.Context) error {
		if failure == nil {
			result = o.markSent(ctx, e, stored)
		} else {
			result = o.markFailed(ctx, e, m.since, failure)
		}
		return nil
	})
	if err != nil || o.opts.OnResult == nil {
		return
	}
	select {
	case o.results <- result:
		o.c.mu.Lock()
		defer o.c.mu.Unlock()
		o.notifyLocked()
	case <-o.ctx.Done():
	}
}

// sendAtAnyAge is sendUntilAcked for a message whose first attempt may be too old for the server's dedupe window. It
// then asks the server whether the message was stored. It also asks if the attempt is from before a restart, as only
// the wall clock tells the age of that.
func (c *Client) sendAtAnyAge(ctx context.Context, to Stream, id string, m *outgoing, restored bool) (Cursor, error) {
	for ask := restored; ; ask = true {
		if ask {
			reply, cannotTell := c.confirm(ctx, to, id, m.since)
			switch {
			case cannotTell != nil:
				s, err := c.await(ctx)
				if err != nil {
					return Cursor{}, m.outcome(err)
				}
				if dedupeExpired(m.since, time.Now(), s.dedupe) {
					// The cause is only quoted, since its code would read as a refusal of the message.
					return Cursor{}, m.outcome(fmt.Errorf("%w, and the server cannot tell whether the message was stored (%s)", errDedupeExpired, cannotTell.Error()))
				}
			case reply.GetStored():
				return cursorFromWire(reply.GetCursor()), nil
			default:
				m.since = time.Time{}
			}
		}
		if stored, err := c.sendUntilAcked(ctx, m); !errors.Is(err, errDedupeExpired) {
			return stored, err
		}
	}
}

// confirm asks the server whether a message that was first sent at since has been stored.
func (c *Client) confirm(ctx context.Context, to Stream, id string, since time.Time) (*protocol.ConfirmReply, error) {
	if checkConversation(to) != nil {
		return nil, errors.New("it is for a topic")
	}
	// The age is taken at each attempt. One from before a long wait for a connection would be too low, and the server
	// could then answer "not stored" for a message that has left its history.
	encode := func() []byte {
		now := time.Now()
		age := elapsed(since, now).Milliseconds()
		if age < 0 { // The clock has been set back, so the attempt could be of any age.
			age = now.UnixMilli()
		}
		return marshal(&protocol.ConfirmCommand{Conversation: string(to), Uuid: id, AgeMs: uint64(age)})
	}
	reply := new(protocol.ConfirmReply)
	return reply, c.featureCommandFrom(ctx, protocol.CommandType_CONFIRM, encode, reply)
}

// saveAttempt records that an attempt begins now. Like the two functions after it, it runs inside withStore.
func (o *Outbox) saveAttempt(ctx context.Context, e *outboxEntry, now time.Time) error {
	o.c.mu.Lock()
	e.attemptedAt, e.restored = now, false
	record := e.encode()
	o.c.mu.Unlock()
	if err := o.store.Put(ctx, e.id, record); err != nil {
		return fmt.Errorf("save the time of the attempt in the outbox: %w", err)
	}
	return nil
}

func (o *Outbox) markSent(ctx context.Context, e *outboxEntry, stored Cursor) OutboxMessage {
	err := o.store.Delete(ctx, e.id)
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	if err != nil {
		o.unreportedErr = fmt.Errorf("delete the sent message %q from the outbox: %w", e.id, err)
	}
	e.acked, e.cursor = true, stored
	o.removeLocked(e)
	o.sent = append(o.sent, e)
	o.c.unlistSentLocked(Cursor{}) // Its own copy may have come first.
	o.sent = slices.Delete(o.sent, 0, max(len(o.sent)-maxSentListed, 0))
	return e.snapshot()
}

// markFailed records a failure. since is zero if no attempt can have stored the message.
func (o *Outbox) markFailed(ctx context.Context, e *outboxEntry, since time.Time, failure error) OutboxMessage {
	o.c.mu.Lock()
	failed := *e
	o.c.mu.Unlock()
	failed.attemptedAt, failed.restored, failed.err = since, failed.restored && !since.IsZero(), failure
	err := o.store.Put(ctx, e.id, failed.encode())

	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	if err != nil {
		o.unreportedErr = fmt.Errorf("save the failure of message %q in the outbox: %w", e.id, err)
	}
	e.attemptedAt, e.restored, e.err = failed.attemptedAt, failed.restored, failure
	o.notifyLocked()
	return e.snapshot()
}
