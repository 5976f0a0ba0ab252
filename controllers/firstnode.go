package controllers

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// annotationFirstNode marks a DaemonSet that is confined to the node on which its revision soaks.
const annotationFirstNode = "holdfast.im/first-node"

// chooseFirstNode returns the node on which a gateway revision is to soak: current for as long as that can take clients.
// It prefers a node that has a gateway to take them from. It returns current too if there is none.
func (f *gatewaySnapshot) chooseFirstNode(c *v1alpha1.IMCluster, current string) (chosen string) {
	wanted := &objects.GatewayDaemonSet(c, objects.Ports{}, false).Spec.Template.Spec
	var withGateway string
	for i := range f.nodes {
		node := &f.nodes[i]
		if !nodeReady(node) || cordoned(node) || !targets(wanted, node) {
			continue
		}
		if node.Name == current {
			return current
		}
		if withGateway == "" && slices.ContainsFunc(f.gateways, func(g *gateway) bool { return g.Spec.NodeName == node.Name && podReady(g.Pod) }) {
			withGateway = node.Name
		}
		chosen = cmp.Or(chosen, node.Name)
	}
	return cmp.Or(withGateway, chosen, current)
}

// confine keeps a DaemonSet to one node. On the pod network its pods would otherwise take new clients on every node.
func confine(ds *appsv1.DaemonSet, node string) {
	metav1.SetMetaDataAnnotation(&ds.ObjectMeta, annotationFirstNode, node)
	ds.Spec.Template.Spec.Affinity = ds.Spec.Template.Spec.Affinity.DeepCopy() // It is shared with the spec.
	requireNode(&ds.Spec.Template.Spec, corev1.NodeSelectorOpIn, node)
}
