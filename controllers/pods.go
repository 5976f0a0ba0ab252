package controllers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func sortByAge(pods []corev1.Pod) {
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// runningState is nil unless the pod has an address and the named container
// runs. Ours is named after its component; an injected sidecar does not count.
func runningState(pod *corev1.Pod, container string) *corev1.ContainerStateRunning {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == container && pod.Status.PodIP != "" {
			return c.State.Running
		}
	}
	return nil
}

// nodeOf returns a pod's node. Until a DaemonSet's pod is scheduled, that is
// only in the affinity that its controller gave it.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil ||
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == "metadata.name" && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func unschedulable(pod *corev1.Pod) (why string, is bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return strings.TrimSuffix(c.Message, "."), true
		}
	}
	return "", false
}

// diagnose says why a pod is not ready. It points to the log rather than quote
// it: the log of a custom image may hold anything.
func diagnose(pod *corev1.Pod) string {
	if why, is := unschedulable(pod); is {
		return fmt.Sprintf("pod %s cannot be scheduled (%s)", pod.Name, why)
	}
	for _, c := range pod.Status.ContainerStatuses {
		ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch waits := c.State.Waiting; {
		case c.Ready:
		case waits != nil && strings.Contains(waits.Reason, "Image"):
			return fmt.Sprintf("pod %s cannot get image %s (%s): check its name and the pull secrets", pod.Name, c.Image, waits.Reason)
		case ended != nil:
			return fmt.Sprintf("pod %s exited with status %d (%s): see `kubectl logs --previous`", pod.Name, ended.ExitCode, ended.Reason)
		case waits != nil && waits.Message != "":
			return fmt.Sprintf("pod %s cannot start (%s: %s)", pod.Name, waits.Reason, waits.Message)
		}
	}
	return fmt.Sprintf("pod %s is starting", pod.Name)
}

// diagnoseAny explains the newest unready pod of a workload.
func diagnoseAny(pods []corev1.Pod, kind, name string) string {
	for i := range slices.Backward(pods) {
		if pod := &pods[i]; pod.DeletionTimestamp.IsZero() && !podReady(pod) {
			return diagnose(pod)
		}
	}
	return fmt.Sprintf("%s %s is replacing or adding pods; if this lasts, see its events", kind, name)
}
