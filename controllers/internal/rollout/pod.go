package rollout

import "slices"

// is reports whether the gateway says that it is in role.
func (p *Pod) is(role Role) bool {
	return p.Report != nil && p.Report.Role == role
}

// draining counts a drain that is only recorded, as the order may not have
// arrived, and one that is only reported, as our view of labels may lag.
func (p *Pod) draining() bool {
	return p.Labels.Role == Draining || p.is(Draining)
}

// available reports whether both Kubernetes and the gateway say that it can
// take clients. Either alone is not enough: readiness lags a crash, and a pod
// gets no traffic before Kubernetes has seen it ready.
func (p *Pod) available() bool {
	return p.Ready && !p.Terminating && p.Report != nil && p.Report.Ready && !p.draining()
}

// serving reports whether the gateway takes new connections now.
func (p *Pod) serving() bool {
	return p.available() && p.is(Serving)
}

// presumedServing is serving, or else was when it last answered. That is too
// little to begin a drain on, but one lost answer should not call a drain off.
func (p *Pod) presumedServing() bool {
	return p.serving() || p.Report == nil && p.Ready && p.Labels.Role == Serving
}

// silent reports whether the gateway runs and has not answered.
func (p *Pod) silent() bool {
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

// mayHaveClients gives a silent gateway the benefit of the doubt.
func (p *Pod) mayHaveClients() bool {
	return p.silent() || p.connections() > 0 || p.handingOver()
}

// spent reports whether deleting the pod would go unnoticed.
func (p *Pod) spent() bool {
	takesClients := p.is(Serving) && p.Report.Ready
	mayTakeOver := p.is(Standby) && p.Report.Ready && p.Labels.Role == Serving
	return !p.mayHaveClients() && !takesClients && !mayTakeOver
}

// sharesPort is for two pods of one node.
func (p *Pod) sharesPort(q *Pod) bool {
	return p.Host && q.Host && p.Port == q.Port
}

// A socket is one listening port, and the pods that could hold it: one pod on
// the pod network, or all of a node's host-network pods with the same port.
// Clients are handed over within a socket, and drained between sockets.
type socket []*Pod

func sockets(pods []Pod) []socket {
	var all []socket
	for i := range pods {
		p := &pods[i]
		shared := slices.IndexFunc(all, func(s socket) bool { return p.sharesPort(s[0]) })
		if shared < 0 {
			all = append(all, socket{p})
		} else {
			all[shared] = append(all[shared], p)
		}
	}
	return all
}

// find returns the newest pod that is not terminating and passes the first test
// that any such pod passes, or nil.
func (s socket) find(tests ...func(*Pod) bool) *Pod {
	for _, test := range tests {
		for _, p := range slices.Backward(s) {
			if !p.Terminating && test(p) {
				return p
			}
		}
	}
	return nil
}

func (s socket) any(test func(*Pod) bool) bool {
	return s.find(test) != nil
}

// retiring reports whether a drain has begun that leaves nobody serving.
func (s socket) retiring() bool {
	return s.any((*Pod).draining) && !s.any(func(p *Pod) bool { return p.Labels.Role == Serving })
}

// holder returns the pod that has the port, or is best placed to get it. What
// gateways report outranks what they were told, since a standby binds a port
// that comes free without asking.
func (s socket) holder() *Pod {
	return s.find(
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
