package controllers

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/rollout"
)

const minReadyAdvice = "the new pods must first run for spec.gateway.rollout.minReady"

// explain says what keeps the gateways from being rolled out, or their first node if the revision soaks, or returns nil.
func (f *gatewaySnapshot) explain(c *v1alpha1.IMCluster, trial *v1alpha1.Trial) error {
	spec, progress := c.Spec.Gateway, f.progress
	revision := objects.Revision(spec)
	var current []corev1.Pod
	for _, g := range filter(f.gateways, func(g *gateway) bool { return revisionOf(g) == revision && !f.terminating(g) }) {
		current = append(current, *g.Pod)
	}
	if pod := crashLooping(current, objects.Gateway, time.Now()); pod != nil {
		return stalled(reasonGatewayCrashed, "Gateway revision %s keeps crashing: pod %s %s. %s",
			revision, pod.Name, describeExit(lastCrash(pod, objects.Gateway)), crashAdvice)
	}
	if progress.Done {
		return nil
	}
	summary := fmt.Sprintf("Gateway revision %s is done on %d of %d nodes", revision, progress.NodesDone, progress.Nodes)
	superseded := slices.ContainsFunc(f.gateways, func(g *gateway) bool { return revisionOf(g) != revision && !f.terminating(g) })
	if superseded {
		summary += fmt.Sprintf(", with %d connections left to move", progress.ConnectionsLeft)
	}
	if len(progress.Crashed) > 0 {
		return stalled(reasonGatewayCrashed, "%s: pod %s crashed after it was ready, so no more nodes move. %s, or delete the pod to try again",
			summary, progress.Crashed[0], crashAdvice)
	}
	if superseded && spec.Rollout.Paused {
		return paused(summary)
	}
	for _, g := range f.gateways {
		if revisionOf(g) == revision && g.status.GetObstacle() == state.Obstacle_OBSTACLE_PORT_CONFLICT {
			return stalled(reasonHostPortConflict, "Another program has port %d on node %s: stop it, or set another spec.gateway.port",
				spec.Port, nodeOf(g.Pod))
		}
	}
	if soaking(trial) && progress.NodesDone > 0 && len(progress.Moving)+len(progress.Waiting) == 0 {
		return nil
	}
	return waiting(reasonGatewaysNotReady, "%s: %s", summary, f.waitReason(c, progress))
}

// unreachableWarnings names the first gateway that is Ready in Kubernetes but does not answer the operator.
func (f *gatewaySnapshot) unreachableWarnings() []string {
	for _, g := range f.gateways {
		if g.err != nil && podReady(g.Pod) && !f.terminating(g) {
			return []string{fmt.Sprintf("the operator cannot reach gateway %s on port %d, so it can neither count nor move its clients",
				g.Name, objects.PortsOf(&g.ObjectMeta).Push)}
		}
	}
	return nil
}

// waitReason describes the first thing that the rollout is waiting for.
func (f *gatewaySnapshot) waitReason(c *v1alpha1.IMCluster, progress rollout.Progress) string {
	revision := objects.Revision(c.Spec.Gateway)
	for _, g := range f.gateways {
		switch {
		case f.terminating(g):
		case g.status.GetObstacle() == state.Obstacle_OBSTACLE_HANDOVER_FAILED:
			return fmt.Sprintf("pod %s could not take over, and the old gateway carries on (%s)", g.Name, g.status.GetDetail())
		case g.err != nil && (podReady(g.Pod) || revisionOf(g) != revision):
			return fmt.Sprintf("the operator cannot reach pod %s on port %d (%s): check network policies, firewalls and the cluster key",
				g.Name, objects.PortsOf(&g.ObjectMeta).Push, status.Code(g.err))
		}
	}

	switch {
	case len(progress.Moving) > 0:
		return "moving clients on " + strings.Join(progress.Moving[:min(len(progress.Moving), 5)], ", ")
	case len(progress.Waiting) > 0:
		return f.nodeWaitReason(c, progress.Waiting[0])
	case progress.Targeted == 0:
		return "it serves on no node that can take clients: check spec.gateway's nodeSelector, affinity and tolerations, and cordons"
	case progress.NodesDone < progress.Nodes && f.young:
		return minReadyAdvice
	case progress.NodesDone < progress.Nodes:
		return "waiting for the next node's turn"
	default:
		return "waiting for old pods to exit and new ones to join the Service"
	}
}

// nodeWaitReason says why the current revision has no ready pod on a node.
func (f *gatewaySnapshot) nodeWaitReason(c *v1alpha1.IMCluster, node string) string {
	revision := objects.Revision(c.Spec.Gateway)
	i := slices.IndexFunc(f.gateways, func(g *gateway) bool {
		return revisionOf(g) == revision && nodeOf(g.Pod) == node && !f.terminating(g)
	})
	if i < 0 {
		why := fmt.Sprintf("node %s has no pod yet; if this lasts, see the events of DaemonSet %s", node, objects.Name(c, objects.Gateway+"-"+revision))
		if c.Spec.Gateway.Network == v1alpha1.NetworkHost {
			why += " (the Host network needs a namespace at the privileged Pod Security level)"
		}
		return why
	}

	g := f.gateways[i]
	if _, full := unschedulable(g.Pod); full {
		return fmt.Sprintf("%s: make room on node %s, lower spec.gateway.resources, or cordon the node to drain its old gateway", diagnose(g.Pod), node)
	}
	if detail := g.status.GetDetail(); detail != "" {
		return fmt.Sprintf("pod %s is not ready (%s)", g.Name, detail)
	}
	return diagnose(g.Pod)
}
