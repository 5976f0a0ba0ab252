package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/internal/plaintext"
)

// Sentinel fails over by itself, with or without the operator. This file has the rest of a Redis of three pods: their
// addresses, and the order in which they are replaced.

// applySentinelObjects applies the disruption budget and the pods' Services, and returns their addresses. known are
// those that the running pods have, or nil.
func (p *pass) applySentinelObjects(ctx context.Context, known []string) (addresses []string, err error) {
	for i, service := range objects.RedisPodServices(p.cluster) {
		var live corev1.Service
		found, err := p.find(ctx, client.ObjectKeyFromObject(service), &live)
		if err != nil {
			return nil, fmt.Errorf("read Service %s: %w", service.Name, err)
		}
		// A Service that was deleted gets its address back if that is free, which spares the pods a restart.
		if service.Spec.ClusterIP = live.Spec.ClusterIP; !found && i < len(known) {
			asBefore := service.DeepCopy()
			asBefore.Spec.ClusterIP = known[i]
			if _, failure := classifyErrors([]error{p.apply(ctx, asBefore)}); failure != nil {
				return nil, failure
			} else if asBefore.UID != "" {
				service.Spec.ClusterIP = known[i]
			}
		}
		if err := p.apply(ctx, service); err != nil {
			return nil, err
		}
		addresses = append(addresses, service.Spec.ClusterIP)
	}
	return addresses, p.apply(ctx, objects.Budget(p.cluster, objects.Redis))
}

// checkNoReplicaVolumes refuses to start a single Redis on the volumes of three. The first may lack the newest messages,
// and if there were three again later, the other two would outvote it with stale ones.
func (p *pass) checkNoReplicaVolumes(ctx context.Context) error {
	for ordinal := 1; ordinal < objects.SentinelReplicas; ordinal++ {
		key := client.ObjectKey{Namespace: p.cluster.Namespace, Name: "data-" + objects.RedisPodName(p.cluster, ordinal)}
		if err := p.apiReader.Get(ctx, key, &corev1.PersistentVolumeClaim{}); err == nil {
			return stalled(reasonRedisNotReady, "PersistentVolumeClaim %s is left from a Redis of three pods, and may hold the newest messages: "+
				"set spec.redis.replicas to 3, or delete it", key.Name)
		} else if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("read PersistentVolumeClaim %s: %w", key.Name, err)
		}
	}
	return nil
}

// stopRollingUpdates prepares a single Redis for two more pods. Server-side apply cannot change the strategy, as it
// would leave the settings of the old one that the API server has filled in.
func (p *pass) stopRollingUpdates(ctx context.Context, live *appsv1.StatefulSet) error {
	if err := p.checkOwner(live, "StatefulSet "+live.Name); err != nil || live.Spec.UpdateStrategy.RollingUpdate == nil {
		return err
	}
	after := live.DeepCopy()
	after.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	return p.patch(ctx, live, after)
}

// redisPod is one of the three pods.
type redisPod struct {
	*corev1.Pod
	master   bool
	ready    bool // for a replica, that it has the master's data
	outdated bool // it is of an earlier revision
	// promotable means that it is a replica which has had the master's data. A restart would end that.
	promotable bool
	// incompatible means that it cannot work with pods that start now, as it has another password or other addresses.
	incompatible bool
	// lost means that its node is not Ready, so that nothing can be done about it.
	lost bool
}

// reconcileRedisPods replaces the next outdated pod, and says what keeps the three from being ready.
func (p *pass) reconcileRedisPods(ctx context.Context, set *appsv1.StatefulSet, pods []corev1.Pod) error {
	members := make([]redisPod, len(pods))
	inParallel(members, func(i int, _ redisPod) {
		pod, template := &pods[i], &set.Spec.Template
		m := redisPod{Pod: pod, outdated: revisionOf(pod) != revisionOf(template), lost: !p.onReadyNode(ctx, pod)}
		m.ready = podReady(pod) && pod.DeletionTimestamp.IsZero() && !m.lost
		addresses := objects.RedisAddresses(&pod.Spec)
		m.incompatible = !objects.SameSecrets(&pod.ObjectMeta, &template.ObjectMeta) ||
			addresses != nil && !slices.Equal(addresses, objects.RedisAddresses(&template.Spec))
		if running(pod, objects.Redis) && !m.lost {
			info := p.replicationInfo(ctx, pod)
			m.master, m.promotable = strings.Contains(info, "role:master"), strings.Contains(info, "slave_priority:100")
		}
		members[i] = m
	})
	masters := filter(members, func(m redisPod) bool { return m.master })
	if len(masters) == 1 {
		p.next.Redis.Master = masters[0].Name
	}
	p.sentinelsReady = len(filter(members, func(m redisPod) bool {
		return m.ready && objects.RedisAddresses(&m.Spec) != nil
	})) >= 2

	outdated := slices.ContainsFunc(members, func(m redisPod) bool { return m.outdated })
	if outdated && p.paused() {
		return paused("Redis has pods to replace")
	}
	// The StateServers must be using the sentinels before the first pod goes. And only once the StatefulSet controller
	// has seen the template will it make a pod from it.
	if set.Status.ObservedGeneration >= set.Generation {
		for _, m := range redisPodsToReplace(members, p.stateServersUseSentinel(ctx)) {
			if err := p.client.Delete(ctx, m.Pod, client.Preconditions{UID: &m.UID}); client.IgnoreNotFound(err) != nil {
				return writeError("delete pod "+m.Name, err)
			}
			p.advanced = true
			p.event(m.Pod, corev1.EventTypeNormal, "ReplacingRedis", "Replacing Redis pod %s", m.Name)
		}
	}
	return p.explainRedisPods(set, members, outdated)
}

// redisPodsToReplace returns the pods to delete now: one at a time, replicas first, and a working one only while the
// other two work. The master hands over as it stops, but only StateServers that use the sentinels can follow it.
func redisPodsToReplace(members []redisPod, masterMayMove bool) []redisPod {
	candidates := filter(members, func(m redisPod) bool { return m.outdated && m.DeletionTimestamp.IsZero() && !m.lost })
	hasMaster := len(filter(members, func(m redisPod) bool { return m.master })) == 1
	if stale := filter(candidates, func(m redisPod) bool { return m.incompatible }); len(stale) > 0 {
		if slices.ContainsFunc(members, func(m redisPod) bool { return m.lost }) {
			return nil // It may be the master, whose place none could take after a restart.
		}
		return stale
	}
	// A replica that does not work holds nothing up by going, and a change that broke it can so be reverted. But
	// one that is unready only for want of a master may be the next.
	if broken := filter(candidates, func(m redisPod) bool { return !m.ready && !m.master && (hasMaster || !m.promotable) }); len(broken) > 0 {
		return broken[:1]
	}
	if len(filter(members, func(m redisPod) bool { return m.ready })) < objects.SentinelReplicas || !hasMaster {
		return nil
	}
	if replicas := filter(candidates, func(m redisPod) bool { return !m.master }); len(replicas) > 0 {
		return replicas[:1]
	}
	if !masterMayMove {
		return nil
	}
	return candidates
}

func (p *pass) explainRedisPods(set *appsv1.StatefulSet, members []redisPod, outdated bool) error {
	var present []corev1.Pod
	var nodes []string
	ready, lost := 0, 0
	for _, m := range members {
		if m.lost {
			lost++
			p.warnings = append(p.warnings, fmt.Sprintf("Redis pod %s is on node %s, which is not Ready, so Redis may not survive another failure", m.Name, m.Spec.NodeName))
			continue
		}
		if present = append(present, *m.Pod); m.ready {
			ready++
			if slices.Contains(nodes, m.Spec.NodeName) {
				p.warnings = append(p.warnings, fmt.Sprintf("Redis has more than one pod on node %s, and would not survive its loss: delete one of them once another node has room", m.Spec.NodeName))
			}
			nodes = append(nodes, m.Spec.NodeName)
		}
	}
	switch {
	case outdated && lost > 0:
		return waiting(reasonRedisNotReady, "Redis has pods to replace, and waits until the one whose node is not Ready is back, or that Node is deleted")
	case ready < 2 || ready+lost < objects.SentinelReplicas:
		return waiting(reasonRedisNotReady, "Redis has %d of 3 pods ready: %s. If this lasts, see the pods' logs", ready, diagnoseAny(present, "StatefulSet", set.Name))
	case outdated && p.next.Redis.Master == "":
		return waiting(reasonRedisNotReady, "Redis has pods to replace, but the operator finds no single master. If this lasts, check that it can reach their port %d", objects.RedisPort)
	case outdated:
		return waiting(reasonRedisNotReady, "Redis's pods are being replaced, one at a time while the other two are ready, and the master last")
	}
	return nil
}

// replicationInfo returns that section of a pod's INFO, or "" if it does not answer.
func (p *pass) replicationInfo(ctx context.Context, pod *corev1.Pod) string {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	server := redis.NewClient(&redis.Options{
		Addr:     address(pod, objects.RedisPort),
		Password: string(plaintext.Trim(p.secrets[objects.KeysSecret(p.cluster).Name][objects.RedisPassword])),
		Protocol: 2, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true, DisableIdentity: true,
	})
	defer server.Close()
	return server.Info(ctx, "replication").Val()
}

// stateServersUseSentinel reports whether every StateServer finds the master through the sentinels.
func (p *pass) stateServersUseSentinel(ctx context.Context) bool {
	pods, err := p.pods(ctx, objects.StateServer)
	return err == nil && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return running(&pod, objects.StateServer) && objects.UsesSingleRedis(p.cluster, &pod.Spec)
	})
}
