package controllers

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/rollout"
)

// The annotations that hold the numbers in [rollout.Labels]. Absent is 0.
const (
	annotationExits   = "holdfast.im/exits"
	annotationRetries = "holdfast.im/takeover-retries"
	annotationRetryAt = "holdfast.im/takeover-retry-at"
)

// labelsOf reads what the planner has recorded on a gateway's pod.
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
	if exits, rebooted := exitsOf(g.Pod); rebooted {
		labels.Exits = exits // That is no fault of the revision.
	}
	return labels
}

func record(pod *corev1.Pod, labels rollout.Labels) {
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
			annotate(pod, key, strconv.FormatInt(n, 10))
		}
	}
}

// exitsOf returns how often a gateway's process has ended, and whether the last
// time it went down with its node, which the runtime reports as Unknown.
func exitsOf(pod *corev1.Pod) (exits int, rebooted bool) {
	for _, c := range pod.Status.ContainerStatuses {
		last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		if c.Name != objects.Gateway {
			continue
		}
		exits = int(c.RestartCount)
		if last != nil && c.State.Running == nil {
			exits++ // The count rises only at the next start.
		}
		return exits, last != nil && strings.HasSuffix(last.Reason, "Unknown")
	}
	return 0, false
}
