package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Network is the network that gateway pods are on.
//
// +kubebuilder:validation:Enum=Pod;Host
type Network string

const (
	// NetworkPod gives each gateway its own address. A rollout is a paced reconnect.
	NetworkPod Network = "Pod"
	// NetworkHost uses the node's address. A rollout hands live sockets over.
	NetworkHost Network = "Host"
)

// GatewaySpec describes the gateways. A change to anything but rollout,
// rebalance and service makes a new revision.
//
// +kubebuilder:validation:XValidation:rule="!has(self.resources) || !has(self.resources.limits) || !has(self.resources.requests) || !has(self.resources.limits.cpu) || !has(self.resources.requests.cpu) || !isQuantity(string(self.resources.limits['cpu'])) || !isQuantity(string(self.resources.requests['cpu'])) || !quantity(string(self.resources.limits['cpu'])).isLessThan(quantity(string(self.resources.requests['cpu'])))",message="the limit of cpu is below its request: raise the limit or lower the request",fieldPath=".resources.limits"
// +kubebuilder:validation:XValidation:rule="!has(self.resources) || !has(self.resources.limits) || !has(self.resources.requests) || !has(self.resources.limits.memory) || !has(self.resources.requests.memory) || !isQuantity(string(self.resources.limits['memory'])) || !isQuantity(string(self.resources.requests['memory'])) || !quantity(string(self.resources.limits['memory'])).isLessThan(quantity(string(self.resources.requests['memory'])))",message="the limit of memory is below its request: raise the limit or lower the request",fieldPath=".resources.limits"
// +kubebuilder:validation:XValidation:rule="!has(self.port) || !(self.port in [8004, 8005])",message="8004 and 8005 are the gateway's push and admin ports",fieldPath=".port"
// +kubebuilder:validation:XValidation:rule="!has(self.proxyProtocol) || !self.proxyProtocol || (has(self.trustedProxies) && size(self.trustedProxies) > 0)",message="needs trustedProxies",fieldPath=".proxyProtocol"
type GatewaySpec struct {
	// Image is the holdfast image.
	// +required
	Image Image `json:"image"`

	// Network is Pod, where a rollout makes clients reconnect at a set rate, or
	// Host, where it keeps their sockets open. Host needs a namespace at the
	// privileged Pod Security level.
	// +kubebuilder:default=Pod
	// +optional
	Network Network `json:"network,omitempty"`

	// Port is where a gateway listens for clients. On the Host network it is a
	// port of the node, which two IMClusters cannot share.
	// +kubebuilder:default=8002
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65535
	// +optional
	Port int32 `json:"port,omitempty"`

	// InternalPortBase is the first of 100 node ports from which each revision
	// on the Host network is given a push port and an admin port.
	// +kubebuilder:default=18000
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65436
	// +optional
	InternalPortBase int32 `json:"internalPortBase,omitempty"`

	// Rollout paces the move of clients from one revision to the next.
	// +kubebuilder:default={}
	// +optional
	Rollout RolloutSpec `json:"rollout,omitzero"`

	// Rebalance moves clients from the fullest gateways when another has far
	// fewer, as on a new node. It is off by default.
	// +optional
	Rebalance RebalanceSpec `json:"rebalance,omitzero"`

	// Service shapes the Service NAME-gateway, through which clients connect.
	// +kubebuilder:default={}
	// +optional
	Service GatewayServiceSpec `json:"service,omitzero"`

	// TLS makes the gateways serve wss://, with TLS 1.3, in place of ws://.
	// Connections that are open when it is turned on or off stay as they are.
	// +optional
	TLS *GatewayTLS `json:"tls,omitempty"`

	// IdleTimeout closes a connection that has been silent for this long. The
	// gateway's default is 300s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, written in h, m, s or ms: a week is 168h"
	// +optional
	IdleTimeout *metav1.Duration `json:"idleTimeout,omitempty"`

	// LoginTimeout closes a connection that has not logged in by then. The
	// gateway's default is 10s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, written in h, m, s or ms: a week is 168h"
	// +optional
	LoginTimeout *metav1.Duration `json:"loginTimeout,omitempty"`

	// MaxHandshakeSize is the largest opening request that a client may send,
	// cookies included. The gateway's default is 64Ki.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1024 && self <= 1048576 : isQuantity(self) && !quantity(self).isLessThan(quantity('1Ki')) && !quantity(self).isGreaterThan(quantity('1Mi'))",message="must be from 1Ki to 1Mi, written in bytes or with Ki, Mi or Gi"
	// +optional
	MaxHandshakeSize *resource.Quantity `json:"maxHandshakeSize,omitempty"`

	// MaxMessageSize is the largest WebSocket message that a client may send.
	// The gateway's default is 256Ki.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1024 && self <= 2097152 : isQuantity(self) && !quantity(self).isLessThan(quantity('1Ki')) && !quantity(self).isGreaterThan(quantity('2Mi'))",message="must be from 1Ki to 2Mi, written in bytes or with Ki, Mi or Gi"
	// +optional
	MaxMessageSize *resource.Quantity `json:"maxMessageSize,omitempty"`

	// CommandRate is how many commands a second are read from one connection;
	// 0 is no limit. The gateway's default is 100.
	// +kubebuilder:validation:Minimum=0
	// +optional
	CommandRate *int32 `json:"commandRate,omitempty"`

	// AllowedOrigins are the web pages that may connect, such as
	// https://*.example.com, http://localhost:*, capacitor://localhost or file://.
	// Without any, all may.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=300
	// +kubebuilder:validation:items:XValidation:rule=`self.matches(r'^(\*|null|[A-Za-z][-+.A-Za-z0-9]*://((\*|(\*\.)?[-._\p{L}\p{M}\p{N}]+|\[[0-9A-Fa-f:.]+\])(:([0-9]{1,5}|\*))?)?/?)$')`,message="must be a scheme and a host without a path, such as https://example.com or https://*.example.com"
	// +kubebuilder:validation:items:XValidation:rule="!self.matches('^(?i)wss?:')",message="must be the origin of the page, such as https://example.com, not the address of the socket"
	// +kubebuilder:validation:items:XValidation:rule="!self.matches('^(?i)https?:/*$')",message="needs a host"
	// +listType=atomic
	// +optional
	AllowedOrigins []string `json:"allowedOrigins,omitempty"`

	// TrustedProxies are the CIDR ranges of the proxies that may state a client's address.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=64
	// +kubebuilder:validation:items:Format=cidr
	// +listType=atomic
	// +optional
	TrustedProxies []string `json:"trustedProxies,omitempty"`

	// ProxyProtocol expects a PROXY protocol header from the trusted proxies,
	// in place of X-Forwarded-For.
	// +optional
	ProxyProtocol bool `json:"proxyProtocol,omitempty"`

	// MaxConnections is the most clients that one gateway lets in. By default,
	// or with 0, it is what the limit on open files allows.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxConnections int32 `json:"maxConnections,omitempty"`

	// MaxConnectionsPerAddress is the most clients of one IPv4 address or IPv6
	// /64 on one gateway. By default, or with 0, there is no such cap. Set it only
	// where gateways see clients' own addresses.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxConnectionsPerAddress int32 `json:"maxConnectionsPerAddress,omitempty"`

	// MaxUnfinishedBytes is the most memory that one gateway spends on partly
	// received handshakes and messages. Keep it well above maxMessageSize. The
	// gateway's default is 64Mi.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1048576 : isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi'))",message="must be at least 1Mi, written in bytes or with Ki, Mi or Gi"
	// +optional
	MaxUnfinishedBytes *resource.Quantity `json:"maxUnfinishedBytes,omitempty"`

	// TerminationGracePeriodSeconds is how long a gateway whose pod is deleted
	// has to drain its clients. It closes them faster than drainRate if it must.
	// +kubebuilder:default=60
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=86400
	// +optional
	TerminationGracePeriodSeconds int64 `json:"terminationGracePeriodSeconds,omitempty"`

	// LogLevel is debug, info (the default), warn or error.
	// +optional
	LogLevel LogLevel `json:"logLevel,omitempty"`

	PodSettings `json:",inline"`
}

// GatewayTLS is the certificate that the gateways show to clients.
type GatewayTLS struct {
	// SecretName names a kubernetes.io/tls Secret in the IMCluster's namespace.
	// A renewed certificate is used without a restart.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",message="must be the name of a Secret in this namespace: lower-case letters, digits, dashes and dots"
	// +required
	SecretName string `json:"secretName"`
}

// RolloutSpec paces rollouts. A change applies at once, also to a rollout that
// is under way, and replaces no pod.
type RolloutSpec struct {
	// MaxNodes is how many nodes move their clients at a time: a number, or a
	// percentage of the nodes such as 25%, which is rounded up.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a number of at least 1, without quotes, or a percentage from 1% to 100%"
	// +optional
	MaxNodes int32 `json:"maxNodes,omitempty"`

	// MaxNodesPercent is maxNodes when that is a percentage. MaxNodes is then 0,
	// and wins if it is set.
	MaxNodesPercent int32 `json:"-"`

	// DrainRate is how many connections a second each draining gateway closes.
	// +kubebuilder:default=500
	// +kubebuilder:validation:Minimum=1
	// +optional
	DrainRate int32 `json:"drainRate,omitempty"`

	// DrainLead is how long a gateway serves on after it has left the Service,
	// so that load balancers notice before it closes anything.
	// +kubebuilder:default="5s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration of at least 0s, written in h, m, s or ms: a week is 168h"
	// +optional
	DrainLead *metav1.Duration `json:"drainLead,omitempty"`

	// MinReady is how long a new revision of the gateways or StateServers must have
	// run before it replaces an old pod, so that an early crash stops the rollout.
	// The operator's default is 30s. With rollback enabled the soak takes its place.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration of at least 0s, written in h, m, s or ms: a week is 168h"
	// +optional
	MinReady *metav1.Duration `json:"minReady,omitempty"`

	// ProgressDeadline is how long the IMCluster may be unready without making
	// progress before it is reported as Stalled.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, written in h, m, s or ms: a week is 168h"
	// +optional
	ProgressDeadline *metav1.Duration `json:"progressDeadline,omitempty"`

	// Paused lets the nodes that are moving finish, and starts no other node
	// and no new revision of any tier.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// RebalanceSpec paces the move of clients between gateways of one revision. A
// change replaces no pod.
type RebalanceSpec struct {
	// Enabled has the fullest gateways close some connections with 1012, upon
	// which those clients reconnect and resume.
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// Rate is how many connections a second are closed, in the whole cluster.
	// +kubebuilder:default=50
	// +kubebuilder:validation:Minimum=1
	// +optional
	Rate int32 `json:"rate,omitempty"`
}

// GatewayServiceSpec shapes the Service through which clients connect.
//
// +kubebuilder:validation:XValidation:rule="!has(self.nodePort) || self.type != 'ClusterIP'",message="needs type NodePort or LoadBalancer",fieldPath=".nodePort"
// +kubebuilder:validation:XValidation:rule="!has(self.externalTrafficPolicy) || self.type != 'ClusterIP'",message="needs type NodePort or LoadBalancer",fieldPath=".externalTrafficPolicy"
// +kubebuilder:validation:XValidation:rule="!has(self.loadBalancerClass) || self.type == 'LoadBalancer'",message="needs type LoadBalancer",fieldPath=".loadBalancerClass"
// +kubebuilder:validation:XValidation:rule="!has(self.loadBalancerSourceRanges) || self.type == 'LoadBalancer'",message="needs type LoadBalancer",fieldPath=".loadBalancerSourceRanges"
type GatewayServiceSpec struct {
	// Type is ClusterIP, NodePort or LoadBalancer.
	// +kubebuilder:default=ClusterIP
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer
	// +optional
	Type corev1.ServiceType `json:"type,omitempty"`

	// Port is the Service's port.
	// +kubebuilder:default=8002
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	Port int32 `json:"port,omitempty"`

	// NodePort fixes the node port. Without it Kubernetes picks one.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	NodePort int32 `json:"nodePort,omitempty"`

	// ExternalTrafficPolicy is Cluster or Local. Local keeps the client's
	// address and spares a hop.
	// +kubebuilder:validation:Enum=Cluster;Local
	// +optional
	ExternalTrafficPolicy corev1.ServiceExternalTrafficPolicy `json:"externalTrafficPolicy,omitempty"`

	// LoadBalancerClass picks the load balancer's implementation.
	// +optional
	LoadBalancerClass *string `json:"loadBalancerClass,omitempty"`

	// LoadBalancerSourceRanges are the CIDR ranges that the load balancer admits.
	// +listType=atomic
	// +optional
	LoadBalancerSourceRanges []string `json:"loadBalancerSourceRanges,omitempty"`

	// IPFamilyPolicy is SingleStack, the default, or PreferDualStack or
	// RequireDualStack for both an IPv4 and an IPv6 address.
	// +kubebuilder:validation:Enum=SingleStack;PreferDualStack;RequireDualStack
	// +optional
	IPFamilyPolicy corev1.IPFamilyPolicy `json:"ipFamilyPolicy,omitempty"`

	// Labels are added to the Service.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are added to the Service.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}
