package objects

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

const (
	holdfastUser = 65532
	secretsDir   = "/etc/holdfast"
)

// podTemplate returns what the pods of every tier share: one container, the user's settings, the secret files, and all
// that the restricted Pod Security level asks for.
func podTemplate(c *v1alpha1.IMCluster, s v1alpha1.PodSettings, user int64, files []SecretFile, container corev1.Container) corev1.PodTemplateSpec {
	container.ImagePullPolicy = s.ImagePullPolicy
	container.Args = slices.Concat(container.Args, s.ExtraArgs)
	container.Env = withOverrides(container.Env, s.Env)
	container.Resources = *cmp.Or(s.Resources, &corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("50m"),
		corev1.ResourceMemory: resource.MustParse("64Mi"),
	}})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "secrets", MountPath: secretsDir, ReadOnly: true})
	container.SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}

	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      labels.Merge(s.PodLabels, childLabels(c, container.Name)),
			Annotations: labels.Merge(s.PodAnnotations, nil),
		},
		Spec: corev1.PodSpec{
			Containers:                   []corev1.Container{container},
			Volumes:                      []corev1.Volume{secretsVolume(files)},
			ImagePullSecrets:             s.ImagePullSecrets,
			NodeSelector:                 labels.Merge(labels.Set{corev1.LabelOSStable: "linux"}, s.NodeSelector),
			Tolerations:                  s.Tolerations,
			Affinity:                     s.Affinity,
			PriorityClassName:            s.PriorityClassName,
			ServiceAccountName:           s.ServiceAccountName,
			AutomountServiceAccountToken: new(false),
			// A Service named holdfast-api would otherwise set HOLDFAST_* variables.
			EnableServiceLinks: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:        new(true),
				RunAsUser:           &user,
				RunAsGroup:          &user,
				FSGroup:             &user,
				FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
				SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
}

// withOverrides appends the user's variables to ours. Server-side apply refuses a name that occurs twice, so theirs
// replaces ours.
func withOverrides(ours, theirs []corev1.EnvVar) []corev1.EnvVar {
	return append(slices.DeleteFunc(ours, func(v corev1.EnvVar) bool {
		return slices.ContainsFunc(theirs, func(t corev1.EnvVar) bool { return t.Name == v.Name })
	}), theirs...)
}

// secretsVolume mounts Secrets as files, which the kubelet keeps current and the processes reread.
func secretsVolume(files []SecretFile) corev1.Volume {
	projected := &corev1.ProjectedVolumeSource{DefaultMode: new(int32(0o440))}
	for _, f := range files {
		projected.Sources = append(projected.Sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: f.Name},
			Items:                []corev1.KeyToPath{{Key: f.Key, Path: f.file}},
		}})
	}
	return corev1.Volume{Name: "secrets", VolumeSource: corev1.VolumeSource{Projected: projected}}
}

// Mounts reports whether a pod that was built here reads a key of a Secret.
func Mounts(pod *corev1.PodSpec, secret, key string) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool {
			return s.Secret != nil && s.Secret.Name == secret &&
				slices.ContainsFunc(s.Secret.Items, func(item corev1.KeyToPath) bool { return item.Key == key })
		})
	})
}

func readiness(adminPort int32) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: httpGet("/readyz", adminPort), PeriodSeconds: 2, TimeoutSeconds: 5, FailureThreshold: 3}
}

// liveness tolerates a minute of failures, because restarting a gateway that is merely overloaded would move all its
// clients to the others at once.
func liveness(adminPort int32) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: httpGet("/healthz", adminPort), PeriodSeconds: 10, TimeoutSeconds: 10, FailureThreshold: 6}
}

func httpGet(path string, port int32) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}
}

func containerPort(name string, port int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: port, Protocol: corev1.ProtocolTCP}
}

// clusterService returns a ClusterIP Service for one port of a component.
func clusterService(c *v1alpha1.IMCluster, suffix, component, portName string, port int32) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: childMeta(c, suffix, component),
		Spec: corev1.ServiceSpec{
			Type:     corev1.ServiceTypeClusterIP,
			Selector: Selector(c, component),
			Ports:    []corev1.ServicePort{servicePort(portName, port, port)},
		},
	}
}

func servicePort(name string, port, target int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Port: port, TargetPort: intstr.FromInt32(target), Protocol: corev1.ProtocolTCP}
}

// args collects a command line. Its methods leave out what is not set, so that the program's own default applies.
type args []string

func (a *args) add(flag string, value any) {
	if text := fmt.Sprint(value); text != "" {
		// The kubelet expands $(NAME) in arguments, and turns $$ into $.
		*a = append(*a, "--"+flag+"="+strings.ReplaceAll(text, "$", "$$"))
	}
}

func (a *args) listen(flag string, port int32) {
	a.add(flag, fmt.Sprintf(":%d", port))
}

func (a *args) count(flag string, n *int32) {
	if n != nil {
		a.add(flag, *n)
	}
}

func (a *args) positive(flag string, n int32) {
	if n > 0 {
		a.add(flag, n)
	}
}

func (a *args) bytes(flag string, q *resource.Quantity) {
	if q != nil {
		a.add(flag, q.Value())
	}
}

func (a *args) duration(flag string, d *metav1.Duration) {
	if d != nil {
		a.add(flag, d.Duration)
	}
}
