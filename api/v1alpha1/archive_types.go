package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ArchiveSpec locates a PostgreSQL that the operator does not run, and says what is kept there.
type ArchiveSpec struct {
	// URLSecret holds the URL, such as postgres://USER:PASSWORD@HOST/DATABASE. It is
	// reread for each new connection, so a new password replaces no pod.
	// +required
	URLSecret SecretKeyRef `json:"urlSecret"`

	// CASecret holds PEM certificates, which are then the only authorities that
	// are trusted for PostgreSQL. It also requires TLS and a certificate for the
	// URL's host, unless the URL has an sslmode. A new value rolls the StateServers.
	// +optional
	CASecret *SecretKeyRef `json:"caSecret,omitempty"`

	// TTL is how long the archive keeps an entry, such as 8760h. By default, and
	// with 0s, it is kept for ever.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && (duration(self) == duration('0s') || duration(self) >= duration('1s'))",message="must be 0s, which is for ever, or a duration of at least 1s, written in h, m, s or ms: a week is 168h"
	// +optional
	TTL *metav1.Duration `json:"ttl,omitempty"`

	// Topics are the IDs of the topics to archive, where a final * matches any
	// ending. By default only inboxes and groups are archived.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=129
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^[^*,\"[:cntrl:]]*[*]?$') && size(self) > 0",message="must be one topic's ID, or its beginning and a final *, without commas or double quotes"
	// +kubebuilder:validation:items:XValidation:rule="!self.trim().startsWith('topic:')",message="must be the topic's ID alone, without topic: in front"
	// +listType=atomic
	// +optional
	Topics []string `json:"topics,omitempty"`

	// EvictAfter is how long an archived stream stays in Redis while nobody uses
	// it. The StateServer's default is 24h. With 0s none leaves, and all come back:
	// see status.archive.allInRedis.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && (duration(self) == duration('0s') || duration(self) >= duration('1s'))",message="must be 0s, which is never, or a duration of at least 1s, written in h, m, s or ms: a week is 168h"
	// +optional
	EvictAfter *metav1.Duration `json:"evictAfter,omitempty"`
}

// ArchiveStatus describes the archive. The condition ArchiveReady says whether it works.
type ArchiveStatus struct {
	// Sweeping is true while a StateServer has yet to search Redis for entries that
	// are not archived, as after the archive is turned on.
	// +optional
	Sweeping bool `json:"sweeping"`

	// AllInRedis is true once evictAfter is 0s on every StateServer and every
	// archived stream is back in Redis. Wait for it before you remove spec.archive,
	// or revert to an image without an archive.
	// +optional
	AllInRedis bool `json:"allInRedis"`
}
