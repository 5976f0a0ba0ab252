package holdfast

import (
	"fmt"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
	"github.com/holdfast-im/holdfast/sdk/go/internal/live"
)

// A batch takes no further entry once it has reached either of these.
const (
	maxBatchEntries = 256
	maxBatchBytes   = 1 << 20
)

// takeBatchLocked returns an entry that the gate has let through and, if the store takes batches, those that follow it
// at the head of the queue. It passes over no other item, so callbacks stay in the order of events.
func (c *Client) takeBatchLocked(first *protocol.Command) []*protocol.Command {
	frames := []*protocol.Command{first}
	if _, ok := c.cfg.Store.(BatchStore); !ok || c.unbatched[first.GetCursor().GetStream()] > 0 {
		return frames
	}
	for size := len(first.GetData()); len(frames) < maxBatchEntries && size < maxBatchBytes; {
		next := c.queue.peek()
		if next.frame == nil || !next.frame.IsDelivery() ||
			!c.gate.Extend(next.session.generation, cursorFromWire(next.frame.GetCursor()).toGate()) {
			break
		}
		c.queue.pop()
		frames, size = append(frames, next.frame), size+len(next.frame.GetData())
	}
	return frames
}

// commit gives the application a BEGIN, an entry or a batch of entries, and tells the gate how that went. Each update
// is decoded from the frame with the same index.
func (c *Client) commit(s *session, frames []*protocol.Command, updates []Update) {
	// Take what is needed from the updates first, as the application may change the data that it is given.
	first, name := updates[0], string(updates[0].Cursor.Stream)
	var inputs []live.Input
	for i, frame := range frames {
		if input, wanted := c.viewInput(frame, updates[i]); wanted {
			inputs = append(inputs, input)
		}
	}
	err := c.apply(updates)

	c.mu.Lock()
	if c.gate.Committed(err == nil) == gate.Failed {
		if len(frames) > 1 {
			c.unbatched[name] = len(frames)
		}
		s.stream(name).restarts = max(s.stream(name).restarts, 1) // This makes the restart back off.
		c.pauseStreamLocked(s, name, func() {})
		c.restartLocked(s, name)
		c.mu.Unlock()
		c.interrupt(first.Cursor.Stream, fmt.Errorf("commit %s at %d: %w", name, first.Cursor.Seq, err))
		return
	}
	defer c.mu.Unlock()
	if first.Begin == nil {
		s.progressed, s.stream(name).restarts = true, 0
		if c.unbatched[name] > 1 {
			c.unbatched[name]--
		} else {
			delete(c.unbatched, name)
		}
	}
	for _, input := range inputs {
		c.feedViewsLocked(input)
	}
	var restarted Cursor
	if first.Begin != nil && first.Begin.Lost() {
		restarted = first.Cursor
	}
	c.unlistSentLocked(restarted)
}

// apply runs the application's callback for one update or a batch.
func (c *Client) apply(updates []Update) error {
	switch store, batches := c.cfg.Store.(BatchStore); {
	case batches && len(updates) > 1:
		return store.CommitBatch(c.ctx, updates)
	case c.cfg.Store != nil:
		return c.cfg.Store.Commit(c.ctx, updates[0])
	case c.cfg.OnUpdate != nil:
		return c.cfg.OnUpdate(c.ctx, updates[0])
	}
	return nil
}
