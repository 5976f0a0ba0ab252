package stateserver_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// gateway speaks a gateway's side of both services, and leaves every decision to the test.
type gateway struct {
	state.UnimplementedGatewayServer
	t  *testing.T
	id string

	pushes    chan *state.Push
	evictions chan *state.Eviction
	heads     chan *protocol.Cursor
	pushEnded chan error // nil for a clean close
	stopPush  func()

	stream    state.StateServer_ExchangeClient
	closeLink func()
	leaving   chan struct{}
	clock     atomic.Int64 // the StateServer's, as last heard
	pulses    atomic.Int64
	serial    atomic.Uint64
	mu        sync.Mutex
	lastID    uint64
	waiting   map[uint64]chan *state.Answer
}

// gateway returns one that holds a lease for as long as the test runs.
func (s *server) gateway() *gateway {
	s.t.Helper()
	g := s.gatewayWithoutLease()
	g.call(g.leaseCall(false))
	var renewals sync.WaitGroup
	renewals.Go(func() {
		for {
			select {
			case <-time.After(state.LeaseInterval):
				g.begin(g.leaseCall(false))
			case <-s.t.Context().Done():
				return
			}
		}
	})
	s.t.Cleanup(renewals.Wait)
	return g
}

func (s *server) gatewayWithoutLease() *gateway {
	t := s.t
	t.Helper()
	g := &gateway{
		t:         t,
		id:        rand.Text(),
		pushes:    make(chan *state.Push, 10000),
		evictions: make(chan *state.Eviction, 100),
		heads:     make(chan *protocol.Cursor, 100),
		pushEnded: make(chan error, 100),
		leaving:   make(chan struct{}),
		waiting:   map[uint64]chan *state.Answer{},
	}
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", testenv.FreeAddr(t))
	ok(t, err)
	pushServer := mesh.NewServer(s.keys)
	state.RegisterGatewayServer(pushServer, g)
	go func() { _ = pushServer.Serve(listener) }()
	g.stopPush = pushServer.Stop
	t.Cleanup(pushServer.Stop)

	conn, err := mesh.Dial(s.addr, s.keys)
	ok(t, err)
	g.closeLink = func() { conn.Close() }
	t.Cleanup(g.closeLink)
	g.stream, err = state.NewStateServerClient(conn).Exchange(context.WithoutCancel(t.Context()))
	ok(t, err)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	ok(t, g.stream.Send(&state.CallBatch{
		Hello: &state.Hello{GatewayId: g.id, PushAddress: ":" + port, HeartbeatSeconds: 25, MaxSendBytes: 1 << 18},
	}))
	first, err := g.stream.Recv()
	ok(t, err)
	if first.GetServerId() == "" {
		t.Error("the first batch has no server ID")
	}
	go g.readAnswers()
	return g
}

func (g *gateway) readAnswers() {
	for {
		batch, err := g.stream.Recv()
		if err != nil {
			return
		}
		g.pulses.Add(1)
		g.clock.Store(batch.GetClock())
		g.mu.Lock()
		for _, answer := range batch.GetAnswers() {
			g.waiting[answer.GetId()] <- answer
		}
		if batch.GetLeaving() {
			_ = g.stream.CloseSend()
			close(g.leaving)
		}
		g.mu.Unlock()
	}
}

func (g *gateway) Push(stream state.Gateway_PushServer) error {
	for first := true; ; first = false {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			g.pushEnded <- nil
			return stream.SendAndClose(&state.PushResponse{})
		} else if err != nil {
			g.pushEnded <- err
			return err
		}
		if first && batch.GetGatewayId() != g.id {
			return status.Error(codes.NotFound, "another gateway")
		}
		for _, push := range batch.GetPushes() {
			g.pushes <- push
		}
		for _, eviction := range batch.GetEvictions() {
			g.evictions <- eviction
		}
		for _, head := range batch.GetHeads() {
			g.heads <- head
		}
	}
}

func (g *gateway) begin(call *state.Call) <-chan *state.Answer { return g.beginBy(call, 0) }

func (g *gateway) beginBy(call *state.Call, startBy int64) <-chan *state.Answer {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastID++
	call.Id = g.lastID
	g.waiting[call.GetId()] = make(chan *state.Answer, 1)
	select {
	case <-g.leaving:
	default:
		_ = g.stream.Send(&state.CallBatch{Calls: []*state.Call{call}, StartBy: startBy}) // a failure shows as no answer
	}
	return g.waiting[call.GetId()]
}

func (g *gateway) call(call *state.Call) *state.Answer {
	g.t.Helper()
	answer := receive(g.t, "an answer", g.begin(call))
	if why := answer.GetUnavailable(); why != "" {
		g.t.Fatalf("unavailable: %s", why)
	}
	return answer
}

func (g *gateway) leaseCall(surrender bool) *state.Call {
	return &state.Call{Request: &state.Call_Lease{Lease: &state.LeaseRequest{Serial: g.serial.Add(1), Surrender: surrender}}}
}

func (g *gateway) renew(clients []*client, streams ...string) *state.RenewResponse {
	g.t.Helper()
	request := &state.RenewRequest{Streams: streams}
	for _, c := range clients {
		request.Sessions = append(request.Sessions, c.named())
	}
	return g.call(&state.Call{Request: &state.Call_Renew{Renew: request}}).GetRenew()
}

// pushed returns the next push, and the message in it.
func (g *gateway) pushed() (*state.Push, *protocol.MessageCommand) {
	g.t.Helper()
	push := receive(g.t, "a push", g.pushes)
	m := &protocol.MessageCommand{}
	if delivery := decode(g.t, push.GetEntry().GetPayload(), &protocol.Command{}); delivery.GetType() == protocol.CommandType_MESSAGE {
		decode(g.t, delivery.GetData(), m)
	}
	return push, m
}

// client is what a gateway keeps for a connection.
type client struct {
	*gateway
	connection uint64
	user       string
	session    []byte
	last       *state.ReceiveMessageResponse
}

func (g *gateway) connect() *client { return &client{gateway: g, connection: mathrand.Uint64()} }

// login takes claims as token does.
func (g *gateway) login(user, device string, claims ...any) *client {
	g.t.Helper()
	c := g.connect()
	c.must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token(user, claims...), DeviceId: device})
	return c
}

func (c *client) named() *state.Session {
	return &state.Session{ConnectionId: c.connection, Uid: c.user, Session: c.session}
}

func (c *client) request(payloads ...[]byte) *state.Call {
	return &state.Call{Request: &state.Call_Receive{Receive: &state.ReceiveMessageRequest{
		Uid:           c.user,
		Payload:       payloads,
		GatewayId:     c.id,
		ConnectionId:  c.connection,
		Session:       c.session,
		ClientAddress: "192.0.2.7",
		ReceivedAt:    time.Now().UnixMilli(),
	}}}
}

// apply takes in an answer, and returns its replies.
func (c *client) apply(answer *state.Answer) (replies []*protocol.Command) {
	c.t.Helper()
	c.last = answer.GetReceive()
	if user := c.last.GetBoundUserId(); user != "" {
		c.user = user
	}
	if session := c.last.GetSession(); len(session) > 0 {
		c.session = session
	}
	for _, payload := range c.last.GetResponsePayload() {
		replies = append(replies, decode(c.t, payload, &protocol.Command{}))
	}
	return replies
}

// run sends payloads until all are answered or the connection is closed.
func (c *client) run(payloads ...[]byte) (replies []*protocol.Command) {
	c.t.Helper()
	for len(replies) < len(payloads) {
		replies = append(replies, c.apply(c.call(c.request(payloads[len(replies):]...)))...)
		if c.last.GetDisconnect() != nil {
			break
		}
	}
	return replies
}

// do returns a reply, and its code as an error.
func (c *client) do(t protocol.CommandType, data proto.Message) (*protocol.Command, error) {
	c.t.Helper()
	reply := c.run(command(t, data))[0]
	equal(c.t, "the reply's type and request ID", []any{reply.GetType(), reply.GetRequestId()}, []any{t, uint32(7)})
	return reply, failure(reply)
}

func (c *client) must(t protocol.CommandType, data proto.Message) *protocol.Command {
	c.t.Helper()
	reply, err := c.do(t, data)
	ok(c.t, err)
	return reply
}

func (c *client) send(m *protocol.MessageCommand) (*protocol.Cursor, error) {
	c.t.Helper()
	reply, err := c.do(protocol.CommandType_MESSAGE, m)
	return reply.GetCursor(), err
}

func (c *client) closed(code uint32) {
	c.t.Helper()
	equal(c.t, "close code", c.last.GetDisconnect().GetCode(), code)
}

// open returns a grant, or the END as an error.
func (c *client) open(cursor *protocol.Cursor) (*state.OpenResponse, error) {
	c.t.Helper()
	request := &state.OpenRequest{Uid: c.user, Session: c.session, Cursor: cursor}
	response := c.call(&state.Call{Request: &state.Call_Open{Open: request}}).GetOpen()
	if response.GetEnd() == nil {
		return response, nil
	}
	end := decode(c.t, response.GetEnd(), &protocol.Command{})
	equal(c.t, "END", []any{end.GetType(), end.GetCursor().GetStream()}, []any{protocol.CommandType_END, cursor.GetStream()})
	return nil, failure(end)
}

func (c *client) follow(stream string) *state.OpenResponse {
	c.t.Helper()
	response, err := c.open(&protocol.Cursor{Stream: stream})
	ok(c.t, err)
	return response
}

func beginOf(t *testing.T, response *state.OpenResponse) *protocol.Begin {
	t.Helper()
	envelope := decode(t, response.GetBegin(), &protocol.Command{})
	equal(t, "BEGIN", []any{envelope.GetType(), envelope.GetCursor()}, []any{protocol.CommandType_BEGIN, response.GetCursor()})
	return decode(t, envelope.GetData(), &protocol.Begin{})
}

// contents lists the messages of a page.
func contents(t *testing.T, page *state.Page) (list []string) {
	t.Helper()
	for _, e := range page.GetEntries() {
		if delivery := decode(t, e.GetPayload(), &protocol.Command{}); delivery.GetType() == protocol.CommandType_MESSAGE {
			list = append(list, decode(t, delivery.GetData(), &protocol.MessageCommand{}).GetContent())
		}
	}
	return list
}

// message uses the content as the uuid.
func message(conversation int32, receiver, content string) *protocol.MessageCommand {
	return &protocol.MessageCommand{Uuid: content, ConversationType: conversation, ReceiverId: receiver, Content: content}
}

func direct(receiver, content string) *protocol.MessageCommand { return message(0, receiver, content) }

func command(t protocol.CommandType, data proto.Message) []byte {
	return encode(&protocol.Command{Type: t, RequestId: 7, Data: encode(data)})
}

func failure(c *protocol.Command) error { return status.Error(codes.Code(c.GetCode()), c.GetMsg()) }

func encode(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic(err)
	}
	return data
}

func decode[M proto.Message](t *testing.T, data []byte, into M) M {
	t.Helper()
	ok(t, proto.Unmarshal(data, into))
	return into
}
