package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/rollout"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

// gatewaySnapshot is a snapshot of one IMCluster's gateway DaemonSets and pods, and of the nodes, taken at the start of a pass.
type gatewaySnapshot struct {
	sets     []appsv1.DaemonSet
	nodes    []corev1.Node // by name; shared with the cache, so read only
	gateways []*gateway    // oldest first
	// young means that the current revision has yet to run for minReady.
	young bool
	// progress is that of the pass's plan.
	progress rollout.Progress
}

func (f *gatewaySnapshot) gateway(name string) *gateway {
	return f.gateways[slices.IndexFunc(f.gateways, func(g *gateway) bool { return g.Name == name })]
}

// reconcileGateways takes the next step of the gateway rollout. It also runs once a rollout is done, to correct drift
// and to drain cordoned nodes.
func (p *pass) reconcileGateways(ctx context.Context) error {
	f, err := p.observeGateways(ctx)
	if err != nil {
		return err
	}
	status := &p.next.Gateway
	if trial := status.Trial; soaking(trial) {
		trial.Node = f.chooseFirstNode(p.cluster, trial.Node)
	}
	// Carry on after a failure here: the revisions that already exist still need their roles and their Service.
	applyErr := p.applyRevision(ctx, f.sets, f.nodes)

	p.gateways = f
	f.askStatus(ctx, p.keyring, objects.Revision(p.cluster.Spec.Gateway))
	p.warnings = append(p.warnings, f.unreachableWarnings()...)
	p.probeGateways(ctx, f)
	state := f.state(p.cluster, status.RollbackStatus)
	f.young = f.tooYoung(state.Revision, p.minReady(status.RollbackStatus, state.Revision), state.Now)
	state.Paused = state.Paused || f.young
	plan := rollout.Next(state)
	planErr := p.applyPlan(ctx, f, plan)
	f.progress = plan.Progress

	p.next.Connections = 0
	for _, g := range f.gateways {
		p.next.Connections += int64(g.status.GetConnections())
	}
	status.Serving, status.Nodes = int32(f.progress.Serving), int32(f.progress.Nodes)
	status.NodesDone, status.NodesMoving = int32(f.progress.NodesDone), int32(len(f.progress.Moving))
	status.ConnectionsLeft, status.CertificateExpiry = int64(f.progress.ConnectionsLeft), nil
	if failed(status.Trial) {
		status.NodesDone, status.ConnectionsLeft = 0, p.next.Connections // These are figures of the spec's revision.
	}
	p.draining = int64(f.progress.ConnectionsDraining)
	certificateErr := p.reconcileCertificate(ctx, f, f.progress.Serving == 0 || len(f.progress.Waiting) > 0)
	rolloutErr := f.explain(p.cluster, status.Trial)
	p.gatewaysDone = f.progress.Done && rolloutErr == nil
	return errors.Join(applyErr, planErr, certificateErr, rolloutErr)
}

func (p *pass) observeGateways(ctx context.Context) (*gatewaySnapshot, error) {
	sets, err := p.daemonSets(ctx)
	if err != nil {
		return nil, err
	}
	var nodes corev1.NodeList
	if err := p.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	slices.SortFunc(nodes.Items, func(a, b corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	pods, err := p.pods(ctx, objects.Gateway)
	if err != nil {
		return nil, err
	}
	f := &gatewaySnapshot{sets: sets, nodes: nodes.Items}
	for i := range pods {
		f.gateways = append(f.gateways, &gateway{Pod: &pods[i]})
	}
	return f, nil
}

// askStatus asks the running gateways for their status, most urgent first in case time runs out: nodes whose clients are
// moving, then nodes that have yet to move, then the rest. On a node that is not Ready it asks only superseded
// gateways, so that one which still has clients is not deleted.
func (f *gatewaySnapshot) askStatus(ctx context.Context, keys *clusterkey.Keyring, revision string) {
	const moving, hasWork, notReady = -2, -1, 1 // and 0 for a node that is done
	urgency := map[string]int{}
	for _, g := range f.gateways {
		switch node, role := g.Spec.NodeName, labelsOf(g).Role; {
		case revisionOf(g) == revision && role != rollout.Draining:
		case role == rollout.Serving:
			urgency[node] = min(urgency[node], hasWork)
		default:
			urgency[node] = moving
		}
	}
	for i := range f.nodes {
		if !nodeReady(&f.nodes[i]) {
			urgency[f.nodes[i].Name] = notReady
		}
	}
	asked := slices.DeleteFunc(slices.Clone(f.gateways), func(g *gateway) bool {
		return !g.running() || urgency[g.Spec.NodeName] == notReady && (revisionOf(g) == revision || f.terminating(g))
	})
	slices.SortStableFunc(asked, func(a, b *gateway) int {
		return cmp.Or(cmp.Compare(urgency[a.Spec.NodeName], urgency[b.Spec.NodeName]), cmp.Compare(a.Spec.NodeName, b.Spec.NodeName))
	})

	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	inParallel(asked, func(_ int, g *gateway) {
		if g.askStatus(ctx, keys); urgency[g.Spec.NodeName] == notReady {
			g.err = nil // Silence on a node that is not Ready is not worth reporting.
		}
	})
}

func (f *gatewaySnapshot) close() {
	if f == nil {
		return
	}
	for _, g := range f.gateways {
		if g.conn != nil {
			g.conn.Close()
		}
	}
}

// state converts the snapshot to the input of [rollout.Next].
func (f *gatewaySnapshot) state(c *v1alpha1.IMCluster, status v1alpha1.RollbackStatus) rollout.State {
	spec := c.Spec.Gateway
	s := rollout.State{
		Revision: objects.Revision(spec),
		Port:     spec.Port,
		Paused:   spec.Rollout.Paused,
		Now:      time.Now(),
	}
	if soaking(status.Trial) {
		s.Only, s.Keep = status.Trial.Node, status.LastGoodRevision
	}
	for i := range f.sets {
		if revision := revisionOf(&f.sets[i]); revision != s.Revision {
			s.Superseded = append(s.Superseded, revision)
		}
	}

	pods := map[string][]rollout.Pod{}
	for _, g := range f.gateways {
		node := nodeOf(g.Pod)
		_, noRoom := unschedulable(g.Pod)
		exits, _ := exitsOf(g.Pod, objects.Gateway)
		report := g.report()
		if report != nil && report.TakeoverFailed && failed(status.Trial) && labelsOf(g).Retries >= takeoversBeforeDrain {
			report.Incompatible = true
		}
		pods[node] = append(pods[node], rollout.Pod{
			Name:          g.Name,
			Revision:      revisionOf(g),
			Host:          g.Spec.HostNetwork,
			Port:          objects.PortsOf(&g.ObjectMeta).Client,
			Running:       g.running(),
			Ready:         podReady(g.Pod) || g.Spec.HostNetwork && gated(g.Pod), // There the target is the node, not the pod.
			Gated:         gated(g.Pod),
			Terminating:   f.terminating(g),
			Unschedulable: noRoom,
			Exits:         exits,
			Labels:        labelsOf(g),
			Report:        report,
		})
	}
	wanted := &objects.GatewayDaemonSet(c, objects.Ports{}, false).Spec.Template.Spec
	for i := range f.nodes {
		node := &f.nodes[i]
		s.Nodes = append(s.Nodes, rollout.Node{
			Name:     node.Name,
			Ready:    nodeReady(node),
			Cordoned: cordoned(node),
			Targeted: targets(wanted, node),
			Pods:     pods[node.Name],
		})
	}
	nodes := len(filter(s.Nodes, func(n rollout.Node) bool { return n.Targeted }))
	s.MaxNodes = int(cmp.Or(spec.Rollout.MaxNodes, max((spec.Rollout.MaxNodesPercent*int32(nodes)+99)/100, 1)))
	return s
}

// tooYoung reports whether a revision runs, but on no node for minReady yet.
func (f *gatewaySnapshot) tooYoung(revision string, minReady time.Duration, now time.Time) bool {
	started := filter(f.gateways, func(g *gateway) bool { return revisionOf(g) == revision && g.running() })
	return minReady > 0 && len(started) > 0 && !slices.ContainsFunc(started, func(g *gateway) bool { return runTime(g.Pod, objects.Gateway, now) >= minReady })
}

// takeoversBeforeDrain is how often a takeover from a bad revision is repeated, before that is drained instead.
const takeoversBeforeDrain = 2

// terminating reports whether a pod is being deleted, or soon will be because its DaemonSet has been. No clients must
// be moved to such a pod.
func (f *gatewaySnapshot) terminating(g *gateway) bool {
	owner := metav1.GetControllerOfNoCopy(g)
	return !g.DeletionTimestamp.IsZero() ||
		owner != nil && !slices.ContainsFunc(f.sets, func(ds appsv1.DaemonSet) bool { return ds.UID == owner.UID })
}

// applyPlan updates the gateways' Service, and then moves clients as the plan says.
func (p *pass) applyPlan(ctx context.Context, f *gatewaySnapshot, plan rollout.Plan) error {
	service := objects.GatewayService(p.cluster, plan.Port)
	applyErr := p.apply(ctx, service)
	if applyErr != nil {
		// Go on only if the existing Service has the wanted selector. Otherwise drained clients could not reconnect.
		var live corev1.Service
		err := p.client.Get(ctx, client.ObjectKeyFromObject(service), &live)
		if err != nil || !maps.Equal(live.Spec.Selector, service.Spec.Selector) {
			return applyErr
		}
	}
	return errors.Join(applyErr, p.moveClients(ctx, f, plan))
}

func (p *pass) moveClients(ctx context.Context, f *gatewaySnapshot, plan rollout.Plan) error {
	errs := make([]error, len(plan.Nodes))
	inParallel(plan.Nodes, func(i int, node rollout.NodePlan) { errs[i] = p.changeNode(ctx, f, node) })
	if err := errors.Join(errs...); err != nil {
		return err
	}

	for _, pod := range plan.Evict {
		if err := p.evict(ctx, f, f.gateway(pod)); err != nil {
			return err
		}
	}
	for i := range f.sets {
		if ds := &f.sets[i]; slices.Contains(plan.Delete, revisionOf(ds)) {
			if err := p.remove(ctx, &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: ds.Namespace, Name: ds.Name}}); err != nil {
				return err
			}
			p.event(ds, corev1.EventTypeNormal, "RevisionDeleted", "Deleted gateway revision %s, which has no clients", revisionOf(ds))
		}
	}
	return nil
}

func (p *pass) changeNode(ctx context.Context, f *gatewaySnapshot, plan rollout.NodePlan) error {
	for _, change := range plan.Labels {
		g := f.gateway(change.Pod)
		if err := p.patchPod(ctx, g.Pod, "label", func(pod *corev1.Pod) { setLabels(pod, change.Labels) }); err != nil {
			return err
		}
		p.recordRoleEvent(g, change.Labels.Role)
	}
	for _, request := range plan.Requests {
		if err := f.gateway(request.Pod).setRole(ctx, request.Role, p.cluster.Spec.Gateway.Rollout); err != nil {
			return err
		}
	}
	return nil
}

// recordRoleEvent records an event if a gateway's new role starts or cancels a drain, or starts a handover.
func (p *pass) recordRoleEvent(g *gateway, role rollout.Role) {
	report := cmp.Or(g.report(), &rollout.Report{})
	where := fmt.Sprintf("Gateway %s of revision %s on node %s", g.Name, revisionOf(g), nodeOf(g.Pod))
	switch was := labelsOf(g).Role; {
	case role == was:
	case role == rollout.Draining:
		p.event(g.Pod, corev1.EventTypeNormal, "Draining", "%s drains %d connections", where, report.Connections)
	case was == rollout.Draining:
		p.event(g.Pod, corev1.EventTypeNormal, "DrainCalledOff", "%s no longer drains", where)
	case role == rollout.Serving && report.Role == rollout.Standby:
		p.event(g.Pod, corev1.EventTypeNormal, "HandingOver", "%s takes over the node's connections", where)
	}
}
