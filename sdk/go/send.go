package holdfast

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// exhaustedTries is how often a command is tried against ResourceExhausted. A
// full store or a spent quota can last for hours, and the caller should know.
const exhaustedTries = 3

// lane keeps one send in flight for a conversation, so that a retry cannot be overtaken.
type lane struct {
	turn chan struct{} // full while a send is in flight
	news chan struct{} // signalled when stored is set or a replay ends

	// Guarded by Client.mu.
	users  int
	id     string    // of the message in flight
	stored Cursor    // where a stream has shown that message
	oldest time.Time // a message with that ID from before this is another one
}

// Send stores a message and returns where: for a direct message, in the
// sender's own inbox. The sender also receives it, as an [Update].
//
// It waits for a connection, and sends the message again under the same ID until
// the server acknowledges or refuses it, or ctx ends. Sends to one conversation
// take turns, in the order of the calls.
//
// After an error that is [ErrOutcomeUnknown] the message may have been stored.
// To be able to try again without a duplicate, set its ID yourself. A message
// is not sent again once the server may have forgotten its ID.
//
// An ephemeral message is sent once or fails with [ErrNotConnected], and has no cursor.
func (c *Client) Send(ctx context.Context, m Message) (Cursor, error) {
	reusable := m.ID != ""
	if !reusable {
		m.ID = rand.Text()
	}
	data, err := m.encode()
	if err != nil {
		return Cursor{}, err
	}
	defer c.enter()()
	if m.Ephemeral {
		return Cursor{}, c.sendEphemeral(ctx, data)
	}
	l, leave, err := c.takeTurn(ctx, m.To, m.ID)
	if err != nil {
		return Cursor{}, err
	}
	defer leave()

	var (
		doubt     error     // of the latest attempt that may have stored the message
		since     time.Time // when the first such attempt was made
		exhausted int
	)
	for failures := 0; ; failures++ {
		var s *session
		if s, err = c.await(ctx); err != nil {
			break
		}
		if doubt != nil && forgettable(since, time.Now(), s.dedupe) {
			if !c.awaitReplay(ctx, s, l, m.To) {
				continue
			}
			err = fmt.Errorf("the server's dedupe window of %v has passed without an acknowledgement", s.dedupe)
			break
		}
		if doubt == nil {
			since = time.Now()
			if reusable { // Only then, as it relies on our clock agreeing with the server's.
				c.disregardBefore(l, since.Add(-s.dedupe))
			}
		} else if stored := c.storedAt(l); !stored.IsZero() {
			return stored, nil
		}

		var reply *protocol.Command
		if reply, err = c.call(ctx, s, protocol.CommandType_MESSAGE, data); err == nil {
			c.mu.Lock()
			s.useful = true
			c.mu.Unlock()
			return cursorFromWire(reply.GetCursor()), nil
		}
		if errors.Is(err, ErrOutcomeUnknown) {
			doubt = err
			if stored := c.storedAt(l); !stored.IsZero() {
				return stored, nil
			}
		}
		if err = c.pause(ctx, err, failures, &exhausted); err != nil {
			break
		}
	}
	if doubt == nil {
		return Cursor{}, err
	}
	if stored := c.storedAt(l); !stored.IsZero() {
		return stored, nil
	}
	if !errors.Is(err, ErrOutcomeUnknown) {
		err = unknownOutcome(err)
	}
	return Cursor{}, err
}

func (c *Client) sendEphemeral(ctx context.Context, data []byte) error {
	c.mu.Lock()
	s := c.session
	c.mu.Unlock()
	switch {
	case c.ctx.Err() != nil || ctx.Err() != nil:
		return c.interrupted(ctx)
	case s == nil:
		return ErrNotConnected
	}
	_, err := c.call(ctx, s, protocol.CommandType_MESSAGE, data)
	return err
}

// takeTurn waits until the conversation's earlier sends are done.
func (c *Client) takeTurn(ctx context.Context, to Stream, id string) (_ *lane, leave func(), _ error) {
	c.mu.Lock()
	l := c.lanes[to]
	if l == nil {
		l = &lane{turn: make(chan struct{}, 1), news: make(chan struct{}, 1)}
		c.lanes[to] = l
	}
	l.users++
	c.mu.Unlock()
	quit := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if l.users--; l.users == 0 {
			delete(c.lanes, to)
		}
	}

	select {
	case l.turn <- struct{}{}: // A stop fails the send ahead, and so passes the turn on.
	case <-ctx.Done():
		quit()
		return nil, nil, c.interrupted(ctx)
	}
	c.mu.Lock()
	l.id, l.stored, l.oldest = id, Cursor{}, time.Time{}
	c.mu.Unlock()
	return l, func() { <-l.turn; quit() }, nil
}

// noteOwnMessageLocked lets a delivery stand in for an acknowledgement that was lost.
func (c *Client) noteOwnMessageLocked(frame *protocol.Command) {
	if len(c.lanes) == 0 {
		return
	}
	if m := decodeMessage(frame); m != nil && m.From == c.userID {
		if l := c.lanes[m.To]; l != nil && l.id == m.ID && !m.SentAt.Before(l.oldest) {
			l.stored = cursorFromWire(frame.GetCursor())
			signal(l.news)
		}
	}
}

// disregardBefore keeps an earlier message with the same ID, which the server
// may no longer take for a duplicate, from settling the send.
func (c *Client) disregardBefore(l *lane, oldest time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.stored, l.oldest = Cursor{}, oldest
}

func (c *Client) storedAt(l *lane) Cursor {
	c.mu.Lock()
	defer c.mu.Unlock()
	return l.stored
}

// awaitReplay gives the replay its chance to show the message in flight. It
// reports false if the session or ctx ended first.
func (c *Client) awaitReplay(ctx context.Context, s *session, l *lane, to Stream) bool {
	timeout := time.After(c.cfg.Timeout)
	for {
		c.mu.Lock()
		name := string(to)
		if to == User(to.ID()) {
			name = string(User(c.userID))
		}
		over := !l.stored.IsZero() || s.stream(name).replayed || !c.gate.Wanted(name)
		c.mu.Unlock()
		if over {
			return true
		}
		select {
		case <-l.news:
		case <-timeout:
			return true
		case <-s.ctx.Done():
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// forgettable reports whether the server may have forgotten a message first
// sent at since, by the time a repeat sent now reaches its store. That journey
// gets a tenth of the window.
func forgettable(since, now time.Time, window time.Duration) bool {
	// The monotonic clock stands still while a machine sleeps, and the wall clock can be set back.
	elapsed := max(now.Sub(since), now.Round(0).Sub(since.Round(0)))
	return elapsed >= window-window/10
}
