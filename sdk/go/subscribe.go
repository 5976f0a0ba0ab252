package holdfast

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
)

// Recovery is how a topic catches up. Choose it by what the data is.
type Recovery int

const (
	// Replay is for changes that must all be applied. The topic continues from the committed cursor. With none, or one
	// that history no longer reaches, it begins at its snapshot, or else at its oldest entry.
	Replay Recovery = iota
	// FromSnapshot ignores the committed cursor and begins at the topic's snapshot, or else at its oldest entry. From
	// there on it is Replay.
	FromSnapshot
	// LatestOnly is for state that overwrites itself. The topic begins with its newest entry, and skips to the newest
	// whenever the client is behind.
	LatestOnly
)

var modes = map[Recovery]gate.Mode{Replay: gate.Replay, FromSnapshot: gate.Snapshot, LatestOnly: gate.LatestOnly}

// Subscribe follows a topic, on this connection and every later one, and waits until the server has begun it. After an
// error the topic is not followed.
//
// The user's inbox and groups need no Subscribe.
func (c *Client) Subscribe(ctx context.Context, topic string, recovery Recovery) error {
	if err := protocol.CheckID("the topic ID", topic); err != nil {
		return invalid("%v", err)
	}
	mode, ok := modes[recovery]
	if !ok {
		return invalid("there is no Recovery %d", recovery)
	}
	defer c.trackCaller()()
	// Retry here and not by restartLocked, which needs the dispatcher: this call may be blocking it from a callback.
	return c.repeat(ctx, func() error { return c.follow(ctx, string(Topic(topic)), mode) })
}

// follow makes one attempt to subscribe, and waits for the topic's BEGIN or END.
func (c *Client) follow(ctx context.Context, name string, mode gate.Mode) error {
	result := make(chan error, 1)
	c.mu.Lock()
	c.subscribers[name] = append(c.subscribers[name], result)
	c.gate.Follow(name, mode)
	if c.session != nil { // Otherwise the login does it.
		c.subscribeLocked(c.session, name)
	}
	c.mu.Unlock()

	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	case <-c.ctx.Done():
	}
	err := c.waitError(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	if len(result) > 0 {
		return <-result
	}
	c.subscribers[name] = slices.DeleteFunc(c.subscribers[name], func(ch chan<- error) bool { return ch == result })
	if len(c.subscribers[name]) == 0 {
		c.unfollowLocked(name, func(*protocol.Command) {})
	}
	return err
}

// Unsubscribe stops following a topic at once, and waits for the server to agree. The cursor stays, so a later
// Subscribe continues from it.
func (c *Client) Unsubscribe(ctx context.Context, topic string) error {
	if err := protocol.CheckID("the topic ID", topic); err != nil {
		return invalid("%v", err)
	}
	defer c.trackCaller()()
	replies := make(chan *protocol.Command, 1)
	c.mu.Lock()
	s := c.unfollowLocked(string(Topic(topic)), func(reply *protocol.Command) { replies <- reply })
	c.mu.Unlock()
	if s == nil {
		return c.Err()
	}
	if _, err := c.awaitReply(ctx, s, replies); !errors.Is(err, errDisconnected) {
		return err
	}
	return nil // The subscription went with the connection.
}

// unfollowLocked makes the gate ignore a topic, and sends UNSUBSCRIBE if it can. It returns the session on which it
// did, or nil.
func (c *Client) unfollowLocked(name string, onReply func(*protocol.Command)) *session {
	c.gate.Unfollow(name)
	c.unlistSentLocked(Cursor{})
	c.releaseSubscribersLocked(name, &Error{Code: FailedPrecondition, Message: "unsubscribed before the topic began"})
	s := c.session
	if s == nil || s.requestLocked(protocol.CommandType_UNSUBSCRIBE, streamCommand(name), onReply) != nil {
		return nil
	}
	return s
}

func streamCommand(name string) []byte { return marshal(&protocol.SubscribeCommand{Stream: name}) }

// answerSubscribersLocked ends the Subscribe calls for a stream by its BEGIN or END.
func (c *Client) answerSubscribersLocked(frame *protocol.Command) {
	switch name := frame.GetCursor().GetStream(); {
	case len(c.subscribers[name]) == 0 || c.gate.Ignores(name):
	case frame.GetType() == protocol.CommandType_BEGIN:
		c.releaseSubscribersLocked(name, nil)
	case frame.GetType() == protocol.CommandType_END:
		c.gate.Unfollow(name)
		c.releaseSubscribersLocked(name, errorIn(frame))
	}
}

func (c *Client) releaseSubscribersLocked(name string, err error) {
	for _, result := range c.subscribers[name] {
		result <- err
	}
	delete(c.subscribers, name)
}

// subscribeLocked sends SUBSCRIBE for a stream, from its committed cursor. A refusal is handled like an END.
func (c *Client) subscribeLocked(s *session, name string) {
	resume, latestOnly := c.gate.Subscribe(name)
	data := marshal(&protocol.SubscribeCommand{Stream: name, Resume: cursorToWire(resume), LatestOnly: latestOnly})
	answered := func(reply *protocol.Command) {
		// All that came before the reply belongs to the subscription that it replaces.
		c.queue.remove(func(it item) bool { return it.stream == name })
		s.stream(name).paused, s.stream(name).discarding, s.stream(name).excess = false, false, 0
		c.gate.Answered(s.generation, name)
		if reply.GetCode() == 0 || c.gate.Ignores(name) {
			return
		}
		end := &protocol.Command{
			Type: protocol.CommandType_END, Code: reply.GetCode(), Msg: reply.GetMsg(), Cursor: &protocol.Cursor{Stream: name},
		}
		c.answerSubscribersLocked(end)
		c.pushLocked(item{session: s, stream: name, frame: end})
	}
	if err := s.requestLocked(protocol.CommandType_SUBSCRIBE, data, answered); err != nil {
		answered(&protocol.Command{Code: int32(ResourceExhausted), Msg: err.Error()})
	}
}

// pauseStreamLocked asks the server to send no more of a stream until the next SUBSCRIBE. It calls answered even for a
// refusal: with a server that lacks PAUSE, the frames are discarded here, which only costs bandwidth.
func (c *Client) pauseStreamLocked(s *session, name string, answered func()) {
	// Do not pause during a SUBSCRIBE, as that could hold back the BEGIN that a caller is waiting for.
	if c.session != s || s.stream(name).paused || c.gate.Ignores(name) || len(c.subscribers[name]) > 0 {
		return
	}
	err := s.requestLocked(protocol.CommandType_PAUSE, streamCommand(name), func(*protocol.Command) { answered() })
	s.stream(name).paused = err == nil
}

// restartLocked gets a paused stream going again: at once the first time, and then with backoff for as long as it makes
// no progress.
func (c *Client) restartLocked(s *session, name string) {
	state := s.stream(name)
	state.restarts++
	switch {
	case c.session != s: // The next login subscribes to it.
	case state.restarts == 1 && !c.gate.InDoubt(name):
		c.resubscribeLocked(s, name)
	default:
		time.AfterFunc(c.cfg.backoff(state.restarts-2), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if s.ctx.Err() == nil {
				c.pushLocked(item{session: s, task: func() { c.resume(s, name) }})
			}
		})
	}
}

// resume subscribes to a paused stream again, after reading its cursor from the store if a commit has failed. It runs
// in the dispatcher, as only that may read the store.
func (c *Client) resume(s *session, name string) {
	c.mu.Lock()
	inDoubt := c.gate.InDoubt(name)
	c.mu.Unlock()

	var (
		stored []gate.Cursor
		err    error
	)
	if inDoubt {
		if stored, err = c.storedCursors(); err != nil {
			c.interrupt(Stream(name), err)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.session != s:
	case err != nil:
		c.restartLocked(s, name)
	default:
		if inDoubt {
			c.adoptCursorsLocked(func() { c.gate.Reload(name, stored) })
		}
		c.resubscribeLocked(s, name)
	}
}

// resubscribeLocked sends SUBSCRIBE, unless the application has meanwhile subscribed or unsubscribed.
func (c *Client) resubscribeLocked(s *session, name string) {
	if c.gate.IsHeld(name) {
		c.subscribeLocked(s, name)
	}
}
