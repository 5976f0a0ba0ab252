package holdfast

import (
	"fmt"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
	"github.com/holdfast-im/holdfast/sdk/go/internal/live"
)

// pushLocked queues an item, and starts the dispatcher unless it is running.
func (c *Client) pushLocked(it item) {
	c.queue.push(it)
	if !c.dispatching {
		c.dispatching, c.queue.activeAt = true, time.Now()
		go c.dispatch()
	}
}

// dispatch works through the queue until it is empty. Only one runs at a time, which keeps callbacks in order and keeps
// a read of the store from overtaking a commit.
func (c *Client) dispatch() {
	for {
		c.mu.Lock()
		it, ok := c.queue.pop()
		c.dispatching = ok
		task := it.task
		switch {
		case it.session != nil && !c.gate.Current(it.session.generation):
			task = nil
		case it.frame != nil:
			task = c.judgeLocked(it.session, it.frame)
		}
		c.mu.Unlock()
		if !ok {
			return
		}
		if task != nil {
			task()
		}
	}
}

// judgeLocked passes a frame through the gate. It returns the callback to run without the lock, or nil.
func (c *Client) judgeLocked(s *session, frame *protocol.Command) (task func()) {
	if frame.GetCursor() == nil { // an ephemeral message
		return func() {
			if m := decodeMessage(frame); m != nil {
				c.cfg.OnEphemeral(*m)
			}
		}
	}
	at := cursorFromWire(frame.GetCursor())
	name := string(at.Stream)
	previous := cursorFromGate(c.gate.Cursor(name))

	switch frame.GetType() {
	case protocol.CommandType_BEGIN:
		var begin protocol.Begin
		if err := proto.Unmarshal(frame.GetData(), &begin); err != nil {
			c.gate.Hold(name)
			c.endSessionLocked(s, fmt.Errorf("read the BEGIN of %s: %w", name, err))
			return nil
		}
		if c.restartOnGapLocked(s, name, c.gate.Begin(s.generation, at.toGate(), begin.GetReason())) == gate.Commit {
			u := Update{Cursor: at, Previous: previous, Begin: decodeBegin(&begin, at)}
			return func() { c.commit(s, []*protocol.Command{frame}, []Update{u}) }
		}
	case protocol.CommandType_LIVE:
		if c.restartOnGapLocked(s, name, c.gate.Live(s.generation, at.toGate())) == gate.Live {
			s.stream(name).restarts = 0
			return func() { c.report(at.Stream, StreamLive, nil) }
		}
	case protocol.CommandType_END:
		cause := errorIn(frame)
		switch c.restartOnGapLocked(s, name, c.gate.End(s.generation, name, frame.GetCode())) {
		case gate.Ended:
			c.feedViewsLocked(live.End(name))
			c.unlistSentLocked(Cursor{})
			return func() { c.report(at.Stream, StreamEnded, cause) }
		case gate.Gap:
			return func() { c.report(at.Stream, StreamInterrupted, cause) }
		}
	default:
		if c.restartOnGapLocked(s, name, c.gate.Deliver(s.generation, at.toGate())) == gate.Commit {
			frames := c.takeBatchLocked(frame)
			return func() { c.commit(s, frames, c.decodeEntries(frames, previous)) }
		}
	}
	return nil
}

// restartOnGapLocked restarts the stream if the verdict is Gap, and returns the verdict.
func (c *Client) restartOnGapLocked(s *session, name string, verdict gate.Verdict) gate.Verdict {
	if verdict == gate.Gap {
		c.restartLocked(s, name)
	}
	return verdict
}

// interrupt reports an error of the Store or OnUpdate to OnStream. A Permanent one stops the client instead.
func (c *Client) interrupt(stream Stream, err error) {
	if isPermanent(err) {
		c.stop(err)
	}
	c.report(stream, StreamInterrupted, err)
}

func (c *Client) report(stream Stream, state StreamState, err error) {
	if c.cfg.OnStream != nil && c.ctx.Err() == nil {
		c.cfg.OnStream(StreamEvent{Stream: stream, State: state, Err: err})
	}
}

// storedCursors returns the Store's cursors, or the gate's if there is no Store. Only the dispatcher may call it.
func (c *Client) storedCursors() ([]gate.Cursor, error) {
	if c.cfg.Store == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.gate.Cursors(), nil
	}
	stored, err := c.cfg.Store.Cursors(c.ctx)
	if err != nil {
		return nil, fmt.Errorf("read the store's cursors: %w", err)
	}
	cursors := make([]gate.Cursor, len(stored))
	for i, cursor := range stored {
		if _, _, err := protocol.ParseStream(string(cursor.Stream)); err != nil {
			return nil, Permanent(fmt.Errorf("the store has a bad cursor: %w", err))
		}
		if cursor.Epoch == "" || !utf8.ValidString(cursor.Epoch) {
			return nil, Permanent(fmt.Errorf("the store's cursor for %s has no valid epoch", cursor.Stream))
		}
		cursors[i] = cursor.toGate()
	}
	return cursors, nil
}
