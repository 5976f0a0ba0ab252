package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// sim is a model of Kubernetes, the gateways and their clients, in ticks. It runs the planner on each, and fails the
// test as soon as a promise is broken.
type sim struct {
	t     *testing.T
	nodes []*simNode
	pods  []*simPod
	sets  []revision // the DaemonSets
	spec  revision

	maxNodes int
	paused   bool
	// crash is asked before each of the operator's writes whether it dies there.
	crash func() bool
	// steady makes it a failure if the Service ever leads nowhere.
	steady bool

	port       int32 // where the Service leads
	plan       Plan
	ticks      int
	serial     int // numbers pods, and spreads clients
	homeless   int // clients that are trying to connect
	reconnects int
	peakMoving int
	crashes    int
	takeovers  int             // attempts
	evicted    map[string]bool // by revision and node
	history    []string
}

type revision struct {
	name string
	host bool
	port int32
	only string // the nodes that it selects, a letter each; empty for all

	broken, incompatible, cannotTakeOver bool
	diesWithClients                      bool
}

func onPod(name string) revision  { return revision{name: name, port: 8002} }
func onHost(name string) revision { return revision{name: name, port: 8002, host: true} }

func (r revision) targets(n *simNode) bool { return r.only == "" || strings.Contains(r.only, n.name) }

type simNode struct {
	name           string
	dead, cordoned bool
	room           int  // for how many gateways; 0 is any number
	kubeletOnly    bool // though it is dead to Kubernetes, its gateways run
}

type simPod struct {
	revision
	id     string
	node   *simNode
	labels Labels

	scheduled, running, ready, terminating bool
	silent                                 bool // the operator cannot reach it

	exits int

	holds, draining, takeover, refused, failed bool
	lead                                       int
	from                                       *simPod // whom it is taking over from
	clients                                    int
}

const (
	clientsPerNode = 120
	clientsPerTick = 40 // of a drain or a handover
	leadTicks      = 2
)

// newSim returns nodes a, b, ... on which first is rolled out and has clients.
func newSim(t *testing.T, nodes int, first revision) *sim {
	s := &sim{t: t, spec: first, maxNodes: 1, evicted: map[string]bool{}, crash: func() bool { return false }}
	for i := range nodes {
		s.nodes = append(s.nodes, &simNode{name: string(rune('a' + i))})
	}
	s.finish()
	s.homeless = nodes * clientsPerNode
	s.tick()
	return s
}

func (s *sim) failf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("tick %d: %s\n%s", s.ticks, fmt.Sprintf(format, args...), strings.Join(s.history[max(0, len(s.history)-25):], "\n"))
}

func (s *sim) tick() {
	s.t.Helper()
	s.ticks++
	s.operate()
	s.runKubernetes()
	for _, p := range s.pods {
		if p.running && !p.node.dead {
			s.runGateway(p)
		}
	}
	s.connect()
	s.history = append(s.history, fmt.Sprintf("%3d want %s: %s", s.ticks, s.spec.name, s.describe()))
}

func (s *sim) run(ticks int) {
	s.t.Helper()
	for range ticks {
		s.tick()
	}
}

func (s *sim) until(what string, done func() bool) {
	s.t.Helper()
	for range 400 {
		if s.tick(); done() {
			return
		}
	}
	s.failf("never saw %s", what)
}

// finish runs until the rollout is done and the planner has nothing to add.
func (s *sim) finish() {
	s.t.Helper()
	s.until("the end of the rollout", func() bool { return s.plan.Progress.Done && len(s.plan.Nodes) == 0 })
}

// describe lists the pods, such as "a:v1=serving/120".
func (s *sim) describe() string {
	var pods []string
	for _, p := range s.pods {
		pods = append(pods, fmt.Sprintf("%s:%s=%s/%d", p.node.name, p.name, cmp.Or(p.role(), "down"), p.clients))
	}
	slices.Sort(pods)
	return strings.Join(pods, " ")
}

func (p *simPod) role() Role {
	switch {
	case !p.running:
		return ""
	case p.draining:
		return Draining
	case p.holds:
		return Serving
	default:
		return Standby
	}
}

func (p *simPod) sharesPort(q *simPod) bool {
	return p == q || p.host && q.host && p.node == q.node && p.port == q.port
}

func (s *sim) find(test func(*simPod) bool) *simPod {
	if i := slices.IndexFunc(s.pods, test); i >= 0 {
		return s.pods[i]
	}
	return nil
}

func (s *sim) pod(node, revision string) *simPod {
	return s.find(func(p *simPod) bool { return p.node.name == node && p.name == revision })
}

func (s *sim) holder(p *simPod) *simPod {
	return s.find(func(q *simPod) bool { return q.holds && p.sharesPort(q) })
}

func (s *sim) handingOver(p *simPod) bool {
	return p.from != nil || s.find(func(q *simPod) bool { return q.from == p }) != nil
}

func (s *sim) observe() State {
	state := State{Revision: s.spec.name, Port: s.spec.port, MaxNodes: s.maxNodes, Paused: s.paused, Now: time.Unix(int64(s.ticks), 0)}
	for _, set := range s.sets {
		if set.name != s.spec.name {
			state.Superseded = append(state.Superseded, set.name)
		}
	}
	for _, n := range s.nodes {
		node := Node{Name: n.name, Ready: !n.dead, Cordoned: n.cordoned, Targeted: s.spec.targets(n)}
		for _, p := range s.pods {
			if p.node != n {
				continue
			}
			pod := Pod{Name: p.id, Revision: p.name, Host: p.host, Port: p.port, Running: p.running, Ready: p.ready, Terminating: p.terminating, Labels: p.labels}
			pod.Exits, pod.Unschedulable = p.exits, !p.scheduled && s.full(n)
			if p.running && !p.silent && (!n.dead || n.kubeletOnly) {
				pod.Report = &Report{Role: p.role(), Ready: !p.draining, Connections: p.clients, HandingOver: s.handingOver(p), Incompatible: p.refused}
				pod.Report.TakeoverFailed = p.failed
			}
			node.Pods = append(node.Pods, pod)
		}
		state.Nodes = append(state.Nodes, node)
	}
	return state
}

// operate is one pass of the operator.
func (s *sim) operate() {
	s.t.Helper()
	if !slices.Contains(s.sets, s.spec) && (!s.paused || len(s.sets) == 0) {
		s.sets = append(s.sets, s.spec)
	}
	for _, n := range s.nodes {
		delete(s.evicted, s.spec.name+n.name)
	}
	s.plan = Next(s.observe())
	s.port = s.plan.Port

	for _, node := range s.plan.Nodes {
		for _, change := range node.Labels {
			if s.crash() {
				return
			}
			s.find(func(p *simPod) bool { return p.id == change.Pod }).labels = change.Labels
		}
		var toServe []*simPod
		for _, request := range node.Requests {
			p := s.find(func(p *simPod) bool { return p.id == request.Pod })
			if s.handingOver(p) {
				s.failf("%s was told to be %s in the middle of a handover", p.id, request.Role)
			}
			if request.Role == Serving {
				if slices.ContainsFunc(toServe, p.sharesPort) {
					s.failf("two pods on node %s were told to serve one port", node.Node)
				}
				toServe = append(toServe, p)
			}
			if s.crash() {
				return
			}
			p.obey(request.Role)
		}
	}
	for _, id := range s.plan.Evict {
		if s.crash() {
			return
		}
		p := s.find(func(p *simPod) bool { return p.id == id })
		s.evicted[p.name+p.node.name] = true
		s.remove(p)
	}
	for _, name := range s.plan.Delete {
		if s.crash() {
			return
		}
		s.sets = slices.DeleteFunc(s.sets, func(r revision) bool { return r.name == name })
		for _, p := range s.pods {
			if p.name == name && !p.terminating {
				s.remove(p)
			}
		}
	}
}

func (s *sim) remove(p *simPod) {
	s.t.Helper()
	if p.clients > 0 && (!p.node.dead || p.node.kubeletOnly) {
		s.failf("%s was deleted with %d clients", p.id, p.clients)
	}
	p.terminate()
}

func (p *simPod) obey(role Role) {
	if role == Draining && !p.draining {
		p.lead = leadTicks
	}
	p.draining, p.takeover = role == Draining, role == Serving && !p.holds
}

func (p *simPod) terminate() {
	p.terminating = true
	p.obey(Draining)
}

// kill ends a gateway's process. The kubelet starts it again.
func (s *sim) kill(p *simPod) {
	s.homeless += p.clients
	if !p.node.dead { // What a reboot ends does not count.
		p.exits++
	}
	p.running, p.holds, p.draining, p.takeover, p.refused, p.from, p.clients = false, false, false, false, false, nil, 0
	for _, q := range s.pods {
		if q.from == p {
			q.from = nil
		}
	}
}

func (s *sim) full(n *simNode) bool {
	scheduled := 0
	for _, p := range s.pods {
		if p.node == n && p.scheduled {
			scheduled++
		}
	}
	return n.room > 0 && scheduled >= n.room
}

func (s *sim) runKubernetes() {
	s.pods = slices.DeleteFunc(s.pods, func(p *simPod) bool {
		return p.terminating && !p.node.dead && !p.holds && p.clients == 0 && !s.handingOver(p)
	})
	for _, p := range s.pods {
		p.ready = p.running && !p.draining && !p.node.dead // a tick behind the gateway
		p.running = p.scheduled && !p.broken
		p.scheduled = p.scheduled || !s.full(p.node)
	}
	for i, set := range s.sets {
		endpoint := !slices.ContainsFunc(s.sets[:i], func(r revision) bool { return r.host && set.host && r.port == set.port })
		for _, n := range s.nodes {
			if set.targets(n) && !n.dead && !s.evicted[set.name+n.name] && s.pod(n.name, set.name) == nil {
				s.serial++
				id := fmt.Sprintf("%s-%s-%d", set.name, n.name, s.serial)
				s.pods = append(s.pods, &simPod{revision: set, id: id, node: n, labels: Labels{Endpoint: endpoint}})
			}
		}
	}
}

func (s *sim) runGateway(p *simPod) {
	holder := s.holder(p)
	switch {
	case p.diesWithClients && p.clients >= clientsPerTick:
		s.crashes++
		s.kill(p)
	case p.from != nil:
		n := min(p.from.clients, clientsPerTick)
		p.clients, p.from.clients = p.clients+n, p.from.clients-n
		if p.from.clients == 0 {
			p.from = nil
		}
	case s.handingOver(p):
	case p.draining && p.lead > 0:
		p.lead--
	case p.draining:
		n := min(p.clients, clientsPerTick)
		p.holds, p.clients = false, p.clients-n
		s.homeless, s.reconnects = s.homeless+n, s.reconnects+n
		if standby := s.find(func(q *simPod) bool { return q.role() == Standby && p.sharesPort(q) }); standby != nil && s.holder(p) == nil {
			s.runGateway(standby)
		}
	case holder == nil:
		p.holds, p.takeover, p.refused = true, false, false
	case p.takeover && !s.handingOver(holder):
		p.takeover, p.refused = false, p.incompatible != holder.incompatible
		p.failed = p.cannotTakeOver
		s.takeovers++
		if !p.refused && !p.failed {
			p.holds, holder.holds, p.from = true, false, holder
		}
	}
}

// backends returns the gateways that a new connection through the Service can reach. As in kube-proxy, an unready pod
// masks a ready one at the same address.
func (s *sim) backends() (backends []*simPod) {
	selected := func(p *simPod) bool { return p.labels.Endpoint && p.port == s.port && p.running && !p.node.dead }
	for _, p := range s.pods {
		masked := s.find(func(q *simPod) bool { return selected(q) && !q.ready && p.sharesPort(q) }) != nil
		if holder := s.holder(p); selected(p) && !masked && !p.terminating && holder != nil && !slices.Contains(backends, holder) {
			backends = append(backends, holder)
		}
	}
	return backends
}

func (s *sim) connect() {
	if backends := s.backends(); len(backends) > 0 {
		for ; s.homeless > 0; s.homeless-- {
			s.serial++
			backends[s.serial%len(backends)].clients++
		}
	} else if s.steady {
		s.failf("no gateway takes new connections: %s", s.describe())
	}
	moving := map[*simNode]bool{}
	for _, p := range s.pods {
		if !p.node.dead && (p.from != nil || p.draining && p.clients > 0) {
			moving[p.node] = true
		}
	}
	s.peakMoving = max(s.peakMoving, len(moving))
}
