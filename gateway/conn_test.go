package gateway

import (
	"fmt"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
)

func TestInputMayComeInAnyPieces(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t))
	message := encoded(protocol.FirstApplicationType, "in parts")
	input := handshake + frame(ws.OpBinary, false, message[:4]) + frame(ws.OpPing, true, "hi") + frame(ws.OpContinuation, true, message[4:])
	for _, size := range []int{1, 7, len(input)} {
		c := g.dial()
		for i := 0; i < len(input); i += size {
			c.write(input[i:min(i+size, len(input))])
		}
		c.expectHTTP(http.StatusSwitchingProtocols, "")
		c.expect("pong hi", "1000 in parts")
	}
}

func TestBadFramesCloseOnlyTheirConnectionAfterItsReplies(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t))
	bystander := g.login("bob")
	for bytes, want := range map[string]string{
		frame(ws.OpText, true, "hi"):                         "close 1003 text frame: send each Command as a binary message",
		frame(ws.OpBinary, true, strings.Repeat("x", 1<<20)): "close 1009 message is over 262144 bytes",
		"\x82\x01a":                             "close 1002 frames from client to server must be masked",
		frame(ws.OpClose, true, "\x03\xe8\xff"): "close 1007 invalid utf8 sequence in close reason",
		frame(ws.OpClose, true, "\x03\xe8bye"):  "close 1000",
	} {
		c := g.login("alice")
		c.write(echo("before"), bytes, echo("after"))
		c.expect("1000 before", want)
		c.expectEOF()
	}
	bystander.expectAlive()
	g.awaitRole(state.Role_ROLE_SERVING, 1)
}

func TestBadHandshakesAreExplained(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) { c.LoginTimeout = 3 * time.Second })
	for _, tt := range []struct {
		request string
		status  int
		text    string
	}{
		{"GET / HTTP/1.1\r\nHost: x\r\n\r\n", http.StatusUpgradeRequired, "WebSocket client"},
		{"GET / HTTP/1.1\r\nCookie: " + strings.Repeat("c", 100000), http.StatusRequestHeaderFieldsTooLarge, "64 KiB"},
		{handshake[:30], http.StatusRequestTimeout, "in time"},
	} {
		c := g.dial()
		c.write(tt.request)
		c.expectHTTP(tt.status, tt.text)
		c.expectEOF()
	}
}

func TestCommandsSentBeforeAHalfCloseAreAnswered(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	c := start(t, server).login("alice")
	c.write(echo("1"), echo("2"), echo("3"), echo("4"))
	check(t, c.conn.(*net.TCPConn).CloseWrite())
	c.expect("1000 1", "1000 2", "1000 3", "1000 4")
	c.expectEOF()
	server.awaitCall("release")
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second
	server := newFakeServer(t)
	server.adjust = func(_ *state.Call, a *state.Answer) {
		if r := a.GetReceive(); r.GetBoundUserId() == "expiring" {
			r.ExpiresAt = time.Now().Add(timeout / 4).UnixMilli()
		} else if r.GetBoundUserId() == "immortal" {
			r.ExpiresAt = 1 << 62
		}
	}
	g := start(t, server, func(c *Config) { c.LoginTimeout, c.IdleTimeout = timeout/2, timeout })
	began := time.Now()
	anonymous, silent, halfway, expiring := g.connect(), g.login("silent"), g.login("halfway"), g.login("expiring")
	halfway.write(echo("never finished")[:9])
	release := server.hold("kept waiting")
	waiting, waitingLogin := g.login("waiting"), g.connect()
	waiting.write(echo("kept waiting"))
	waitingLogin.write(commandFrame(protocol.CommandType_LOGIN, "kept waiting"))

	answering := g.login("immortal")
	for time.Since(began) < timeout+time.Second {
		answering.expect("ping")
		answering.write(frame(ws.OpPong, true, ""))
	}
	answering.expectAlive()
	release()
	waiting.expect("1000 kept waiting")
	waitingLogin.expect("LOGIN")
	anonymous.expect("close 4008 login timeout")
	expiring.expect("close 4002 token expired")
	silent.expect("ping", "close 4008 idle timeout")
	halfway.expect("close 4008 idle timeout: a frame stopped halfway")
}

func TestOtherCommandsDoNotStopTheLoginClock(t *testing.T) {
	t.Parallel()
	c := start(t, newFakeServer(t), func(c *Config) { c.LoginTimeout = 2 * time.Second }).connect()
	c.write(strings.Repeat(echo("stay"), 20))
	got := c.next()
	for ; got == "1000 stay"; got = c.next() {
		c.write(echo("stay"))
	}
	if got != "close 4008 login timeout" {
		t.Errorf("got %q", got)
	}
}

func TestRatesSlowCommandsDownAndFailNone(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) { c.CommandRate, c.LoginRate = 100, 10 })
	began := time.Now()
	var clients []*client
	for range 12 {
		c := g.connect()
		c.write(commandFrame(protocol.CommandType_LOGIN, "alice"))
		clients = append(clients, c)
	}
	for _, c := range clients {
		c.expect("LOGIN")
	}
	if took := time.Since(began); took < 900*time.Millisecond {
		t.Errorf("12 logins at 10 a second, 2 of them at once, took only %v", took)
	}

	began = time.Now()
	for i := range 300 {
		clients[0].write(echo(fmt.Sprint(i)))
	}
	for i := range 300 {
		clients[0].expect(fmt.Sprint("1000 ", i))
	}
	if took := time.Since(began); took < 900*time.Millisecond {
		t.Errorf("300 commands at 100 a second, 200 of them at once, took only %v", took)
	}
}

func TestClientThatOnlyWritesIsNoLongerRead(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t))
	flooder, bystander := g.login("flooder"), g.login("bob")
	const count = 1000
	text := strings.Repeat("x", 20000)
	written := make(chan error, 1)
	go func() {
		_, err := flooder.conn.Write([]byte(strings.Repeat(echo(text), count)))
		written <- err
	}()

	g.awaitConn("reading to stop", func(c *conn) bool {
		if held := proto.Size(c.save()); held > 1<<20 {
			t.Errorf("a connection holds %d bytes", held)
		}
		return c.output.Blocked() && !c.mayQueue() && !c.commands.InFlight()
	})
	bystander.expectAlive()
	for range count {
		flooder.expect("1000 " + text)
	}
	check(t, <-written)
}

func TestEvictionClosesTheNamedConnection(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t))
	alice, bob := g.login("alice"), g.login("bob")
	eviction := &state.Eviction{Disconnect: &state.Disconnect{Code: protocol.CloseKicked, Reason: "kicked"}}
	g.awaitConn("alice", func(c *conn) bool {
		if c.User() == "alice" {
			eviction.ConnectionId = c.session.ID()
		}
		return c.User() == "alice"
	})
	g.push(&state.PushBatch{Evictions: []*state.Eviction{eviction}})
	alice.expect("close 4003 kicked")
	bob.expectAlive()
}

// It is not parallel, as it measures the process. The test's own end of each socket is counted too.
func TestIdleConnectionsCostLittle(t *testing.T) {
	server := newFakeServer(t)
	g := start(t, server)
	measure := func() (bytes uint64, goroutines int) {
		server.locked(func() { server.calls = nil })
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapInuse + stats.StackInuse, runtime.NumGoroutine()
	}
	g.login("first", "user:first")
	bytesBefore, goroutinesBefore := measure()

	const count = 2000
	for i := range count {
		g.login(fmt.Sprint(i), fmt.Sprint("user:", i))
	}
	bytes, goroutines := measure()
	each := (bytes - bytesBefore) / count
	t.Logf("%d bytes for each connection", each)
	if each > 4000 || goroutines > goroutinesBefore+10 {
		t.Errorf("%d connections took %d bytes each and %d goroutines", count, each, goroutines-goroutinesBefore)
	}
}

func TestOnlyTheHeartbeatOfAQuietConnectionWaitsForAStep(t *testing.T) {
	beat, other := []byte(encoded(protocol.CommandType_HEARTBEAT, "")), []byte(encoded(protocol.CommandType_MESSAGE, ""))
	for name, tt := range map[string]struct {
		commands [][]byte
		quietFor time.Duration
		waits    bool
	}{
		"a heartbeat":                {[][]byte{beat}, time.Minute, true},
		"another command":            {[][]byte{other}, time.Minute, false},
		"a heartbeat and a command":  {[][]byte{beat, other}, time.Minute, false},
		"a busy client's heartbeats": {[][]byte{beat}, time.Second, false},
	} {
		l := newIdleLoop(t)
		l.clock.Now = tt.quietFor
		c := l.newOpenConn("alice")
		c.commands.Restore(&state.SavedConnection{Commands: tt.commands})
		c.forward()
		if waits := !c.commands.InFlight(); waits != tt.waits || waits != (c.nextDue() == l.clock.Now) {
			t.Errorf("%s: waits is %t, and its timer is set %v ahead", name, waits, c.nextDue()-l.clock.Now)
		}
		l.stepped = true
		if c.forward(); len(l.calls) != 1 {
			t.Errorf("%s: %d calls after a step", name, len(l.calls))
		}
	}
}
