package objects

import (
	"fmt"
	"path"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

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

// StateServerBudget returns a budget that lets one StateServer be evicted at a time.
func StateServerBudget(c *v1alpha1.IMCluster) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: childMeta(c, StateServer, StateServer),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   &metav1.LabelSelector{MatchLabels: Selector(c, StateServer)},
			MaxUnavailable:             new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}

// StateServerDeployment returns the StateServers. A rollout never has fewer ready than the spec asks for.
func StateServerDeployment(c *v1alpha1.IMCluster, secrets Secrets) *appsv1.Deployment {
	spec := c.Spec.StateServer
	files := StateServerSecrets(c)
	selector := &metav1.LabelSelector{MatchLabels: Selector(c, StateServer)}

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
	template.Annotations[annotationSecrets] = secrets.digest(c, files)
	template.Annotations[annotationAdminPort] = fmt.Sprint(stateServerAdminPort)
	template.Spec.TerminationGracePeriodSeconds = new(int64(30)) // the sleep, 20 s to shut down, and slack
	template.Spec.TopologySpreadConstraints = spec.TopologySpreadConstraints
	if len(spec.TopologySpreadConstraints) == 0 {
		template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			TopologyKey:       corev1.LabelHostname,
			MaxSkew:           1,
			WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector:     selector,
			MatchLabelKeys:    []string{appsv1.DefaultDeploymentUniqueLabelKey},
		}}
	}

	return &appsv1.Deployment{
		ObjectMeta: childMeta(c, StateServer, StateServer),
		Spec: appsv1.DeploymentSpec{
			Replicas: spec.Replicas,
			Selector: selector,
			Template: template,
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
	if external := spec.Redis.External; external == nil {
		a.add("redis", fmt.Sprint("redis://", host(c, Redis), ":", redisPort))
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

func (a *args) hook(name string, hook *v1alpha1.Hook) {
	if hook != nil {
		a.add(name+"-hook-url", hook.URL)
		a.duration(name+"-hook-timeout", hook.Timeout)
	}
}
