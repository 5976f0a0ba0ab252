package chaos

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// fault is one way of breaking things. inject must not wait for anything that
// another layer's fault may have broken. It returns what puts things right
// after hold, which may rely on the layers below having been mended.
type fault struct {
	name   string
	inject func(hold time.Duration) (mend func())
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

func (w *world) serverFaults() []fault {
	restart := func() { w.setWorker(w.startServer()) }
	return []fault{
		{"StateServer killed", func(time.Duration) func() {
			w.worker.Kill()
			return restart
		}},
		{"StateServer replaced", func(time.Duration) func() {
			old := w.worker
			old.Signal(syscall.SIGTERM)
			return func() {
				restart()
				w.awaitExit(old.Node)
			}
		}},
		{"StateServer frozen", func(hold time.Duration) func() { return freeze(w.keeper.Process, hold) }},
		{"StateServer frozen, then killed", func(hold time.Duration) func() {
			w.worker.Signal(syscall.SIGSTOP)
			return func() {
				w.worker.Kill()
				restart()
			}
		}},
		{"no StateServer left", func(hold time.Duration) func() {
			thaw := freeze(w.keeper.Process, hold)
			w.worker.Kill()
			return func() {
				thaw()
				restart()
			}
		}},
	}
}

func (w *world) gatewayFaults(r *rand.Rand) []fault {
	return []fault{
		{"gateway killed", func(time.Duration) func() {
			defer w.excuse(check.Abrupt, w.mortal.addrs()...)()
			w.mortal.Kill()
			return w.promoteSpare
		}},
		{"gateway drained", func(time.Duration) func() {
			end := w.excuse(protocol.CloseDraining, w.mortal.addrs()...)
			w.mortal.Signal(syscall.SIGTERM)
			return func() {
				w.awaitExit(w.mortal.Node)
				end()
				w.promoteSpare()
			}
		}},
		{"gateway frozen", func(hold time.Duration) func() {
			g := []*gateway{w.survivor, w.mortal}[r.IntN(2)]
			end := w.excuse(protocol.CloseTimeout, g.addrs()...) // of one that had not logged in yet
			thaw := freeze(g.Process, hold)
			return func() {
				thaw()
				end()
			}
		}},
		{"gateway handed over", func(time.Duration) func() {
			w.orderTakeover()
			return func() {
				w.awaitServing(w.spare)
				w.mortal.Signal(syscall.SIGTERM)
				w.awaitExit(w.mortal.Node)
				w.promoteSpare()
			}
		}},
		{"handover's giver killed", func(time.Duration) func() {
			w.killInHandover(w.mortal)
			return w.promoteSpare
		}},
		{"handover's taker killed", func(time.Duration) func() {
			w.killInHandover(w.spare)
			w.dropSpare()
			return func() { w.awaitServing(w.mortal) }
		}},
	}
}

func (w *world) orderTakeover() {
	testenv.Eventually(w.t, "the spare to take an order", func() error {
		_, err := w.spare.Control.SetRole(w.t.Context(), &state.SetRoleRequest{Role: state.Role_ROLE_SERVING})
		return err
	})
}

// killInHandover starts a handover and kills one side when some connections
// have moved. A gateway waits a moment for requests in flight, so stalling
// those keeps the talkers back while the bystanders go.
func (w *world) killInHandover(victim *gateway) {
	w.commandLinks.stall(time.Second)
	time.Sleep(tick)
	w.orderTakeover()
	var status *state.GatewayStatus
	for deadline := time.Now().Add(time.Minute); status.GetConnections() == 0 && status.GetRole() != state.Role_ROLE_SERVING; {
		if status = w.status(w.spare); time.Now().After(deadline) {
			w.t.Fatalf("the handover has not begun: %v", status)
		}
	}
	if status.GetHandingOver() {
		w.halfway++
	}
	defer w.excuse(check.Abrupt, victim.addrs()...)()
	victim.Kill()
}

// linkFaults are those of one network. Only those of client links excuse a close.
func (w *world) linkFaults(r *rand.Rand, n *network) []fault {
	name := func(what string) string { return fmt.Sprintf("%s %s", n.name, what) }
	excused := func(code int) (end func()) {
		if n != w.clientLinks {
			return nothing
		}
		return w.excuse(code, w.doors...)
	}
	return []fault{
		{name("cut"), func(time.Duration) func() {
			defer excused(check.Abrupt)()
			n.cut()
			return nothing
		}},
		{name("delayed"), func(hold time.Duration) func() {
			n.delay(between(r, 20*time.Millisecond, 400*time.Millisecond), hold)
			return nothing
		}},
		{name("stalled"), func(hold time.Duration) func() {
			n.stall(hold)
			return excused(protocol.CloseTimeout) // of one that had not logged in yet
		}},
		{name("half-closed"), func(hold time.Duration) func() {
			end := excused(check.Abrupt)
			n.halfClose(direction(r.IntN(2)), hold)
			return end
		}},
		{name("drop replies"), func(hold time.Duration) func() {
			end := excused(check.Abrupt)
			// On a push link, what is worth losing goes up.
			if n == w.pushLinks {
				n.swallow(up, hold)
			} else {
				n.swallow(down, hold)
			}
			return end
		}},
	}
}

// layer deals its faults like cards, so that each comes up once before any does twice.
type layer struct {
	faults []fault
	deck   []fault
}

func (l *layer) draw(r *rand.Rand) fault {
	if len(l.deck) == 0 {
		l.deck = append(l.deck, l.faults...)
		r.Shuffle(len(l.deck), func(i, j int) { l.deck[i], l.deck[j] = l.deck[j], l.deck[i] })
	}
	f := l.deck[0]
	l.deck = l.deck[1:]
	return f
}
