// Package v1alpha1 defines IMCluster, the Kubernetes resource that describes
// one Holdfast installation.
//
// The CRD is generated from these types, and their comments are what
// `kubectl explain` prints. All validation is in the schema, so that a bad
// manifest is refused at apply and the operator needs no webhook.
//
// +kubebuilder:object:generate=true
// +groupName=holdfast.im
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "holdfast.im", Version: "v1alpha1"}

// AddToScheme registers the types in this package with a scheme.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &IMCluster{}, &IMClusterList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
