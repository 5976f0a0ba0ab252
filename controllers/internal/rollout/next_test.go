package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// scenario is a story told to a simulated cluster.
type scenario struct {
	name  string
	nodes int
	first revision
	story func(*sim)
	// At the end: the revision that serves on each node, or "-" for none, and the most that clients may have
	// reconnected, on average.
	want     string
	maxMoves float64
}

func with(r revision, edit func(*revision)) revision {
	edit(&r)
	return r
}

func broken(r revision) revision { return with(r, func(r *revision) { r.broken = true }) }
func only(nodes string, r revision) revision {
	return with(r, func(r *revision) { r.only = nodes })
}

func (s *sim) rollOut(r revision) {
	s.t.Helper()
	s.spec = r
	s.finish()
}

// halfway starts a rollout and stops when one node is done and the next is moving.
func (s *sim) halfway(r revision) {
	s.t.Helper()
	s.spec = r
	s.until("the middle of the rollout", func() bool {
		return s.plan.Progress.NodesDone == 1 && len(s.plan.Progress.Moving) == 1 &&
			s.find(func(p *simPod) bool { return p.from != nil || p.draining && p.lead == 0 && p.clients > 0 }) != nil
	})
}

// stuck starts a rollout and checks that it ends up waiting for the given nodes.
func (s *sim) stuck(r revision, waiting ...string) {
	s.t.Helper()
	s.spec = r
	s.run(80)
	if p := s.plan.Progress; p.Done || !slices.Equal(p.Waiting, waiting) {
		s.failf("progress is %+v, want it to wait for %v", p, waiting)
	}
}

// breakOff ends a node's handover with the clients split, and the old gateway serving.
func (s *sim) breakOff(node string) {
	p := s.find(func(p *simPod) bool { return p.node.name == node && p.from != nil })
	p.holds, p.from.holds, p.from = false, true, nil
}

// scenarios returns the stories that hold on either network. moves is what one whole rollout may cost there.
func scenarios(on func(string) revision, moves float64) []scenario {
	v1, v2, v3 := on("v1"), on("v2"), on("v3")
	return []scenario{
		{"plain", 3, v1, func(s *sim) { s.rollOut(v2) }, "v2 v2 v2", moves},
		{"one node only", 1, v1, func(s *sim) { s.rollOut(v2) }, "v2", moves},
		{"several nodes at a time", 6, v1, func(s *sim) {
			s.maxNodes = 3
			s.rollOut(v2)
			if s.peakMoving < 2 {
				s.failf("nodes moved one at a time")
			}
		}, "v2 v2 v2 v2 v2 v2", moves},
		{"image never starts", 2, v1, func(s *sim) { s.stuck(broken(v2), "a", "b") }, "v1 v1", 0},
		{"image never starts, then revert", 2, v1, func(s *sim) {
			s.stuck(broken(v2), "a", "b")
			s.rollOut(v1)
		}, "v1 v1", 0},
		{"image never starts, and the only old gateway restarts", 1, v1, func(s *sim) {
			s.stuck(broken(v2), "a")
			s.steady = false
			s.kill(s.pod("a", "v1"))
			s.run(10)
		}, "v1", 0},
		{"revision without clients is deleted first", 2, v1, func(s *sim) {
			s.stuck(broken(v2), "a", "b")
			s.stuck(broken(v3), "a", "b")
			if s.pod("a", "v2") != nil {
				s.failf("v2 is still there")
			}
		}, "v1 v1", 0},
		{"revert in mid-rollout", 3, v1, func(s *sim) {
			s.halfway(v2)
			s.rollOut(v1)
		}, "v1 v1 v1", moves},
		{"third revision in mid-rollout", 3, v1, func(s *sim) {
			s.halfway(v2)
			s.rollOut(v3)
		}, "v3 v3 v3", 2 * moves},
		{"broken third revision in mid-rollout", 3, v1, func(s *sim) {
			s.halfway(v2)
			s.stuck(broken(v3), "a", "b", "c")
			s.rollOut(v2)
		}, "v2 v2 v2", moves},
		{"dead node", 3, v1, func(s *sim) {
			s.nodes[0].dead = true
			s.kill(s.pod("a", "v1"))
			s.rollOut(v2)
		}, "- v2 v2", moves},
		{"node dies in its turn, and comes back", 3, v1, func(s *sim) {
			s.halfway(v2)
			s.nodes[1].dead = true
			s.kill(s.pod("b", "v1"))
			s.kill(s.pod("b", "v2"))
			s.finish()
			s.nodes[1].dead = false
			s.finish()
		}, "v2 v2 v2", moves},
		{"full node", 3, v1, func(s *sim) {
			s.nodes[0].room = 1
			s.stuck(v2, "a")
		}, "v1 v2 v2", moves},
		{"full node, cordoned to make room", 3, v1, func(s *sim) {
			s.nodes[0].room = 1
			s.stuck(v2, "a")
			s.nodes[0].cordoned = true
			s.finish()
			s.nodes[0].cordoned = false
			s.finish()
		}, "v2 v2 v2", moves + 0.5},
		{"two full nodes, cordoned in turn", 3, v1, func(s *sim) {
			s.nodes[0].room, s.nodes[1].room = 1, 1
			s.stuck(v2, "a", "b")
			for _, n := range s.nodes[:2] {
				n.cordoned = true
				s.until("the new pod to run", func() bool { return s.pod(n.name, "v2").running })
				n.cordoned = false
				s.run(10)
			}
			s.finish()
		}, "v2 v2 v2", moves + 1},
		{"third revision with room for two", 3, v1, func(s *sim) {
			s.halfway(v2)
			for _, n := range s.nodes {
				n.room = 2
			}
			s.rollOut(v3)
		}, "v3 v3 v3", 2 * moves},
		{"revert after making room", 3, v1, func(s *sim) {
			s.halfway(v2)
			for _, n := range s.nodes {
				n.room = 2
			}
			s.stuck(broken(v3), "a", "b", "c")
			s.rollOut(v1)
		}, "v1 v1 v1", 2 * moves},
		{"revision dies once it has clients", 5, v1, func(s *sim) {
			s.steady = false
			s.spec = with(v2, func(r *revision) { r.diesWithClients = true })
			s.run(200)
			// On the pod network every new pod is sent clients, once.
			if limit := map[bool]int{true: 1, false: 5}[v1.host]; s.crashes == 0 || s.crashes > limit || len(s.plan.Progress.Crashed) != s.crashes {
				s.failf("%d crashes, and %v reported; want 1 to %d", s.crashes, s.plan.Progress.Crashed, limit)
			}
			s.rollOut(v1)
		}, "v1 v1 v1 v1 v1", moves},
		{"an old crash does not halt a revert", 3, v1, func(s *sim) {
			s.kill(s.pod("c", "v1"))
			s.run(10)
			s.halfway(v2)
			s.rollOut(v1)
		}, "v1 v1 v1", moves},
		{"only the kubelet is away", 3, v1, func(s *sim) {
			s.halfway(v2)
			s.nodes[2].dead, s.nodes[2].kubeletOnly = true, true
			s.finish()
			s.nodes[2].dead = false
			s.finish()
		}, "v2 v2 v2", moves},
		{"cordon of a pool", 4, v1, func(s *sim) {
			for _, n := range s.nodes[1:] {
				n.cordoned = true
			}
			s.run(40)
		}, "v1 - - -", 1.5},
		{"narrower node selector", 3, v1, func(s *sim) { s.rollOut(only("bc", v2)) }, "- v2 v2", moves + 0.5},
		{"other nodes altogether", 4, only("ab", v1), func(s *sim) { s.rollOut(only("cd", v2)) }, "- - v2 v2", 1.5},
		{"node selector matches nothing", 2, v1, func(s *sim) { s.stuck(only("z", v2)) }, "v1 v1", 0},
		{"other nodes, and the image never starts", 2, only("a", v1), func(s *sim) { s.stuck(only("b", broken(v2)), "b") }, "v1 -", 0},
		{"change of network", 3, v1, func(s *sim) {
			s.rollOut(with(v2, func(r *revision) { r.host = !r.host }))
		}, "v2 v2 v2", 1.5},
		{"change of port", 3, v1, func(s *sim) {
			s.rollOut(with(v2, func(r *revision) { r.port = 9000 }))
		}, "v2 v2 v2", 1},
		{"paused in mid-rollout", 3, v1, func(s *sim) {
			s.halfway(v2)
			s.paused = true
			s.run(60)
			if p := s.plan.Progress; p.NodesDone != 2 || len(p.Moving) > 0 {
				s.failf("progress is %+v, want the second node finished and the third not begun", p)
			}
			s.paused = false
			s.finish()
		}, "v2 v2 v2", moves},
		{"cordon", 2, v1, func(s *sim) {
			s.nodes[0].cordoned = true
			s.finish()
		}, "- v1", 0.5},
		{"cordon, rollout, uncordon", 3, v1, func(s *sim) {
			s.nodes[0].cordoned = true
			s.finish()
			s.rollOut(v2)
			s.nodes[0].cordoned = false
			s.finish()
		}, "v2 v2 v2", moves + 0.5},
		{"cordon of the only node", 1, v1, func(s *sim) {
			s.nodes[0].cordoned = true
			s.rollOut(v2)
		}, "v2", moves},
		{"cordon of the last node too", 2, v1, func(s *sim) {
			s.nodes[0].cordoned = true
			s.finish()
			s.nodes[1].cordoned = true
			s.run(20)
		}, "v1 v1", 0.5},
		{"old gateway does not answer", 2, v1, func(s *sim) {
			s.pod("a", "v1").silent = true
			if s.stuck(v2); s.plan.Progress.NodesDone != 1 {
				s.failf("it holds up the other node")
			}
			s.pod("a", "v1").silent = false
			s.finish()
		}, "v2 v2", moves},
	}
}

func podScenarios() []scenario {
	v1, v2 := onPod("v1"), onPod("v2")
	return append(scenarios(onPod, 1.5),
		scenario{"twenty nodes", 20, v1, func(s *sim) { s.rollOut(v2) }, strings.Repeat("v2 ", 19) + "v2", 1.5},
		scenario{"the new pod fails during the drain", 2, v1, func(s *sim) {
			s.halfway(v2)
			s.pod("b", "v2").broken = true
			s.kill(s.pod("b", "v2"))
			s.stuck(v2, "b")
		}, "v2 v1", 1.5},
		scenario{"the new pod misses a probe during the drain", 2, v1, func(s *sim) {
			s.halfway(v2)
			s.pod("b", "v2").silent = true
			if s.tick(); !s.pod("b", "v1").draining {
				s.failf("the drain was called off")
			}
			s.pod("b", "v2").silent = false
			s.finish()
		}, "v2 v2", 1.5},
	)
}

func hostScenarios() []scenario {
	v1, v2 := onHost("v1"), onHost("v2")
	incompatible := with(v2, func(r *revision) { r.incompatible = true })
	return append(scenarios(onHost, 0),
		scenario{"no common handover version", 3, v1, func(s *sim) { s.rollOut(incompatible) }, "v2 v2 v2", 2},
		scenario{"no common handover version, then revert", 3, v1, func(s *sim) {
			s.halfway(incompatible)
			s.rollOut(v1)
		}, "v1 v1 v1", 2},
		scenario{"takeover fails", 3, v1, func(s *sim) {
			s.stuck(with(v2, func(r *revision) { r.cannotTakeOver = true }))
			if moving := s.plan.Progress.Moving; !slices.Equal(moving, []string{"a"}) {
				s.failf("it was tried on %v, want only the first node", moving)
			}
			if s.takeovers < 3 || s.takeovers > 7 {
				s.failf("%d attempts in 80 s, want a few", s.takeovers)
			}
			s.rollOut(v1)
		}, "v1 v1 v1", 0},
		scenario{"cordon and uncordon while paused", 3, v1, func(s *sim) {
			s.halfway(v2)
			s.paused = true
			s.run(30)
			s.nodes[2].cordoned = true
			s.tick()
			s.nodes[2].cordoned = false
			s.run(30)
		}, "v2 v2 v1", 0},
		scenario{"takeover breaks off, then succeeds", 2, v1, func(s *sim) {
			s.halfway(v2)
			s.breakOff("b")
			s.finish()
		}, "v2 v2", 0},
		scenario{"takeover breaks off for good, then revert", 2, v1, func(s *sim) {
			s.halfway(v2)
			s.breakOff("b")
			s.pod("b", "v2").cannotTakeOver = true
			s.stuck(v2)
			s.rollOut(v1)
		}, "v1 v1", 0.2},
		scenario{"standby binds the port of a holder that crashed", 2, v1, func(s *sim) {
			s.spec = v2
			s.until("standbys", func() bool { return s.pod("b", "v2").running })
			s.paused = true
			s.kill(s.pod("b", "v1"))
			s.pod("b", "v2").holds = true
			s.run(20)
		}, "v1 v2", 0},
		scenario{"holder is deleted beside a standby", 2, v1, func(s *sim) {
			s.spec = v2
			s.until("standbys", func() bool { return s.pod("b", "v2").ready })
			s.paused = true
			s.pod("b", "v1").terminate()
			s.run(20)
		}, "v1 v2", 0},
	)
}

// play tells the story to an operator that dies before write number crashAt, if it gets that far, and returns how many
// writes there were.
func (sc scenario) play(t *testing.T, crashAt int) (writes int) {
	t.Helper()
	s := newSim(t, sc.nodes, sc.first)
	s.crash = func() bool {
		writes++
		return writes == crashAt
	}
	s.steady = true
	sc.story(s)

	var serving []string
	clients := 0
	for _, n := range s.nodes {
		name := "-"
		for _, p := range s.backends() {
			if p.node == n {
				name = p.name
				clients += p.clients
			}
		}
		serving = append(serving, name)
	}
	total := sc.nodes * clientsPerNode
	if got := strings.Join(serving, " "); got != sc.want || clients != total {
		s.failf("crash at write %d: %q serve %d clients, want %q and %d", crashAt, got, clients, sc.want, total)
	}
	if moves := float64(s.reconnects) / float64(total); moves > sc.maxMoves {
		s.failf("crash at write %d: clients moved %.2f times on average, want at most %v", crashAt, moves, sc.maxMoves)
	}
	if s.peakMoving > s.maxNodes {
		s.failf("crash at write %d: %d nodes moved at once, want at most %d", crashAt, s.peakMoving, s.maxNodes)
	}
	return writes
}

func TestScenarios(t *testing.T) {
	for network, all := range map[string][]scenario{"Pod": podScenarios(), "Host": hostScenarios()} {
		for _, sc := range all {
			t.Run(network+"/"+sc.name, func(t *testing.T) {
				writes := sc.play(t, 0)
				if sc.nodes > 4 {
					return // More nodes add time here, and nothing else.
				}
				for crashAt := 1; crashAt <= writes; crashAt++ {
					sc.play(t, crashAt)
				}
			})
		}
	}
}

// TestAnyHistory checks that whatever has happened, no revision is deleted under its clients, and a good revision then
// rolls out.
func TestAnyHistory(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			oneIn := func(n int) bool { return rng.IntN(n) == 0 }
			var revisions []revision
			for i := range 4 {
				r := revision{name: fmt.Sprint("v", i), host: !oneIn(3), port: 8002, incompatible: oneIn(5), broken: i > 0 && oneIn(4)}
				if oneIn(5) {
					r.port = 9000
				}
				if oneIn(4) {
					r.only = "ab"
				}
				revisions = append(revisions, r)
			}

			s := newSim(t, 3, revisions[0])
			s.crash = func() bool { return oneIn(8) }
			s.nodes[0].room = 2 * rng.IntN(2)
			for range 25 {
				node, pod := s.nodes[rng.IntN(len(s.nodes))], s.pods[rng.IntN(len(s.pods))]
				switch rng.IntN(10) {
				case 0:
					node.cordoned = !node.cordoned
				case 1:
					node.dead = !node.dead
				case 2:
					s.kill(pod)
				case 3:
					pod.terminate()
				case 4:
					pod.silent = !pod.silent
				case 5:
					s.paused = !s.paused
				default:
					s.spec = revisions[rng.IntN(len(revisions))]
				}
				s.run(1 + rng.IntN(8))
				s.until("a pod", func() bool { return len(s.pods) > 0 })
			}

			for _, n := range s.nodes {
				n.cordoned, n.dead = false, false
			}
			for _, p := range s.pods {
				p.silent = false
			}
			s.paused, s.spec = false, revisions[0]
			s.until("the end of the rollout", func() bool {
				for _, id := range s.plan.Progress.Crashed { // as the status advises
					if p := s.find(func(p *simPod) bool { return p.id == id && p.name == s.spec.name }); p != nil {
						p.terminate()
					}
				}
				return s.plan.Progress.Done
			})
			s.finish()
			s.run(10)
			clients := 0
			for _, p := range s.backends() {
				clients += p.clients
			}
			if want := 3 * clientsPerNode; clients != want {
				s.failf("%d clients are on gateways in the Service, want %d", clients, want)
			}
		})
	}
}
