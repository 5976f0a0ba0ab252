package objects

import (
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// LabelEndpoint is "true" on the gateway pods that the Service selects.
const LabelEndpoint = "holdfast.im/endpoint"

const tlsDir = "/etc/holdfast-tls"

// GatewayDaemonSet returns the DaemonSet of the revision that the spec asks for. endpoint is the first value of
// LabelEndpoint on its pods, which the operator later changes pod by pod.
func GatewayDaemonSet(c *v1alpha1.IMCluster, ports Ports, endpoint bool) *appsv1.DaemonSet {
	spec := c.Spec.Gateway
	revision := map[string]string{v1alpha1.LabelRevision: Revision(spec)}
	key := clusterKeyFile(c)

	template := podTemplate(c, spec.PodSettings, holdfastUser, []SecretFile{key}, corev1.Container{
		Name:  Gateway,
		Image: string(spec.Image),
		Args:  gatewayArgs(c, ports, key),
		Env: []corev1.EnvVar{{
			Name:      "HOLDFAST_ADVERTISE_HOST",
			ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}},
		}},
		ReadinessProbe:           readiness(ports.Admin),
		LivenessProbe:            liveness(ports.Admin),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	})
	maps.Copy(template.Labels, revision)
	template.Labels[LabelEndpoint] = strconv.FormatBool(endpoint)
	delete(template.Labels, v1alpha1.LabelRole)
	ports.record(&template.ObjectMeta)
	template.Spec.TerminationGracePeriodSeconds = &spec.TerminationGracePeriodSeconds
	if spec.TLS != nil {
		mountCertificate(&template.Spec, spec.TLS.SecretName)
	}

	if spec.Network == v1alpha1.NetworkHost {
		// No ports are declared: they would become host ports, and the scheduler would keep two revisions off one node.
		template.Spec.HostNetwork = true
		template.Spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	} else {
		template.Spec.Containers[0].Ports = []corev1.ContainerPort{
			containerPort("clients", ports.Client),
			containerPort("push", ports.Push),
			containerPort("admin", ports.Admin),
		}
	}

	ds := &appsv1.DaemonSet{
		ObjectMeta: childMeta(c, Gateway+"-"+Revision(spec), Gateway),
		Spec: appsv1.DaemonSetSpec{
			Selector:             &metav1.LabelSelector{MatchLabels: labels.Merge(Selector(c, Gateway), revision)},
			Template:             template,
			UpdateStrategy:       appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
			RevisionHistoryLimit: new(int32(1)),
		},
	}
	maps.Copy(ds.Labels, revision)
	return ds
}

// mountCertificate gives the TLS Secret a volume of its own. The kubelet refreshes no file of a volume while one of its
// Secrets is missing, and that must not hold up a new cluster key.
func mountCertificate(pod *corev1.PodSpec, secret string) {
	file := func(key string) SecretFile {
		return SecretFile{SecretKeyRef: v1alpha1.SecretKeyRef{Name: secret, Key: key}, file: key}
	}
	volume := secretsVolume([]SecretFile{file(corev1.TLSCertKey), file(corev1.TLSPrivateKeyKey)})
	volume.Name = "tls"
	pod.Volumes = append(pod.Volumes, volume)
	container := &pod.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: tlsDir, ReadOnly: true})
}

func gatewayArgs(c *v1alpha1.IMCluster, ports Ports, key SecretFile) args {
	spec := c.Spec.Gateway
	a := args{Gateway}
	a.listen("listen", ports.Client)
	a.listen("push-listen", ports.Push)
	a.listen("admin-listen", ports.Admin)
	a.add("stateserver", fmt.Sprintf("%s:%d,%s:%[2]d", host(c, stateServerHeadless), commandPort, host(c, StateServer)))
	a.add(key.flag, key.path())
	if spec.TLS != nil {
		a.add("tls-cert-file", path.Join(tlsDir, corev1.TLSCertKey))
		a.add("tls-key-file", path.Join(tlsDir, corev1.TLSPrivateKeyKey))
	}
	a.add("log-format", "json")
	a.add("log-level", spec.LogLevel)
	a.duration("idle-timeout", spec.IdleTimeout)
	a.duration("login-timeout", spec.LoginTimeout)
	a.bytes("max-handshake-size", spec.MaxHandshakeSize)
	a.bytes("max-message-size", spec.MaxMessageSize)
	a.count("command-rate", spec.CommandRate)
	a.add("allowed-origins", strings.Join(spec.AllowedOrigins, ","))
	a.add("trusted-proxies", strings.Join(spec.TrustedProxies, ","))
	if spec.ProxyProtocol {
		a = append(a, "--proxy-protocol")
	}
	a.positive("max-connections", spec.MaxConnections)
	a.positive("max-connections-per-address", spec.MaxConnectionsPerAddress)
	a.bytes("max-unfinished-bytes", spec.MaxUnfinishedBytes)

	// These three flags apply only to a drain on SIGTERM, as the operator's SetRole requests carry their own pace. The
	// 5 s margin lets the gateway exit before the kubelet kills it.
	a.add("grace-period", time.Duration(spec.TerminationGracePeriodSeconds-5)*time.Second)
	a.duration("drain-lead", spec.Rollout.DrainLead)
	a.add("drain-rate", spec.Rollout.DrainRate)

	if spec.Network == v1alpha1.NetworkHost {
		a = append(a, "--standby")
	}
	return a
}

// GatewayService returns the Service for clients, which leads to the gateways that listen on port. Host-network pods
// have no named ports, so the target port is a number. The selector has that number too, so that the target port and
// the pods behind it change in one write.
func GatewayService(c *v1alpha1.IMCluster, port int32) *corev1.Service {
	spec := c.Spec.Gateway.Service
	clients := servicePort("clients", spec.Port, port)
	clients.NodePort = spec.NodePort

	service := &corev1.Service{
		ObjectMeta: childMeta(c, Gateway, Gateway),
		Spec: corev1.ServiceSpec{
			Type:                     spec.Type,
			Selector:                 labels.Merge(Selector(c, Gateway), labels.Set{LabelEndpoint: "true", labelPort: fmt.Sprint(port)}),
			Ports:                    []corev1.ServicePort{clients},
			ExternalTrafficPolicy:    spec.ExternalTrafficPolicy,
			LoadBalancerClass:        spec.LoadBalancerClass,
			LoadBalancerSourceRanges: spec.LoadBalancerSourceRanges,
		},
	}
	if spec.IPFamilyPolicy != "" {
		service.Spec.IPFamilyPolicy = &spec.IPFamilyPolicy
	}
	service.Labels = labels.Merge(spec.Labels, service.Labels)
	service.Annotations = labels.Merge(spec.Annotations, nil)
	return service
}
