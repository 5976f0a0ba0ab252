package controllers

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// allGateways selects the gateways of all IMClusters.
var allGateways = client.MatchingLabels{objects.LabelManagedBy: objects.Manager, v1alpha1.LabelComponent: objects.Gateway}

func revisionOf(obj metav1.Object) string {
	return obj.GetLabels()[v1alpha1.LabelRevision]
}

func portsOf(ds *appsv1.DaemonSet) objects.Ports {
	return objects.PortsOf(&ds.Spec.Template.ObjectMeta)
}

// daemonSets returns the cluster's revisions, oldest first.
func (p *pass) daemonSets(ctx context.Context) ([]appsv1.DaemonSet, error) {
	var list appsv1.DaemonSetList
	if err := p.list(ctx, &list, objects.Gateway); err != nil {
		return nil, fmt.Errorf("list DaemonSets: %w", err)
	}
	sets := slices.DeleteFunc(list.Items, func(ds appsv1.DaemonSet) bool { return p.checkOwner(&ds, "") != nil })
	slices.SortFunc(sets, func(a, b appsv1.DaemonSet) int { return compareAge(&a, &b) })
	return sets, nil
}

// applyRevision creates or repairs the DaemonSet that the spec asks for.
func (p *pass) applyRevision(ctx context.Context, sets []appsv1.DaemonSet, nodes []corev1.Node) error {
	spec := p.cluster.Spec.Gateway
	revision := objects.Revision(spec)
	current := slices.IndexFunc(sets, func(ds appsv1.DaemonSet) bool { return revisionOf(&ds) == revision })
	older := sets
	if current >= 0 {
		older = filter(sets, func(ds appsv1.DaemonSet) bool { // One from the same second may be.
			return revisionOf(&ds) != revision && !sets[current].CreationTimestamp.Before(&ds.CreationTimestamp)
		})
		if err := p.undoEvictions(ctx, &sets[current]); err != nil {
			return err
		}
	} else if spec.Rollout.Paused && len(sets) > 0 {
		return nil
	}

	ports, _ := objects.ChoosePorts(spec, nil)
	endpoint := true
	if spec.Network == v1alpha1.NetworkHost {
		// Host-network pods on one port share an address, so kube-proxy sees them as one endpoint. A new pod must not
		// join the Service by itself: while unready, it would hide the old pod that serves.
		endpoint = !slices.ContainsFunc(older, func(ds appsv1.DaemonSet) bool {
			return ds.Spec.Template.Spec.HostNetwork && portsOf(&ds).Client == spec.Port
		})
		if current >= 0 && hasInternalPorts(&sets[current]) {
			ports.Push, ports.Admin = portsOf(&sets[current]).Push, portsOf(&sets[current]).Admin
		} else {
			p.hostPorts.Lock()
			defer p.hostPorts.Unlock()
			var err error
			if ports, err = p.claimHostPorts(ctx, nodes); err != nil {
				return err
			}
		}
	}

	ds := objects.GatewayDaemonSet(p.cluster, ports, endpoint)
	// A DaemonSet that has pods on other nodes already is not confined, since Kubernetes would delete those.
	if trial := p.next.Gateway.Trial; soaking(trial) && (current < 0 || metav1.HasAnnotation(sets[current].ObjectMeta, annotationFirstNode)) {
		if trial.Node == "" {
			return nil
		}
		confine(ds, trial.Node)
	}
	if err := p.apply(ctx, ds); err != nil {
		return err
	}
	if current < 0 {
		p.event(ds, corev1.EventTypeNormal, "RevisionCreated", "Created gateway revision %s with image %s", revision, spec.Image)
	}
	return nil
}

func hasInternalPorts(ds *appsv1.DaemonSet) bool {
	return portsOf(ds).Push != 0 && portsOf(ds).Admin != 0
}

// claimHostPorts finds ports for a new revision on the host network. It refuses a client port that another IMCluster
// uses on one of the same nodes, because our standby gateway would bind it as soon as the other's gateway restarted.
func (p *pass) claimHostPorts(ctx context.Context, nodes []corev1.Node) (objects.Ports, error) {
	// The cache may not yet have a DaemonSet that the last pass created.
	var sets appsv1.DaemonSetList
	if err := p.apiReader.List(ctx, &sets, allGateways); err != nil {
		return objects.Ports{}, fmt.Errorf("list DaemonSets: %w", err)
	}
	var pods corev1.PodList
	if err := p.client.List(ctx, &pods, allGateways, client.UnsafeDisableDeepCopy); err != nil {
		return objects.Ports{}, fmt.Errorf("list gateways: %w", err)
	}

	spec := p.cluster.Spec.Gateway
	ours := objects.GatewayDaemonSet(p.cluster, objects.Ports{}, false)
	var taken []objects.Ports
	for i := range sets.Items {
		ds := &sets.Items[i]
		if !ds.Spec.Template.Spec.HostNetwork {
			continue
		}
		if client.ObjectKeyFromObject(ds) == client.ObjectKeyFromObject(ours) && hasInternalPorts(ds) {
			return portsOf(ds), nil
		}
		taken = append(taken, portsOf(ds))

		owner := ds.Labels[v1alpha1.LabelInstance]
		if ds.Namespace == p.cluster.Namespace && owner == p.cluster.Name || portsOf(ds).Client != spec.Port {
			continue
		}
		for j := range nodes {
			if targets(&ds.Spec.Template.Spec, &nodes[j]) && targets(&ours.Spec.Template.Spec, &nodes[j]) {
				return objects.Ports{}, stalled(reasonHostPortConflict,
					"IMCluster %s/%s has port %d on node %s: set another spec.gateway.port, or select other nodes",
					ds.Namespace, owner, spec.Port, nodes[j].Name)
			}
		}
	}
	// Pods keep their ports for a while after their DaemonSet has gone.
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.Spec.HostNetwork {
			taken = append(taken, objects.PortsOf(&pod.ObjectMeta))
		}
	}

	ports, ok := objects.ChoosePorts(spec, taken)
	if !ok {
		return ports, stalled(reasonHostPortConflict, "No ports are free from %d: set another spec.gateway.internalPortBase", spec.InternalPortBase)
	}
	return ports, nil
}
