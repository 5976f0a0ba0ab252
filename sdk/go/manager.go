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
	// commitWait is how long a reconnect waits for a running commit, which may itself be waiting for the reconnect.
	commitWait = time.Second
)

// manage is the manager goroutine. It runs one session at a time, with backoff between them, until the client stops.
func (c *Client) manage() {
	var (
		failures  int
		closeCode int
		maxResume = protocol.MaxStreams - 1 // One is left for the inbox.
	)
	for c.ctx.Err() == nil {
		c.emitState(StateEvent{State: Connecting})
		s := c.newSession(maxResume)
		stable := c.endSession(s, c.serve(s))
		err := context.Cause(s.ctx)
		closeCode = c.closeCode(s, err)
		if isPermanent(err) || errors.Is(err, ErrTokenRefused) || errors.Is(err, ErrKicked) || errors.Is(err, ErrReplaced) {
			c.stop(err)
		}
		if c.ctx.Err() != nil {
			break
		}

		// The LOGIN was over the server's size limit, which only its reply would have named. Send fewer cursors.
		if closeCode == closeTooLarge && s.loginAt.IsZero() {
			maxResume /= 2
		}
		if stable {
			failures = 0
		}
		wait := c.cfg.backoff(failures)
		// Reconnect at once after a drain or an expired token, but not twice in a row, which could hammer a gateway.
		if failures == 0 && (closeCode == protocol.CloseDraining || closeCode == protocol.CloseTokenExpired) {
			wait = 0
		}
		failures++
		c.emitState(StateEvent{State: Disconnected, Err: err, CloseCode: closeCode, RetryIn: wait})
		closeCode = 0
		_ = c.sleep(c.ctx, wait) // If the client stops, the loop's condition ends it.
	}
	c.closeOutbox()
	c.emitState(StateEvent{State: Closed, Err: c.Err(), CloseCode: closeCode})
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
	// Get the token and the cursors before the dial, as the server gives a new socket little time to log in.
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
	if s.ctx.Err() != nil { // The session ended during the dial.
		return context.Cause(s.ctx)
	}
	defer context.AfterFunc(s.ctx, func() {
		if c.ctx.Err() != nil {
			s.socket.closeHandshake()
		}
		s.socket.abort()
	})()

	c.startHeartbeats(s)
	go c.login(s, token)
	for {
		frame, size, err := s.socket.read()
		if err != nil {
			return err
		}
		c.receive(s, frame, size)
	}
}

// awaitCursors has the dispatcher read the store, which it does only after any running commit.
//
// That commit may be waiting for a Send, and the Send for this connection. So if there are callers, it returns after
// commitWait, and the login uses the cursors in memory. That is safe: no frame passes before the store has been read,
// and a stream whose cursor turns out to have moved is subscribed to again.
func (c *Client) awaitCursors(s *session) error {
	loaded := make(chan struct{})
	c.mu.Lock()
	c.pushLocked(item{session: s, task: func() {
		defer close(loaded)
		cursors, err := c.storedCursors()
		if err != nil {
			c.endSession(s, err)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.adoptCursorsLocked(func() { c.storeRead = c.gate.Load(s.generation, cursors) || c.storeRead })
	}})
	c.mu.Unlock()

	for {
		select {
		case <-s.ctx.Done():
		case <-loaded:
		case <-time.After(commitWait):
			if c.callers.Load() == 0 {
				continue
			}
		}
		return context.Cause(s.ctx)
	}
}

// startHeartbeats sends heartbeats, and ends the session if nothing arrives for cfg.Timeout after one.
func (c *Client) startHeartbeats(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.silentSince = time.Now()
	s.heartbeatTimer = time.AfterFunc(c.cfg.Timeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if s.ctx.Err() != nil {
			return
		}
		// Silence does not count while the reader waits for the application, as nothing is read then.
		if s.socket.conn.heard.Swap(false) || s.waiting {
			s.silentSince = time.Now()
		} else if time.Since(s.silentSince) >= c.cfg.Timeout {
			c.endSessionLocked(s, fmt.Errorf("no sign of life from the server for %v", c.cfg.Timeout))
			return
		}
		// Heartbeats also keep the server from timing us out while we are not reading, and so cannot answer its pings.
		if c.session == s {
			beat := marshal(&protocol.HeartbeatCommand{Timestamp: time.Now().UnixMilli()})
			s.socket.writeIfIdle(marshal(&protocol.Command{Type: protocol.CommandType_HEARTBEAT, Data: beat}))
		}
		s.heartbeatTimer.Reset(s.heartbeat)
	})
}

func (c *Client) emitState(e StateEvent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.emitStateLocked(e)
}

func (c *Client) emitStateLocked(e StateEvent) {
	if e.State != Connecting {
		c.lastErr = e.Err
	}
	if c.cfg.OnState != nil {
		c.queue.trimStates()
		c.pushLocked(item{state: true, task: func() { c.cfg.OnState(e) }})
	}
}
