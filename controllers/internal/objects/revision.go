package objects

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// A revision is a hash of what the user has asked of a tier, and not of the pod template, so a new operator that builds
// another template restarts nothing. For the same reason a field that is added to a hashed type must be omitted when
// empty, and have no default in the CRD.

// Revision returns the revision of the gateways.
func Revision(spec v1alpha1.GatewaySpec) string {
	spec = WithLiveSettings(spec, v1alpha1.GatewaySpec{})
	if spec.Network != v1alpha1.NetworkHost {
		spec.InternalPortBase = 0
	}
	return Digest(spec)
}

// WithLiveSettings returns spec with the settings of live that apply at once, and are no part of a revision.
func WithLiveSettings(spec, live v1alpha1.GatewaySpec) v1alpha1.GatewaySpec {
	spec.Rollout, spec.Rebalance, spec.Service = live.Rollout, live.Rebalance, live.Service
	return spec
}

// StateServerRevision returns the revision of the StateServers.
func StateServerRevision(c *v1alpha1.IMCluster, secrets Secrets) string {
	spec := c.Spec
	spec.StateServer.Replicas = nil
	return Digest([]any{
		spec.StateServer, spec.Archive, spec.Auth, spec.Hooks, spec.History, spec.Limits,
		RedisConnection(c, secrets), secrets.digest(c, StateServerSecrets(c)),
	})
}

// RedisConnection returns a hash of which Redis the StateServers use, and how they get in.
func RedisConnection(c *v1alpha1.IMCluster, secrets Secrets) string {
	return Digest([]any{c.Spec.Redis.External, UsesSentinel(c.Spec.Redis), secrets.digest(c, redisSecrets(c))})
}

// RedisRevision returns the revision of the built-in Redis. addresses are as for [RedisTemplate].
func RedisRevision(c *v1alpha1.IMCluster, secrets Secrets, addresses []string) string {
	spec := c.Spec.Redis
	spec.Replicas = 0 // The addresses tell 1 from 3, and writing out the default must restart nothing.
	return Digest([]any{spec, addresses, secrets.digest(c, redisSecrets(c))})
}

// Record is what is kept of a revision.
type Record struct {
	// Template is that of Redis or the StateServers, as the operator that first saw the revision built it.
	Template *corev1.PodTemplateSpec `json:"template,omitempty"`
	// RedisConnection is that of the StateServers.
	RedisConnection string `json:"redisConnection,omitempty"`
	// Gateway is the spec of the gateways.
	Gateway *v1alpha1.GatewaySpec `json:"gateway,omitempty"`
}

// ControllerRevision returns the object that keeps a record.
func ControllerRevision(c *v1alpha1.IMCluster, component, revision string, record Record) *appsv1.ControllerRevision {
	kept := &appsv1.ControllerRevision{ObjectMeta: childMeta(c, component+"-"+revision+"-record", component)}
	kept.Labels[v1alpha1.LabelRevision] = revision
	kept.Labels[LabelRecord] = component
	// A StatefulSet or DaemonSet would adopt an orphaned ControllerRevision that its selector matches.
	delete(kept.Labels, v1alpha1.LabelComponent)
	kept.Data.Raw, _ = json.Marshal(record) // API types always encode.
	return kept
}

// LabelRecord is the component whose revision a ControllerRevision keeps.
const LabelRecord = "holdfast.im/record"
