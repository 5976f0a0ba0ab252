package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/envelope"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var testKeys = clusterkey.Random()

// running is a gateway under test.
type running struct {
	*Gateway
	t         *testing.T
	control   state.GatewayClient
	terminate context.CancelFunc
	exited    chan error
}

// launch starts a gateway on loopback without waiting for it.
func launch(t *testing.T, server *fakeServer, adjust ...func(*Config)) *running {
	t.Helper()
	config := DefaultConfig()
	config.Listen, config.PushListen = testenv.FreeAddr(t), "127.0.0.1:0"
	config.Keys, config.StateServers = testKeys, []string{server.addr}
	config.CommandRate, config.DrainLead, config.GracePeriod = 0, 0, 5*time.Second
	config.LoginTimeout, config.handoverWait = time.Minute, time.Second
	config.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	for _, f := range adjust {
		f(&config)
	}
	g, err := New(config)
	check(t, err)
	conn, err := mesh.Dial(g.PushAddr(), config.Keys)
	check(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	r := &running{Gateway: g, t: t, control: state.NewGatewayClient(conn), terminate: cancel, exited: make(chan error, 1)}
	go func() {
		r.exited <- g.Run(ctx)
		close(r.exited)
	}()
	t.Cleanup(func() {
		cancel()
		check(t, <-r.exited)
		check(t, conn.Close())
	})
	return r
}

// start is launch that waits until the gateway is ready.
func start(t *testing.T, server *fakeServer, adjust ...func(*Config)) *running {
	t.Helper()
	r := launch(t, server, adjust...)
	testenv.Eventually(t, "readiness", r.Ready)
	return r
}

func (r *running) setRole(request *state.SetRoleRequest) {
	r.t.Helper()
	_, err := r.control.SetRole(r.t.Context(), request)
	check(r.t, err)
}

func (r *running) await(what string, ok func(*state.GatewayStatus) bool) {
	r.t.Helper()
	testenv.Eventually(r.t, what, func() error {
		status, err := r.control.GetStatus(r.t.Context(), &state.GetStatusRequest{})
		if err == nil && !ok(status) {
			err = fmt.Errorf("status is %v", status)
		}
		return err
	})
}

func (r *running) awaitRole(role state.Role, connections uint32) {
	r.t.Helper()
	r.await(fmt.Sprintf("%v with %d connections", role, connections), func(s *state.GatewayStatus) bool {
		return s.GetRole() == role && s.GetConnections() == connections && !s.GetHandingOver()
	})
}

// awaitConn waits until some connection is in the state that a test needs it in.
func (r *running) awaitConn(what string, ok func(*conn) bool) {
	r.t.Helper()
	testenv.Eventually(r.t, what, func() error {
		err := fmt.Errorf("none of %d connections", r.group.Count())
		for _, l := range r.group.loops {
			l.do(func() {
				for _, c := range l.conns {
					if ok(c) {
						err = nil
					}
				}
			})
		}
		return err
	})
}

// push sends batches on one stream, and closes it cleanly.
func (r *running) push(batches ...*state.PushBatch) {
	r.t.Helper()
	stream, err := r.control.Push(r.t.Context())
	check(r.t, err)
	for _, batch := range batches {
		check(r.t, stream.Send(batch))
	}
	_, err = stream.CloseAndRecv()
	check(r.t, err)
}

// newIdleLoop returns a loop that does not run, for tests that call a connection's methods themselves.
func newIdleLoop(tb testing.TB, adjust ...func(*Config)) *loop {
	tb.Helper()
	config := DefaultConfig()
	config.Keys, config.StateServers = testKeys, []string{"127.0.0.1:1"}
	for _, f := range adjust {
		f(&config)
	}
	group, err := newLoopGroup(config)
	check(tb, err)
	poller, err := poll.New()
	check(tb, err)
	l := newLoop(group, poller)
	tb.Cleanup(l.stop)
	return l
}

// newOpenConn returns a connection of a user, without a socket and outside the loop's table.
func (l *loop) newOpenConn(user string) *conn {
	c := l.newConn(-1, nil)
	c.phase = open
	c.input.Start(l.clock.Now)
	c.session.Open(l.clock.Now)
	c.session.Update(l.clock.Now, &state.ReceiveMessageResponse{BoundUserId: user, Session: []byte(user)})
	return c
}

func batchOf(pushes ...*state.Push) *state.PushBatch { return &state.PushBatch{Pushes: pushes} }

var check = testenv.Check

const handshake = "GET / HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
	"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"

// client speaks WebSocket by hand, so that it can misbehave.
type client struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func (r *running) dial() *client {
	r.t.Helper()
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", r.Addr())
	check(r.t, err)
	return newClient(r.t, conn)
}

func newClient(t *testing.T, conn net.Conn) *client {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	return &client{t: t, conn: conn, in: bufio.NewReaderSize(conn, 64)}
}

func (r *running) connect() *client {
	r.t.Helper()
	c := r.dial()
	c.write(handshake)
	c.expectHTTP(http.StatusSwitchingProtocols, "")
	return c
}

// login connects a user who follows the given streams, which must be empty.
func (r *running) login(user string, streams ...string) *client {
	r.t.Helper()
	c := r.connect()
	c.login(user, streams...)
	return c
}

func (c *client) login(user string, streams ...string) {
	c.t.Helper()
	c.write(commandFrame(protocol.CommandType_LOGIN, user))
	c.expect("LOGIN")
	for _, stream := range streams {
		c.write(commandFrame(protocol.CommandType_SUBSCRIBE, stream))
		c.expect("SUBSCRIBE", "BEGIN "+stream+"@0", "LIVE "+stream+"@0")
	}
}

func frame(op ws.OpCode, fin bool, payload string) string {
	return string(ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, fin, []byte(payload)))))
}

func encoded(kind protocol.CommandType, data string) string {
	return string(envelope.Marshal(&protocol.Command{Type: kind, Data: []byte(data)}))
}

func commandFrame(kind protocol.CommandType, data string) string {
	return frame(ws.OpBinary, true, encoded(kind, data))
}

// echo is a command that the fake server answers with "1000 TEXT".
func echo(text string) string { return commandFrame(protocol.FirstApplicationType, text) }

func (c *client) write(bytes ...string) {
	c.t.Helper()
	_, err := io.WriteString(c.conn, strings.Join(bytes, ""))
	check(c.t, err)
}

func (c *client) expectHTTP(status int, text string) {
	c.t.Helper()
	response, err := http.ReadResponse(c.in, nil)
	check(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(c.t, err)
	if response.StatusCode != status || !strings.Contains(string(body), text) {
		c.t.Fatalf("got %s %q, want %d with %q", response.Status, body, status, text)
	}
}

// next describes the next frame: "ping", "close 1000 why", "MESSAGE s@1" or "1000 text".
func (c *client) next() string {
	c.t.Helper()
	header, err := ws.ReadHeader(c.in)
	check(c.t, err)
	payload := make([]byte, header.Length)
	_, err = io.ReadFull(c.in, payload)
	check(c.t, err)
	if header.OpCode == ws.OpClose {
		code, reason := ws.ParseCloseFrameData(payload)
		return strings.TrimSpace(fmt.Sprintf("close %d %s", code, reason))
	}
	if header.OpCode.IsControl() {
		return map[ws.OpCode]string{ws.OpPing: "ping", ws.OpPong: "pong "}[header.OpCode] + string(payload)
	}

	if header.OpCode == ws.OpText {
		return "text " + string(payload)
	}

	var got protocol.Command
	check(c.t, proto.Unmarshal(payload, &got))
	text := got.GetType().String()
	if cursor := got.GetCursor(); cursor != nil {
		text += fmt.Sprintf(" %s@%d", cursor.GetStream(), cursor.GetSeq())
	} else if len(got.GetData()) > 0 {
		text += " " + string(got.GetData())
	}
	if got.GetCode() != 0 {
		text += fmt.Sprintf(" error %d %s", got.GetCode(), got.GetMsg())
	}
	return text
}

// expect reads frames, passing over pings.
func (c *client) expect(frames ...string) {
	c.t.Helper()
	for _, want := range frames {
		got := c.next()
		for got == "ping" && want != got {
			got = c.next()
		}
		if got != want {
			c.t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func (c *client) expectEntries(stream string, from, to int) {
	c.t.Helper()
	for seq := from; seq <= to; seq++ {
		c.expect(fmt.Sprintf("MESSAGE %s@%d", stream, seq))
	}
}

// expectAlive also shows that nothing else was waiting to be read.
func (c *client) expectAlive() {
	c.t.Helper()
	c.write(echo("alive"))
	c.expect("1000 alive")
}

func (c *client) expectEOF() {
	c.t.Helper()
	if b, err := c.in.ReadByte(); err != io.EOF {
		c.t.Fatalf("got byte %d and %v, want the end of the stream", b, err)
	}
	check(c.t, c.conn.Close())
}
