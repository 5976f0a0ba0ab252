package holdfast

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

const (
	// stableAfter is how long an idle connection must last to reset the backoff.
	stableAfter = 5 * time.Second
	// loadPatience is how long a reconnect waits for a callback that may be waiting for it.
	loadPatience = time.Second
)

// manage owns reconnecting. It runs one session at a time until the client stops.
func (c *Client) manage() {
	var (
		failures  int
		closeCode int
		maxResume = protocol.MaxStreams - 1 // One is left for the inbox.
	)
	for c.ctx.Err() == nil {
		c.announce(StateEvent{State: Connecting})
		s := c.newSession()
		s.maxResume = maxResume
		err := c.serve(s)
		proven := c.drop(s, err)
		err = context.Cause(s.ctx)
		closeCode = c.closeCode(s, err)
		if isPermanent(err) || errors.Is(err, ErrTokenRefused) || errors.Is(err, ErrKicked) || errors.Is(err, ErrReplaced) {
			c.stop(err)
		}
		if c.ctx.Err() != nil {
			break
		}

		// Only a login's reply names the size limit, so a login can find it no other way.
		if closeCode == closeTooLarge && s.loginAt.IsZero() {
			maxResume /= 2
		}
		if proven {
			failures = 0
		}
		wait := c.cfg.backoff(failures)
		// Only once in a row, so that a gateway that keeps saying so is not hammered.
		if failures == 0 && (closeCode == protocol.CloseDraining || closeCode == protocol.CloseTokenExpired) {
			wait = 0
		}
		failures++
		c.announce(StateEvent{State: Disconnected, Err: err, CloseCode: closeCode, RetryIn: wait})
		closeCode = 0
		_ = c.sleep(c.ctx, wait) // The loop's condition sees a stop.
	}
	c.announce(StateEvent{State: Closed, Err: c.Err(), CloseCode: closeCode})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pushLocked(item{task: func() { close(c.done) }})
}

func (c *Client) closeCode(s *session, err error) int {
	if closed, ok := errors.AsType[*CloseError](err); ok {
		return closed.Code
	}
	switch {
	case s.socket == nil:
		return 0
	case c.ctx.Err() != nil:
		return closeNormal
	default:
		return closeAbnormal
	}
}

// serve makes one connection and reads it until it ends.
func (c *Client) serve(s *session) error {
	// Both come before the dial, as the server gives a new socket little time to log in.
	token, err := c.token(s.ctx)
	if err != nil {
		return err
	}
	if err := c.awaitCursors(s); err != nil {
		return err
	}
	if s.socket, err = dial(s.ctx, &c.cfg); err != nil {
		return err
	}
	defer s.socket.abort()
	if s.ctx.Err() != nil { // The dial was overtaken.
		return context.Cause(s.ctx)
	}
	defer context.AfterFunc(s.ctx, func() {
		if c.ctx.Err() != nil {
			s.socket.goodbye()
		}
		s.socket.abort()
	})()

	c.watch(s)
	go c.login(s, token)
	for {
		frame, size, err := s.socket.read()
		if err != nil {
			return err
		}
		c.receive(s, frame, size)
	}
}

// awaitCursors has the dispatcher read the store, which it does only after any
// running commit.
//
// That commit may be waiting for a Send, and the Send for this connection. So
// while there are callers we go on without it and log in with the cursors that
// we have. No frame passes before the store has been read, and the gate has any
// stream whose cursor turns out to have moved subscribed to again.
func (c *Client) awaitCursors(s *session) error {
	loaded := make(chan struct{})
	c.mu.Lock()
	c.pushLocked(item{session: s, task: func() {
		defer close(loaded)
		cursors, err := c.storedCursors()
		if err != nil {
			c.drop(s, err)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.gate.Load(s.generation, cursors)
	}})
	c.mu.Unlock()

	for {
		select {
		case <-s.ctx.Done():
		case <-loaded:
		case <-time.After(loadPatience):
			if c.callers.Load() == 0 {
				continue
			}
		}
		return context.Cause(s.ctx)
	}
}

// watch sends heartbeats, and drops a session on which nothing has been heard
// for cfg.Timeout after one.
func (c *Client) watch(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.probed = time.Now()
	s.watchdog = time.AfterFunc(c.cfg.Timeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if s.ctx.Err() != nil {
			return
		}
		// While we wait for the application we are not listening, so silence proves nothing.
		if s.socket.link.heard.Swap(false) || s.waiting {
			s.probed = time.Now()
		} else if time.Since(s.probed) >= c.cfg.Timeout {
			c.dropLocked(s, fmt.Errorf("no sign of life from the server for %v", c.cfg.Timeout))
			return
		}
		// Heartbeats also stand in for the pongs that we cannot send while not reading.
		if c.session == s {
			beat := marshal(&protocol.HeartbeatCommand{Timestamp: time.Now().UnixMilli()})
			s.socket.writeIfIdle(marshal(&protocol.Command{Type: protocol.CommandType_HEARTBEAT, Data: beat}))
		}
		s.watchdog.Reset(s.heartbeat)
	})
}

func (c *Client) announce(e StateEvent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.announceLocked(e)
}

func (c *Client) announceLocked(e StateEvent) {
	if e.State != Connecting {
		c.lastErr = e.Err
	}
	if c.cfg.OnState != nil {
		c.queue.trimStates()
		c.pushLocked(item{state: true, task: func() { c.cfg.OnState(e) }})
	}
}
