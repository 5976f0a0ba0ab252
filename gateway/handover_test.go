package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/handover"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func standbyOn(addr string) func(*Config) {
	return func(c *Config) { c.Listen, c.Standby = addr, true }
}

func takeOverFrom(old *running) func(*Config) {
	return func(c *Config) { c.Listen, c.Takeover = old.Addr(), true }
}

func TestHandoverMovesConnectionsInAnyState(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	old := start(t, server)

	midHandshake := old.dial()
	midHandshake.write(handshake[:20])
	old.awaitConn("half a handshake", func(c *conn) bool { return len(c.input.Unparsed()) == 20 })
	midFrame, message := old.login("mid-frame"), encoded(protocol.FirstApplicationType, "whole again")
	rest := frame(ws.OpContinuation, true, message[5:])
	midFrame.write(frame(ws.OpBinary, false, message[:5]), rest[:8])
	old.awaitConn("half a frame", func(c *conn) bool { return c.save().GetFragmented() && len(c.input.Unparsed()) == 8 })
	slow := old.login("slow", "s")
	old.push(batchOf(server.add("s", 100, 50000)...))
	old.awaitConn("unwritten bytes", func(c *conn) bool { return c.output.Blocked() })
	release := server.hold("held")
	waiting, loggingIn := old.login("waiting"), old.connect()
	waiting.write(echo("held"), echo("next"))
	loggingIn.write(commandFrame(protocol.CommandType_LOGIN, "held"))
	var idle []*client
	for range 150 {
		idle = append(idle, old.login("idle", "quiet"))
	}

	next := launch(t, server, takeOverFrom(old))
	next.awaitRole(state.Role_ROLE_SERVING, 155)
	old.awaitRole(state.Role_ROLE_STANDBY, 0)
	check(t, old.Ready())
	old.setRole(serve) // and back
	old.awaitRole(state.Role_ROLE_SERVING, 155)
	next.terminate()
	check(t, <-next.exited)

	release()
	waiting.expect("1000 held", "1000 next")
	loggingIn.expect("LOGIN")
	midHandshake.write(handshake[20:])
	midHandshake.expectHTTP(http.StatusSwitchingProtocols, "")
	midFrame.write(rest[8:])
	midFrame.expect("1000 whole again")
	slow.expectEntries("s", 1, 100)
	old.push(batchOf(server.add("quiet", 1, 10)...))
	for _, c := range idle {
		c.expect("MESSAGE quiet@1")
	}
	if server.count("release") > 0 {
		t.Error("a session was released")
	}
}

func TestHandoverWaitsForACommandRatherThanRunItTwice(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	old := start(t, server, func(c *Config) { c.handoverWait = time.Hour })
	busy, idle := old.login("busy"), old.login("idle")
	release := server.hold("slow")
	busy.write(echo("slow"))
	server.awaitCall("slow")

	next := launch(t, server, takeOverFrom(old))
	next.awaitConn("the idle one to move", func(c *conn) bool { return c.User() == "idle" })
	idle.expectAlive()
	old.setRole(serve) // as an operator that has not noticed would
	busy.write(echo("next"))
	release()
	busy.expect("1000 slow", "1000 next")
	old.awaitRole(state.Role_ROLE_STANDBY, 0)
	next.awaitRole(state.Role_ROLE_SERVING, 2)
	if n := server.count("slow"); n != 1 {
		t.Errorf("it was run %d times", n)
	}
}

func TestStandbyBindsThePortWhenItComesFree(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	old := start(t, server)
	standby := start(t, server, standbyOn(old.Addr()))
	old.login("alice").expectAlive()
	standby.awaitRole(state.Role_ROLE_STANDBY, 0)
	old.setRole(drainNow)
	standby.awaitRole(state.Role_ROLE_SERVING, 0)
	standby.login("bob").expectAlive()
}

func TestStandbyReportsAnotherProgramOnItsPort(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	program, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testenv.FreeAddr(t))
	check(t, err)
	defer program.Close()
	otherCluster := launch(t, server, func(c *Config) { c.Keys = clusterkey.Random() })
	c := otherCluster.connect()

	for addr, want := range map[string]string{program.Addr().String(): "no Holdfast gateway", otherCluster.Addr(): "another cluster key"} {
		g := launch(t, server, standbyOn(addr))
		g.setRole(serve)
		g.await("the conflict", func(s *state.GatewayStatus) bool {
			return !s.GetReady() && s.GetObstacle() == state.Obstacle_OBSTACLE_PORT_CONFLICT && strings.Contains(s.GetDetail(), want)
		})
		once := launch(t, server, func(c *Config) { c.Listen, c.Takeover = addr, true })
		if err := <-once.exited; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a takeover ended with %v, want %q", err, want)
		}
	}
	c.write(frame(ws.OpPing, true, "still here"))
	c.expect("pong still here")
}

func TestCallerWithoutTheKeyGetsOnlyAFreshChallenge(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t))
	seen := map[string]bool{}
	for range 2 {
		conn, err := new(net.Dialer).DialContext(t.Context(), "unix", "@"+handover.Name(g.role.Addr()))
		check(t, err)
		_, err = conn.Write(make([]byte, 64))
		check(t, err)
		got, err := io.ReadAll(conn)
		check(t, errors.Join(err, conn.Close()))
		if len(got) != 32 || seen[string(got)] {
			t.Fatalf("got %x", got)
		}
		seen[string(got)] = true
	}
}

func TestGatewayCarriesOnWhenTheNewOneFails(t *testing.T) {
	t.Parallel()
	const clients, batch = 100, 64
	for name, tt := range map[string]struct {
		fail func(*handover.Conn) error
		lost int
	}{
		"it refuses a batch":   {func(*handover.Conn) error { return errors.New("no") }, 0},
		"it dies with a batch": {func(c *handover.Conn) error { c.Close(); return errors.New("dead") }, batch},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := newFakeServer(t)
			g := start(t, server)
			var all []*client
			for range clients {
				all = append(all, g.login("alice", "s"))
			}

			oldGateway, err := handover.Dial(t.Context(), handover.Name(g.role.Addr()), testKeys)
			check(t, err)
			defer oldGateway.Close()
			listener, handovers, err := oldGateway.Request()
			check(t, err)
			listener.Close()
			handovers.Close()
			if oldGateway.Receive(func(handover.Batch) error { return tt.fail(oldGateway) }) == nil {
				t.Fatal("the handover succeeded")
			}

			g.login("newcomer").expectAlive()
			g.awaitRole(state.Role_ROLE_SERVING, uint32(clients-tt.lost+1))
			g.push(batchOf(server.add("s", 1, 10)...))
			lost := 0
			for _, c := range all {
				if _, err := c.in.Peek(1); err != nil { // a bare hang-up, with no stray byte
					lost++
				} else {
					c.expect("MESSAGE s@1")
				}
			}
			if lost != tt.lost {
				t.Errorf("%d connections were lost, want %d", lost, tt.lost)
			}
		})
	}
}

func TestNewGatewayKeepsWhatItHasWhenTheOldOneDies(t *testing.T) {
	t.Parallel()
	addr, err := net.ResolveTCPAddr("tcp", testenv.FreeAddr(t))
	check(t, err)
	clients, _, err := poll.ListenTCP(addr.String())
	check(t, err)
	handovers, err := poll.ListenAbstract(handover.Name(addr))
	check(t, err)
	next := launch(t, newFakeServer(t), func(c *Config) { c.Listen, c.Takeover = addr.String(), true })
	c := next.dial()

	// The test plays the old gateway, up to its first batch.
	var batch handover.Batch
	batch.Add(acceptOne(t, clients), &state.SavedConnection{Session: &state.Session{ConnectionId: 1}})
	newGateway, err := handover.Accept(t.Context(), acceptOne(t, handovers), handover.Name(addr), testKeys)
	check(t, err)
	check(t, newGateway.Offer(clients.Socket(), handovers.Socket(), 2))
	check(t, newGateway.Send(batch))
	batch.Close()
	handovers.Close()
	clients.Close()
	newGateway.Close()

	next.awaitRole(state.Role_ROLE_SERVING, 1)
	c.write(handshake)
	c.expectHTTP(http.StatusSwitchingProtocols, "")
	next.login("newcomer").expectAlive()
}

func acceptOne(t *testing.T, l *poll.Listener) (socket poll.Socket) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	l.Serve(ctx, func(s poll.Socket, _ netip.Addr) { socket = s; stop() }, func(err error) { t.Error(err) })
	return socket
}
