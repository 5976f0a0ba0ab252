package holdfast

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// maxPending bounds the commands that await a reply, and with them the unwritten ones.
const maxPending = 4 * protocol.MaxStreams

// errDisconnected marks a command whose reply was lost with its connection.
var errDisconnected = errors.New("connection lost")

// session is one attempt to connect, and all that ends with the connection.
type session struct {
	generation uint64
	ctx        context.Context // ends, with the cause, when the session does
	cancel     context.CancelCauseFunc
	socket     *socket // set once, before any command is sent
	maxResume  int     // set once; how many cursors the login may carry

	// Guarded by Client.mu.
	lastID         uint32
	pending        map[uint32]func(reply *protocol.Command) // the reader calls them with the lock held
	streams        map[string]*streamState
	loginAt        time.Time
	progressed     bool // something was committed or acknowledged
	waiting        bool // the reader is waiting for the application
	conversations  bool // the latest LoginReply offers the feature
	restoring      bool // a goroutine is sending the watches that are due
	maxSend        int
	dedupe         time.Duration
	heartbeat      time.Duration
	silentSince    time.Time // when the first heartbeat since the last received byte was due
	heartbeatTimer *time.Timer
	expiresAt      int64 // Unix ms; 0 is never
	refreshTimer   *time.Timer
}

// streamState is a session's flow control and retry state for one stream. The gate holds the rest.
type streamState struct {
	paused     bool // PAUSE has been sent since it was last subscribed to
	discarding bool // its frames are being discarded, until it is subscribed to again
	excess     int  // bytes received since it was last subscribed to, while the queue was full
	restarts   int  // restarts since it last made progress
}

func (s *session) stream(name string) *streamState {
	if s.streams[name] == nil {
		s.streams[name] = new(streamState)
	}
	return s.streams[name]
}

// newSession starts a generation, and so discards what the last one left in the queue.
func (c *Client) newSession(maxResume int) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &session{
		generation: c.gate.Connect(),
		maxResume:  maxResume,
		pending:    make(map[uint32]func(*protocol.Command)),
		streams:    make(map[string]*streamState),
		heartbeat:  c.cfg.Timeout,
	}
	s.ctx, s.cancel = context.WithCancelCause(c.ctx)
	c.queue.remove(func(it item) bool { return it.session != nil })
	return s
}

// endSession ends a session; only the first cause counts. It reports whether the connection was stable, which resets
// the backoff: it made progress, or stayed logged in for stableAfter.
func (c *Client) endSession(s *session, cause error) (stable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endSessionLocked(s, cause)
	return s.progressed || (!s.loginAt.IsZero() && time.Since(s.loginAt) >= stableAfter)
}

func (c *Client) endSessionLocked(s *session, cause error) {
	if c.session == s {
		c.session, c.online = nil, make(chan struct{})
	}
	for _, timer := range []*time.Timer{s.heartbeatTimer, s.refreshTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	s.cancel(cause)
}

// requestLocked writes a command, in the order of the calls. After an error nothing was sent.
func (s *session) requestLocked(kind protocol.CommandType, data []byte, onReply func(*protocol.Command)) error {
	if len(s.pending) >= maxPending {
		return &Error{Code: ResourceExhausted, Message: fmt.Sprintf("%d commands are waiting for a reply", len(s.pending))}
	}
	for s.lastID++; s.lastID == 0 || s.pending[s.lastID] != nil; {
		s.lastID++
	}
	frame := marshal(&protocol.Command{Type: kind, Data: data, RequestId: s.lastID})
	// Refuse an oversized command here, as the server would close the connection for it.
	if s.maxSend > 0 && len(frame) > s.maxSend {
		return invalid("the command has %d bytes; the server's limit is %d", len(frame), s.maxSend)
	}
	s.pending[s.lastID] = onReply
	s.socket.write(frame)
	return nil
}

// call sends a command once and waits for its reply. Unless the command certainly had no effect, an error has
// ErrOutcomeUnknown.
func (c *Client) call(ctx context.Context, s *session, kind protocol.CommandType, data []byte) (*protocol.Command, error) {
	replies := make(chan *protocol.Command, 1)
	c.mu.Lock()
	err := s.requestLocked(kind, data, func(reply *protocol.Command) { replies <- reply })
	c.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return c.awaitReply(ctx, s, replies)
}

func (c *Client) awaitReply(ctx context.Context, s *session, replies <-chan *protocol.Command) (*protocol.Command, error) {
	var reply *protocol.Command
	select {
	case reply = <-replies:
	case <-s.ctx.Done():
	case <-ctx.Done():
	}
	if reply == nil && len(replies) > 0 { // The reply came just before the session or ctx ended.
		reply = <-replies
	}
	switch {
	case reply != nil && Code(reply.GetCode()) == Unavailable:
		return nil, unknownOutcome(refusal(reply))
	case reply != nil:
		return reply, refusal(reply)
	case ctx.Err() != nil || c.ctx.Err() != nil:
		return nil, unknownOutcome(c.waitError(ctx))
	default:
		return nil, unknownOutcome(fmt.Errorf("%w: %w", errDisconnected, context.Cause(s.ctx)))
	}
}

// marshal encodes a message. Only invalid UTF-8 could make that fail, and callers have checked their strings.
func marshal(m proto.Message) []byte {
	data, _ := proto.Marshal(m)
	return data
}
