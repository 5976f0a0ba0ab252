package rollout

import "slices"

// Next returns the step to take from s.
func Next(s State) Plan {
	var nodes []*node
	for _, n := range s.Nodes {
		if n.Ready && (n.Targeted || len(n.Pods) > 0) {
			nodes = append(nodes, newNode(n, s))
		}
	}
	plan := Plan{Port: servicePort(s, nodes)}

	// canReceive reports whether an uncordoned node has a gateway behind the Service's port that passes test.
	canReceive := func(test func(*Pod) bool) bool {
		return slices.ContainsFunc(nodes, func(n *node) bool {
			return !n.Cordoned && n.all.any(func(p *Pod) bool { return p.Port == plan.Port && test(p) })
		})
	}
	confirmed, presumed := canReceive((*Pod).serving), canReceive((*Pod).presumedServing)
	current := canReceive(func(p *Pod) bool { return p.Revision == s.Revision && p.serving() })
	for _, n := range nodes {
		n.canMove = n.newPod != nil && n.newPod.available() && !n.crashed() || !n.Targeted && current
	}

	drainCordoned(nodes, s.MaxNodes, confirmed, presumed)
	if !s.Paused && !slices.ContainsFunc(nodes, (*node).crashed) {
		assignTurns(nodes, s.MaxNodes)
	}
	for _, n := range nodes {
		if changes := n.plan(s.Now); len(changes.Labels)+len(changes.Requests) > 0 {
			plan.Nodes = append(plan.Nodes, changes)
		}
		plan.Evict = append(plan.Evict, n.evictable()...)
	}
	for _, revision := range s.Superseded {
		if revision != s.Keep && deletable(revision, s.Nodes) && !hasClientsOnUnreadyNode(revision, s.Nodes) {
			plan.Delete = append(plan.Delete, revision)
		}
	}
	plan.Progress = progress(s, nodes)
	return plan
}

// servicePort returns the client port that the Service should lead to. After a change of port that is the new one as
// soon as a gateway is ready on it. Until then it is the port of an old gateway that is ready. That
// also holds while the revision is confined to one of several nodes, which would otherwise get every new client.
func servicePort(s State, nodes []*node) int32 {
	for _, n := range nodes {
		if old := n.all.find(func(p *Pod) bool { return p.Ready && !p.draining() }); old != nil && n.held && !n.Cordoned {
			return old.Port
		}
	}
	port := s.Port
	for _, n := range nodes {
		if !n.Cordoned && n.all.any(func(p *Pod) bool { return (p.Ready || p.Gated) && !p.draining() && p.Port == s.Port }) {
			return s.Port
		}
		if old := n.all.find(func(p *Pod) bool { return p.Ready && !p.draining() }); old != nil {
			port = old.Port
		}
	}
	return port
}

// drainCordoned picks the cordoned nodes that drain, limit at a time. They are about to be shut down, so they go before
// a rollout and do not wait for one that is stuck. A drain begins only if another gateway is confirmed to serve, and
// continues while one is presumed to.
func drainCordoned(nodes []*node, limit int, confirmed, presumed bool) {
	free := limit - count(nodes, (*node).moving)
	for _, n := range nodes {
		switch {
		case !n.Cordoned:
		case n.moving() && confirmed, n.all.drainBegun() && presumed:
			n.cordonDrain = true
		case confirmed && free > 0:
			n.cordonDrain = true
			free--
		}
	}
}

// assignTurns picks the nodes that may move their clients to the current revision, limit at a time. Nodes that the
// revision does not target go last, when there is the most room for their clients elsewhere.
func assignTurns(nodes []*node, limit int) {
	free := limit - count(nodes, func(n *node) bool { return n.busy() || n.cordonDrain && !n.all.drainBegun() })
	for _, targeted := range []bool{true, false} {
		for _, n := range nodes {
			switch {
			case n.Targeted != targeted, n.cordonDrain, !n.hasWork(), !n.canMove && n.redundantPod() == nil:
			case n.busy():
				n.hasTurn = true
			case free > 0 && !n.held && !n.all.any((*Pod).unresponsive): // Without answers, the move could not be seen to end.
				n.hasTurn = true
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

// hasClientsOnUnreadyNode reports whether a revision must be kept for clients on a node that is not Ready. Often only
// the kubelet is down, and they can be moved when it is back.
func hasClientsOnUnreadyNode(revision string, nodes []Node) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool {
		return !n.Ready && slices.ContainsFunc(n.Pods, func(p Pod) bool {
			return p.Revision == revision && !p.Terminating && p.connections() > 0
		})
	})
}

// deletable reports whether a superseded revision is no longer needed on any Ready node.
func deletable(revision string, nodes []Node) bool {
	var hasServed, replaced bool
	for _, n := range nodes {
		for _, p := range n.Pods {
			switch {
			case p.Terminating:
			case p.Revision != revision:
				replaced = replaced || n.Ready && p.serving()
			case n.Ready && !p.removable():
				return false
			default:
				hasServed = hasServed || p.Labels.Role == Serving
			}
		}
	}
	// Keep a revision that has served until another one does: it is the last that is known to work.
	return replaced || !hasServed
}

func progress(s State, nodes []*node) Progress {
	p := Progress{Nodes: len(nodes)}
	// A revision that is kept only for a node that is not Ready does not stop the rollout from being done.
	keptForUnreadyNode := map[string]bool{}
	leftovers := false
	for _, revision := range s.Superseded {
		keptForUnreadyNode[revision] = hasClientsOnUnreadyNode(revision, s.Nodes)
		leftovers = leftovers || !keptForUnreadyNode[revision]
	}
	for _, n := range nodes {
		p.ConnectionsDraining += n.draining
		if n.Targeted && !n.Cordoned {
			p.Targeted++
		}
		if n.crashed() {
			p.Crashed = append(p.Crashed, n.newPod.Name)
		}
		for _, pod := range n.all {
			if pod.Ready && !pod.Terminating && pod.Labels.Endpoint && !pod.draining() {
				p.Serving++
			}
			if pod.Revision != s.Revision {
				leftovers = leftovers || !keptForUnreadyNode[pod.Revision]
				p.ConnectionsLeft += pod.connections()
			}
		}
		waiting := n.Targeted && !n.cordonDrain && (n.newPod == nil || !n.newPod.Ready)
		switch {
		case n.oldPodsRemovable() && !waiting:
			p.NodesDone++
		case n.busy() || n.hasTurn:
			p.Moving = append(p.Moving, n.Name)
		case waiting && !n.held:
			p.Waiting = append(p.Waiting, n.Name)
		}
	}
	p.Done = !leftovers && p.NodesDone == p.Nodes && p.Serving > 0
	return p
}

// sortLast moves the elements that pass test to the end, and keeps the order otherwise.
func sortLast[T any](list []T, test func(T) bool) []T {
	last := slices.DeleteFunc(slices.Clone(list), func(v T) bool { return !test(v) })
	return append(slices.DeleteFunc(list, test), last...)
}
