package controllers

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// annotationEvicted marks a DaemonSet whose affinity evict has narrowed.
const annotationEvicted = "holdfast.im/evicted"

// evict removes a superseded gateway from its node, to make room for the new one. The DaemonSet would replace a deleted
// pod, so evict excludes the node in the DaemonSet's affinity instead, and Kubernetes then deletes the pod.
func (p *pass) evict(ctx context.Context, f *gatewaySnapshot, g *gateway) error {
	i := slices.IndexFunc(f.sets, func(ds appsv1.DaemonSet) bool { return revisionOf(&ds) == revisionOf(g) })
	node := nodeOf(g.Pod)
	if i < 0 {
		return nil
	}
	ds := &f.sets[i]
	before := ds.DeepCopy()
	if !requireNode(&ds.Spec.Template.Spec, corev1.NodeSelectorOpNotIn, node) {
		return nil
	}
	metav1.SetMetaDataAnnotation(&ds.ObjectMeta, annotationEvicted, "true")
	if err := p.patch(ctx, before, ds); err != nil {
		return err
	}
	p.event(g.Pod, corev1.EventTypeNormal, "MakingRoom", "Removed gateway %s, which has no clients, to make room on node %s", g.Name, node)
	return nil
}

// undoEvictions restores the affinity that evict has narrowed, when the spec is reverted to that revision.
func (p *pass) undoEvictions(ctx context.Context, ds *appsv1.DaemonSet) error {
	if !metav1.HasAnnotation(ds.ObjectMeta, annotationEvicted) {
		return nil
	}
	before := ds.DeepCopy()
	delete(ds.Annotations, annotationEvicted)
	ds.Spec.Template.Spec.Affinity = p.cluster.Spec.Gateway.Affinity.DeepCopy()
	return p.patch(ctx, before, ds)
}

// requireNode adds to a pod spec's required affinity that the node is, or is not, a certain one. It reports whether
// that changed the spec.
func requireNode(spec *corev1.PodSpec, operator corev1.NodeSelectorOperator, node string) (changed bool) {
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	affinity := spec.Affinity.NodeAffinity
	if affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
	}

	rule := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{node}}
	terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	for i := range terms { // A node need match only one term, so every term must have it.
		if !slices.ContainsFunc(terms[i].MatchFields, func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == rule.Operator && slices.Equal(r.Values, rule.Values)
		}) {
			terms[i].MatchFields, changed = append(terms[i].MatchFields, rule), true
		}
	}
	return changed
}
