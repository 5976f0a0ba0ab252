package holdfast_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience = time.Minute
	inbox    = "user:alice"

	login         = protocol.CommandType_LOGIN
	heartbeat     = protocol.CommandType_HEARTBEAT
	message       = protocol.CommandType_MESSAGE
	subscribe     = protocol.CommandType_SUBSCRIBE
	unsubscribe   = protocol.CommandType_UNSUBSCRIBE
	pause         = protocol.CommandType_PAUSE
	history       = protocol.CommandType_HISTORY
	refresh       = protocol.CommandType_REFRESH
	conversations = protocol.CommandType_CONVERSATIONS
	messages      = protocol.CommandType_MESSAGES
	mark          = protocol.CommandType_MARK
	amend         = protocol.CommandType_AMEND
	configure     = protocol.CommandType_CONFIGURE
	watch         = protocol.CommandType_WATCH
	confirm       = protocol.CommandType_CONFIRM

	resumed = protocol.BeginReason_RESUMED
	fresh   = protocol.BeginReason_FRESH
)

// harness is alice's client and a server whose part the test plays.
type harness struct {
	t *testing.T
	*holdfast.Client
	peers   chan *peer
	updates chan holdfast.Update
	states  chan holdfast.StateEvent
	streams chan holdfast.StreamEvent
}

// newHarness uses real sockets. It lets adjust change a Config whose callbacks feed the harness's channels.
func newHarness(t *testing.T, adjust func(*harness, *holdfast.Config)) *harness {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return newHarnessOn(t, listener, nil, adjust)
}

// newBubbleHarness is newHarness for use in [synctest.Test], whose fake clock lets the client's timeouts pass at once.
// Its connections are in memory, because that clock stands still while a goroutine waits on a real socket.
func newBubbleHarness(t *testing.T, adjust func(*harness, *holdfast.Config)) *harness {
	t.Helper()
	listener := bufconn.Listen(64 << 10)
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
	return newHarnessOn(t, pipeListener{listener}, &http.Client{Transport: &http.Transport{DialContext: dial}}, adjust)
}

// pipeListener puts a [net.Pipe] in front of each connection, for its deadlines. net/http sets one and clears it when it hands a
// connection over, and in bufconn that one can still fire afterwards.
type pipeListener struct{ net.Listener }

func (l pipeListener) Accept() (net.Conn, error) {
	buffered, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	forward := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	near, far := net.Pipe()
	go forward(far, buffered)
	go forward(buffered, far)
	return near, nil
}

func newHarnessOn(t *testing.T, listener net.Listener, client *http.Client, adjust func(*harness, *holdfast.Config)) *harness {
	t.Helper()
	h := &harness{
		t:       t,
		peers:   make(chan *peer, 16),
		updates: make(chan holdfast.Update, 1024),
		states:  make(chan holdfast.StateEvent, 1024),
		streams: make(chan holdfast.StreamEvent, 1024),
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		ws, err := websocket.Accept(w, req, nil)
		if err != nil {
			return
		}
		ws.SetReadLimit(1 << 20)
		context.AfterFunc(t.Context(), func() { ws.CloseNow() })
		h.peers <- &peer{t: t, ws: ws}
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	cfg := holdfast.Config{
		URL:        "ws" + strings.TrimPrefix(server.URL, "http"),
		HTTPClient: client,
		Token:      holdfast.StaticToken("token"),
		MinBackoff: time.Millisecond,
		MaxBackoff: 10 * time.Millisecond,
		OnUpdate:   func(_ context.Context, u holdfast.Update) error { h.updates <- u; return nil },
		OnState: func(e holdfast.StateEvent) {
			select {
			case h.states <- e:
			default:
			}
		},
		OnStream: func(e holdfast.StreamEvent) { h.streams <- e },
	}
	if adjust != nil {
		adjust(h, &cfg)
	}
	h.Client = holdfast.New(cfg)
	t.Cleanup(func() {
		h.Close()
		receive(t, h.Done())
	})
	return h
}

// start makes the client connect without leaving a caller waiting.
func (h *harness) start() *harness {
	ctx, cancel := context.WithCancel(h.t.Context())
	cancel()
	_ = h.Connect(ctx)
	return h
}

func (h *harness) accept() *peer {
	h.t.Helper()
	return receive(h.t, h.start().peers)
}

// online accepts a login that must have these cursors.
func (h *harness) online(resume ...*protocol.Cursor) *peer {
	h.t.Helper()
	return h.onlineWith(&protocol.LoginReply{}, resume...)
}

func (h *harness) onlineWith(reply *protocol.LoginReply, resume ...*protocol.Cursor) *peer {
	h.t.Helper()
	p := h.accept()
	var got protocol.LoginCommand
	cmd := p.expect(login, &got)
	equal(h.t, resume, got.GetResume())
	reply.UserId = "alice"
	p.reply(cmd, reply)
	h.state(holdfast.Connected)
	return p
}

// fresh brings a new client to the start of its inbox.
func (h *harness) fresh() *peer {
	h.t.Helper()
	p := h.online()
	p.begin(at(inbox, 0), fresh)
	h.updated(inbox, 0)
	return p
}

// state skips to the next event of that state.
func (h *harness) state(want holdfast.State) holdfast.StateEvent {
	h.t.Helper()
	for {
		if e := receive(h.t, h.states); e.State == want {
			return e
		}
	}
}

// updated checks that the next updates are exactly these, and returns the last.
func (h *harness) updated(stream string, seqs ...uint64) (u holdfast.Update) {
	h.t.Helper()
	for _, seq := range seqs {
		u = receive(h.t, h.updates)
		equal(h.t, cursor(stream, seq), u.Cursor)
	}
	return u
}

type sent struct {
	at  holdfast.Cursor
	err error
}

func (h *harness) send(m holdfast.Message) <-chan sent {
	return async(func() sent {
		at, err := h.Send(h.t.Context(), m)
		return sent{at, err}
	})
}

// peer is the server's end of one connection.
type peer struct {
	t  *testing.T
	ws *websocket.Conn
}

func (p *peer) read() (*protocol.Command, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, data, err := p.ws.Read(ctx)
	if err != nil {
		return nil, err
	}
	cmd := new(protocol.Command)
	return cmd, proto.Unmarshal(data, cmd)
}

// expect reads the next command, heartbeats and pauses aside, and its body if that is not nil.
func (p *peer) expect(kind protocol.CommandType, body proto.Message) *protocol.Command {
	p.t.Helper()
	cmd, err := p.read()
	for err == nil && cmd.GetType() != kind && (cmd.GetType() == heartbeat || cmd.GetType() == pause) {
		cmd, err = p.read()
	}
	if err == nil && body != nil {
		err = proto.Unmarshal(cmd.GetData(), body)
	}
	if err != nil || cmd.GetType() != kind {
		p.t.Fatalf("want %v from the client, got %v: %v", kind, cmd, err)
	}
	return cmd
}

// expectEqual reads the next command, which must have this body.
func (p *peer) expectEqual(kind protocol.CommandType, want proto.Message) *protocol.Command {
	p.t.Helper()
	got := want.ProtoReflect().New().Interface()
	cmd := p.expect(kind, got)
	equal(p.t, want, got)
	return cmd
}

func (p *peer) expectSubscribe(want *protocol.SubscribeCommand) *protocol.Command {
	p.t.Helper()
	return p.expectEqual(subscribe, want)
}

// expectNothing checks that the client has sent nothing, by having it send a HISTORY and serving that. The client has
// then also read all that was written before.
func (h *harness) expectNothing(p *peer) {
	h.t.Helper()
	result := async(func() error { _, err := h.History(h.t.Context(), inbox, 0, 1); return err })
	p.reply(p.expect(history, nil), nil)
	must(h.t, receive(h.t, result))
}

// resume serves a SUBSCRIBE that must be from this cursor.
func (p *peer) resume(from *protocol.Cursor) {
	p.t.Helper()
	p.reply(p.expectSubscribe(&protocol.SubscribeCommand{Stream: from.GetStream(), Resume: from}), nil)
	p.begin(from, resumed)
}

func (p *peer) tryWrite(cmd *protocol.Command) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return p.ws.Write(ctx, websocket.MessageBinary, encode(cmd))
}

func (p *peer) write(cmd *protocol.Command) {
	p.t.Helper()
	must(p.t, p.tryWrite(cmd))
}

func (p *peer) reply(to *protocol.Command, body proto.Message) {
	p.t.Helper()
	p.write(&protocol.Command{Type: to.GetType(), RequestId: to.GetRequestId(), Data: encode(body)})
}

func (p *peer) ack(to *protocol.Command, stored *protocol.Cursor) {
	p.t.Helper()
	p.write(&protocol.Command{Type: message, RequestId: to.GetRequestId(), Cursor: stored})
}

func (p *peer) refuse(to *protocol.Command, code holdfast.Code) {
	p.t.Helper()
	p.write(&protocol.Command{Type: to.GetType(), RequestId: to.GetRequestId(), Code: int32(code), Msg: "the cause"})
}

func (p *peer) begin(c *protocol.Cursor, reason protocol.BeginReason) {
	p.t.Helper()
	p.write(beginFrame(c, reason))
}

func (p *peer) live(c *protocol.Cursor) {
	p.t.Helper()
	p.write(&protocol.Command{Type: protocol.CommandType_LIVE, Cursor: c})
}

func (p *peer) end(stream string, code holdfast.Code) {
	p.t.Helper()
	p.write(&protocol.Command{Type: protocol.CommandType_END, Cursor: &protocol.Cursor{Stream: stream}, Code: int32(code), Msg: "the cause"})
}

func (p *peer) deliver(stream string, seqs ...uint64) {
	p.t.Helper()
	for _, seq := range seqs {
		p.write(entry(at(stream, seq), &protocol.MessageCommand{SenderId: "bob", ReceiverId: "alice", Content: "hello"}))
	}
}

func (p *peer) cut() { p.ws.CloseNow() }

func (p *peer) close(code int) { p.ws.Close(websocket.StatusCode(code), "the reason") }

func beginFrame(c *protocol.Cursor, reason protocol.BeginReason) *protocol.Command {
	return &protocol.Command{Type: protocol.CommandType_BEGIN, Cursor: c, Data: encode(&protocol.Begin{Reason: reason})}
}

// offer returns the reply to a login on a server that has conversations.
func offer() *protocol.LoginReply { return &protocol.LoginReply{Features: []string{"conversations"}} }

func eventEntry(c *protocol.Cursor, e *protocol.Event) *protocol.Command {
	return &protocol.Command{Type: protocol.CommandType_EVENT, Cursor: c, Data: encode(e)}
}

func entry(c *protocol.Cursor, m *protocol.MessageCommand) *protocol.Command {
	return &protocol.Command{Type: message, Cursor: c, Data: encode(m)}
}

func at(stream string, seq uint64) *protocol.Cursor {
	return &protocol.Cursor{Stream: stream, Epoch: "e1", Seq: seq, Tag: uint32(seq) * 7}
}

func cursor(stream string, seq uint64) holdfast.Cursor {
	return holdfast.Cursor{Stream: holdfast.Stream(stream), Epoch: "e1", Seq: seq, Tag: uint32(seq) * 7}
}

func encode(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic(err)
	}
	return data
}

func async[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}

func receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatalf("no %T in %v", *new(T), patience)
		panic("unreachable")
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

var must = testenv.Check

func is(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("error is %v, want %v", err, target)
		}
	}
}

func isNot(t *testing.T, err, target error) {
	t.Helper()
	if errors.Is(err, target) {
		t.Fatalf("error is %v, which must not be %v", err, target)
	}
}
