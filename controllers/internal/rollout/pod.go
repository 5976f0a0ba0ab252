package rollout

import "slices"

// is reports whether the gateway says that it is in role.
func (p *Pod) is(role Role) bool {
	return p.Report != nil && p.Report.Role == role
}

// draining reports whether either the pod's label or the gateway says so. The label counts because the request may not
// have arrived yet, and the gateway's answer because our cached labels may lag.
func (p *Pod) draining() bool {
	return p.Labels.Role == Draining || p.is(Draining)
}

// available reports whether both Kubernetes and the gateway say that it can take clients. Either alone is not enough:
// readiness lags a crash, and a pod gets no traffic before Kubernetes has seen it ready.
func (p *Pod) available() bool {
	return p.Ready && !p.Terminating && p.Report != nil && p.Report.Ready && !p.draining()
}

// serving reports whether the gateway takes new connections now.
func (p *Pod) serving() bool {
	return p.available() && p.is(Serving)
}

// presumedServing reports whether the gateway serves, or is ready and labelled as serving but did not answer. That is
// not enough to begin a drain, but it keeps one lost answer from calling a drain off.
func (p *Pod) presumedServing() bool {
	return p.serving() || p.Report == nil && p.Ready && p.Labels.Role == Serving
}

// unresponsive reports whether the gateway runs and has not answered.
func (p *Pod) unresponsive() bool {
	return p.Running && p.Report == nil
}

func (p *Pod) handingOver() bool {
	return p.Report != nil && p.Report.HandingOver
}

func (p *Pod) connections() int {
	if p.Report == nil {
		return 0
	}
	return p.Report.Connections
}

// mayHaveClients reports whether the gateway has clients, or cannot be known to have none.
func (p *Pod) mayHaveClients() bool {
	return p.unresponsive() || p.connections() > 0 || p.handingOver()
}

// removable reports whether the pod is unused: it has no clients, takes no new ones and is not about to take over.
func (p *Pod) removable() bool {
	takesClients := p.is(Serving) && p.Report.Ready
	mayTakeOver := p.is(Standby) && p.Report.Ready && p.Labels.Role == Serving
	return !p.mayHaveClients() && !takesClients && !mayTakeOver
}

// sharesPort reports whether two pods of one node compete for the same host port.
func (p *Pod) sharesPort(q *Pod) bool {
	return p.Host && q.Host && p.Port == q.Port
}

// A podGroup is a list of one node's pods: those that share a port, or all of them.
type podGroup []*Pod

// groupByPort groups the pods that could hold the same listener: each pod on the pod network by itself, and
// host-network pods by port. Clients are handed over within a group, and drained between groups.
func groupByPort(pods []Pod) []podGroup {
	var all []podGroup
	for i := range pods {
		p := &pods[i]
		shared := slices.IndexFunc(all, func(group podGroup) bool { return p.sharesPort(group[0]) })
		if shared < 0 {
			all = append(all, podGroup{p})
		} else {
			all[shared] = append(all[shared], p)
		}
	}
	return all
}

// find tries the tests in order, and returns the newest pod that passes one, or nil. It skips terminating pods.
func (group podGroup) find(tests ...func(*Pod) bool) *Pod {
	for _, test := range tests {
		for _, p := range slices.Backward(group) {
			if !p.Terminating && test(p) {
				return p
			}
		}
	}
	return nil
}

func (group podGroup) any(test func(*Pod) bool) bool {
	return group.find(test) != nil
}

// drainBegun reports whether a pod of the group drains and none has been told to serve.
func (group podGroup) drainBegun() bool {
	return group.any((*Pod).draining) && !group.any(func(p *Pod) bool { return p.Labels.Role == Serving })
}

// holder returns the pod that has the group's port, or is best placed to get it. What gateways report counts for more
// than their labels, since a standby binds a port that comes free without being told to.
func (group podGroup) holder() *Pod {
	return group.find(
		func(p *Pod) bool { return p.is(Serving) && p.Labels.Role == Serving },
		func(p *Pod) bool { return p.is(Serving) },
		func(p *Pod) bool { return p.Labels.Role == Serving && p.Running },
		func(p *Pod) bool { return p.connections() > 0 },
		(*Pod).available,
		func(p *Pod) bool { return p.Labels.Role == Serving },
		(*Pod).draining,
		func(*Pod) bool { return true },
	)
}
