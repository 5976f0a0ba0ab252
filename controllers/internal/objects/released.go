package objects

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// The first release of the operator kept no records of revisions. The functions here rebuild the templates that it made,
// which become the first records. Each returns nil unless live is exactly what that release applied for this spec.

// ReleasedStateServers returns the template of a Deployment that the first release applied.
func ReleasedStateServers(c *v1alpha1.IMCluster, secrets Secrets, live *appsv1.Deployment) *corev1.PodTemplateSpec {
	template := StateServerTemplate(c, secrets)
	delete(template.Labels, v1alpha1.LabelRevision)
	for _, source := range template.Spec.Volumes[0].Projected.Sources {
		if source.Secret.Name == ClusterKeySecret(c).Name {
			source.Secret.Name = KeysSecret(c).Name
		}
	}
	applied := StateServerDeployment(c, template)
	applied.Spec.Replicas = live.Spec.Replicas
	if Digest(applied) != live.Annotations[AnnotationApplied] {
		return nil
	}
	return template
}

// ReleasedRedis returns the template of a StatefulSet that the first release applied.
func ReleasedRedis(c *v1alpha1.IMCluster, secrets Secrets, live *appsv1.StatefulSet) *corev1.PodTemplateSpec {
	i := slices.IndexFunc(live.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return c.Name == Redis })
	if i < 0 || UsesSentinel(c.Spec.Redis) {
		return nil
	}
	template := RedisTemplate(c, live.Spec.Template.Spec.Containers[i].Image, secrets, nil)
	delete(template.Labels, v1alpha1.LabelRevision)
	command, args := template.Spec.Containers[0].Command, template.Spec.Containers[0].Args
	command[2] = strings.TrimPrefix(command[2], forgetSentinel)
	args[slices.Index(args, "--maxmemory")+1] = fmt.Sprint(maxMemoryWithin(c.Spec.Redis, 50))
	if Digest(RedisStatefulSet(c, template)) != live.Annotations[AnnotationApplied] {
		return nil
	}
	return template
}
