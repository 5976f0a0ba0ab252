package controllers

import (
	"context"
	"errors"

	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// reconcileRedis runs the built-in Redis, if the cluster uses it.
func (p *pass) reconcileRedis(ctx context.Context) error {
	if p.cluster.Spec.Redis.External != nil {
		return nil
	}
	if err := objects.CheckRedisPassword(p.cluster, p.secrets); err != nil {
		return stalled(reasonSecretInvalid, "%v", err)
	}
	set := objects.RedisStatefulSet(p.cluster, p.redisImage, p.secrets)
	if err := errors.Join(p.apply(ctx, objects.RedisService(p.cluster)), p.apply(ctx, set)); err != nil {
		return err
	}
	if s := set.Status; s.ObservedGeneration >= set.Generation && s.UpdatedReplicas == 1 && s.ReadyReplicas == 1 {
		return nil
	}
	pods, err := p.pods(ctx, objects.Redis)
	if err != nil {
		return err
	}
	return waiting(reasonRedisNotReady, "Redis is not ready: %s", diagnoseAny(pods, "StatefulSet", set.Name))
}

// removeUnusedRedis deletes the built-in Redis if the spec names an external one. Its volume stays.
func (p *pass) removeUnusedRedis(ctx context.Context) error {
	if p.cluster.Spec.Redis.External == nil {
		return nil
	}
	return errors.Join(
		p.remove(ctx, objects.RedisStatefulSet(p.cluster, p.redisImage, nil)),
		p.remove(ctx, objects.RedisService(p.cluster)))
}
