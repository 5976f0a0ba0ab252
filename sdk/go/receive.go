package holdfast

import (
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// stallAfter is how long a callback may block, while a call awaits a reply, before the reader overfills the queue.
const stallAfter = 100 * time.Millisecond

// receive routes one frame, on the reader's goroutine. Replies and the outcome of a Subscribe are handled here and not
// queued, because the call that waits for them may come from a callback, which blocks the queue.
func (c *Client) receive(s *session, frame *protocol.Command, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	size += frameOverhead
	kind := frame.GetType()
	switch id := frame.GetRequestId(); {
	case id != 0:
		if onReply := s.pending[id]; onReply != nil {
			delete(s.pending, id)
			onReply(frame)
		}
	case isPresence(frame):
		c.receivePresenceLocked(s, frame)
	case frame.IsDelivery():
		c.enqueueLocked(s, frame, size)
	case frame.GetCursor() != nil && kind >= protocol.CommandType_BEGIN && kind <= protocol.CommandType_END:
		c.answerSubscribersLocked(frame)
		c.enqueueLocked(s, frame, size)
	case kind == protocol.CommandType_MESSAGE && len(frame.GetData()) > 0 && c.cfg.OnEphemeral != nil && !c.queue.full():
		c.pushLocked(item{session: s, frame: frame, size: size})
	}
}

// enqueueLocked queues a stream's frame for the dispatcher. If the queue is full and the reader cannot wait, it asks
// the server to pause a stream that keeps sending. Frames that are already on their way are still queued, so that
// nothing is downloaded twice.
func (c *Client) enqueueLocked(s *session, frame *protocol.Command, size int) {
	name := frame.GetCursor().GetStream()
	if c.gate.Ignores(name) {
		return
	}
	if (s.stream(name).discarding || !c.awaitRoomLocked(s)) && frame.IsDelivery() {
		if s.stream(name).excess += size; s.stream(name).excess >= c.queue.limit/pauseShare {
			c.pauseStreamLocked(s, name, func() { c.discardLocked(s, name) })
		}
	}
	if s.stream(name).discarding {
		return
	}
	if c.queue.overflows() {
		c.discardLocked(s, name)
	} else {
		c.pushLocked(item{session: s, stream: name, frame: frame, size: size})
	}
}

// discardLocked starts to discard a stream's further frames. Once the application has worked through those in the
// queue, the stream is subscribed to again from there.
func (c *Client) discardLocked(s *session, name string) {
	if s.stream(name).discarding {
		return
	}
	s.stream(name).discarding = true
	c.pushLocked(item{session: s, stream: name, task: func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.gate.Current(s.generation) && s.stream(name).discarding {
			c.gate.Hold(name)
			c.restartLocked(s, name)
		}
	}})
}

// awaitRoomLocked waits, with the lock released, until the queue has room. It returns false if waiting could deadlock:
// a callback is blocked, and a call needs a reply that lies behind these frames. With a blocked callback it also gives
// up on a broken socket, so that the reader gets to the close code.
func (c *Client) awaitRoomLocked(s *session) bool {
	for c.queue.full() {
		stalled := time.Since(c.queue.activeAt) >= stallAfter
		if s.ctx.Err() != nil || (stalled && (c.callers.Load() > 0 || s.socket.broken.Load())) {
			return false
		}
		s.waiting = true
		c.mu.Unlock()
		select {
		case <-c.queue.room:
		case <-s.ctx.Done():
		case <-time.After(stallAfter):
		}
		c.mu.Lock()
		s.waiting = false
		s.socket.conn.heard.Store(true)
	}
	return true
}
