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
	all      socket // every pod, for searching
	sockets  []socket
	// successor is the node's pod of the current revision, if it has one.
	successor *Pod
	// onTrial means that there is an earlier revision to fall back on.
	onTrial bool

	evacuate bool // it is cordoned, and it is its turn to drain
	canMove  bool // the current revision is able to take its clients
	admitted bool // and it is this node's turn
	draining int  // clients of the pods that are to drain
}

func newNode(observed Node, s State) *node {
	n := &node{Node: observed, revision: s.Revision, sockets: sockets(observed.Pods), onTrial: len(s.Superseded) > 0}
	n.all = slices.Concat(n.sockets...)
	n.successor = n.all.find(func(p *Pod) bool { return p.Revision == s.Revision })
	n.Targeted = n.Targeted || n.successor != nil
	return n
}

// hasWork reports whether a superseded pod has yet to be told to give way.
func (n *node) hasWork() bool {
	return n.all.any(func(p *Pod) bool { return p != n.successor && !p.spent() && !p.draining() })
}

// vacated reports whether superseded pods have no part left to play here.
func (n *node) vacated() bool {
	return !slices.ContainsFunc(n.all, func(p *Pod) bool { return p.Revision != n.revision && !p.spent() })
}

// busy reports whether the node counts against MaxNodes. A takeover that fails
// keeps its place, so a revision that cannot take over is not tried everywhere.
func (n *node) busy() bool {
	return n.takingOver() || n.moving()
}

// moving reports whether clients are being drained or handed over.
func (n *node) moving() bool {
	return n.all.any(func(p *Pod) bool { return p.handingOver() || p.draining() && !p.spent() })
}

// crashed reports whether the successor has been ready in this rollout and has
// exited since, as one does that is fine while idle and too small for clients.
func (n *node) crashed() bool {
	p := n.successor
	return n.onTrial && p != nil && p.Labels.Role != "" && p.Exits > p.Labels.Exits
}

// servesBeside reports whether a gateway that can be relied on serves outside s.
func (n *node) servesBeside(s socket) bool {
	return n.all.any(func(p *Pod) bool {
		return p.presumedServing() && !slices.Contains(s, p) && (p != n.successor || !n.crashed())
	})
}

func (n *node) full() bool {
	return n.successor != nil && n.successor.Unschedulable
}

// surplus returns the older of two gateways that both serve on a full node, or
// nil. Draining it into the other makes room for the successor.
func (n *node) surplus() *Pod {
	serving := slices.DeleteFunc(slices.Clone(n.all), func(p *Pod) bool { return !p.serving() })
	if !n.full() || len(serving) < 2 {
		return nil
	}
	if serving[0].sharesPort(n.successor) {
		return serving[1] // The older one can hand over instead.
	}
	return serving[0]
}

// inTheWay names the pods that only take up room which the successor lacks.
func (n *node) inTheWay() (names []string) {
	if !n.full() || !n.evacuate && !n.all.any((*Pod).serving) {
		return nil
	}
	for _, p := range n.all {
		if p != n.successor && !p.Terminating && !p.Unschedulable && p.spent() {
			names = append(names, p.Name)
		}
	}
	return names
}

// takingOver reports whether the successor has been told to take a port that
// another pod holds.
func (n *node) takingOver() bool {
	p := n.successor
	return p != nil && p.Labels.Role == Serving && p.available() && p.is(Standby)
}

func (n *node) plan(now time.Time) NodePlan {
	plan := NodePlan{Node: n.Name}
	for _, s := range n.sockets {
		// A handover is short, and only at its end is it known who has the clients.
		if s.any((*Pod).handingOver) {
			continue
		}
		roles := n.roles(s)
		endpoint := endpoint(s, roles)
		for _, p := range s {
			role, labels := roles[p], p.Labels
			labels.Role, labels.Endpoint = cmp.Or(role, labels.Role), p == endpoint
			if p != n.successor || !n.crashed() {
				labels.Exits = p.Exits
			}
			order := needsOrder(p, role)
			if role != Serving || p.is(Serving) {
				labels.Retries, labels.RetryAt = 0, 0
			} else if order && p.Report.TakeoverFailed {
				order = labels.retry(now)
			}

			if labels != p.Labels {
				plan.Labels = append(plan.Labels, Relabel{p.Name, labels})
			}
			if order {
				plan.Orders = append(plan.Orders, Order{p.Name, role})
			}
			if role == Draining {
				n.draining += p.connections()
			}
		}
	}
	last(plan.Labels, func(r Relabel) bool { return !r.Labels.Endpoint })
	last(plan.Orders, func(o Order) bool { return o.Role == Serving })
	return plan
}

// retry reports whether a failed takeover is due another attempt, and if so
// records it. The waits are 5 s, 10 s and so on up to 320 s, since each attempt
// that ends in doubt can cost a batch of clients a reconnect.
func (l *Labels) retry(now time.Time) bool {
	if now.Unix() < l.RetryAt {
		return false
	}
	l.RetryAt = now.Unix() + 5<<min(max(l.Retries, 0), 6)
	l.Retries++
	return true
}

// roles decides what the pods of one socket should be. A pod that has never
// been ready gets no role, nor does one that is terminating.
func (n *node) roles(s socket) map[*Pod]Role {
	holder := s.holder()
	switch {
	case n.evacuate:
		holder = nil
	case slices.Contains(s, n.successor):
		if n.crashed() && n.servesBeside(s) {
			holder = nil
		} else if n.canMove && (n.admitted || n.takingOver()) {
			holder = n.successor
		}
	case n.retires(s):
		holder = nil
	}

	roles := map[*Pod]Role{}
	for _, p := range s {
		switch {
		case p.Terminating:
		case holder == nil:
			// Standbys too, or they would bind the port when it comes free.
			roles[p] = Draining
		case p.Labels.Role == "" && !p.Ready && !p.draining():
		case p == holder:
			roles[p] = Serving
		case p != n.successor && cannotHandOver(p, holder):
			roles[p] = Draining
		default:
			roles[p] = Standby
		}
	}
	return roles
}

// retires reports whether a socket without the successor should be drained. A
// drain goes on for as long as there is somewhere better to be, also when a
// third revision has made that place a superseded one, and is called off otherwise.
func (n *node) retires(s socket) bool {
	if n.admitted && (n.canMove || slices.Contains(s, n.surplus())) {
		return true
	}
	return s.retiring() && (n.canMove || n.servesBeside(s))
}

// cannotHandOver reports whether p's clients can reach holder only by reconnecting.
func cannotHandOver(p, holder *Pod) bool {
	if !holder.available() {
		return false
	}
	brokenOff := p.is(Standby) && p.connections() > 0 // it took over only some
	return p.draining() || brokenOff || holder.Report.Incompatible && p.is(Serving)
}

// endpoint returns the one pod of a socket that the Service should select, or
// nil. Any ready one will do, as they share an address, so the label moves only
// to a pod that is ready and will stay.
func endpoint(s socket, roles map[*Pod]Role) *Pod {
	stays := func(p *Pod) bool { return roles[p] != Draining }
	chosen := s.find(
		func(p *Pod) bool { return stays(p) && p.Ready && roles[p] == Serving },
		func(p *Pod) bool { return stays(p) && p.Ready },
		func(p *Pod) bool { return roles[p] == Serving },
		func(p *Pod) bool { return stays(p) && p.Labels.Endpoint },
		stays,
	)
	if chosen == nil && len(s) == 1 && s[0].Terminating && s[0].Labels.Endpoint {
		return s[0] // Kubernetes takes it out, and falls back on it if there is no other.
	}
	return chosen
}

// needsOrder reports whether the gateway has to hear of its role.
func needsOrder(p *Pod, role Role) bool {
	switch {
	case role == "" || p.Report == nil:
		return false
	case role == Draining && p.connections() > 0:
		return true // The order carries the rate, which may have changed.
	case role == Standby && p.is(Standby):
		return p.Labels.Role == Serving // Drop a takeover that has not begun.
	default:
		return !p.is(role)
	}
}
