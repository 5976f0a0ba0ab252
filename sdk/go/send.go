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
	return c.sendUntilAcked(ctx, data, m.ReplyTo != nil)
}

// sendUntilAcked repeats a message until it is acknowledged or refused, or a repeat is no longer safe.
func (c *Client) sendUntilAcked(ctx context.Context, data []byte, isReply bool) (Cursor, error) {
	var (
		stored Cursor
		since  time.Time // of the first attempt that may have stored the message
	)
	err := c.retry(ctx, func(s *session) error {
		if isReply {
			if err := c.requireConversations(ctx, s); err != nil {
				return err
			}
		}
		now := time.Now()
		if !since.IsZero() && dedupeExpired(since, now, s.dedupe) {
			return fmt.Errorf("the server's dedupe window of %v has passed without an acknowledgement", s.dedupe)
		}
		reply, err := c.call(ctx, s, protocol.CommandType_MESSAGE, data)
		if since.IsZero() && mayHaveStored(err) {
			since = now
		}
		if err == nil {
			stored = cursorFromWire(reply.GetCursor())
			c.mu.Lock()
			defer c.mu.Unlock()
			s.progressed = true
		}
		return err
	})
	if err != nil && !since.IsZero() && !errors.Is(err, ErrOutcomeUnknown) {
		err = unknownOutcome(err)
	}
	return stored, err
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
	// Use both clocks: the monotonic one stands still while a machine sleeps, and the wall clock can be set back.
	elapsed := max(now.Sub(since), now.Round(0).Sub(since.Round(0)))
	return elapsed >= window-window/10
}
