package system

import (
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const connections = "holdfast_gateway_connections"

func TestNoStateServerEventClosesASocket(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	a, b := cluster.StateServer(), cluster.StateServer()
	first, second := cluster.Gateway(), cluster.Gateway()
	chatting := cluster.Chat(100, 0, first, second)

	c := cluster.StateServer()
	first.AwaitMetric(3, "holdfast_gateway_stateservers")
	a.Terminate()
	chatting.AwaitTraffic()

	b.Signal(syscall.SIGSTOP)
	for _, g := range []*rig.Gateway{first, second} {
		g.AwaitMetric(1, "holdfast_gateway_stateservers")
	}
	chatting.AwaitTraffic()
	b.Signal(syscall.SIGCONT) // It wakes with commands that have since been retried elsewhere.
	chatting.AwaitTraffic()

	b.Kill()
	c.Kill()
	first.AwaitMetric(0, "holdfast_gateway_stateservers")
	cluster.StateServer()
	chatting.FinishUnbroken()
}

func TestSIGTERMDrainsAGateway(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	old := cluster.Gateway("--drain-rate", "50")
	next := cluster.LaunchGateway(old.Addr, "--standby")
	next.AwaitReady()
	chatting := cluster.Chat(100, 0, old)
	old.Terminate()
	if report := chatting.Finish(); report.Closes[protocol.CloseDraining] != 100 || report.Closed() != 100 {
		t.Errorf("closes by code: %v", report.Closes)
	}
}

func TestShedClosesOnlySoMany(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	g := cluster.Gateway()
	chatting := cluster.Chat(100, 0, g)
	_, err := g.Control.Shed(t.Context(), &state.ShedRequest{Connections: 30, Rate: 50})
	testenv.Check(t, err)
	g.AwaitMetric(30, "holdfast_gateway_closes_total", `reason="draining"`)
	if report := chatting.Finish(); report.Closes[protocol.CloseDraining] != 30 || report.Closed() != 30 || report.FailedDials > 0 {
		t.Errorf("closes by code: %v, and %d failed dials", report.Closes, report.FailedDials)
	}
}

func TestTakeoverClosesNothing(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	cluster.StateServer()
	g := cluster.Gateway()
	chatting := cluster.Chat(200, 20, g)
	for range 3 {
		next := cluster.TakeOver(g)
		g.Terminate()
		chatting.AwaitTraffic()
		g = next
	}
	chatting.FinishUnbroken()
}

func TestOldGatewayCarriesOnWhenTheNewOneLacksDescriptors(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	old := cluster.Gateway()
	chatting := cluster.Chat(200, 0, old)
	next := cluster.LaunchGateway(old.Addr, "--standby")
	next.AwaitReady()
	takeOver := func(descriptors uint64) {
		check(t, unix.Prlimit(next.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: descriptors, Max: 1000}, nil))
		_, err := next.Control.SetRole(t.Context(), &state.SetRoleRequest{Role: state.Role_ROLE_SERVING})
		check(t, err)
	}

	takeOver(150)
	next.AwaitStatus(func(s *state.GatewayStatus) bool {
		return s.GetObstacle() == state.Obstacle_OBSTACLE_HANDOVER_FAILED && strings.Contains(s.GetDetail(), "file descriptors")
	})
	old.AwaitMetric(200, connections)
	cluster.Login(old, "newcomer")

	takeOver(1000)
	next.AwaitMetric(201, connections)
	chatting.FinishUnbroken()
}
