package controllers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// compareAge orders objects oldest first, and by name within one second.
func compareAge(a, b metav1.Object) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// livePods counts the pods that may still run. One that is being deleted counts, and one that was evicted does not.
func livePods(pods []corev1.Pod) (n int) {
	for i := range pods {
		if phase := pods[i].Status.Phase; phase != corev1.PodFailed && phase != corev1.PodSucceeded {
			n++
		}
	}
	return n
}

// containerStatus returns the status of the named container, or a zero one. The operator names each container after
// its component, which tells it from an injected sidecar.
func containerStatus(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == name {
			return c
		}
	}
	return corev1.ContainerStatus{}
}

// lastExit returns how a container last ended, or nil if it never has.
func lastExit(c corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

// nodeOf returns a pod's node. A DaemonSet's pod that is not yet scheduled has no node name, so the name is then read
// from the affinity by which the DaemonSet controller ties it to one node.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil ||
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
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

// diagnose says why a pod is not ready. It points to the log rather than quote it: the log of a custom image may hold
// anything.
func diagnose(pod *corev1.Pod) string {
	if why, is := unschedulable(pod); is {
		return fmt.Sprintf("pod %s cannot be scheduled (%s)", pod.Name, why)
	}
	for _, c := range pod.Status.ContainerStatuses {
		switch waits, ended := c.State.Waiting, lastExit(c); {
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
