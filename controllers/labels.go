package controllers

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/rollout"
)

// These annotations hold the numbers in [rollout.Labels]. An absent one stands for 0.
const (
	annotationExits   = "holdfast.im/exits"
	annotationRetries = "holdfast.im/takeover-retries"
	annotationRetryAt = "holdfast.im/takeover-retry-at"
)

// labelsOf reads what earlier plans have recorded on a gateway's pod. setLabels writes it.
func labelsOf(g *gateway) rollout.Labels {
	number := func(key string) int64 {
		n, _ := strconv.ParseInt(g.Annotations[key], 10, 64)
		return n
	}
	labels := rollout.Labels{
		Role:     rollout.Role(g.Labels[v1alpha1.LabelRole]),
		Endpoint: g.Labels[objects.LabelEndpoint] == "true",
		Exits:    int(number(annotationExits)),
		Retries:  int(number(annotationRetries)),
		RetryAt:  number(annotationRetryAt),
	}
	if exits, rebooted := exitsOf(g.Pod, objects.Gateway); rebooted {
		labels.Exits = exits // An exit in a node's reboot must not count as a crash of the revision.
	}
	return labels
}

func setLabels(pod *corev1.Pod, labels rollout.Labels) {
	pod.Labels[objects.LabelEndpoint] = strconv.FormatBool(labels.Endpoint)
	if labels.Role != "" {
		pod.Labels[v1alpha1.LabelRole] = string(labels.Role)
	}
	for key, n := range map[string]int64{
		annotationExits:   int64(labels.Exits),
		annotationRetries: int64(labels.Retries),
		annotationRetryAt: labels.RetryAt,
	} {
		if delete(pod.Annotations, key); n != 0 {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, strconv.FormatInt(n, 10))
		}
	}
}
