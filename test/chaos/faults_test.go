package chaos

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// A fault is one way of breaking things. inject must not wait for anything that another layer's fault may have broken.
// It returns the repair, which is called after hold and may rely on the layers below having been repaired.
type fault struct {
	name   string
	inject func(hold time.Duration) (repair func())
}

func nothing() {}

// freeze stops a process for hold.
func freeze(p *testenv.Process, hold time.Duration) (thaw func()) {
	p.Signal(syscall.SIGSTOP)
	thawed := make(chan struct{})
	time.AfterFunc(hold, func() {
		defer close(thawed)
		if !p.Exited() {
			_ = syscall.Kill(p.Pid(), syscall.SIGCONT)
		}
	})
	return func() { <-thawed }
}

func (top *topology) serverFaults() []fault {
	restart := top.startActiveServer
	return []fault{
		{"StateServer killed", func(time.Duration) func() {
			top.activeServer.Kill()
			return restart
		}},
		{"StateServer replaced", func(time.Duration) func() {
			old := top.activeServer
			old.Signal(syscall.SIGTERM)
			return func() {
				restart()
				top.awaitExit(old.Node)
			}
		}},
		{"StateServer frozen", func(hold time.Duration) func() { return freeze(top.stableServer.Process, hold) }},
		{"StateServer frozen, then killed", func(hold time.Duration) func() {
			top.activeServer.Signal(syscall.SIGSTOP)
			return func() {
				top.activeServer.Kill()
				restart()
			}
		}},
		{"no StateServer left", func(hold time.Duration) func() {
			thaw := freeze(top.stableServer.Process, hold)
			top.activeServer.Kill()
			return func() {
				thaw()
				restart()
			}
		}},
	}
}

func (top *topology) gatewayFaults(r *rand.Rand) []fault {
	return []fault{
		{"gateway killed", func(time.Duration) func() {
			defer top.excuse(check.Abrupt, top.active.addrs()...)()
			top.active.Kill()
			return top.promoteStandby
		}},
		{"gateway drained", func(time.Duration) func() {
			end := top.excuse(protocol.CloseDraining, top.active.addrs()...)
			top.active.Signal(syscall.SIGTERM)
			return func() {
				top.awaitExit(top.active.Node)
				end()
				top.promoteStandby()
			}
		}},
		{"gateway frozen", func(hold time.Duration) func() {
			g := []*gateway{top.stable, top.active}[r.IntN(2)]
			end := top.excuse(protocol.CloseTimeout, g.addrs()...) // A client that has not logged in yet may time out.
			thaw := freeze(g.Process, hold)
			return func() {
				thaw()
				end()
			}
		}},
		{"gateway handed over", func(time.Duration) func() {
			top.orderTakeover()
			return func() {
				top.standby.AwaitServing()
				top.active.Signal(syscall.SIGTERM)
				top.awaitExit(top.active.Node)
				top.promoteStandby()
			}
		}},
		{"old gateway killed in a handover", func(time.Duration) func() {
			top.killInHandover(top.active)
			return top.promoteStandby
		}},
		{"new gateway killed in a handover", func(time.Duration) func() {
			top.killInHandover(top.standby)
			top.dropStandby()
			return func() { top.active.AwaitServing() }
		}},
	}
}

func (top *topology) orderTakeover() {
	testenv.Eventually(top.t, "the standby to take an order", func() error {
		_, err := top.standby.Control.SetRole(top.t.Context(), &state.SetRoleRequest{Role: state.Role_ROLE_SERVING})
		return err
	})
}

// killInHandover starts a handover and kills one side when some connections have moved. A gateway waits a moment for
// requests in flight, so stalling those keeps the senders back while the idle readers move.
func (top *topology) killInHandover(victim *gateway) {
	top.commandLinks.Stall(time.Second)
	time.Sleep(tick)
	top.orderTakeover()
	var status *state.GatewayStatus
	for deadline := time.Now().Add(time.Minute); status.GetConnections() == 0 && status.GetRole() != state.Role_ROLE_SERVING; {
		if status, _ = top.standby.Status(); time.Now().After(deadline) {
			top.t.Fatalf("the handover has not begun: %v", status)
		}
	}
	if status.GetHandingOver() {
		top.halfway++
	}
	defer top.excuse(check.Abrupt, victim.addrs()...)()
	victim.Kill()
}

// innerLinkFaults are those of the links between gateways and StateServers.
func (top *topology) innerLinkFaults(r *rand.Rand) []fault {
	return slices.Concat(top.linkFaults(r, "command", &top.commandLinks), top.linkFaults(r, "push", &top.pushLinks))
}

// linkFaults are the faults of one kind of link. Only those of client links excuse a close.
func (top *topology) linkFaults(r *rand.Rand, links string, n *proxy.Proxy) []fault {
	name := func(what string) string { return links + " links " + what }
	excused := func(code int) (end func()) {
		if n != &top.clientLinks {
			return nothing
		}
		return top.excuse(code, top.proxiedAddrs...)
	}
	return []fault{
		{name("cut"), func(time.Duration) func() {
			defer excused(check.Abrupt)()
			n.Cut()
			return nothing
		}},
		{name("delayed"), func(hold time.Duration) func() {
			n.Delay(between(r, 20*time.Millisecond, 400*time.Millisecond), hold)
			return nothing
		}},
		{name("stalled"), func(hold time.Duration) func() {
			n.Stall(hold)
			return excused(protocol.CloseTimeout) // A client that has not logged in yet may time out.
		}},
		{name("half-closed"), func(hold time.Duration) func() {
			end := excused(check.Abrupt)
			n.Discard(proxy.Direction(r.IntN(2)), hold, true)
			return end
		}},
		{name("drop replies"), func(hold time.Duration) func() {
			end := excused(check.Abrupt)
			// Replies go down. On a push link the pushes are what matters, and they go up.
			if n == &top.pushLinks {
				n.Discard(proxy.Up, hold, false)
			} else {
				n.Discard(proxy.Down, hold, false)
			}
			return end
		}},
	}
}

// A layer is the faults of one part of the cluster. It gives them out in random order, each once before any twice.
type layer struct {
	faults    []fault
	every     int // unless 0, it also takes part in one of so many rounds, whether or not it is drawn
	remaining []fault
}

func (l *layer) next(r *rand.Rand) fault {
	if len(l.remaining) == 0 {
		l.remaining = append(l.remaining, l.faults...)
		r.Shuffle(len(l.remaining), func(i, j int) { l.remaining[i], l.remaining[j] = l.remaining[j], l.remaining[i] })
	}
	f := l.remaining[0]
	l.remaining = l.remaining[1:]
	return f
}
