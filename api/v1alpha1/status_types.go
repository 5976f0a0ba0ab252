package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The conditions that every IMCluster has. They follow the kstatus conventions, share
// one reason and message, and at most one of them is true.
const (
	// ConditionReady is true once the observed generation is fully rolled out.
	ConditionReady = "Ready"
	// ConditionReconciling is true while the operator works towards Ready.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when it will not get there without help.
	ConditionStalled = "Stalled"
)

// ConditionArchiveReady is true while the archive works and keeps up. It is absent without spec.archive. It has its own
// reason and message, and can be false while the IMCluster is Ready.
const ConditionArchiveReady = "ArchiveReady"

// ConditionCertificateReady is true while the gateways' TLS Secret has a valid certificate, and none of them refuses it.
// It is absent without spec.gateway.tls. It has its own reason and message, and can be false while the IMCluster is Ready.
const ConditionCertificateReady = "CertificateReady"

// IMClusterStatus is what the operator last saw.
type IMClusterStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1
	// before the operator has seen the IMCluster.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled, with an archive also ArchiveReady, and with TLS CertificateReady.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Connections is how many clients are connected, counted about every 15 seconds.
	// +optional
	Connections int64 `json:"connections"`

	// Gateway describes the gateways and their rollout.
	// +optional
	Gateway GatewayStatus `json:"gateway"`

	// StateServer describes the StateServers.
	// +optional
	StateServer StateServerStatus `json:"stateServer"`

	// Redis describes the built-in Redis. It is absent with an external one.
	// +optional
	Redis *RedisStatus `json:"redis,omitempty"`

	// Archive describes the archive. It is absent without spec.archive.
	// +optional
	Archive *ArchiveStatus `json:"archive,omitempty"`

	// Progress records when the IMCluster last came closer to Ready, for the progress deadline. It is absent while the
	// IMCluster is Ready.
	// +optional
	Progress *Progress `json:"progress,omitempty"`
}

// GatewayStatus describes the gateways and their rollout.
type GatewayStatus struct {
	// Revision is the revision that the spec asks for.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Serving is how many gateways of any revision take new connections.
	// +optional
	Serving int32 `json:"serving"`

	// Nodes is how many Ready nodes have a gateway or should have one.
	// +optional
	Nodes int32 `json:"nodes"`

	// NodesDone is how many of them have nothing left to do for the revision.
	// +optional
	NodesDone int32 `json:"nodesDone"`

	// NodesMoving is how many of them are draining or handing over.
	// +optional
	NodesMoving int32 `json:"nodesMoving"`

	// ConnectionsLeft is how many clients are still on earlier revisions.
	// +optional
	ConnectionsLeft int64 `json:"connectionsLeft"`

	// CertificateExpiry is when the first of the TLS certificates in use expires.
	// +optional
	CertificateExpiry *metav1.Time `json:"certificateExpiry,omitempty"`

	// Rebalance describes the latest move of clients from the fullest gateways.
	// +optional
	Rebalance *RebalanceStatus `json:"rebalance,omitempty"`

	RollbackStatus `json:",inline"`
}

// RebalanceStatus describes one round of rebalancing. There is at most one for each set of gateways.
type RebalanceStatus struct {
	// Gateways is a digest of the gateways that served when it began.
	// +required
	Gateways string `json:"gateways"`

	// Moved is how many connections gateways have been asked to close.
	// +optional
	Moved int64 `json:"moved"`

	// LastStep is when a gateway was last asked to.
	// +required
	LastStep metav1.Time `json:"lastStep"`

	// Done is true once it has ended.
	// +optional
	Done bool `json:"done,omitempty"`
}

// RedisStatus describes the built-in Redis.
type RedisStatus struct {
	// Image is the image of its pods.
	// +optional
	Image string `json:"image,omitempty"`

	// ReadyReplicas is how many of them are ready.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`

	// Master is the pod that takes writes, if there are three.
	// +optional
	Master string `json:"master,omitempty"`
}

// StateServerStatus describes the StateServers.
type StateServerStatus struct {
	// Revision is the revision that the spec asks for.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Replicas is how many pods there are.
	// +optional
	Replicas int32 `json:"replicas"`

	// ReadyReplicas is how many of them are ready.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`

	// UpdatedReplicas is how many of them match the spec.
	// +optional
	UpdatedReplicas int32 `json:"updatedReplicas"`

	// OlderServers is true while a StateServer may be serving that is too old to
	// enforce blocks and the token claim send. It does not affect the conditions.
	// +optional
	OlderServers bool `json:"olderServers,omitempty"`

	// Selector selects the pods, for a HorizontalPodAutoscaler.
	// +optional
	Selector string `json:"selector,omitempty"`

	RollbackStatus `json:",inline"`
}

// Progress holds the best figures of a rollout so far, and when one of them last improved.
type Progress struct {
	// Time is when the IMCluster last came closer to Ready.
	// +required
	Time metav1.Time `json:"time"`

	// SpecDigest identifies the spec being rolled out. Unlike the generation it
	// ignores scaling, so that an autoscaler cannot hide a stall.
	// +required
	SpecDigest string `json:"specDigest"`

	// NodesDone is the highest count of finished nodes so far.
	// +optional
	NodesDone int32 `json:"nodesDone,omitempty"`

	// ConnectionsDraining is the fewest clients that draining gateways have had
	// since NodesDone last rose.
	// +optional
	ConnectionsDraining int64 `json:"connectionsDraining,omitempty"`

	// UpdatedReplicas is the highest count of replaced StateServers so far.
	// +optional
	UpdatedReplicas int32 `json:"updatedReplicas,omitempty"`
}
