package controllers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// The reasons of an IMCluster's conditions. docs/imcluster.md lists them.
const (
	reasonRolledOut            = "RolledOut"
	reasonPaused               = "Paused"
	reasonSecretMissing        = "SecretMissing"
	reasonSecretInvalid        = "SecretInvalid"
	reasonNameTaken            = "NameTaken"
	reasonRejected             = "Rejected"
	reasonHostPortConflict     = "HostPortConflict"
	reasonRedisNotReady        = "RedisNotReady"
	reasonRedisUnreachable     = "RedisUnreachable"
	reasonStateServersNotReady = "StateServersNotReady"
	reasonStateServerCrashed   = "StateServerCrashed"
	reasonProbeFailed          = "ProbeFailed"
	reasonSoaking              = "Soaking"
	reasonRolledBack           = "RolledBack"
	reasonRotatingKey          = "RotatingKey"
	reasonGatewayCrashed       = "GatewayCrashed"
	reasonGatewaysNotReady     = "GatewaysNotReady"
)

// problem is an error that keeps an IMCluster from being ready, and is reported to the user in its conditions. Any
// other error of a pass is returned to controller-runtime, which retries.
type problem struct {
	condition       string // the type of the condition that it makes true; empty for a paused rollout
	reason, message string
}

func (p *problem) Error() string { return p.message }

// waiting returns a problem that should clear by itself. It is reported as Reconciling until the progress deadline.
func waiting(reason, format string, args ...any) error {
	return &problem{v1alpha1.ConditionReconciling, reason, fmt.Sprintf(format, args...)}
}

// stalled returns a problem that the user has to fix. It is reported as Stalled at once.
func stalled(reason, format string, args ...any) error {
	return &problem{v1alpha1.ConditionStalled, reason, fmt.Sprintf(format, args...)}
}

// paused returns the problem of a change that waits for the rollout to be resumed. It makes no condition true.
func paused(what string) error {
	return &problem{reason: reasonPaused, message: what + ": spec.gateway.rollout.paused is set"}
}

// classifyErrors splits a pass's errors. worst is the problem to report: the first stalled one, or else the first of
// any kind. failure joins the errors that are not problems.
func classifyErrors(errs []error) (worst *problem, failure error) {
	for _, err := range errs {
		var p *problem
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			p, err = classifyErrors(joined.Unwrap())
		} else if errors.As(err, &p) {
			err = nil
		}
		failure = errors.Join(failure, err)
		if p != nil && (worst == nil || p.condition == v1alpha1.ConditionStalled && worst.condition != v1alpha1.ConditionStalled) {
			worst = p
		}
	}
	return worst, failure
}

// buildStatus returns the new status: the figures that the pass has gathered, and conditions that report worst.
func (p *pass) buildStatus(worst *problem, now time.Time) v1alpha1.IMClusterStatus {
	c, next := p.cluster, p.next
	next.ObservedGeneration = c.Generation
	next.Progress = nil
	verdict := problem{v1alpha1.ConditionReady, reasonRolledOut, "Every tier is up to date and ready"}
	if worst != nil {
		verdict = *worst
	}
	if verdict.condition == v1alpha1.ConditionReconciling {
		next.Progress = p.progressClock(now)
		if deadline := c.Spec.Gateway.Rollout.ProgressDeadline.Duration; now.Sub(next.Progress.Time.Time) > deadline {
			verdict.condition = v1alpha1.ConditionStalled
			verdict.message = fmt.Sprintf("No progress for %v. %s", deadline, verdict.message)
		}
	}
	for _, warning := range p.warnings {
		verdict.message += ". Warning: " + warning
	}

	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled} {
		meta.SetStatusCondition(&next.Conditions, p.condition(kind, kind == verdict.condition, verdict.reason, verdict.message, now))
	}
	p.setArchiveStatus(&next, now)
	p.setCertificateStatus(&next, now)
	return next
}

// condition returns a true or false condition of the generation that the pass has seen.
func (p *pass) condition(kind string, holds bool, reason, message string, now time.Time) metav1.Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{
		Type:               kind,
		Status:             status,
		Reason:             reason,
		Message:            sanitizeMessage(message),
		ObservedGeneration: p.cluster.Generation,
		LastTransitionTime: metav1.NewTime(now),
	}
}

// progressClock returns status.progress, whose Time the progress deadline is counted from. Time is reset when the spec
// changes, the operator takes a step, or a figure beats its best value so far. So figures that merely go up and down, as
// clients come and go or a pod keeps crashing, cannot hide a stall. The deadline does not run during a soak,
// unless that keeps being interrupted.
func (p *pass) progressClock(now time.Time) *v1alpha1.Progress {
	best := p.cluster.Status.Progress.DeepCopy()
	advanced := p.advanced || p.phaseChanged
	if digest := specDigest(p.stored); best == nil || best.SpecDigest != digest {
		best, advanced = &v1alpha1.Progress{SpecDigest: digest}, true
	}

	if done := p.next.Gateway.NodesDone; done > best.NodesDone {
		best.NodesDone, best.ConnectionsDraining, advanced = done, 0, true
	}
	// A count of 0 is not progress, because a gateway that did not answer also counts as 0.
	if p.draining > 0 && (best.ConnectionsDraining == 0 || p.draining < best.ConnectionsDraining) {
		best.ConnectionsDraining, advanced = p.draining, true
	}
	// Count updated replicas only while old ones exist. Otherwise scaling up would look like progress.
	if s := p.next.StateServer; s.Replicas > s.UpdatedReplicas && s.UpdatedReplicas > best.UpdatedReplicas {
		best.UpdatedReplicas, advanced = s.UpdatedReplicas, true
	}

	if advanced {
		best.Time = metav1.NewTime(now)
	}
	for _, trial := range []*v1alpha1.Trial{p.next.StateServer.Trial, p.next.Gateway.Trial} {
		if end := p.soakEnd(trial).Truncate(time.Second); end.After(best.Time.Time) && trial.Interruptions < maxInterruptions {
			best.Time = metav1.NewTime(end)
		}
	}
	return best
}

// specDigest identifies a spec. Unlike the generation it ignores scaling, which an autoscaler does at any time, and
// pausing, which must not call off a rollback.
func specDigest(c *v1alpha1.IMCluster) string {
	spec := c.Spec
	spec.StateServer.Replicas, spec.Gateway.Rollout.Paused = nil, false
	return objects.Digest(spec)
}

// maxMessage is the API server's limit on an event's note, in bytes.
const maxMessage = 1024

// sanitizeMessage replaces unprintable characters and truncates a message to fit an event, as it may quote other programs.
func sanitizeMessage(message string) string {
	message = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, message)
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage-len("...")], "") + "..."
	}
	return message
}

// writeStatus writes the status if it has changed. It also records an event if the true condition, its reason or the
// warnings of a Ready cluster have changed, or another node is done.
func (p *pass) writeStatus(ctx context.Context, status v1alpha1.IMClusterStatus) error {
	before := p.cluster.Status
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	p.stored.Status = status
	if err := p.client.Status().Update(ctx, p.stored, client.FieldOwner(objects.Manager)); err != nil {
		return fmt.Errorf("write status: %w", err)
	}

	was, is := activeCondition(before), activeCondition(status)
	newWarning := is.Type == v1alpha1.ConditionReady && was.Message != is.Message
	nodeDone := is.Reason == reasonGatewaysNotReady && status.Gateway.NodesDone > before.Gateway.NodesDone
	if was.Type != is.Type || was.Reason != is.Reason || newWarning || nodeDone {
		kind := corev1.EventTypeNormal
		if is.Type == v1alpha1.ConditionStalled || is.Reason == reasonRedisUnreachable || is.Reason == reasonProbeFailed || len(p.warnings) > 0 {
			kind = corev1.EventTypeWarning
		}
		p.event(nil, kind, is.Reason, "%s", is.Message)
	}
	p.recordArchiveEvent(before, status)
	return nil
}

// activeCondition returns whichever of Ready, Reconciling and Stalled is true. If none is, the result has only their
// shared reason and message.
func activeCondition(status v1alpha1.IMClusterStatus) (verdict metav1.Condition) {
	for _, c := range status.Conditions {
		if c.Type == v1alpha1.ConditionArchiveReady || c.Type == v1alpha1.ConditionCertificateReady {
			continue
		}
		if c.Status == metav1.ConditionTrue {
			return c
		}
		verdict.Reason, verdict.Message = c.Reason, c.Message
	}
	return verdict
}

func (i pollIntervals) after(status v1alpha1.IMClusterStatus) time.Duration {
	switch activeCondition(status).Type {
	case v1alpha1.ConditionReady:
		return i.ready
	case v1alpha1.ConditionReconciling:
		return i.reconciling
	default:
		return i.otherwise
	}
}

func (p *pass) event(related runtime.Object, kind, reason, format string, args ...any) {
	p.events.Eventf(p.cluster, related, kind, reason, "Reconcile", "%s", sanitizeMessage(fmt.Sprintf(format, args...)))
}
