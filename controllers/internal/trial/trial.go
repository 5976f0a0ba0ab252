// Package trial judges a new revision of a tier against the old one.
//
// [Open] and [Advance] are pure functions on the Trial that the IMCluster's status keeps, so a restarted operator carries
// on with it. A revision fails only for what the old one does not do over the same time, so that an outage of Redis or
// of a hook condemns neither. Too little traffic is no verdict against it.
package trial

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// probeGrace is for how long the probe must fail before that is a verdict.
const probeGrace = 5 * time.Second

// Observation is what the operator sees of a tier in one pass.
type Observation struct {
	Now  time.Time
	Soak time.Duration
	// SpecDigest identifies the IMCluster's spec.
	SpecDigest string
	// New are the pods of the revision, and Old the others.
	New, Old []Pod
	// Serving means that the first pod has its share of the traffic.
	Serving bool
	// Outage means that Redis is down, so that the revision can show neither that it works nor that it does not.
	Outage bool
	// Undelivered means that the probe is not known to get through the revision, which then cannot pass.
	// ProbeFault says how it fails, if that is the revision's fault.
	Undelivered bool
	ProbeFault  string
}

// Pod is one pod of the tier.
type Pod struct {
	Name string
	// CrashedAt is when its process last ended, or zero. Exit says how.
	CrashedAt time.Time
	Exit      string
	// Counters is nil unless the pod is among those that are compared, and has answered.
	Counters v1alpha1.Counters
}

// Stands reports whether a trial has failed under this very spec.
func Stands(t *v1alpha1.Trial, specDigest string) bool {
	return t != nil && t.Phase == v1alpha1.TrialFailed && t.SpecDigest == specDigest
}

// Open returns the trial of a revision: current if that is it, and under way or [Stands]. Otherwise it is a new one.
func Open(current *v1alpha1.Trial, revision, specDigest string, now time.Time) *v1alpha1.Trial {
	if current != nil && current.Revision == revision && (current.Phase != v1alpha1.TrialFailed || Stands(current, specDigest)) {
		return current
	}
	return &v1alpha1.Trial{Revision: revision, Phase: v1alpha1.TrialSoaking, Began: metav1.NewTime(now.Truncate(time.Second))}
}

// Advance returns what becomes of a trial.
func Advance(t v1alpha1.Trial, o Observation) v1alpha1.Trial {
	if t.Phase == v1alpha1.TrialFailed {
		return t
	}
	now := new(metav1.NewTime(o.Now.Truncate(time.Second))) // as it is stored
	if o.ProbeFault == "" || o.Outage {
		t.ProbeFailingSince = nil
	} else if t.ProbeFailingSince == nil {
		t.ProbeFailingSince = now
	}
	if t.Phase == v1alpha1.TrialSoaking {
		switch counters := baseline(o); {
		case !o.Serving || o.Outage:
			if t.SoakingSince != nil {
				t.Interruptions++
			}
			t.SoakingSince, t.Baseline = nil, nil
		case t.SoakingSince == nil:
			t.SoakingSince, t.Baseline = now, counters
		case len(counters) > len(t.Baseline): // A pod did not answer the first time.
			t.Baseline = counters
		}
	}

	if t.Evidence = evidence(t, o); t.Evidence != "" {
		return v1alpha1.Trial{Revision: t.Revision, Phase: v1alpha1.TrialFailed, Began: t.Began, Evidence: t.Evidence, SpecDigest: o.SpecDigest}
	}
	if t.SoakingSince != nil && o.Now.Sub(t.SoakingSince.Time) >= o.Soak && !o.Undelivered {
		// The counters are compared no further, since old and new pods now serve over different times.
		t.Phase, t.SoakingSince, t.Baseline = v1alpha1.TrialPassed, nil, nil
	}
	return t
}

// evidence says why the revision is bad, or returns "".
func evidence(t v1alpha1.Trial, o Observation) string {
	// A larger share of the new pods than twice that of the old must have crashed: 1 of 1 against 1 of 3, but not 1 of 2.
	fresh, old := crashedSince(o.New, t.Began.Time), crashedSince(o.Old, t.Began.Time)
	if len(fresh)*max(len(o.Old), 1) > 2*len(old)*len(o.New) {
		return fmt.Sprintf("pod %s %s", fresh[0].Name, fresh[0].Exit)
	}
	if t.ProbeFailingSince != nil && o.Now.Sub(t.ProbeFailingSince.Time) >= probeGrace {
		return o.ProbeFault
	}
	return compare(increase(o.New, t.Baseline), increase(o.Old, t.Baseline))
}

func crashedSince(pods []Pod, since time.Time) []Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p Pod) bool { return p.CrashedAt.Before(since) })
}
