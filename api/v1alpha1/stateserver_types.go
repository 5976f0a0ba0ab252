package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StateServerSpec describes the StateServers.
//
// +kubebuilder:validation:XValidation:rule="!has(self.resources) || !has(self.resources.limits) || !has(self.resources.requests) || !has(self.resources.limits.cpu) || !has(self.resources.requests.cpu) || !isQuantity(string(self.resources.limits['cpu'])) || !isQuantity(string(self.resources.requests['cpu'])) || !quantity(string(self.resources.limits['cpu'])).isLessThan(quantity(string(self.resources.requests['cpu'])))",message="the limit of cpu is below its request: raise the limit or lower the request",fieldPath=".resources.limits"
// +kubebuilder:validation:XValidation:rule="!has(self.resources) || !has(self.resources.limits) || !has(self.resources.requests) || !has(self.resources.limits.memory) || !has(self.resources.requests.memory) || !isQuantity(string(self.resources.limits['memory'])) || !isQuantity(string(self.resources.requests['memory'])) || !quantity(string(self.resources.limits['memory'])).isLessThan(quantity(string(self.resources.requests['memory'])))",message="the limit of memory is below its request: raise the limit or lower the request",fieldPath=".resources.limits"
type StateServerSpec struct {
	// Image is the holdfast image, or your own build with more commands.
	// +required
	Image Image `json:"image"`

	// Replicas is how many StateServers run. It is the field that kubectl scale
	// and a HorizontalPodAutoscaler set; leave it out of Git if you use one.
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=0
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`

	// TopologySpreadConstraints replace the default, which prefers to spread
	// the pods over nodes.
	// +listType=atomic
	// +optional
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`

	// TrustedCA holds PEM certificates to trust for Redis, hooks and the JWKS
	// URL, besides the image's own.
	// +optional
	TrustedCA *SecretKeyRef `json:"trustedCA,omitempty"`

	// LogLevel is debug, info (the default), warn or error.
	// +optional
	LogLevel LogLevel `json:"logLevel,omitempty"`

	PodSettings `json:",inline"`
}

// AuthSpec says how clients and backends prove who they are.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.jwtSecret) && has(self.jwksURL))",message="jwtSecret and jwksURL exclude each other",fieldPath=".jwksURL"
type AuthSpec struct {
	// JWTSecret holds the secret of HS256, HS384 and HS512 tokens, in place of
	// jwt-secret in NAME-keys.
	// +optional
	JWTSecret *SecretKeyRef `json:"jwtSecret,omitempty"`

	// JWKSURL serves the public keys for tokens signed with RSA, ECDSA or Ed25519.
	// +optional
	JWKSURL URL `json:"jwksURL,omitempty"`

	// Issuer is the iss claim that tokens must have.
	// +optional
	Issuer string `json:"issuer,omitempty"`

	// Audience is the aud claim that tokens must have.
	// +optional
	Audience string `json:"audience,omitempty"`

	// APIKey holds the backend API's key, in place of api-key in NAME-keys.
	// +optional
	APIKey *SecretKeyRef `json:"apiKey,omitempty"`
}

// HooksSpec lists the HTTP calls that StateServers make to your application.
//
// +kubebuilder:validation:XValidation:rule="!has(self.authenticate) || !has(self.authenticate.unreadAfter)",message="is only for hooks.offline",fieldPath=".authenticate.unreadAfter"
// +kubebuilder:validation:XValidation:rule="!has(self.beforeSend) || !has(self.beforeSend.unreadAfter)",message="is only for hooks.offline",fieldPath=".beforeSend.unreadAfter"
type HooksSpec struct {
	// Secret holds the key that signs the calls, in place of hook-secret in NAME-keys.
	// +optional
	Secret *SecretKeyRef `json:"secret,omitempty"`

	// Authenticate is asked who a token belongs to, in place of JWT checks.
	// +optional
	Authenticate *Hook `json:"authenticate,omitempty"`

	// BeforeSend may allow, rewrite or refuse each message from a client.
	// +optional
	BeforeSend *BeforeSendHook `json:"beforeSend,omitempty"`

	// Offline is told of each message for a user who is not connected.
	// +optional
	Offline *Hook `json:"offline,omitempty"`
}

// Hook is one HTTP endpoint of your application.
type Hook struct {
	// URL is where the call is posted.
	// +required
	URL URL `json:"url"`

	// Timeout bounds one call. Without it the StateServer's default applies.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('1ms')",message="must be a duration of at least 1ms, written in h, m, s or ms: a week is 168h"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// UnreadAfter is only for the offline hook, which is then also called for a
	// message that a connected user has still not read after this long. It is
	// off by default, and with 0s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('0s') && duration(self) <= duration('12h')",message="must be a duration from 0s to 12h, written in h, m, s or ms: a week is 168h"
	// +optional
	UnreadAfter *metav1.Duration `json:"unreadAfter,omitempty"`
}

// BeforeSendHook is a Hook that is called before a client's message is stored.
type BeforeSendHook struct {
	Hook `json:",inline"`

	// OnFailure says what becomes of a message when the hook gives no answer:
	// Refuse or Allow.
	// +kubebuilder:default=Refuse
	// +kubebuilder:validation:Enum=Refuse;Allow
	// +optional
	OnFailure string `json:"onFailure,omitempty"`
}

// HistorySpec bounds what each stream retains.
type HistorySpec struct {
	// Size is the most entries that a stream keeps.
	// +kubebuilder:default=10000
	// +kubebuilder:validation:Minimum=1
	// +optional
	Size *int32 `json:"size,omitempty"`

	// Bytes is the most bytes that a stream keeps.
	// +kubebuilder:default="16Mi"
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 65536 : isQuantity(self) && !quantity(self).isLessThan(quantity('64Ki'))",message="must be at least 64Ki, written in bytes or with Ki, Mi or Gi"
	// +optional
	Bytes *resource.Quantity `json:"bytes,omitempty"`

	// TTL is how long an entry is kept, such as 168h.
	// +kubebuilder:default="168h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, written in h, m, s or ms: a week is 168h"
	// +optional
	TTL *metav1.Duration `json:"ttl,omitempty"`
}

// LimitsSpec bounds what one user may do.
type LimitsSpec struct {
	// SenderQuota is how many bytes a user may send in a day; 0 is no limit.
	// +kubebuilder:default="256Mi"
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : isQuantity(self) && !quantity(self).isLessThan(quantity('0'))",message="must be at least 0, written in bytes or with Ki, Mi or Gi"
	// +optional
	SenderQuota *resource.Quantity `json:"senderQuota,omitempty"`

	// MaxDevices is how many connections a user may have. A login beyond it
	// closes the oldest.
	// +kubebuilder:default=16
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxDevices *int32 `json:"maxDevices,omitempty"`

	// AmendWindow is for how long after sending a message its author may edit or
	// recall it; 0s is no limit. The StateServer's default is 48h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration of at least 0s, written in h, m, s or ms: a week is 168h"
	// +optional
	AmendWindow *metav1.Duration `json:"amendWindow,omitempty"`
}
