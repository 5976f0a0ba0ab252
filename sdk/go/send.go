package holdfast

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// exhaustedTries is how often a command is tried against ResourceExhausted. A full store or a spent quota can last for
// hours, so the caller is told instead of kept waiting.
const exhaustedTries = 3

// errDedupeExpired ends a send whose repeat could be stored twice.
var errDedupeExpired = errors.New("no acknowledgement came within the server's dedupe window")

// Send stores a message and returns where: for a direct message, in the sender's own inbox. The sender also receives
// it, as an [Update].
//
// It waits for a connection, and sends the message again under the same ID until the server acknowledges or refuses it,
// or ctx ends. Sends to one conversation take turns, in the order of the calls. Only the acknowledgement makes a send
// succeed: the sender's Update can come earlier, for a message that a failover then loses.
//
// After an error that is [ErrOutcomeUnknown] the message may have been stored. To be able to try again without a
// duplicate, set its ID yourself. A message is not sent again once the server may have forgotten its ID.
//
// The message waits in memory only. To have it sent after a restart too, use an [Outbox].
//
// A message with ReplyTo fails with [Unimplemented] if the server lacks the feature "conversations".
//
// An ephemeral message is sent once or fails with [ErrNotConnected], and has no cursor.
func (c *Client) Send(ctx context.Context, m Message) (Cursor, error) {
	if m.ID == "" {
		m.ID = rand.Text()
	}
	data, err := m.encode()
	if err != nil {
		return Cursor{}, err
	}
	defer c.trackCaller()()
	if m.Ephemeral {
		return Cursor{}, c.sendEphemeral(ctx, data, m.ReplyTo != nil)
	}
	leave, err := c.takeTurn(ctx, turnKey{sendTurn, m.To})
	if err != nil {
		return Cursor{}, err
	}
	defer leave()
	return c.sendUntilAcked(ctx, &outgoing{data: data, isReply: m.ReplyTo != nil})
}

// outgoing is a message on its way, and what is known of the attempts to send it.
type outgoing struct {
	data    []byte // the MessageCommand
	isReply bool
	// since is when the first attempt that may have stored the message began, or zero if there has been none.
	since time.Time
	// beforeFirst, if it is set, is called just before each attempt that would set since. An error ends the send.
	beforeFirst func(now time.Time) error
}

// outcome adds ErrOutcomeUnknown to the error that ends a send, if any attempt may have stored the message.
func (m *outgoing) outcome(err error) error {
	if err != nil && !m.since.IsZero() && !errors.Is(err, ErrOutcomeUnknown) {
		return unknownOutcome(err)
	}
	return err
}

// sendUntilAcked repeats a message until it is acknowledged or refused, or a repeat is no longer safe.
func (c *Client) sendUntilAcked(ctx context.Context, m *outgoing) (Cursor, error) {
	var stored Cursor
	err := c.retry(ctx, func(s *session) error {
		if m.isReply {
			if err := c.requireConversations(ctx, s); err != nil {
				return err
			}
		}
		now := time.Now()
		switch {
		case !m.since.IsZero() && dedupeExpired(m.since, now, s.dedupe):
			return fmt.Errorf("%w of %v", errDedupeExpired, s.dedupe)
		case m.since.IsZero() && m.beforeFirst != nil:
			if err := m.beforeFirst(now); err != nil {
				return err
			}
		}
		reply, err := c.call(ctx, s, protocol.CommandType_MESSAGE, m.data)
		if m.since.IsZero() && mayHaveStored(err) {
			m.since = now
		}
		if err == nil {
			stored = cursorFromWire(reply.GetCursor())
			c.mu.Lock()
			defer c.mu.Unlock()
			s.progressed = true
		}
		return err
	})
	return stored, m.outcome(err)
}

func (c *Client) sendEphemeral(ctx context.Context, data []byte, isReply bool) error {
	c.mu.Lock()
	s := c.session
	c.mu.Unlock()
	switch {
	case c.ctx.Err() != nil || ctx.Err() != nil:
		return c.waitError(ctx)
	case s == nil:
		return ErrNotConnected
	case isReply:
		if err := c.requireConversations(ctx, s); err != nil {
			return err
		}
	}
	_, err := c.call(ctx, s, protocol.CommandType_MESSAGE, data)
	return err
}

// dedupeExpired reports whether the server may have forgotten the ID of a message first sent at since, so that a repeat
// could be stored twice. It allows a tenth of the window for the repeat to reach the store.
func dedupeExpired(since, now time.Time, window time.Duration) bool {
	age := elapsed(since, now)
	return age < 0 || age >= window-window/10
}

// elapsed returns the time between two readings of the clock. It is negative only if since is from before a restart,
// and the clock has been set back.
func elapsed(since, now time.Time) time.Duration {
	// Use both clocks: the monotonic one stands still while a machine sleeps, and the wall clock can be set back.
	return max(now.Sub(since), now.Round(0).Sub(since.Round(0)))
}
