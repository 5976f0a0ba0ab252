package v1alpha1

import networkingv1 "k8s.io/api/networking/v1"

// NetworkPolicySpec says who may connect to the pods. It restricts nothing that
// they connect to, and needs a network plugin that enforces NetworkPolicies.
type NetworkPolicySpec struct {
	// Enabled has the operator keep a NetworkPolicy for each tier. Policies cannot select gateways on the Host network,
	// so while there are any, the StateServers' command port is guarded by mutual TLS alone.
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// APIFrom are the peers that may reach the backend API. Without any, the
	// pods of the IMCluster's namespace may.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:XValidation:rule="has(self.ipBlock) != (has(self.podSelector) || has(self.namespaceSelector))",message="must have either an ipBlock or selectors"
	// +listType=atomic
	// +optional
	APIFrom []networkingv1.NetworkPolicyPeer `json:"apiFrom,omitempty"`

	// AdminFrom are the peers, such as Prometheus, that may reach the admin
	// ports besides the operator.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:XValidation:rule="has(self.ipBlock) != (has(self.podSelector) || has(self.namespaceSelector))",message="must have either an ipBlock or selectors"
	// +listType=atomic
	// +optional
	AdminFrom []networkingv1.NetworkPolicyPeer `json:"adminFrom,omitempty"`
}
