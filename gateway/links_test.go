package gateway

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/session"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func (r *running) awaitServers(n int) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprint(n, " StateServers"), func() error {
		if got := r.group.pool.Servers(); got != n {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

func TestSlowRequestDelaysOnlyItsOwnConnection(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server)
	alice, bob := g.login("alice"), g.login("bob")
	release := server.hold("slow")
	alice.write(echo("slow"))
	server.awaitCall("slow")
	alice.write(echo("next"))
	bob.expectAlive()
	if server.count("next") > 0 {
		t.Error("a command overtook the one before it")
	}
	release()
	alice.expect("1000 slow", "1000 next")
}

func TestCommandMovesToAnotherStateServer(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*fakeServer){
		"killed": func(s *fakeServer) { s.server.Stop() },
		"frozen": func(s *fakeServer) { s.locked(func() { s.frozen = true }) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first, second := newFakeServer(t), newFakeServer(t)
			second.server.Stop()
			g := start(t, first, func(c *Config) { c.StateServers = append(c.StateServers, second.addr) })
			c := g.login("alice")
			first.hold("caught")
			c.write(echo("caught"), echo("next"))
			first.awaitCall("caught")
			second.start()
			fault(first)
			c.expect("1000 caught", "1000 next")
		})
	}
}

func TestLeavingStateServerFinishesWhatItHas(t *testing.T) {
	t.Parallel()
	first, second := newFakeServer(t), newFakeServer(t)
	second.server.Stop()
	g := start(t, first, func(c *Config) { c.StateServers = append(c.StateServers, second.addr) })
	c := g.login("alice")
	release := first.hold("caught")
	c.write(echo("caught"))
	first.awaitCall("caught")
	first.locked(func() { first.leaving = true })
	g.awaitServers(0)
	second.start()
	g.login("bob").expectAlive()

	release()
	c.expect("1000 caught")
	if first.count("bob") > 0 || second.count("caught") > 0 {
		t.Error("a call went to the wrong StateServer")
	}
}

func TestWithoutStateServersCommandsFailAndSocketsStay(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server, func(c *Config) { c.LoginTimeout = 3 * time.Second })
	alice := g.login("alice")
	server.server.Stop()
	g.awaitServers(0)
	newcomer := g.connect()
	for _, c := range []*client{alice, newcomer} {
		c.write(echo("anyone?"))
	}
	for _, c := range []*client{alice, newcomer} {
		c.expect("1000 error 14 no StateServer can be reached")
	}
	check(t, g.Ready())

	server.start()
	newcomer.expectAlive()
	alice.expectAlive()
}

func TestLargeSessionsDoNotOverflowABatch(t *testing.T) {
	t.Parallel()
	const clients, sessionBytes = 200, 64 << 10
	server := newFakeServer(t)
	renewed := map[uint64]bool{}
	server.adjust = func(call *state.Call, a *state.Answer) {
		if r := a.GetReceive(); r != nil {
			r.Session = make([]byte, sessionBytes)
		}
		if sessions := call.GetRenew().GetSessions(); len(sessions)*sessionBytes > state.MaxBatchBytes/8 {
			t.Errorf("a call has %d sessions", len(sessions))
		}
		for _, s := range call.GetRenew().GetSessions() {
			renewed[s.GetConnectionId()] = true
		}
	}
	g := start(t, server)
	for range clients {
		g.login("alice")
	}
	g.push(&state.PushBatch{Dropped: true})
	testenv.Eventually(t, "every session to be renewed", func() (err error) {
		server.locked(func() {
			if len(renewed) < clients {
				err = fmt.Errorf("%d are", len(renewed))
			}
		})
		return err
	})
}

func TestFailedRenewalIsRepeatedLater(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	var times []time.Time
	server.adjust = func(_ *state.Call, a *state.Answer) {
		if renew := a.GetRenew(); renew != nil {
			renew.Incomplete, times = true, append(times, time.Now())
		}
	}
	g := start(t, server)
	g.login("alice")
	g.push(&state.PushBatch{Dropped: true})
	testenv.Eventually(t, "a second renewal", func() (err error) {
		server.locked(func() {
			if len(times) < 2 {
				err = fmt.Errorf("there were %d", len(times))
			} else if gap := times[1].Sub(times[0]); gap < session.RetryAfter {
				t.Errorf("it came after only %v", gap)
			}
		})
		return err
	})
}

func TestGatewayWithAnotherKeyIsNeverReady(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	wrongKey := launch(t, server, func(c *Config) { c.Keys = clusterkey.Random() })
	start(t, server)
	wrongKey.await("the obstacle", func(s *state.GatewayStatus) bool {
		return !s.GetReady() && s.GetObstacle() == state.Obstacle_OBSTACLE_NO_STATESERVER
	})
}

func TestPushForAnotherGatewayIsRefused(t *testing.T) {
	t.Parallel()
	stream, err := start(t, newFakeServer(t)).control.Push(t.Context())
	check(t, err)
	check(t, stream.Send(&state.PushBatch{GatewayId: "the previous tenant"}))
	if _, err := stream.CloseAndRecv(); status.Code(err) != codes.NotFound {
		t.Errorf("got %v", err)
	}
}
