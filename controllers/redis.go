package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// reconcileRedis runs the built-in Redis, if the cluster uses it.
func (p *pass) reconcileRedis(ctx context.Context) error {
	spec := p.cluster.Spec.Redis
	if spec.External != nil {
		p.next.Redis = nil
		return nil
	}
	if err := objects.CheckRedisPassword(p.cluster, p.secrets); err != nil {
		return stalled(reasonSecretInvalid, "%v", err)
	}
	if objects.RedisMemoryIsTight(spec) {
		p.warnings = append(p.warnings, "spec.redis.maxMemory is over half of the memory limit, so Redis may be killed when it rewrites its log")
	}

	set, err := p.applyRedis(ctx)
	if err != nil {
		return err
	}
	pods, err := p.pods(ctx, objects.Redis)
	if err != nil {
		return err
	}
	p.next.Redis = &v1alpha1.RedisStatus{Image: set.Spec.Template.Spec.Containers[0].Image, ReadyReplicas: set.Status.ReadyReplicas}
	if objects.UsesSentinel(spec) {
		return p.reconcileRedisPods(ctx, set, pods)
	}
	if s := set.Status; s.ObservedGeneration >= set.Generation && s.UpdatedReplicas == 1 && s.ReadyReplicas == 1 {
		return nil
	}
	return waiting(reasonRedisNotReady, "Redis is not ready: %s", diagnoseAny(pods, "StatefulSet", set.Name))
}

// applyRedis applies the StatefulSet, with what it needs, and returns it.
func (p *pass) applyRedis(ctx context.Context) (*appsv1.StatefulSet, error) {
	live := &appsv1.StatefulSet{}
	found, err := p.find(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: objects.Name(p.cluster, objects.Redis)}, live)
	if err != nil {
		return nil, fmt.Errorf("read Redis's StatefulSet: %w", err)
	}
	addresses, sentinel := objects.RedisAddresses(&live.Spec.Template.Spec), objects.UsesSentinel(p.cluster.Spec.Redis)
	grows := found && addresses == nil && sentinel
	if !sentinel && (!found || addresses != nil) {
		if err := p.checkNoReplicaVolumes(ctx); err != nil {
			return nil, err
		}
	}
	// The Service comes first, so that it never leads to a replica.
	if err := p.apply(ctx, objects.RedisService(p.cluster)); err != nil {
		return nil, err
	}
	if sentinel {
		if addresses, err = p.applySentinelObjects(ctx, addresses); err != nil {
			return nil, err
		}
	} else {
		addresses = nil
	}

	revision := objects.RedisRevision(p.cluster, p.secrets, addresses)
	record, err := p.ensureRecord(ctx, objects.Redis, revision, func() objects.Record {
		return objects.Record{
			Template: cmp.Or(objects.ReleasedRedis(p.cluster, p.secrets, live), objects.RedisTemplate(p.cluster, p.redisImage, p.secrets, addresses)),
		}
	})
	if err != nil {
		return nil, err
	}
	if found && p.paused() && revisionOf(&live.Spec.Template) != revisionOf(record.Template) {
		if !objects.SameSecrets(&live.Spec.Template.ObjectMeta, &record.Template.ObjectMeta) {
			return nil, stalled(reasonSecretInvalid, "redis-password has changed, and Redis stops working until it is restarted: unset spec.gateway.rollout.paused, or restore the password")
		}
		return nil, paused("Redis has a change to make")
	}
	if grows {
		if err := p.stopRollingUpdates(ctx, live); err != nil {
			return nil, err
		}
	}
	set := objects.RedisStatefulSet(p.cluster, record.Template)
	if err := p.apply(ctx, set); err != nil {
		return nil, err
	}
	return set, p.pruneRecords(ctx, objects.Redis, revision)
}

// removeUnusedRedis deletes the built-in Redis if the spec names an external one. Its volumes stay.
func (p *pass) removeUnusedRedis(ctx context.Context) error {
	if p.cluster.Spec.Redis.External == nil {
		return nil
	}
	errs := []error{
		p.remove(ctx, objects.RedisStatefulSet(p.cluster, &corev1.PodTemplateSpec{})),
		p.remove(ctx, objects.RedisService(p.cluster)),
		p.remove(ctx, objects.Budget(p.cluster, objects.Redis)),
		p.pruneRecords(ctx, objects.Redis),
	}
	for _, service := range objects.RedisPodServices(p.cluster) {
		errs = append(errs, p.remove(ctx, service))
	}
	return errors.Join(errs...)
}
