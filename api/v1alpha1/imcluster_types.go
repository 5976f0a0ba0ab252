package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IMCluster is one Holdfast installation: gateways, StateServers and their Redis.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=imc
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.stateServer.replicas,statuspath=.status.stateServer.replicas,selectorpath=.status.stateServer.selector
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Gateways",type=integer,JSONPath=`.status.gateway.serving`
// +kubebuilder:printcolumn:name="StateServers",type=integer,JSONPath=`.status.stateServer.readyReplicas`
// +kubebuilder:printcolumn:name="Connections",type=integer,JSONPath=`.status.connections`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Revision",type=string,priority=1,JSONPath=`.status.gateway.revision`
// +kubebuilder:printcolumn:name="Archive",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="ArchiveReady")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')",message="metadata.name starts the names of Services, so it must be at most 40 lower-case letters, digits and dashes, and begin with a letter"
type IMCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is what should run. The operator never writes it.
	// +required
	Spec IMClusterSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status IMClusterStatus `json:"status,omitzero"`
}

// IMClusterList is a list of IMClusters.
//
// +kubebuilder:object:root=true
type IMClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []IMCluster `json:"items"`
}

// IMClusterSpec is what should run. Only a change under gateway can replace a
// gateway pod.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.hooks) && has(self.hooks.authenticate) && has(self.auth) && (has(self.auth.jwtSecret) || has(self.auth.jwksURL) || has(self.auth.issuer) || has(self.auth.audience)))",message="hooks.authenticate replaces JWT checks, so auth.jwtSecret, jwksURL, issuer and audience must be left out",fieldPath=".hooks.authenticate"
type IMClusterSpec struct {
	// Gateway is the tier that holds client connections, with one pod on each node.
	// +required
	Gateway GatewaySpec `json:"gateway"`

	// StateServer is the tier that runs commands. Replacing it closes no connection.
	// +required
	StateServer StateServerSpec `json:"stateServer"`

	// Redis is where messages are kept. By default the operator runs one.
	// +kubebuilder:default={}
	// +optional
	Redis RedisSpec `json:"redis,omitzero"`

	// Archive is a PostgreSQL that keeps history beyond Redis, and from which a lost
	// Redis is restored. By default there is none. Before you remove it, set its
	// evictAfter to 0s and wait for status.archive.allInRedis.
	// +optional
	Archive *ArchiveSpec `json:"archive,omitempty"`

	// Auth says how clients and backends prove who they are. By default clients
	// bring tokens signed with jwt-secret from the Secret NAME-keys.
	// +optional
	Auth AuthSpec `json:"auth,omitzero"`

	// Hooks are signed HTTP calls to your application.
	// +optional
	Hooks HooksSpec `json:"hooks,omitzero"`

	// History bounds what each stream retains. The first bound reached trims it.
	// +kubebuilder:default={}
	// +optional
	History HistorySpec `json:"history,omitzero"`

	// Limits bound what one user may do.
	// +kubebuilder:default={}
	// +optional
	Limits LimitsSpec `json:"limits,omitzero"`

	// NetworkPolicy restricts who may connect to the pods. It is off by default,
	// and a change to it replaces no pod.
	// +optional
	NetworkPolicy NetworkPolicySpec `json:"networkPolicy,omitzero"`

	// Rollback tries each new revision of the gateways or StateServers on one pod
	// first, and takes a bad one back. It is off by default.
	// +optional
	Rollback RollbackSpec `json:"rollback,omitzero"`

	// Probe is the message that the operator sends through the cluster before it
	// reports Ready.
	// +optional
	Probe ProbeSpec `json:"probe,omitzero"`

	// ClusterKey rotates the key by which the tiers and the operator know each other.
	// +optional
	ClusterKey ClusterKeySpec `json:"clusterKey,omitzero"`
}

// ProbeSpec controls the operator's test of login, send and delivery.
type ProbeSpec struct {
	// Enabled is true unless it is set. Without the probe, Ready means only that
	// the pods are ready and Redis answers.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
}

// ClusterKeySpec controls the cluster key.
type ClusterKeySpec struct {
	// Generation is any number. When it changes, the operator makes a new key and
	// moves every process to it, with no restart and no failed command.
	// +optional
	Generation int64 `json:"generation,omitempty"`
}

// PodSettings are the settings that the pods of every tier have.
type PodSettings struct {
	// ImagePullPolicy says when to pull the image.
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// ImagePullSecrets hold credentials for the image's registry.
	// +listType=atomic
	// +optional
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Resources are the container's requests and limits. Without any, it
	// requests 50m of CPU and 64Mi of memory.
	// +kubebuilder:validation:XValidation:rule="(!has(self.limits) || !has(self.limits.memory) || isQuantity(string(self.limits['memory']))) && (!has(self.requests) || !has(self.requests.memory) || isQuantity(string(self.requests['memory'])))",message="memory must be written in bytes or with Ki, Mi or Gi, such as 512Mi"
	// +kubebuilder:validation:XValidation:rule="(!has(self.limits) || !has(self.limits.cpu) || isQuantity(string(self.limits['cpu']))) && (!has(self.requests) || !has(self.requests.cpu) || isQuantity(string(self.requests['cpu'])))",message="cpu must be written in cores or thousandths of one, such as 2 or 500m"
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// NodeSelector keeps the pods to Linux nodes with these labels.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations let the pods run on tainted nodes.
	// +listType=atomic
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Affinity constrains where the pods run.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// PriorityClassName is the pods' PriorityClass.
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// ServiceAccountName is the pods' ServiceAccount. Its token is not mounted.
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// PodLabels are added to the pods. The operator's own labels win.
	// +optional
	PodLabels map[string]string `json:"podLabels,omitempty"`

	// PodAnnotations are added to the pods. Changing one restarts the tier.
	// +optional
	PodAnnotations map[string]string `json:"podAnnotations,omitempty"`

	// Env is added to the container's environment.
	// +listType=map
	// +listMapKey=name
	// +optional
	Env []corev1.EnvVar `json:"env,omitempty"`

	// ExtraArgs follow the arguments that the operator sets, for flags that
	// have no field here.
	// +listType=atomic
	// +optional
	ExtraArgs []string `json:"extraArgs,omitempty"`
}

// SecretKeyRef names one value of a Secret in the IMCluster's namespace.
type SecretKeyRef struct {
	// Name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",message="must be the name of a Secret in this namespace: lower-case letters, digits, dashes and dots"
	// +required
	Name string `json:"name"`

	// Key is the key in the Secret.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-._a-zA-Z0-9]+$')",message="must be a key of the Secret, and not its value: letters, digits, dashes, dots and underscores"
	// +required
	Key string `json:"key"`
}

// LogLevel is the least severe kind of record that is logged.
//
// +kubebuilder:validation:Enum=debug;info;warn;error
type LogLevel string

// Image is a container image reference.
//
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:XValidation:rule="self.matches('^[^[:space:]]+$')",message="must name an image, without spaces, such as registry.example.com/holdfast:0.1.0"
type Image string

// URL is an http or https address.
//
// +kubebuilder:validation:MaxLength=2048
// +kubebuilder:validation:XValidation:rule="isURL(self) && url(self).getScheme() in ['http', 'https'] && size(url(self).getHostname()) > 0",message="must be an http or https URL"
type URL string
