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
			nodes = append(nodes, newNode(n, s.Revision))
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
		n.evacuate = n.Cordoned && (sure || presumed && n.all.any((*Pod).draining))
		n.canMove = n.successor != nil && n.successor.available() || !n.Targeted && current
	}

	admit(nodes, s)
	for _, n := range nodes {
		if changes := n.plan(); len(changes.Labels)+len(changes.Orders) > 0 {
			plan.Nodes = append(plan.Nodes, changes)
		}
	}
	for _, revision := range s.Superseded {
		if spent(revision, s.Nodes) {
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

// admit lets nodes begin to move their clients, as far as MaxNodes allows.
// Nodes that lose their gateway go last, when there is the most room for their
// clients. Cordoned nodes do not queue, since they are about to be shut down.
func admit(nodes []*node, s State) {
	if s.Paused {
		return
	}
	free := s.MaxNodes
	for _, n := range nodes {
		if n.busy() {
			free--
		}
	}
	for _, targeted := range []bool{true, false} {
		for _, n := range nodes {
			if n.Targeted != targeted || n.evacuate || !n.canMove || !n.hasWork() {
				continue
			}
			if n.busy() {
				n.admitted = true
			} else if free > 0 {
				n.admitted = true
				free--
			}
		}
	}
}

// spent reports whether a superseded revision can be deleted.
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
	leftovers := len(s.Superseded) > 0
	for _, n := range nodes {
		for _, pod := range n.all {
			if pod.Ready && !pod.Terminating && pod.Labels.Endpoint {
				p.Serving++
			}
			if pod.Revision != s.Revision {
				leftovers = true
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
