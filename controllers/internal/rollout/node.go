package rollout

import (
	"cmp"
	"slices"
	"time"
)

// node is a Ready node while a plan is made for it.
type node struct {
	Node
	revision string
	all      podGroup   // every pod, for searching
	byPort   []podGroup // the same pods, grouped by the listener that they share
	// newPod is the node's pod of the current revision, if it has one. The others are its old pods.
	newPod *Pod
	// hasFallback means that a superseded revision still exists, so a crash of newPod halts the rollout.
	hasFallback bool

	cordonDrain bool // the node is cordoned, and it is its turn to drain
	canMove     bool // the current revision is able to take the node's clients
	held        bool // another node is to try the revision first
	hasTurn     bool // the node is one of the MaxNodes that may move their clients
	draining    int  // clients of the pods that are to drain
}

func newNode(observed Node, s State) *node {
	n := &node{Node: observed, revision: s.Revision, byPort: groupByPort(observed.Pods), hasFallback: len(s.Superseded) > 0}
	n.all = slices.Concat(n.byPort...)
	n.newPod = n.all.find(func(p *Pod) bool { return p.Revision == s.Revision })
	n.Targeted, n.held = n.Targeted || n.newPod != nil, s.Only != "" && s.Only != n.Name
	return n
}

// hasWork reports whether an old pod is still in use and has not been told to drain.
func (n *node) hasWork() bool {
	return n.all.any(func(p *Pod) bool { return p != n.newPod && !p.removable() && !p.draining() })
}

// oldPodsRemovable reports whether no pod of a superseded revision is still in use on the node. A
// terminating pod that no longer answers counts as gone.
func (n *node) oldPodsRemovable() bool {
	return !slices.ContainsFunc(n.all, func(p *Pod) bool {
		return p.Revision != n.revision && !p.removable() && (!p.Terminating || p.Report != nil)
	})
}

// busy reports whether the node counts against MaxNodes. It still does after a failed takeover, so that a revision
// which cannot take over is not tried on every node.
func (n *node) busy() bool {
	return n.takingOver() || n.moving()
}

// moving reports whether clients are being drained or handed over.
func (n *node) moving() bool {
	return n.all.any(func(p *Pod) bool { return p.handingOver() || p.draining() && !p.removable() })
}

// crashed reports whether the new pod has been ready in this rollout and has exited since. That happens, for example,
// if its memory limit is enough while it is idle but not once it has clients.
func (n *node) crashed() bool {
	p := n.newPod
	return n.hasFallback && p != nil && p.Labels.Role != "" && p.Exits > p.Labels.Exits
}

// servesOutside reports whether a gateway of the node that is not in group serves, and has not crashed.
func (n *node) servesOutside(group podGroup) bool {
	return n.all.any(func(p *Pod) bool {
		return p.presumedServing() && !slices.Contains(group, p) && (p != n.newPod || !n.crashed())
	})
}

// full reports whether the node has no room for its new pod.
func (n *node) full() bool {
	return n.newPod != nil && n.newPod.Unschedulable
}

// redundantPod returns one of two old gateways that both serve on a full node, usually the older, or nil. Draining it
// into the other makes room for the new pod.
func (n *node) redundantPod() *Pod {
	serving := slices.DeleteFunc(slices.Clone(n.all), func(p *Pod) bool { return !p.serving() })
	if !n.full() || len(serving) < 2 {
		return nil
	}
	if serving[0].sharesPort(n.newPod) {
		return serving[1] // The older one can hand over to the new pod, so keep it.
	}
	return serving[0]
}

// evictable names the unused old pods of a full node, whose removal makes room for the new pod.
func (n *node) evictable() (names []string) {
	if !n.full() || !n.cordonDrain && !n.all.any((*Pod).serving) {
		return nil
	}
	for _, p := range n.all {
		if p != n.newPod && !p.Terminating && !p.Unschedulable && p.removable() {
			names = append(names, p.Name)
		}
	}
	return names
}

// takingOver reports whether the new pod has been told to serve while another pod still holds the port.
func (n *node) takingOver() bool {
	p := n.newPod
	return p != nil && p.Labels.Role == Serving && p.available() && p.is(Standby)
}

// plan returns the label changes and role requests that bring the node's pods to the roles that they should have.
func (n *node) plan(now time.Time) NodePlan {
	plan := NodePlan{Node: n.Name}
	for _, group := range n.byPort {
		// Change nothing during a handover. It is short, and only at its end is it known which pod has the clients.
		if group.any((*Pod).handingOver) {
			continue
		}
		roles := n.roles(group)
		endpoint := endpoint(group, roles)
		for _, p := range group {
			role, labels := roles[p], p.Labels
			labels.Role, labels.Endpoint = cmp.Or(role, labels.Role), p == endpoint
			if p != n.newPod || !n.crashed() {
				labels.Exits = p.Exits
			}
			request := needsRequest(p, role)
			if role != Serving || p.is(Serving) {
				labels.Retries, labels.RetryAt = 0, 0
			} else if request && p.Report.TakeoverFailed {
				request = labels.retry(now)
			}

			if labels != p.Labels {
				plan.Labels = append(plan.Labels, Relabel{p.Name, labels})
			}
			if request {
				plan.Requests = append(plan.Requests, RoleRequest{p.Name, role})
			}
			if role == Draining {
				n.draining += p.connections()
			}
		}
	}
	plan.Labels = sortLast(plan.Labels, func(r Relabel) bool { return !r.Labels.Endpoint })
	plan.Requests = sortLast(plan.Requests, func(r RoleRequest) bool { return r.Role == Serving })
	return plan
}

// retry reports whether a failed takeover is due another attempt, and if so records it. The waits are 5 s, 10 s and so
// on up to 320 s, since each attempt that ends in doubt can cost a batch of clients a reconnect.
func (l *Labels) retry(now time.Time) bool {
	if now.Unix() < l.RetryAt {
		return false
	}
	l.RetryAt = now.Unix() + 5<<min(max(l.Retries, 0), 6)
	l.Retries++
	return true
}

// roles decides the roles of the pods that share one port: one of them serves, or else all drain. A pod that has never
// been ready gets no role, nor does one that is terminating.
func (n *node) roles(group podGroup) map[*Pod]Role {
	holder := group.holder()
	switch {
	case n.cordonDrain:
		holder = nil
	case slices.Contains(group, n.newPod):
		if n.crashed() && n.servesOutside(group) {
			holder = nil
		} else if n.canMove && (n.hasTurn || n.takingOver()) {
			holder = n.newPod
		}
	case n.shouldDrain(group):
		holder = nil
	}

	roles := map[*Pod]Role{}
	for _, p := range group {
		switch {
		case p.Terminating:
		case holder == nil:
			// Standbys drain too, or they would bind the port when it comes free.
			roles[p] = Draining
		case p.Labels.Role == "" && !p.Ready && !p.draining():
		case p == holder:
			roles[p] = Serving
		case p != n.newPod && cannotHandOver(p, holder):
			roles[p] = Draining
		default:
			roles[p] = Standby
		}
	}
	return roles
}

// shouldDrain reports whether a group of old pods should drain. A drain that has begun continues while the clients have
// another gateway to go to, even one that a third revision has since superseded. Otherwise it is called off.
func (n *node) shouldDrain(group podGroup) bool {
	if n.hasTurn && (n.canMove || slices.Contains(group, n.redundantPod())) {
		return true
	}
	return group.drainBegun() && (n.canMove || n.servesOutside(group))
}

// cannotHandOver reports whether p's clients can reach holder only by reconnecting.
func cannotHandOver(p, holder *Pod) bool {
	if !holder.available() {
		return false
	}
	partialTakeover := p.is(Standby) && p.connections() > 0 // A failed takeover left it with some clients.
	return p.draining() || partialTakeover || holder.Report.Incompatible && p.is(Serving)
}

// endpoint returns the one pod of a group that the Service should select, or nil. They share an address, so any ready
// one will do, and the label moves only to a pod that is ready and not about to drain. If all drain,
// it stays where it is until their last client has gone.
func endpoint(group podGroup, roles map[*Pod]Role) *Pod {
	stays := func(p *Pod) bool { return roles[p] != Draining }
	chosen := group.find(
		func(p *Pod) bool { return stays(p) && p.Ready && roles[p] == Serving },
		func(p *Pod) bool { return stays(p) && p.Ready },
		func(p *Pod) bool { return roles[p] == Serving },
		func(p *Pod) bool { return stays(p) && p.Labels.Endpoint },
		stays,
		func(p *Pod) bool { return p.Labels.Endpoint && group.any((*Pod).mayHaveClients) },
	)
	if chosen == nil && len(group) == 1 && group[0].Terminating && group[0].Labels.Endpoint {
		return group[0] // Kubernetes itself stops using a terminating endpoint, unless there is no other.
	}
	return chosen
}

// needsRequest reports whether the gateway must be sent SetRole for role.
func needsRequest(p *Pod, role Role) bool {
	switch {
	case role == "" || p.Report == nil:
		return false
	case role == Draining && p.connections() > 0:
		return true // The request carries the drain rate, which may have changed.
	case role == Standby && p.is(Standby):
		return p.Labels.Role == Serving // This cancels a takeover that was requested and has not begun.
	default:
		return !p.is(role)
	}
}
