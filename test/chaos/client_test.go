package chaos

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/gobwas/ws"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	// tick is how often a client writes. Writing in bursts costs every process far less.
	tick        = 200 * time.Millisecond
	maxMessage  = 2 << 20
	redialPause = 500 * time.Millisecond // at most
)

// A client is a [load.Client] that records all it sends and sees, for package check. It resumes and resends as an SDK
// would, but hides and repairs nothing, and never gives up on a connection. If it names an SDK, that SDK's driver takes
// the place of its connections.
type client struct {
	user          *load.User
	sdk           string
	token, device string
	addrs         []string // it dials any of them
	began         time.Time
	phase         time.Duration // of its ticks

	run  func(context.Context) // stayConnected, or a driver's run
	stop func()                // ends run and waits for it; nil before Connect

	mu             sync.Mutex
	longestAbsence time.Duration // if it is not 0, the client is online and offline by turns
	rand           *rand.Rand
	record         check.Client
	at             map[string]check.Position // where it has read to
	live           map[string]check.Position // the last LIVE
	outbox         outbox
	messenger      *messenger // nil unless the client is a messenger's device
}

// session is the state of one connection.
type session struct {
	socket   *load.Socket
	record   *check.Conn
	requests map[uint32]func(reply *protocol.Command)
	lastID   uint32
	unsent   []byte

	loggedIn, loggingIn, asking bool
}

// Connect returns once the client has a position in every stream that it follows.
func (c *client) Connect(ctx context.Context) error {
	online, leave := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { c.run(online) })
	c.stop = func() { leave(); running.Wait() }

	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	for begun := false; !begun; each([]*client{c}, func(*client) { begun = len(c.at) >= len(c.record.Follows) }) {
		if !testenv.Sleep(ctx, tick/4) {
			return fmt.Errorf("%s has not logged in: %w", c.user.ID, context.Cause(ctx))
		}
	}
	return nil
}

// Close may be called repeatedly.
func (c *client) Close() {
	if c.stop != nil {
		c.stop()
	}
}

// stayConnected makes one connection after another until ctx ends.
func (c *client) stayConnected(ctx context.Context) {
	for ctx.Err() == nil {
		c.mu.Lock()
		addr, pause := c.addrs[c.rand.IntN(len(c.addrs))], between(c.rand, redialPause/10, redialPause)
		online, leave := context.WithCancel(ctx)
		if absence := c.longestAbsence; absence > 0 {
			time.AfterFunc(between(c.rand, absence/8, absence/4), leave)
			pause = between(c.rand, absence/2, absence)
		}
		c.mu.Unlock()

		c.runSession(online, addr)
		leave()
		for wakeAt := time.Now().Add(pause); time.Now().Before(wakeAt) && testenv.Sleep(ctx, min(pause, redialPause)); {
			if c.mu.Lock(); c.longestAbsence == 0 {
				wakeAt = time.Time{}
			}
			c.mu.Unlock()
		}
	}
}

func (c *client) runSession(ctx context.Context, addr string) {
	opened := time.Since(c.began)
	socket, err := load.Dial(ctx, "ws://"+addr, netip.Addr{}, load.Config{Timeout: 5 * settleLimit})
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, socket.Close)()
	s := &session{socket: socket, record: &check.Conn{Addr: addr, Opened: opened}, requests: map[uint32]func(*protocol.Command){}}
	c.mu.Lock()
	c.record.Conns = append(c.record.Conns, s.record)
	c.outbox.rewind()
	c.mu.Unlock()

	writing, stopWriting := context.WithCancel(ctx)
	var writer sync.WaitGroup
	writer.Go(func() { c.keepWriting(writing, s) })
	code := c.keepReading(s)
	if ctx.Err() != nil {
		code = 0
	}
	closed := time.Since(c.began)
	stopWriting()
	socket.Close()
	writer.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	s.record.Closed, s.record.Code = closed, code
}

// keepWriting writes once a tick. It leaves it to the reader to find out that the connection has ended.
func (c *client) keepWriting(ctx context.Context, s *session) {
	for {
		c.mu.Lock()
		if s.loggedIn {
			c.queueCommands(s)
		} else if !s.loggingIn {
			c.login(s)
		}
		frames, done := s.unsent, s.loggedIn && !c.outbox.sends
		s.unsent = nil
		c.mu.Unlock()

		if len(frames) > 0 {
			_ = s.socket.Write(frames)
		}
		if done || !testenv.Sleep(ctx, tick-(time.Since(c.began)+c.phase)%tick) {
			return
		}
	}
}

func (c *client) login(s *session) {
	login := &protocol.LoginCommand{Token: c.token, DeviceId: c.device}
	for _, stream := range c.record.Follows {
		if _, known := c.at[stream]; !known {
			login.Resume = append(login.Resume, &protocol.Cursor{Stream: stream})
		}
	}
	for stream, at := range c.at {
		login.Resume = append(login.Resume, &protocol.Cursor{Stream: stream, Epoch: at.Epoch, Seq: at.Seq, Tag: at.Tag})
	}
	if c.messenger != nil {
		login.Features = []string{protocol.FeatureConversations}
	}
	s.loggingIn = true
	s.request(protocol.CommandType_LOGIN, login, func(reply *protocol.Command) {
		s.loggingIn, s.loggedIn = false, reply.GetCode() == 0
		if !s.loggedIn && !worthRetry(reply) {
			s.garbage("the refusal of its login: %v", reply)
		}
	})
}

func worthRetry(reply *protocol.Command) bool { return reply.GetCode() == int32(codes.Unavailable) }

func (s *session) request(kind protocol.CommandType, data proto.Message, answered func(*protocol.Command)) {
	s.lastID++
	s.requests[s.lastID] = answered
	s.unsent = appendCommand(s.unsent, kind, data, s.lastID)
}

func appendCommand(frames []byte, kind protocol.CommandType, data proto.Message, id uint32) []byte {
	inner, _ := proto.Marshal(data) // every string here is ASCII
	outer, _ := proto.Marshal(&protocol.Command{Type: kind, Data: inner, RequestId: id})
	return load.AppendFrame(frames, ws.OpBinary, outer)
}

func (s *session) garbage(format string, args ...any) {
	s.record.Garbage = append(s.record.Garbage, fmt.Sprintf(format, args...))
}

// keepReading records what arrives until the connection ends, and returns the close code.
func (c *client) keepReading(s *session) int {
	for {
		payload, err := s.socket.Read()
		if closed, ok := errors.AsType[load.CloseError](err); ok {
			return max(closed.Code, 1)
		}
		if _, malformed := errors.AsType[ws.ProtocolError](err); malformed || len(payload) > maxMessage {
			c.mu.Lock()
			defer c.mu.Unlock()
			s.garbage("a bad frame of %d bytes: %v", len(payload), err)
			return 0
		}
		if err != nil {
			return check.Abrupt
		}
		c.receive(s, payload)
	}
}

func (c *client) receive(s *session, payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var command protocol.Command
	if err := proto.Unmarshal(payload, &command); err != nil {
		s.garbage("a frame that is no Command: %v", err)
		return
	}
	if answered := s.requests[command.GetRequestId()]; answered != nil {
		delete(s.requests, command.GetRequestId())
		answered(&command)
		return
	}

	e := check.Event{Time: time.Since(c.began), Stream: intern(command.GetCursor().GetStream()), At: position(command.GetCursor())}
	var begin protocol.Begin
	switch kind := command.GetType(); {
	case command.IsDelivery():
		e.Kind, e.Content, c.at[e.Stream] = check.Delivery, s.content(&command), e.At
		if c.messenger != nil {
			c.messenger.remember(c.record.User, &command)
		}
	case kind == protocol.CommandType_BEGIN && proto.Unmarshal(command.GetData(), &begin) == nil:
		e.Kind, e.Reason, c.at[e.Stream] = check.Begin, begin.GetReason(), e.At
	case kind == protocol.CommandType_END:
		e.Kind = check.End
	case kind == protocol.CommandType_LIVE && c.at[e.Stream] == e.At:
		c.live[e.Stream] = e.At
		return
	default:
		s.garbage("%v out of turn", &command)
		return
	}
	s.record.Events = append(s.record.Events, e)
}

func (s *session) content(delivery *protocol.Command) check.Content {
	var m protocol.MessageCommand
	var change protocol.Membership
	switch kind, data := delivery.GetType(), delivery.GetData(); {
	case kind == protocol.CommandType_EVENT || kind == protocol.CommandType_UNKNOWN:
		return anEvent // A released StateServer gives it as UNKNOWN, without its data.
	case kind == protocol.CommandType_MESSAGE && proto.Unmarshal(data, &m) == nil:
		if content, ok := messageContent(&m); ok {
			return content
		}
	case kind == protocol.CommandType_MEMBERSHIP && proto.Unmarshal(data, &change) == nil:
		return changeContent(&change)
	}
	s.garbage("the delivery %v", delivery)
	return check.Content{}
}

var anEvent = check.Content{Other: "an event"}

// messageContent reports false for a message that no client of the test can have sent.
func messageContent(m *protocol.MessageCommand) (check.Content, bool) {
	if sender := m.GetSenderId(); strings.HasPrefix(sender, messengerPrefix) || strings.HasPrefix(sender, trialPrefix) {
		return check.Content{Other: m.GetUuid()}, true
	}
	n, err := strconv.Atoi(m.GetUuid())
	return check.Content{Message: check.Message{Sender: intern(m.GetSenderId()), N: n, Sum: checksum(m)}}, err == nil
}

func changeContent(change *protocol.Membership) check.Content {
	stream := protocol.KindGroup.Stream(change.GetGroupId())
	return check.Content{Change: &check.Change{Stream: stream, Added: change.GetAdded(), Removed: change.GetRemoved()}}
}

func checksum(m *protocol.MessageCommand) uint32 {
	return crc32.ChecksumIEEE([]byte(m.GetReceiverId() + "\n" + m.GetContent()))
}

func position(c *protocol.Cursor) check.Position {
	return check.Position{Epoch: intern(c.GetEpoch()), Seq: c.GetSeq(), Tag: c.GetTag()}
}

// intern keeps millions of events from each having a copy of the same few names.
func intern(s string) string { return unique.Make(s).Value() }

func between(r *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(r.Int64N(int64(high-low)+1))
}
