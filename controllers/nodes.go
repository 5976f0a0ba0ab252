package controllers

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// stripNode is a cache transform that drops the fields of a node which the operator does not read.
func stripNode(obj any) (any, error) {
	node, ok := obj.(*corev1.Node)
	if !ok {
		return obj, nil
	}
	slim := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			slim.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status}}
		}
	}
	return slim, nil
}

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// onReadyNode reports whether a pod's node is Ready, or it has none yet.
func (p *pass) onReadyNode(ctx context.Context, pod *corev1.Pod) bool {
	var node corev1.Node
	return pod.Spec.NodeName == "" || p.client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node) == nil && nodeReady(&node)
}

// removalTaints are those with which Cluster Autoscaler and Karpenter, before and since its version 1, mark a node that
// they are about to remove. Neither need cordon it.
var removalTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disruption", "karpenter.sh/disrupted"}

// cordoned reports whether a node is about to be shut down.
func cordoned(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(removalTaints, t.Key) })
}

// conditionTaints are the taints that Kubernetes sets for a node's conditions. They are listed by name and not matched
// by their prefix, node.kubernetes.io/, because users put taints of their own under it.
var conditionTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeNetworkUnavailable,
	corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure,
}

// targets reports whether a DaemonSet with this pod spec belongs on a node. It ignores conditionTaints: DaemonSets
// tolerate most of them and the rest are temporary, so they are no reason to drain the gateway that is there.
func targets(spec *corev1.PodSpec, node *corev1.Node) bool {
	// Affinity that does not parse matches nothing, as in the scheduler.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec}).Match(node)
	_, untolerated := schedulinghelpers.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, spec.Tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !slices.Contains(conditionTaints, t.Key)
	}, true)
	return matches && !untolerated
}
