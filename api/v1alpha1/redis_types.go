package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// RedisSpec chooses an external Redis, or describes the built-in one.
//
// +kubebuilder:validation:XValidation:rule="!has(self.storage) || has(oldSelf.external) || has(self.storage.storageClassName) == has(oldSelf.storage.storageClassName) && (!has(self.storage.storageClassName) || self.storage.storageClassName == oldSelf.storage.storageClassName)",message="cannot be changed: delete the IMCluster and every claim data-NAME-redis-N, with any messages in them, and apply again",fieldPath=".storage.storageClassName"
// +kubebuilder:validation:XValidation:rule="!has(self.storage) || has(oldSelf.external) || !isQuantity(string(self.storage.size)) || quantity(string(self.storage.size)).compareTo(quantity(string(oldSelf.storage.size))) == 0",message="cannot be changed: expand each PersistentVolumeClaim itself, and raise maxMemory",fieldPath=".storage.size"
// +kubebuilder:validation:XValidation:rule="has(self.external) || !has(self.resources) || !has(self.resources.limits) || !has(self.resources.requests) || !has(self.resources.limits.cpu) || !has(self.resources.requests.cpu) || !isQuantity(string(self.resources.limits['cpu'])) || !isQuantity(string(self.resources.requests['cpu'])) || !quantity(string(self.resources.limits['cpu'])).isLessThan(quantity(string(self.resources.requests['cpu'])))",message="the limit of cpu is below its request: raise the limit or lower the request",fieldPath=".resources.limits"
// +kubebuilder:validation:XValidation:rule="has(self.external) || !has(self.resources) || !has(self.resources.limits) || !has(self.resources.requests) || !has(self.resources.limits.memory) || !has(self.resources.requests.memory) || !isQuantity(string(self.resources.limits['memory'])) || !isQuantity(string(self.resources.requests['memory'])) || !quantity(string(self.resources.limits['memory'])).isLessThan(quantity(string(self.resources.requests['memory'])))",message="the limit of memory is below its request: raise the limit or lower the request",fieldPath=".resources.limits"
// +kubebuilder:validation:XValidation:rule="has(self.external) || !has(self.maxMemory) || !has(self.resources) || !has(self.resources.limits) || !has(self.resources.limits.memory) || !isQuantity(string(self.maxMemory)) || !isQuantity(string(self.resources.limits['memory'])) || sign(quantity(string(self.resources.limits['memory']))) == 0 || !quantity(string(self.maxMemory)).isGreaterThan(quantity(string(self.resources.limits['memory']))) || oldSelf.hasValue() && has(oldSelf.value().maxMemory) && oldSelf.value().maxMemory == self.maxMemory && oldSelf.value().?resources.?limits.?memory.hasValue() && oldSelf.value().resources.limits['memory'] == self.resources.limits['memory']",optionalOldSelf=true,message="is above resources.limits.memory, so Redis would be killed before it is full: keep it to 40% of the limit, or leave it out",fieldPath=".maxMemory"
// +kubebuilder:validation:XValidation:rule="has(self.external) || has(oldSelf.external) || oldSelf.?replicas.orValue(1) <= self.?replicas.orValue(1)",message="cannot go from 3 back to 1, since any of the three volumes may hold the newest messages",fieldPath=".replicas"
type RedisSpec struct {
	// External is a Redis that you run. With it the other fields here have no
	// effect, and the built-in Redis is stopped; its volume stays. No data is copied.
	// +optional
	External *ExternalRedis `json:"external,omitempty"`

	// Replicas is 1, the default, or 3: a master and two replicas under Sentinel,
	// which survive the loss of a node. Going from 1 to 3 keeps the data.
	// +kubebuilder:validation:XValidation:rule="self in [1, 3]",message="must be 1, or 3 for a Redis that survives the loss of a node"
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// Image replaces the operator's default Redis image. It must have
	// redis-server, redis-cli, sh and the usual shell tools on its PATH.
	// +optional
	Image Image `json:"image,omitempty"`

	// Storage is the volume that each pod claims. The claims outlive the IMCluster.
	// +kubebuilder:default={}
	// +optional
	Storage RedisStorage `json:"storage,omitzero"`

	// MaxMemory is how much Redis stores before it refuses new messages. The
	// default is a quarter of the volume, or 40% of the memory limit if that is less.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1048576 : isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi'))",message="must be at least 1Mi, written in bytes or with Ki, Mi or Gi"
	// +optional
	MaxMemory *resource.Quantity `json:"maxMemory,omitempty"`

	PodSettings `json:",inline"`
}

// RedisMode is the way in which an external Redis is run.
//
// +kubebuilder:validation:Enum=Single;Sentinel;Cluster
type RedisMode string

const (
	// RedisSingle is one address that leads to the master.
	RedisSingle RedisMode = "Single"
	// RedisSentinel is a master that sentinels name.
	RedisSentinel RedisMode = "Sentinel"
	// RedisCluster is a Redis Cluster.
	RedisCluster RedisMode = "Cluster"
)

// ExternalRedis locates a Redis that the operator does not run. It must have
// the eviction policy noeviction. A change here, or to a value in these Secrets,
// rolls the StateServers.
//
// +kubebuilder:validation:XValidation:rule="!has(self.sentinelPasswordSecret) || self.mode == 'Sentinel'",message="needs mode Sentinel",fieldPath=".sentinelPasswordSecret"
type ExternalRedis struct {
	// Mode is Single, Sentinel or Cluster.
	// +kubebuilder:default=Single
	// +optional
	Mode RedisMode `json:"mode,omitempty"`

	// URLSecret holds the URL, such as rediss://HOST:PORT. With Sentinel it names a
	// sentinel and has ?master_name=NAME. Further sentinels or Cluster nodes are
	// given as addr=HOST:PORT.
	// +required
	URLSecret SecretKeyRef `json:"urlSecret"`

	// PasswordSecret holds the password, if the URL does not.
	// +optional
	PasswordSecret *SecretKeyRef `json:"passwordSecret,omitempty"`

	// SentinelPasswordSecret holds the sentinels' password, if the URL does not.
	// +optional
	SentinelPasswordSecret *SecretKeyRef `json:"sentinelPasswordSecret,omitempty"`

	// CASecret holds PEM certificates, which are then the only authorities that
	// are trusted for Redis. It needs a rediss:// URL.
	// +optional
	CASecret *SecretKeyRef `json:"caSecret,omitempty"`

	// WaitReplicas is how many replicas must have a write before it is
	// acknowledged. Sends fail while fewer confirm. The default is 0.
	// +kubebuilder:validation:Minimum=0
	// +optional
	WaitReplicas int32 `json:"waitReplicas,omitempty"`
}

// RedisStorage is the built-in Redis's volume claim. Kubernetes fixes it when
// the StatefulSet is created.
type RedisStorage struct {
	// Size is the size of the claim when it is first made.
	// +kubebuilder:default="4Gi"
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 67108864 : isQuantity(self) && !quantity(self).isLessThan(quantity('64Mi'))",message="must be at least 64Mi, written in bytes or with Ki, Mi or Gi"
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`

	// StorageClassName is the claim's StorageClass. Without it the default class is used.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClassName *string `json:"storageClassName,omitempty"`
}
