// Package objects builds the Kubernetes objects of an IMCluster.
//
// Everything here is a pure function of its arguments, and expects an IMCluster that the API server has defaulted.
// Nothing of the IMCluster's own labels or annotations is copied: GitOps tools track what they own by those.
package objects

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// The values of [v1alpha1.LabelComponent].
const (
	Gateway     = "gateway"
	StateServer = "stateserver"
	Redis       = "redis"
)

const (
	// LabelManagedBy has the value Manager on all that the operator watches.
	LabelManagedBy = "app.kubernetes.io/managed-by"
	// Manager is the operator's name in labels, managed fields and events.
	Manager = "holdfast-operator"

	// AnnotationApplied holds the [Digest] of an object as it was last applied. Comparing fields cannot show that a field
	// has been dropped from the desired object, since the live one may have extra fields anyway. A changed digest does.
	AnnotationApplied = "holdfast.im/applied"

	labelName = "app.kubernetes.io/name"
)

// Name returns the name of a cluster's child, such as chat-redis.
func Name(c *v1alpha1.IMCluster, suffix string) string {
	return c.Name + "-" + suffix
}

// Selector returns the labels that pick out the pods of one component.
func Selector(c *v1alpha1.IMCluster, component string) map[string]string {
	return map[string]string{
		labelName:               "holdfast",
		v1alpha1.LabelInstance:  c.Name,
		v1alpha1.LabelComponent: component,
	}
}

// Digest returns a short hash of v's JSON form.
func Digest(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // Only API types and plain data come here.
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:5])
}

func childLabels(c *v1alpha1.IMCluster, component string) map[string]string {
	return labels.Merge(Selector(c, component), labels.Set{LabelManagedBy: Manager})
}

func childMeta(c *v1alpha1.IMCluster, suffix, component string) metav1.ObjectMeta {
	// blockOwnerDeletion is left unset: some clusters refuse it for the first half minute after a CRD is installed.
	owner := metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "IMCluster", Name: c.Name, UID: c.UID, Controller: new(true)}
	return metav1.ObjectMeta{
		Name:            Name(c, suffix),
		Namespace:       c.Namespace,
		Labels:          childLabels(c, component),
		OwnerReferences: []metav1.OwnerReference{owner},
	}
}

// Budget returns a disruption budget that lets one of a component's pods be evicted at a time.
func Budget(c *v1alpha1.IMCluster, component string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: childMeta(c, component, component),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   &metav1.LabelSelector{MatchLabels: Selector(c, component)},
			MaxUnavailable:             new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}

// host is the DNS name of a cluster's Service. It leaves the cluster's domain to the pod's search path.
func host(c *v1alpha1.IMCluster, suffix string) string {
	return Name(c, suffix) + "." + c.Namespace + ".svc"
}
