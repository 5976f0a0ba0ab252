package holdfast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
)

const (
	// refusalWait is how long a refused login waits for the close code that says what to do next.
	refusalWait = 5 * time.Second
	// defaultDedupe applies if the server names no window.
	defaultDedupe = 10 * time.Minute
)

func (c *Client) token(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	token, err := c.cfg.Token(ctx)
	if err == nil && !utf8.ValidString(token) {
		err = errors.New("it is not valid UTF-8")
	}
	if err != nil {
		return "", fmt.Errorf("get a token: %w", err)
	}
	return token, nil
}

// login runs beside the reader until the session is logged in or has ended. A server that is unavailable keeps the
// socket open, so the login is retried on the same socket.
func (c *Client) login(s *session, token string) {
	for failures := 0; ; failures++ {
		err := c.tryLogin(s, token)
		if err == nil || s.ctx.Err() != nil {
			return
		}
		if !retryable(err) {
			// Only a close code stops the client. If none comes, the fault may be temporary, so reconnect.
			if c.sleep(s.ctx, refusalWait) == nil {
				c.endSession(s, fmt.Errorf("log in: %w", err))
			}
			return
		}
		if c.sleep(s.ctx, c.cfg.backoff(failures)) != nil {
			return
		}
		if token, err = c.token(s.ctx); err != nil {
			c.endSession(s, err)
			return
		}
	}
}

func (c *Client) loginCommand(token string) *protocol.LoginCommand {
	return &protocol.LoginCommand{
		Token: token, Extra: c.cfg.LoginExtra, DeviceId: c.cfg.DeviceID, Features: []string{protocol.FeatureConversations},
	}
}

// lacksInboxCursorLocked reports whether the client is known to have no cursor for its inbox. That is not known if a
// login goes ahead before a slow Store has been read.
func (c *Client) lacksInboxCursorLocked() bool {
	isInbox := func(cursor gate.Cursor) bool { return strings.HasPrefix(cursor.Stream, string(User(""))) }
	return (c.cfg.Store == nil || c.storeRead) && !slices.ContainsFunc(c.gate.Cursors(), isInbox)
}

func (c *Client) tryLogin(s *session, token string) error {
	result := make(chan error, 1)
	login := c.loginCommand(token)

	c.mu.Lock()
	login.FromHead = c.cfg.FromHead && c.lacksInboxCursorLocked()
	for _, cursor := range c.gate.Login(s.maxResume) {
		login.Resume = append(login.Resume, cursorToWire(cursor))
	}
	// The reader runs this callback, so the login takes effect before the next frame is read.
	err := s.requestLocked(protocol.CommandType_LOGIN, marshal(login), func(reply *protocol.Command) {
		err := c.loggedInLocked(s, login, reply)
		if err != nil {
			c.lastErr = fmt.Errorf("log in: %w", err)
		}
		result <- err
	})
	c.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

func (c *Client) loggedInLocked(s *session, login *protocol.LoginCommand, reply *protocol.Command) error {
	if err := refusal(reply); err != nil {
		return err
	}
	loginReply, err := c.acceptTokenLocked(s, reply)
	if err != nil {
		return err
	}
	s.loginAt = time.Now()
	s.maxSend = int(loginReply.GetMaxSendBytes())
	s.dedupe = cmp.Or(time.Duration(loginReply.GetDedupeSeconds())*time.Second, defaultDedupe)
	if seconds := loginReply.GetHeartbeatSeconds(); seconds > 0 {
		s.heartbeat = min(s.heartbeat, time.Duration(seconds)*time.Second)
	}
	if limit := loginReply.GetMaxReceiveBytes(); limit > 0 {
		s.socket.ws.SetReadLimit(int64(min(limit, maxReadLimit)))
	}
	s.heartbeatTimer.Reset(s.heartbeat)

	c.session, c.userID = s, loginReply.GetUserId()
	close(c.online)
	c.emitStateLocked(StateEvent{State: Connected})

	for _, cursor := range login.GetResume() {
		if name := cursor.GetStream(); c.gate.Ignores(name) { // Unsubscribed from during the login.
			_ = s.requestLocked(protocol.CommandType_UNSUBSCRIBE, streamCommand(name), func(*protocol.Command) {})
		}
	}
	for _, name := range c.gate.Held() {
		c.subscribeLocked(s, name)
	}
	c.restoreAllWatchesLocked(s)
	return nil
}

// Refresh gets a new token and presents it on the live connection, which applies the topic rights in it. The client
// does so by itself before a token expires; call Refresh when the user's rights have changed.
func (c *Client) Refresh(ctx context.Context) error {
	defer c.trackCaller()()
	token, err := c.token(ctx)
	if err != nil {
		return err
	}
	return c.retry(ctx, func(s *session) error { return c.refresh(ctx, s, token) })
}

func (c *Client) refresh(ctx context.Context, s *session, token string) error {
	reply, err := c.call(ctx, s, protocol.CommandType_REFRESH, marshal(c.loginCommand(token)))
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err = c.acceptTokenLocked(s, reply)
	return err
}

// acceptTokenLocked decodes the reply to a LOGIN or REFRESH, and schedules the token's next refresh.
func (c *Client) acceptTokenLocked(s *session, reply *protocol.Command) (*protocol.LoginReply, error) {
	loginReply := new(protocol.LoginReply)
	if err := proto.Unmarshal(reply.GetData(), loginReply); err != nil {
		return nil, fmt.Errorf("read the reply: %w", err)
	}
	s.expiresAt = loginReply.GetExpiresAt()
	s.conversations = slices.Contains(loginReply.GetFeatures(), protocol.FeatureConversations)
	c.scheduleRefreshLocked(s)
	return loginReply, nil
}

func (c *Client) scheduleRefreshLocked(s *session) {
	if s.refreshTimer != nil {
		s.refreshTimer.Stop()
	}
	if s.expiresAt == 0 || s.ctx.Err() != nil {
		return
	}
	s.refreshTimer = time.AfterFunc(refreshDelay(time.Until(time.UnixMilli(s.expiresAt))), func() {
		defer c.trackCaller()()
		token, err := c.token(s.ctx)
		if isPermanent(err) {
			c.stop(err)
		}
		// If every try fails, the server closes with 4002, and OnState hears of it.
		if err != nil || c.refresh(s.ctx, s, token) != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.scheduleRefreshLocked(s)
		}
	})
}

// refreshDelay returns when to refresh a token that expires after left: at three quarters of that. A token of an hour
// is refreshed after 45 minutes, and if that fails again with 3m45s, 56s and 14s left.
func refreshDelay(left time.Duration) time.Duration {
	if left <= 0 { // The server has accepted the token, so our clock must be ahead. Use a fixed delay.
		return 30 * time.Second
	}
	return max(left-left/4, time.Second)
}
