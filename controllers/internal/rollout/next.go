package rollout

import (
	"cmp"
	"slices"
)

// Next returns the step to take from s.
func Next(s State) Plan {
	var nodes []*node
	for _, n := range s.Nodes {
		if n.Ready && (n.Targeted || len(n.Pods) > 0) {
			nodes = append(nodes, newNode(n, s))
		}
	}
	plan := Plan{Port: servicePort(s, nodes)}

	// refuge reports whether a gateway that passes test can take other nodes' clients.
	refuge := func(test func(*Pod) bool) bool {
		return slices.ContainsFunc(nodes, func(n *node) bool {
			return !n.Cordoned && n.all.any(func(p *Pod) bool { return p.Port == plan.Port && test(p) })
		})
	}
	sure, presumed := refuge((*Pod).serving), refuge((*Pod).presumedServing)
	current := refuge(func(p *Pod) bool { return p.Revision == s.Revision && p.serving() })
	for _, n := range nodes {
		n.canMove = n.successor != nil && n.successor.available() && !n.crashed() || !n.Targeted && current
	}

	evacuate(nodes, s.MaxNodes, sure, presumed)
	if !s.Paused && !slices.ContainsFunc(nodes, (*node).crashed) {
		admit(nodes, s.MaxNodes)
	}
	for _, n := range nodes {
		if changes := n.plan(s.Now); len(changes.Labels)+len(changes.Orders) > 0 {
			plan.Nodes = append(plan.Nodes, changes)
		}
		plan.Evict = append(plan.Evict, n.inTheWay()...)
	}
	for _, revision := range s.Superseded {
		if spent(revision, s.Nodes) && !stranded(revision, s.Nodes) {
			plan.Delete = append(plan.Delete, revision)
		}
	}
	plan.Progress = progress(s, nodes)
	return plan
}

// servicePort follows a change of port as soon as the new revision can serve
// on it, and until then stays with the newest gateway that is ready.
func servicePort(s State, nodes []*node) int32 {
	port := s.Port
	for _, n := range nodes {
		ready := n.all.find(func(p *Pod) bool { return p.Ready && !p.draining() && p.Port == s.Port })
		if ready != nil && !n.Cordoned {
			return s.Port
		}
		if old := n.all.find(func(p *Pod) bool { return p.Ready && !p.draining() }); old != nil {
			port = old.Port
		}
	}
	return port
}

// evacuate lets cordoned nodes drain, limit at a time. They are about to be
// shut down, so they go before a rollout and do not wait for one that is stuck.
// sure and presumed say how well it is known that their clients can go elsewhere.
func evacuate(nodes []*node, limit int, sure, presumed bool) {
	free := limit - count(nodes, (*node).moving)
	for _, n := range nodes {
		switch {
		case !n.Cordoned:
		case n.moving() && sure, n.all.retiring() && presumed:
			n.evacuate = true
		case sure && free > 0:
			n.evacuate = true
			free--
		}
	}
}

// admit lets nodes begin to move their clients, limit at a time. Nodes that
// lose their gateway go last, when there is the most room for their clients.
func admit(nodes []*node, limit int) {
	free := limit - count(nodes, func(n *node) bool { return n.busy() || n.evacuate && !n.all.retiring() })
	for _, targeted := range []bool{true, false} {
		for _, n := range nodes {
			switch {
			case n.Targeted != targeted, n.evacuate, !n.hasWork(), !n.canMove && n.surplus() == nil:
			case n.busy():
				n.admitted = true
			case free > 0 && !n.all.any((*Pod).silent): // It would never be seen to finish.
				n.admitted = true
				free--
			}
		}
	}
}

func count(nodes []*node, test func(*node) bool) (total int) {
	for _, n := range nodes {
		if test(n) {
			total++
		}
	}
	return total
}

// stranded reports whether a revision still has clients on a node that is not
// Ready. Often only the kubelet is away, and they can be moved when it is back.
func stranded(revision string, nodes []Node) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool {
		return !n.Ready && slices.ContainsFunc(n.Pods, func(p Pod) bool {
			return p.Revision == revision && !p.Terminating && p.connections() > 0
		})
	})
}

// spent reports whether Ready nodes have no more use for a superseded revision.
func spent(revision string, nodes []Node) bool {
	var hasServed, replaced bool
	for _, n := range nodes {
		for _, p := range n.Pods {
			switch {
			case p.Terminating:
			case p.Revision != revision:
				replaced = replaced || n.Ready && p.serving()
			case n.Ready && !p.spent():
				return false
			default:
				hasServed = hasServed || p.Labels.Role == Serving
			}
		}
	}
	// While nothing serves, the last revision known to work is the best hope.
	return replaced || !hasServed
}

func progress(s State, nodes []*node) Progress {
	p := Progress{Nodes: len(nodes)}
	// A node that is not Ready may keep a revision alive, but not the rollout waiting.
	excused := map[string]bool{}
	leftovers := false
	for _, revision := range s.Superseded {
		excused[revision] = stranded(revision, s.Nodes)
		leftovers = leftovers || !excused[revision]
	}
	for _, n := range nodes {
		p.ConnectionsDraining += n.draining
		if n.crashed() {
			p.Crashed = append(p.Crashed, n.successor.Name)
		}
		for _, pod := range n.all {
			if pod.Ready && !pod.Terminating && pod.Labels.Endpoint {
				p.Serving++
			}
			if pod.Revision != s.Revision {
				leftovers = leftovers || !excused[pod.Revision]
				p.ConnectionsLeft += pod.connections()
			}
		}
		waiting := n.Targeted && !n.evacuate && (n.successor == nil || !n.successor.Ready)
		switch {
		case n.vacated() && !waiting:
			p.NodesDone++
		case n.busy() || n.admitted:
			p.Moving = append(p.Moving, n.Name)
		case waiting:
			p.Waiting = append(p.Waiting, n.Name)
		}
	}
	p.Done = !leftovers && p.NodesDone == p.Nodes && p.Serving > 0
	return p
}

// last sorts the elements for which test holds to the end, and keeps the order otherwise.
func last[T any](list []T, test func(T) bool) {
	rank := func(v T) int {
		if test(v) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(rank(a), rank(b)) })
}
