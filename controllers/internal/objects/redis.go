package objects

import (
	"bytes"
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/internal/plaintext"
)

const (
	// RedisPort is where the built-in Redis listens.
	RedisPort = 6379
	redisUser = 999 // as in the official image
)

// forgetSentinel deletes what a sentinel has left on the volume, which would outvote new ones if there were three pods again.
const forgetSentinel = "rm -f /data/sentinel.conf; "

// RedisService returns the Service of the built-in Redis. It is not headless, so its address outlasts a restart of the
// pod and StateServers need not wait for DNS caches. It leads to the first pod alone while two more join it.
func RedisService(c *v1alpha1.IMCluster) *corev1.Service {
	service := clusterService(c, Redis, Redis, "redis", RedisPort)
	if UsesSentinel(c.Spec.Redis) {
		service.Spec.Selector[appsv1.StatefulSetPodNameLabel] = RedisPodName(c, 0)
	}
	return service
}

// RedisTemplate returns a Redis pod that syncs its append-only file before it answers, and refuses writes when full
// rather than evict keys. addresses are those of [RedisPodServices], or nil for a single pod.
func RedisTemplate(c *v1alpha1.IMCluster, defaultImage string, secrets Secrets, addresses []string) *corev1.PodTemplateSpec {
	spec := c.Spec.Redis
	password := generated(c, RedisPassword).readOnce()
	files := []SecretFile{password}
	readPassword := passwordShellExpr(password.path(), secrets[password.Name][password.Key])

	template := podTemplate(c, spec.PodSettings, redisUser, files, corev1.Container{
		Name:    Redis,
		Image:   cmp.Or(string(spec.Image), defaultImage),
		Command: []string{"sh", "-c", forgetSentinel + `exec redis-server --requirepass ` + readPassword + ` "$@"`, "redis-server"},
		Args: []string{
			"--dir", "/data",
			"--save", "",
			"--appendonly", "yes",
			"--appendfsync", "always",
			"--maxmemory-policy", "noeviction",
			"--maxmemory", fmt.Sprint(maxMemory(spec)),
		},
		Ports:        []corev1.ContainerPort{containerPort("redis", RedisPort)},
		VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
		// There is no liveness probe, which could kill Redis while it loads a long append-only file.
		ReadinessProbe: &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{
				Command: []string{"sh", "-c", "REDISCLI_AUTH=" + readPassword + " redis-cli -e ping"},
			}},
			PeriodSeconds: 3, TimeoutSeconds: 5, FailureThreshold: 5,
		},
	})
	template.Annotations[annotationSecrets] = secrets.digest(c, files)
	template.Labels[v1alpha1.LabelRevision] = RedisRevision(c, secrets, addresses)
	if addresses != nil {
		addSentinel(c, &template.Spec, readPassword, addresses)
	}
	return &template
}

// RedisStatefulSet returns the built-in Redis, with as many pods as the template is made for.
func RedisStatefulSet(c *v1alpha1.IMCluster, template *corev1.PodTemplateSpec) *appsv1.StatefulSet {
	spec := c.Spec.Redis
	set := &appsv1.StatefulSet{
		ObjectMeta: childMeta(c, Redis, Redis),
		Spec: appsv1.StatefulSetSpec{
			Replicas:    new(int32(1)),
			ServiceName: Name(c, Redis),
			Selector:    &metav1.LabelSelector{MatchLabels: Selector(c, Redis)},
			Template:    *template.DeepCopy(),
			// The default policy never replaces a pod that is not ready, so reverting a bad change would not heal it.
			PodManagementPolicy: appsv1.ParallelPodManagement,
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
				WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: "data"},
				Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					StorageClassName: spec.Storage.StorageClassName,
					Resources: corev1.VolumeResourceRequirements{
						Requests: corev1.ResourceList{corev1.ResourceStorage: *spec.Storage.Size},
					},
				},
			}},
		},
	}
	if RedisAddresses(&template.Spec) != nil {
		// The operator replaces the pods itself, since Kubernetes does not know which is master.
		set.Spec.Replicas, set.Spec.UpdateStrategy.Type = new(int32(SentinelReplicas)), appsv1.OnDeleteStatefulSetStrategyType
	}
	return set
}

// CheckRedisPassword fails if the built-in Redis could not read its password as StateServers do.
func CheckRedisPassword(c *v1alpha1.IMCluster, secrets Secrets) error {
	f := generated(c, RedisPassword)
	raw := secrets[f.Name][f.Key]
	if password := plaintext.Trim(raw); len(password) == 0 || !bytes.Contains(raw, password) {
		return fmt.Errorf("%s in Secret %s is blank or UTF-16: write a password in UTF-8", f.Key, f.Name)
	}
	return nil
}

// passwordShellExpr returns a shell expression that reads the password from the file at path, whose content is raw.
// Redis must get the same password as StateServers, which trim it, so the expression cuts off as many bytes as they do:
// 3 and 2 of "\ufeffsecret\r\n". The shell drops final newlines by itself, so most files need no cut, and their pod
// template stays the same.
func passwordShellExpr(path string, raw []byte) string {
	before, after, _ := bytes.Cut(raw, plaintext.Trim(raw))
	read := "cat " + path
	if len(before) > 0 {
		read += fmt.Sprintf(" | tail -c +%d", len(before)+1)
	}
	if len(bytes.Trim(after, "\n")) > 0 {
		read += fmt.Sprintf(" | head -c -%d", len(after))
	}
	return `"$(` + read + `)"`
}

// maxMemory returns Redis's limit: by default a quarter of the volume, and at most 40% of the memory limit, so that
// Redis refuses writes before either runs out. Its append-only file grows to twice the data before it is rewritten
// beside the old one, by a fork that may copy all of its memory. Of 1Gi that is 410Mi twice, and 204Mi for buffers.
func maxMemory(spec v1alpha1.RedisSpec) int64 { return maxMemoryWithin(spec, 40) }

func maxMemoryWithin(spec v1alpha1.RedisSpec, percentOfLimit int64) int64 {
	if spec.MaxMemory != nil {
		return spec.MaxMemory.Value()
	}
	size := spec.Storage.Size.Value() / 4
	if limit := memoryLimit(spec); limit > 0 {
		size = min(size, limit*percentOfLimit/100)
	}
	return size
}

func memoryLimit(spec v1alpha1.RedisSpec) int64 {
	return cmp.Or(spec.Resources, &corev1.ResourceRequirements{}).Limits.Memory().Value()
}

// RedisMemoryIsTight reports whether a rewrite of the append-only file could take Redis beyond its memory limit.
func RedisMemoryIsTight(spec v1alpha1.RedisSpec) bool {
	return memoryLimit(spec) > 0 && maxMemory(spec) > memoryLimit(spec)/2
}
