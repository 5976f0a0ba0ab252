package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// maxMinReady is just below a Deployment's own progress deadline, which Kubernetes requires.
const maxMinReady = 599 * time.Second

// stateServerSnapshot is the StateServers as a pass has seen them.
type stateServerSnapshot struct {
	pods    []corev1.Pod // oldest first, with the canary
	answers []stateServerAnswer
	// wanted is the template that the spec asks for, and deployment runs either that or the last good one.
	wanted     *corev1.PodTemplateSpec
	deployment *appsv1.Deployment
}

// reconcileStateServers runs the StateServers. While a Secret that they need is missing or invalid, it leaves the
// Deployment as it is.
func (p *pass) reconcileStateServers(ctx context.Context) error {
	next := &p.next.StateServer
	next.Selector = labels.FormatLabels(objects.Selector(p.cluster, objects.StateServer))

	errs := []error{p.apply(ctx, objects.Budget(p.cluster, objects.StateServer))}
	for _, service := range objects.StateServerServices(p.cluster) {
		errs = append(errs, p.apply(ctx, service))
	}
	if err := p.readSecrets(ctx, objects.StateServerSecrets(p.cluster)); err != nil {
		return errors.Join(append(errs, err)...)
	}
	s, err := p.applyStateServers(ctx)
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	p.stateServers = s

	status := s.deployment.Status
	next.Replicas, next.ReadyReplicas, next.UpdatedReplicas = status.Replicas, status.ReadyReplicas, status.UpdatedReplicas
	if !s.deploysWanted() {
		next.UpdatedReplicas = 0
	}
	health := p.observeStateServers(ctx, s)
	next.OlderServers = olderServers(next.OlderServers, health.OlderServers, s.deployment, s.pods)
	if err := p.explainStateServers(s, health); err != nil || soaking(next.Trial) || failed(next.Trial) {
		return err
	}
	p.stateServersDone = true
	return p.removeUnusedRedis(ctx) // This waits for the rollout, as old StateServers may still use it.
}

// applyStateServers applies the Deployment and, while a revision soaks, its canary.
func (p *pass) applyStateServers(ctx context.Context) (_ *stateServerSnapshot, err error) {
	s, next := &stateServerSnapshot{}, &p.next.StateServer
	if s.pods, err = p.pods(ctx, objects.StateServer); err != nil {
		return nil, err
	}
	live := &appsv1.Deployment{}
	if _, err := p.find(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: objects.Name(p.cluster, objects.StateServer)}, live); err != nil {
		return nil, fmt.Errorf("read the StateServers' Deployment: %w", err)
	}
	c := p.cluster
	if objects.UsesSentinel(c.Spec.Redis) && !p.sentinelsReady && objects.UsesSingleRedis(c, &live.Spec.Template.Spec) {
		c = c.DeepCopy()
		c.Spec.Redis.Replicas = 1 // They stay with the first pod until a replica can confirm their writes.
	}

	next.Revision = objects.StateServerRevision(c, p.secrets)
	wanted, err := p.ensureRecord(ctx, objects.StateServer, next.Revision, func() objects.Record {
		return objects.Record{
			Template:        cmp.Or(objects.ReleasedStateServers(c, p.secrets, live), objects.StateServerTemplate(c, p.secrets)),
			RedisConnection: objects.RedisConnection(c, p.secrets),
		}
	})
	if err != nil {
		return nil, err
	}
	good, err := p.readRecord(ctx, objects.StateServer, next.LastGoodRevision)
	if err != nil {
		return nil, err
	}
	// Two revisions on different Redises must not serve side by side for longer than it takes, and the old one may be gone.
	otherRedis, obstacle := good != nil && good.RedisConnection != wanted.RedisConnection, ""
	if otherRedis {
		obstacle = "its connection to Redis differs"
	} else if *c.Spec.StateServer.Replicas == 0 {
		obstacle = "no StateServer runs"
	}
	p.openTrial(&next.RollbackStatus, next.Revision, good, obstacle)
	if failed(next.Trial) && otherRedis {
		// Redis's password or address has changed since the verdict. The good pods must restart for it, as a new good revision.
		good.RedisConnection, next.LastGoodRevision = wanted.RedisConnection, objects.RenewSecrets(good.Template, wanted.Template)
		if good, err = p.ensureRecord(ctx, objects.StateServer, next.LastGoodRevision, func() objects.Record { return *good }); err != nil {
			return nil, err
		}
	}

	s.wanted, s.deployment = wanted.Template, objects.StateServerDeployment(c, wanted.Template)
	if soaking(next.Trial) || failed(next.Trial) {
		s.deployment = objects.StateServerDeployment(c, good.Template)
	}
	// Once one pod has lasted, the others need not wait.
	minReady, now := p.minReady(next.RollbackStatus, next.Revision), time.Now()
	if !otherRedis && len(s.superseded()) > 0 && !slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool {
		return revisionOf(&pod) == revisionOf(s.wanted) && podReady(&pod) && runTime(&pod, objects.StateServer, now) >= minReady
	}) {
		s.deployment.Spec.MinReadySeconds = int32(min(minReady, maxMinReady).Seconds())
	}
	s.deployment.Spec.Paused = !failed(next.Trial) && len(s.superseded()) > 0 && (p.paused() || s.crashedInRollout() != nil)
	errs := []error{
		p.apply(ctx, s.deployment),
		p.pruneRecords(ctx, objects.StateServer, next.Revision, next.LastGoodRevision, p.stored.Status.StateServer.LastGoodRevision),
	}
	if canary := objects.StateServerCanary(c, wanted.Template); !soaking(next.Trial) {
		errs = append(errs, p.remove(ctx, canary))
	} else if !p.paused() {
		errs = append(errs, p.apply(ctx, canary))
	}
	return s, errors.Join(errs...)
}

func isCanary(pod corev1.Pod) bool { return pod.Labels[objects.LabelCanary] == "true" }

// deploysWanted reports whether the Deployment has the spec's revision, and is not kept to the last good one.
func (s *stateServerSnapshot) deploysWanted() bool {
	return revisionOf(&s.deployment.Spec.Template) == revisionOf(s.wanted)
}

// outdated reports whether a pod is the Deployment's, and of another revision than that now has.
func (s *stateServerSnapshot) outdated(pod corev1.Pod) bool {
	return !isCanary(pod) && revisionOf(&pod) != revisionOf(&s.deployment.Spec.Template)
}

// superseded returns the pods that the Deployment has yet to replace.
func (s *stateServerSnapshot) superseded() []corev1.Pod {
	return filter(s.pods, func(pod corev1.Pod) bool { return alive(&pod) && s.outdated(pod) })
}

// crashedInRollout returns a pod that has crashed while an older one, which it is to replace, still runs. Or else nil.
func (s *stateServerSnapshot) crashedInRollout() *corev1.Pod {
	old := s.superseded()
	for i := range s.pods {
		pod := &s.pods[i]
		if len(old) > 0 && alive(pod) && !isCanary(*pod) && !s.outdated(*pod) &&
			!pod.CreationTimestamp.Before(&old[0].CreationTimestamp) && lastCrash(pod, objects.StateServer) != nil {
			return pod
		}
	}
	return nil
}

// done reports whether only the Deployment's revision serves. A pod that is being deleted still does for some seconds,
// and could make the probe succeed.
func (s *stateServerSnapshot) done(now time.Time) bool {
	return rolledOut(s.deployment) && !slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool {
		return running(&pod, objects.StateServer) && !overdue(&pod, now) && s.outdated(pod)
	})
}

// explainStateServers says what keeps the Deployment, or the canary, from being ready, or returns nil.
func (p *pass) explainStateServers(s *stateServerSnapshot, health stateServerHealth) error {
	now, trial := time.Now(), p.next.StateServer.Trial
	current := filter(s.pods, func(pod corev1.Pod) bool { return revisionOf(&pod) == revisionOf(s.wanted) })
	canaryReady := slices.ContainsFunc(current, func(pod corev1.Pod) bool { return isCanary(pod) && alive(&pod) && podReady(&pod) })
	done := s.done(now) && (!soaking(trial) || canaryReady)

	if pod := s.crashedInRollout(); pod != nil {
		return stalled(reasonStateServerCrashed, "Pod %s of StateServer revision %s has crashed, so no more are replaced. %s, or delete the pod to try again",
			pod.Name, p.next.StateServer.Revision, crashAdvice)
	}
	switch looping := crashLooping(current, objects.StateServer, now); {
	case looping != nil:
		return stalled(reasonStateServerCrashed, "StateServer revision %s keeps crashing: pod %s %s. %s",
			p.next.StateServer.Revision, looping.Name, describeExit(lastCrash(looping, objects.StateServer)), crashAdvice)
	case health.Redis != "":
		return waiting(reasonRedisUnreachable, "StateServers cannot use Redis: %s. %s", health.Redis, redisAdvice(p.cluster))
	case p.archive.reason == reasonArchiveRefused && !done:
		return waiting(reasonArchiveRefused, "%s", p.archive.message)
	case *s.deployment.Spec.Replicas == 0:
		return stalled(reasonStateServersNotReady, "No StateServer runs, so no command succeeds: raise spec.stateServer.replicas")
	case s.deployment.Spec.Paused || p.paused() && soaking(trial) && !canaryReady:
		return paused(fmt.Sprintf("StateServer revision %s has yet to roll out", p.next.StateServer.Revision))
	case s.deployment.Spec.MinReadySeconds > 0 && slices.ContainsFunc(current, func(pod corev1.Pod) bool { return podReady(&pod) }):
		return waiting(reasonStateServersNotReady, "StateServers are rolling out: %s", minReadyAdvice)
	case !done:
		return waiting(reasonStateServersNotReady, "StateServers are rolling out: %s", diagnoseDeployment(s.deployment, s.pods))
	}
	return nil
}

// observeStateServers asks the StateServers for their status, and notes their warnings and what they say of the archive.
func (p *pass) observeStateServers(ctx context.Context, s *stateServerSnapshot) stateServerHealth {
	s.answers = askStateServers(ctx, s.pods)
	health := mergeHealth(s.answers)
	p.warnings = append(p.warnings, health.Warnings...)
	if archive := p.cluster.Spec.Archive; archive != nil {
		complete := rolledOut(s.deployment) && s.deploysWanted() && len(s.answers) == livePods(s.pods)
		p.archive = judgeArchive(archive, s.answers, complete)
		// Chat goes on without the archive, and no rollout would cure its trouble, so the IMCluster stays Ready.
		if p.archive.failed() && rolledOut(s.deployment) {
			p.warnings = append(p.warnings, "the condition ArchiveReady is false, with the reason "+p.archive.reason)
		}
	}
	return health
}

// redisDown reports whether a StateServer that has used Redis no longer can. The canary's word does not count, as the
// fault may be its own.
func (s *stateServerSnapshot) redisDown() bool {
	return slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return podReady(&pod) && !isCanary(pod) && s.lacksRedis(&pod) })
}

func (s *stateServerSnapshot) lacksRedis(pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.answers, func(a stateServerAnswer) bool { return a.pod.UID == pod.UID && a.Redis != "" })
}

// olderServers returns status.stateServer.olderServers from its last value and from what the StateServers report, which
// is nil if none answered. It stays true until the pods of earlier rollouts have gone, because only the newest pods are
// quoted, and older gateways tell those nothing about the others.
func olderServers(before bool, reported *bool, d *appsv1.Deployment, pods []corev1.Pod) bool {
	if reported == nil {
		return before
	}
	terminating := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !pod.DeletionTimestamp.IsZero() })
	return *reported || before && (terminating || !rolledOut(d))
}

func rolledOut(d *appsv1.Deployment) bool {
	want, s := *d.Spec.Replicas, d.Status
	return s.ObservedGeneration >= d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want
}

func redisAdvice(c *v1alpha1.IMCluster) string {
	if objects.UsesSentinel(c.Spec.Redis) {
		return "Check the logs of the pods of StatefulSet " + objects.Name(c, objects.Redis)
	} else if c.Spec.Redis.External == nil {
		return "Check the log of pod " + objects.RedisPodName(c, 0)
	}
	var names []string
	for _, f := range objects.StateServerSecrets(c) {
		if strings.HasPrefix(f.Field, "spec.redis.") && !slices.Contains(names, f.Name) {
			names = append(names, f.Name)
		}
	}
	return "Check that it is running, spec.redis.external.mode, and the values in Secret " + strings.Join(names, " and ")
}

func diagnoseDeployment(d *appsv1.Deployment, pods []corev1.Pod) string {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return c.Message
		}
	}
	return diagnoseAny(pods, "Deployment", d.Name)
}
