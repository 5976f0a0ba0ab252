package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// RedisSpec chooses an external Redis, or describes the built-in one.
type RedisSpec struct {
	// External is a Redis that you run. With it the other fields here have no
	// effect, and the built-in Redis is stopped; its volume stays. No data is copied.
	// +optional
	External *ExternalRedis `json:"external,omitempty"`

	// Image replaces the operator's default Redis image. It must have
	// redis-server, redis-cli, sh and cat on its PATH.
	// +optional
	Image Image `json:"image,omitempty"`

	// Storage is the volume to claim. The claim outlives the IMCluster.
	// +kubebuilder:default={}
	// +optional
	Storage RedisStorage `json:"storage,omitzero"`

	// MaxMemory is how much Redis stores before it refuses new messages. The
	// default is a quarter of the volume, or half the memory limit if that is less.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1048576 : !quantity(self).isLessThan(quantity('1Mi'))",message="must be at least 1Mi"
	// +optional
	MaxMemory *resource.Quantity `json:"maxMemory,omitempty"`

	PodSettings `json:",inline"`
}

// ExternalRedis locates a Redis that the operator does not run. It must have
// the eviction policy noeviction. A change to either value rolls the StateServers.
type ExternalRedis struct {
	// URLSecret holds the redis:// or rediss:// URL.
	// +required
	URLSecret SecretKeyRef `json:"urlSecret"`

	// PasswordSecret holds the password, if the URL does not.
	// +optional
	PasswordSecret *SecretKeyRef `json:"passwordSecret,omitempty"`
}

// RedisStorage is the built-in Redis's volume claim. Kubernetes fixes it when
// the StatefulSet is created.
//
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",message="cannot be changed",fieldPath=".storageClassName"
type RedisStorage struct {
	// Size is the size of the claim when it is first made.
	// +kubebuilder:default="4Gi"
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 67108864 : !quantity(self).isLessThan(quantity('64Mi'))",message="must be at least 64Mi"
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).compareTo(quantity(string(oldSelf))) == 0",message="cannot be changed: expand the PersistentVolumeClaim itself, and raise maxMemory"
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`

	// StorageClassName is the claim's StorageClass. Without it the default class is used.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClassName *string `json:"storageClassName,omitempty"`
}
