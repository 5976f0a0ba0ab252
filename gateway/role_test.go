package gateway

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var (
	serve       = &state.SetRoleRequest{Role: state.Role_ROLE_SERVING}
	drainNow    = &state.SetRoleRequest{Role: state.Role_ROLE_DRAINING}
	drainSlowly = &state.SetRoleRequest{Role: state.Role_ROLE_DRAINING, DrainLead: durationpb.New(time.Hour)}
)

func TestDrainServesThroughItsLeadAndCanBeCalledOff(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t))
	alice := g.login("alice")
	g.setRole(drainSlowly)
	g.awaitRole(state.Role_ROLE_DRAINING, 1)
	if g.Ready() == nil {
		t.Error("it is ready while draining")
	}
	g.login("bob").expectAlive()

	g.setRole(serve)
	testenv.Eventually(t, "readiness", g.Ready)
	alice.expectAlive()
}

func TestDrainClosesAfterTheRepliesAndGivesUpThePort(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server)
	busy, idle, early := g.login("alice"), g.login("bob"), g.dial()
	release := server.hold("slow")
	busy.write(echo("slow"))
	server.awaitCall("slow")
	g.awaitRole(state.Role_ROLE_SERVING, 3)

	g.setRole(drainNow)
	idle.expect("close 1012 gateway is draining")
	idle.expectEOF()
	early.expectHTTP(http.StatusServiceUnavailable, "draining")
	early.expectEOF()
	g.awaitConn("the busy one to be closing", func(c *conn) bool { return c.phase == closing })
	release()
	busy.expect("1000 slow", "close 1012 gateway is draining")
	busy.expectEOF()
	g.awaitRole(state.Role_ROLE_DRAINING, 0)
	if _, err := new(net.Dialer).DialContext(t.Context(), "tcp", g.Addr()); err == nil {
		t.Error("it still accepts")
	}

	g.setRole(serve)
	testenv.Eventually(t, "readiness", g.Ready)
	g.login("bob").expectAlive()
}

func TestTerminationDrainsEveryoneWhateverTheRate(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server, func(c *Config) { c.DrainRate, c.DrainLead, c.GracePeriod = 1, time.Hour, 8*time.Second })
	var clients []*client
	for range 100 {
		clients = append(clients, g.login("alice"))
	}
	g.terminate()
	g.await("the drain", func(s *state.GatewayStatus) bool { return s.GetRole() == state.Role_ROLE_DRAINING })
	if _, err := g.control.SetRole(t.Context(), serve); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("calling it off: %v", err)
	}
	for _, c := range clients {
		c.expect("close 1012 gateway is draining")
		c.expectEOF()
	}
	check(t, <-g.exited)
	server.awaitCall("surrender")
}

func TestTerminationSendsTheCloseFrameEvenWithoutTheReplies(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server, func(c *Config) { c.GracePeriod = 10 * time.Second })
	c := g.login("alice")
	server.hold("stuck")
	c.write(echo("stuck"))
	server.awaitCall("stuck")
	g.terminate()
	c.expect("close 1012 gateway is draining")
}

func TestBadConfigNamesEachProblem(t *testing.T) {
	t.Parallel()
	config := DefaultConfig()
	config.StateServers, config.DrainRate, config.MaxMessageBytes = []string{"::1:8001"}, 0, 1<<30
	_, err := New(config)
	for _, want := range []string{"cluster key", "brackets", "drain rate", "at most 2 MiB"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}
