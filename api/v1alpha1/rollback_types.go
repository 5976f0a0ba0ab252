package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RollbackSpec says whether new revisions are put on trial. A change replaces no pod.
type RollbackSpec struct {
	// Enabled has one gateway node or one StateServer take a new revision first.
	// If it crashes, or fails where the old one does not, the operator returns to
	// the last good revision and reports Stalled until the spec changes.
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// Soak is how long that first pod has to serve before the others follow.
	// +kubebuilder:default="2m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, written in h, m, s or ms: a week is 168h"
	// +optional
	Soak *metav1.Duration `json:"soak,omitempty"`
}

// RollbackStatus is what the operator remembers of a tier's revisions.
type RollbackStatus struct {
	// LastGoodRevision is the latest revision that was rolled out in full and worked.
	// +optional
	LastGoodRevision string `json:"lastGoodRevision,omitempty"`

	// Trial is the judging of a newer revision. It is absent unless spec.rollback
	// is enabled and that revision is rolling out or has been taken back.
	// +optional
	Trial *Trial `json:"trial,omitempty"`
}

// TrialPhase is how far a Trial has come.
type TrialPhase string

const (
	// TrialSoaking means that only the first pod has the revision.
	TrialSoaking TrialPhase = "Soaking"
	// TrialPassed means that the other pods follow. The revision can still fail until they all have, and the probe gets through.
	TrialPassed TrialPhase = "Passed"
	// TrialFailed means that the tier returns to its last good revision.
	TrialFailed TrialPhase = "Failed"
)

// Trial is the judging of one revision. It holds all that a restarted operator needs to carry on.
type Trial struct {
	// Revision is the revision that is judged.
	// +required
	Revision string `json:"revision"`

	// Phase is Soaking, Passed or Failed.
	// +required
	Phase TrialPhase `json:"phase"`

	// Began is when the operator first saw the revision.
	// +required
	Began metav1.Time `json:"began"`

	// Node is the node whose gateway goes first.
	// +optional
	Node string `json:"node,omitempty"`

	// SoakingSince is when the soak began. It is absent while the first pod does
	// not serve, or Redis is down.
	// +optional
	SoakingSince *metav1.Time `json:"soakingSince,omitempty"`

	// Interruptions counts the times that the soak had to begin again.
	// +optional
	Interruptions int32 `json:"interruptions,omitempty"`

	// Baseline holds the counters of the pods that are compared, by pod and counter, as they were when the soak began.
	// +optional
	Baseline map[string]Counters `json:"baseline,omitempty"`

	// ProbeFailingSince is when the probe began to fail through the revision's fault.
	// +optional
	ProbeFailingSince *metav1.Time `json:"probeFailingSince,omitempty"`

	// ProbeFailedBefore is true if the probe was failing when the trial began.
	// +optional
	ProbeFailedBefore bool `json:"probeFailedBefore,omitempty"`

	// Evidence says why the revision has failed.
	// +optional
	Evidence string `json:"evidence,omitempty"`

	// SpecDigest identifies the spec under which it failed. With any other, the revision is tried again.
	// +optional
	SpecDigest string `json:"specDigest,omitempty"`
}

// Counters are one pod's counts of commands and connections, by name.
type Counters map[string]int64
