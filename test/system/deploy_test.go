package system

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/testenv"
	"github.com/holdfast-im/holdfast/test/rig"
)

const connections = "holdfast_gateway_connections"

func terminate(t *testing.T, n rig.Node) {
	t.Helper()
	n.Signal(syscall.SIGTERM)
	if code := n.Wait(); code != 0 {
		t.Fatalf("exit status %d after SIGTERM", code)
	}
}

func TestNoStateServerEventClosesASocket(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	a, b := cluster.StateServer(), cluster.StateServer()
	first, second := cluster.Gateway(), cluster.Gateway()
	chatting := chat(t, cluster, 100, 0, first, second)

	c := cluster.StateServer()
	first.AwaitMetric(3, "holdfast_gateway_stateservers")
	terminate(t, a.Node)
	chatting.goOn()

	b.Signal(syscall.SIGSTOP)
	for _, g := range []*rig.Gateway{first, second} {
		g.AwaitMetric(1, "holdfast_gateway_stateservers")
	}
	chatting.goOn()
	b.Signal(syscall.SIGCONT) // and it runs what has been done elsewhere since
	chatting.goOn()

	b.Kill()
	c.Kill()
	first.AwaitMetric(0, "holdfast_gateway_stateservers")
	cluster.StateServer()
	chatting.finishUnbroken()
}

func TestSIGTERMDrainsAGateway(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	old := cluster.Gateway("--drain-rate", "50")
	next := cluster.LaunchGateway(old.Addr, "--standby")
	next.AwaitReady()
	chatting := chat(t, cluster, 100, 0, old)
	terminate(t, old.Node)
	if report := chatting.finish(); report.Closes[protocol.CloseDraining] != 100 || report.Closed() != 100 {
		t.Errorf("closes by code: %v", report.Closes)
	}
}

func TestTakeoverClosesNothing(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	cluster.StateServer()
	g := cluster.Gateway()
	chatting := chat(t, cluster, 200, 20, g)
	for range 3 {
		next := cluster.LaunchGateway(g.Addr, "--takeover")
		awaitStatus(t, next, func(s *state.GatewayStatus) bool { return s.GetRole() == state.Role_ROLE_SERVING })
		terminate(t, g.Node)
		chatting.goOn()
		g = next
	}
	chatting.finishUnbroken()
}

func TestGatewayCarriesOnWhenItsSuccessorLacksDescriptors(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	old := cluster.Gateway()
	chatting := chat(t, cluster, 200, 0, old)
	next := cluster.LaunchGateway(old.Addr, "--standby")
	next.AwaitReady()
	takeOver := func(descriptors uint64) {
		check(t, unix.Prlimit(next.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: descriptors, Max: 1000}, nil))
		_, err := next.Control.SetRole(t.Context(), &state.SetRoleRequest{Role: state.Role_ROLE_SERVING})
		check(t, err)
	}

	takeOver(150)
	awaitStatus(t, next, func(s *state.GatewayStatus) bool {
		return s.GetObstacle() == state.Obstacle_OBSTACLE_HANDOVER_FAILED && strings.Contains(s.GetDetail(), "file descriptors")
	})
	old.AwaitMetric(200, connections)
	cluster.Login(old, "newcomer")

	takeOver(1000)
	next.AwaitMetric(201, connections)
	chatting.finishUnbroken()
}

func awaitStatus(t *testing.T, g *rig.Gateway, ok func(*state.GatewayStatus) bool) {
	t.Helper()
	testenv.Eventually(t, "the gateway's status", func() error {
		status, err := g.Control.GetStatus(t.Context(), &state.GetStatusRequest{})
		if err == nil && !ok(status) {
			err = fmt.Errorf("it is %v", status)
		}
		return err
	})
}
