package objects

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

const (
	// SentinelReplicas is the number of pods of a Redis under Sentinel. Each runs a Redis and a sentinel.
	SentinelReplicas = 3

	sentinelPort = 26379
	envAddresses = "ADDRESSES"
)

// sentinelScripts start, check and stop the two containers. They are copied into the pod template, so a pod keeps those
// of the operator that made its revision.
//
//go:embed sentinel/*.sh
var sentinelScripts embed.FS

// UsesSentinel reports whether a spec asks for the built-in Redis with three pods.
func UsesSentinel(spec v1alpha1.RedisSpec) bool {
	return spec.External == nil && spec.Replicas == SentinelReplicas
}

// RedisPodName returns the name of a Redis pod, and of its own Service.
func RedisPodName(c *v1alpha1.IMCluster, ordinal int) string {
	return fmt.Sprintf("%s-%d", Name(c, Redis), ordinal)
}

// RedisPodServices returns a Service for each of the three pods, whose cluster IP is that pod's lasting address.
// Sentinels are given those and not names, because they block on DNS, which may have gone with the same node as the
// master.
func RedisPodServices(c *v1alpha1.IMCluster) (services []*corev1.Service) {
	for i := range SentinelReplicas {
		service := clusterService(c, Redis, Redis, "redis", RedisPort)
		service.Name = RedisPodName(c, i)
		service.Spec.Selector[appsv1.StatefulSetPodNameLabel] = service.Name
		service.Spec.Ports = append(service.Spec.Ports, servicePort("sentinel", sentinelPort, sentinelPort))
		service.Spec.PublishNotReadyAddresses = true // A pod needs its peers in order to become ready.
		services = append(services, service)
	}
	return services
}

// RedisAddresses returns the cluster IPs by which a Redis pod knows all three, or nil for a single pod.
func RedisAddresses(pod *corev1.PodSpec) []string {
	for _, container := range pod.Containers {
		if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == envAddresses }); i >= 0 && container.Name == "sentinel" {
			return strings.Fields(container.Env[i].Value)
		}
	}
	return nil
}

// sentinelURL returns the URL by which StateServers find the master.
func sentinelURL(c *v1alpha1.IMCluster) string {
	sentinel := func(i int) string { return fmt.Sprintf("%s:%d", host(c, fmt.Sprint(Redis, "-", i)), sentinelPort) }
	return fmt.Sprintf("redis://%s?addr=%s&addr=%s&master_name=holdfast", sentinel(0), sentinel(1), sentinel(2))
}

// addSentinel turns the template of a single Redis into that of one of three.
func addSentinel(c *v1alpha1.IMCluster, pod *corev1.PodSpec, readPassword string, addresses []string) {
	script := func(name string) []string {
		common, _ := sentinelScripts.ReadFile("sentinel/common.sh") // The files are embedded, and named only here.
		body, _ := sentinelScripts.ReadFile("sentinel/" + name + ".sh")
		return []string{"sh", "-c", fmt.Sprintf("export REDISCLI_AUTH=%s\n%s%s", readPassword, common, body), name}
	}
	preStop := func(name string) *corev1.Lifecycle {
		return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: script(name)}}}
	}
	env := []corev1.EnvVar{
		{Name: envAddresses, Value: strings.Join(addresses, " ")},
		{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
	}

	redis := &pod.Containers[0]
	redis.Command, redis.Lifecycle, redis.Env = script("start-redis"), preStop("stop-redis"), withOverrides(redis.Env, env)
	redis.ReadinessProbe.Exec.Command = script("ready")
	// Replication's buffers do not count towards maxmemory, so they are bounded by a quarter of it.
	buffers := maxMemory(c.Spec.Redis) / 4
	redis.Args = append([]string{
		"--repl-backlog-size", fmt.Sprint(min(buffers/2, 64<<20)),
		"--client-output-buffer-limit", fmt.Sprintf("replica %d 0 0", buffers),
		"--repl-diskless-sync-delay", "1",
	}, redis.Args...)

	pod.Containers = append(pod.Containers, corev1.Container{
		Name:            "sentinel",
		Image:           redis.Image,
		ImagePullPolicy: redis.ImagePullPolicy,
		Command:         script("start-sentinel"),
		Lifecycle:       preStop("stop-sentinel"),
		Env:             env,
		Ports:           []corev1.ContainerPort{containerPort("sentinel", sentinelPort)},
		ReadinessProbe:  &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(sentinelPort)}}, PeriodSeconds: 3},
		Resources:       sentinelResources(redis.Resources),
		VolumeMounts:    redis.VolumeMounts,
		SecurityContext: redis.SecurityContext,
	})

	// BusyBox's timeout leaves a process behind on each call, which Redis would not reap if it were the first process.
	pod.ShareProcessNamespace = new(true)

	spread := func(key string, otherwise corev1.UnsatisfiableConstraintAction) corev1.TopologySpreadConstraint {
		return corev1.TopologySpreadConstraint{
			TopologyKey:       key,
			MaxSkew:           1,
			WhenUnsatisfiable: otherwise,
			LabelSelector:     &metav1.LabelSelector{MatchLabels: Selector(c, Redis)},
			NodeTaintsPolicy:  new(corev1.NodeInclusionPolicyHonor),
		}
	}
	pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		spread(corev1.LabelHostname, corev1.DoNotSchedule), spread(corev1.LabelTopologyZone, corev1.ScheduleAnyway),
	}
}

// sentinelResources gives a sentinel a limit wherever its Redis has one, so that the pod's class of service stays the
// same, and a quota that demands limits admits it.
func sentinelResources(redis corev1.ResourceRequirements) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("100m"),
		corev1.ResourceMemory: resource.MustParse("64Mi"),
	}}
	for name, amount := range r.Requests {
		if _, limited := redis.Limits[name]; limited {
			if r.Limits == nil {
				r.Limits = corev1.ResourceList{}
			}
			r.Limits[name] = amount
		}
	}
	return r
}
