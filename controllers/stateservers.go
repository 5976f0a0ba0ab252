package controllers

import (
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// reconcileStateServers runs the StateServers. While a Secret that they need is missing or invalid, it leaves the
// Deployment as it is.
func (p *pass) reconcileStateServers(ctx context.Context) error {
	p.next.StateServer.Selector = labels.FormatLabels(objects.Selector(p.cluster, objects.StateServer))

	errs := []error{p.apply(ctx, objects.StateServerBudget(p.cluster))}
	for _, service := range objects.StateServerServices(p.cluster) {
		errs = append(errs, p.apply(ctx, service))
	}
	if err := p.readSecrets(ctx, objects.StateServerSecrets(p.cluster)); err != nil {
		return errors.Join(append(errs, err)...)
	}
	deployment := objects.StateServerDeployment(p.cluster, p.secrets)
	if err := errors.Join(append(errs, p.apply(ctx, deployment))...); err != nil {
		return err
	}
	s, next := deployment.Status, &p.next.StateServer
	next.Replicas, next.ReadyReplicas, next.UpdatedReplicas = s.Replicas, s.ReadyReplicas, s.UpdatedReplicas

	pods, err := p.pods(ctx, objects.StateServer)
	if err != nil {
		return err
	}
	health := p.observeStateServers(ctx, deployment, pods)
	next.OlderServers = olderServers(next.OlderServers, health.OlderServers, deployment, pods)
	switch {
	case health.Redis != "":
		return waiting(reasonRedisUnreachable, "StateServers cannot use Redis: %s. %s", health.Redis, redisAdvice(p.cluster))
	case p.archive.reason == reasonArchiveRefused && !rolledOut(deployment):
		return waiting(reasonArchiveRefused, "%s", p.archive.message)
	case *deployment.Spec.Replicas == 0:
		return stalled(reasonStateServersNotReady, "No StateServer runs, so no command succeeds: raise spec.stateServer.replicas")
	case !rolledOut(deployment):
		return waiting(reasonStateServersNotReady, "StateServers are rolling out: %s", diagnoseDeployment(deployment, pods))
	}
	return p.removeUnusedRedis(ctx) // This waits for the rollout, as old StateServers may still use it.
}

// observeStateServers probes the StateServers, and notes their warnings and what they say of the archive.
func (p *pass) observeStateServers(ctx context.Context, d *appsv1.Deployment, pods []corev1.Pod) stateServerHealth {
	archive, limit := p.cluster.Spec.Archive, stateServersProbed
	if archive != nil {
		limit = len(pods) // Each knows only of its own backlog.
	}
	answers := probeStateServers(ctx, pods, limit)
	health := mergeHealth(answers)
	p.warnings = append(p.warnings, health.Warnings...)
	if archive != nil {
		p.archive = judgeArchive(archive, answers, rolledOut(d) && len(answers) == livePods(pods))
		// Chat goes on without the archive, and no rollout would cure its trouble, so the IMCluster stays Ready.
		if p.archive.failed() && rolledOut(d) {
			p.warnings = append(p.warnings, "the condition ArchiveReady is false, with the reason "+p.archive.reason)
		}
	}
	return health
}

// olderServers returns status.stateServer.olderServers from its last value and from what the StateServers report, which
// is nil if none answered. It stays true until the pods of earlier rollouts have gone, because only the newest pods are
// asked, and older gateways tell those nothing about the others.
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
	if c.Spec.Redis.External == nil {
		return "Check the log of pod " + objects.Name(c, objects.Redis) + "-0"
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
