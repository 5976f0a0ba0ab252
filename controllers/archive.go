package controllers

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// The reasons of the condition ArchiveReady. docs/imcluster.md lists them.
const (
	reasonArchiving          = "Archiving"
	reasonArchiveRefused     = "ArchiveRefused"
	reasonArchiveUnavailable = "ArchiveUnavailable"
	reasonArchiveBehind      = "ArchiveBehind"
	reasonMixedVersions      = "MixedVersions"
	reasonNoReport           = "NoReport"
)

// maxArchiveLag is the age of an unarchived entry beyond which the archive is reported as behind.
const maxArchiveLag = 30 * time.Second

// archiveHealth is the archive's part of a StateServer's /statusz.
type archiveHealth struct {
	// Problem is empty if PostgreSQL works, and otherwise the cause.
	Problem    string  `json:"problem"`
	LagSeconds float64 `json:"lag_seconds"`
	// Mixed says that some StateServer or gateway is too old for the archive, or runs without it.
	Mixed      bool `json:"mixed"`
	Sweeping   bool `json:"sweeping"`
	AllInRedis bool `json:"all_in_redis"`
}

// archiveReport is what a pass has learnt of the archive. It is zero if no StateServer answered.
type archiveReport struct {
	reason, message string
	status          v1alpha1.ArchiveStatus
}

// judgeArchive reports the worst that any StateServer says of the archive. complete says that the answers are those of
// all StateServers, and that these run the present spec.
//
// No message has the lag in it, since the status would then be written on every pass.
func judgeArchive(spec *v1alpha1.ArchiveSpec, answers []stateServerAnswer, complete bool) archiveReport {
	if len(answers) == 0 {
		return archiveReport{}
	}
	var refused, failing, without *stateServerAnswer
	var behind, mixed bool
	report := archiveReport{status: v1alpha1.ArchiveStatus{AllInRedis: complete}}
	for i := range slices.Backward(answers) { // The newest pod comes last, so that its words are the ones quoted.
		answer := &answers[i]
		archive := answer.Archive
		if archive == nil {
			without, report.status.AllInRedis = answer, false
			continue
		}
		if archive.Problem != "" {
			failing = answer
			// Of the archive's troubles, only a refusal keeps a StateServer from being ready.
			if !podReady(answer.pod) && answer.Redis == "" {
				refused = answer
			}
		}
		behind = behind || archive.LagSeconds > maxArchiveLag.Seconds()
		mixed = mixed || archive.Mixed
		report.status.Sweeping = report.status.Sweeping || archive.Sweeping
		report.status.AllInRedis = report.status.AllInRedis && archive.AllInRedis
	}

	const whileMixed = "so the archive's guarantees do not hold yet, and no stream leaves Redis"
	switch {
	case refused != nil:
		report.reason = reasonArchiveRefused
		report.message = fmt.Sprintf("The archive refuses new StateServers: %s. Its URL is %s in Secret %s",
			refused.Archive.Problem, spec.URLSecret.Key, spec.URLSecret.Name)
	case failing != nil:
		report.reason = reasonArchiveUnavailable
		report.message = fmt.Sprintf("StateServers cannot use the archive: %s. Its URL is %s in Secret %s",
			failing.Archive.Problem, spec.URLSecret.Key, spec.URLSecret.Name)
	case behind:
		report.reason = reasonArchiveBehind
		report.message = fmt.Sprintf("Entries have waited over %v to be archived. If this lasts, check the load on PostgreSQL", maxArchiveLag)
	case without != nil:
		report.reason = reasonMixedVersions
		report.message = fmt.Sprintf("StateServer %s runs without the archive, %s", without.pod.Name, whileMixed)
	case mixed:
		report.reason = reasonMixedVersions
		report.message = "A StateServer or gateway is too old for the archive or runs without it, " + whileMixed
	default:
		report.reason, report.message = reasonArchiving, "Entries are archived as they are written"
	}
	return report
}

// failed reports whether the condition ArchiveReady is false.
func (r archiveReport) failed() bool { return r.reason != "" && r.reason != reasonArchiving }

// setArchiveStatus puts the pass's report in a status, or takes the archive out of it if the spec has none.
func (p *pass) setArchiveStatus(status *v1alpha1.IMClusterStatus, now time.Time) {
	if p.cluster.Spec.Archive == nil {
		status.Archive = nil
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionArchiveReady)
		return
	}
	condition := p.condition(v1alpha1.ConditionArchiveReady, !p.archive.failed(), p.archive.reason, p.archive.message, now)
	if p.archive.reason == "" {
		condition.Status, condition.Reason = metav1.ConditionUnknown, reasonNoReport
		condition.Message = "No StateServer has reported on the archive. If this lasts, see the condition Ready, and check that the operator can reach their admin port"
	}
	status.Archive = new(p.archive.status)
	meta.SetStatusCondition(&status.Conditions, condition)
}

// recordArchiveEvent records an event if the reason of ArchiveReady has changed, or the archive was removed too early.
func (p *pass) recordArchiveEvent(before, after v1alpha1.IMClusterStatus) {
	was := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionArchiveReady)
	is := meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionArchiveReady)
	switch {
	case is == nil:
		if before.Archive != nil && !before.Archive.AllInRedis {
			p.event(nil, corev1.EventTypeWarning, "ArchiveRemoved",
				"spec.archive was removed before status.archive.allInRedis was true, so any stream that had left Redis begins again, empty")
		}
	case is.Status == metav1.ConditionUnknown || was != nil && was.Reason == is.Reason:
	case is.Status == metav1.ConditionTrue:
		p.event(nil, corev1.EventTypeNormal, is.Reason, "%s", is.Message)
	default:
		p.event(nil, corev1.EventTypeWarning, is.Reason, "%s", is.Message)
	}
}
