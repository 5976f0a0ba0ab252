package objects

import (
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// LabelCanary is "true" on the one StateServer that tries a new revision.
const LabelCanary = "holdfast.im/canary"

const (
	commandPort          = 8001
	apiPort              = 8003
	stateServerAdminPort = 8006

	stateServerHeadless = StateServer + "-headless"
)

// StateServerServices returns the backend API's Service and the two by which gateways find StateServers. The headless
// one lists them all; the other still leads to one while a DNS cache holds only addresses that are gone.
func StateServerServices(c *v1alpha1.IMCluster) []*corev1.Service {
	headless := clusterService(c, stateServerHeadless, StateServer, "commands", commandPort)
	headless.Spec.ClusterIP = corev1.ClusterIPNone
	return []*corev1.Service{
		clusterService(c, "api", StateServer, "api", apiPort),
		clusterService(c, StateServer, StateServer, "commands", commandPort),
		headless,
	}
}

// StateServerTemplate returns the pods of the revision that the spec asks for.
func StateServerTemplate(c *v1alpha1.IMCluster, secrets Secrets) *corev1.PodTemplateSpec {
	spec := c.Spec.StateServer
	files := StateServerSecrets(c)

	container := corev1.Container{
		Name:  StateServer,
		Image: string(spec.Image),
		Args:  stateServerArgs(c, files),
		Env:   stateServerEnv(c),
		Ports: []corev1.ContainerPort{
			containerPort("commands", commandPort),
			containerPort("api", apiPort),
			containerPort("admin", stateServerAdminPort),
		},
		ReadinessProbe: readiness(stateServerAdminPort),
		LivenessProbe:  liveness(stateServerAdminPort),
		// Services go on sending to a pod for a moment after it is deleted.
		Lifecycle:                &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}

	template := podTemplate(c, spec.PodSettings, holdfastUser, files, container)
	template.Labels[v1alpha1.LabelRevision] = StateServerRevision(c, secrets)
	template.Annotations[annotationSecrets] = secrets.digest(c, files)
	template.Annotations[annotationAdminPort] = fmt.Sprint(stateServerAdminPort)
	template.Spec.TerminationGracePeriodSeconds = new(int64(30)) // the sleep, 20 s to shut down, and slack
	template.Spec.TopologySpreadConstraints = spec.TopologySpreadConstraints
	if len(spec.TopologySpreadConstraints) == 0 {
		template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			TopologyKey:       corev1.LabelHostname,
			MaxSkew:           1,
			WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector:     &metav1.LabelSelector{MatchLabels: Selector(c, StateServer)},
			MatchLabelKeys:    []string{appsv1.DefaultDeploymentUniqueLabelKey},
		}}
	}
	return &template
}

// StateServerDeployment returns the StateServers. A rollout never has fewer ready than the spec asks for.
func StateServerDeployment(c *v1alpha1.IMCluster, template *corev1.PodTemplateSpec) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: childMeta(c, StateServer, StateServer),
		Spec: appsv1.DeploymentSpec{
			Replicas: c.Spec.StateServer.Replicas,
			Selector: &metav1.LabelSelector{MatchLabels: Selector(c, StateServer)},
			Template: *template.DeepCopy(),
			Strategy: appsv1.DeploymentStrategy{
				Type: appsv1.RollingUpdateDeploymentStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDeployment{
					MaxUnavailable: new(intstr.FromInt32(0)),
					MaxSurge:       new(intstr.FromString("25%")),
				},
			},
			RevisionHistoryLimit: new(int32(2)),
		},
	}
}

// StateServerCanary returns one further StateServer, which the Services select like any other.
func StateServerCanary(c *v1alpha1.IMCluster, template *corev1.PodTemplateSpec) *appsv1.Deployment {
	canary := StateServerDeployment(c, template)
	canary.Name += "-canary"
	canary.Spec.Replicas, canary.Spec.Strategy = new(int32(1)), appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	canary.Spec.Selector.MatchLabels[LabelCanary], canary.Spec.Template.Labels[LabelCanary] = "true", "true"
	return canary
}

func stateServerEnv(c *v1alpha1.IMCluster) (env []corev1.EnvVar) {
	if c.Spec.StateServer.TrustedCA != nil {
		env = append(env, corev1.EnvVar{Name: "SSL_CERT_DIR", Value: "/etc/ssl/certs:" + path.Join(secretsDir, caDir)})
	}
	if archive := c.Spec.Archive; archive != nil && archive.CASecret != nil {
		// The default mode would ignore the CA, and generated URLs such as CloudNativePG's name no mode. One in the URL wins.
		env = append(env,
			corev1.EnvVar{Name: "PGSSLROOTCERT", Value: path.Join(secretsDir, archiveCAFile)},
			corev1.EnvVar{Name: "PGSSLMODE", Value: "verify-full"})
	}
	return env
}

func stateServerArgs(c *v1alpha1.IMCluster, files []SecretFile) args {
	spec := c.Spec
	a := args{StateServer}
	a.add("name", c.Namespace+"."+c.Name)
	a.listen("listen", commandPort)
	a.listen("api-listen", apiPort)
	a.listen("admin-listen", stateServerAdminPort)
	a.add("log-format", "json")
	a.add("log-level", spec.StateServer.LogLevel)
	if external := spec.Redis.External; UsesSentinel(spec.Redis) {
		a.add("redis", sentinelURL(c))
		a.add("redis-mode", "sentinel")
		a.add("redis-wait-replicas", 1)
		a.add("redis-sentinel-password-file", generated(c, RedisPassword).path())
	} else if external == nil {
		a.add("redis", singleRedisURL(c))
	} else {
		a.add("redis-mode", strings.ToLower(string(external.Mode)))
		a.positive("redis-wait-replicas", external.WaitReplicas)
	}
	for _, f := range files {
		if f.flag != "" {
			a.add(f.flag, f.path())
		}
	}
	if archive := spec.Archive; archive != nil {
		a.duration("archive-ttl", archive.TTL)
		a.add("archive-topics", strings.Join(archive.Topics, ","))
		a.duration("archive-evict-after", archive.EvictAfter)
	}

	a.add("jwks-url", spec.Auth.JWKSURL)
	a.add("jwt-issuer", spec.Auth.Issuer)
	a.add("jwt-audience", spec.Auth.Audience)

	a.hook("auth", spec.Hooks.Authenticate)
	if hook := spec.Hooks.Offline; hook != nil {
		a.hook("offline", hook)
		a.duration("offline-hook-unread-after", hook.UnreadAfter)
	}
	if hook := spec.Hooks.BeforeSend; hook != nil {
		a.hook("before-send", &hook.Hook)
		a.add("before-send-hook-on-failure", strings.ToLower(hook.OnFailure))
	}

	a.count("history-size", spec.History.Size)
	a.bytes("history-bytes", spec.History.Bytes)
	a.duration("history-ttl", spec.History.TTL)
	a.bytes("sender-quota", spec.Limits.SenderQuota)
	a.count("max-devices", spec.Limits.MaxDevices)
	a.duration("amend-window", spec.Limits.AmendWindow)
	return a
}

func singleRedisURL(c *v1alpha1.IMCluster) string {
	return fmt.Sprint("redis://", host(c, Redis), ":", RedisPort)
}

// UsesSingleRedis reports whether a StateServer goes straight to the first pod of the built-in Redis.
func UsesSingleRedis(c *v1alpha1.IMCluster, pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(container corev1.Container) bool {
		return slices.Contains(container.Args, "--redis="+singleRedisURL(c))
	})
}

// CommandPortOf returns the port on which a StateServer listens for gateways.
func CommandPortOf(pod *corev1.Pod) int32 {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if container.Name == StateServer && port.Name == "commands" {
				return port.ContainerPort
			}
		}
	}
	return commandPort
}

func (a *args) hook(name string, hook *v1alpha1.Hook) {
	if hook != nil {
		a.add(name+"-hook-url", hook.URL)
		a.duration(name+"-hook-timeout", hook.Timeout)
	}
}
