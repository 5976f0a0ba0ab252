package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// compareAge orders objects oldest first, and by name within one second.
func compareAge(a, b metav1.Object) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

// filter returns the elements that pass test, in a new slice.
func filter[T any](list []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return !test(v) })
}

func podReady(pod *corev1.Pod) bool { return hasPodCondition(pod, corev1.PodReady) }

func hasPodCondition(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

// gated reports whether a pod is ready but for a readiness gate. A load balancer's opens only in the Service.
func gated(pod *corev1.Pod) bool {
	return !podReady(pod) && len(pod.Spec.ReadinessGates) > 0 && hasPodCondition(pod, corev1.ContainersReady)
}

// finished reports whether a pod has ended for good, as when the kubelet evicts it.
func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// alive reports whether a pod runs or is meant to: it has not finished, and is not being deleted.
func alive(pod *corev1.Pod) bool { return pod.DeletionTimestamp.IsZero() && !finished(pod) }

// overdue reports whether a pod should have been deleted by now, as on a node that has died.
func overdue(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && now.After(pod.DeletionTimestamp.Time)
}

// runTime returns for how long a container has been running, or 0.
func runTime(pod *corev1.Pod, container string, now time.Time) time.Duration {
	if current := containerStatus(pod, container).State.Running; current != nil {
		return now.Sub(current.StartedAt.Time)
	}
	return 0
}

// running reports whether a container runs, at an address.
func running(pod *corev1.Pod, container string) bool {
	return pod.Status.PodIP != "" && containerStatus(pod, container).State.Running != nil
}

func imageOf(pod *corev1.Pod, container string) string {
	for _, c := range pod.Spec.Containers {
		if c.Name == container {
			return c.Image
		}
	}
	return ""
}

// hasSidecar reports whether something, such as a service mesh, has added a container to a gateway's pod.
func hasSidecar(pod *corev1.Pod) bool {
	return len(pod.Spec.Containers)+len(pod.Spec.InitContainers) > 1
}

// patchPod writes what edit changes in a copy of a pod, unless the pod has gone. verb is for the error.
func (p *pass) patchPod(ctx context.Context, pod *corev1.Pod, verb string, edit func(*corev1.Pod)) error {
	edited := pod.DeepCopy()
	edit(edited)
	if err := p.client.Patch(ctx, edited, client.MergeFrom(pod), client.FieldOwner(objects.Manager)); client.IgnoreNotFound(err) != nil {
		return writeError(verb+" pod "+pod.Name, err)
	}
	return nil
}

// annotate sets an annotation of a pod, unless it has that value.
func (p *pass) annotate(ctx context.Context, pod *corev1.Pod, key, value string) error {
	if pod.Annotations[key] == value {
		return nil
	}
	return p.patchPod(ctx, pod, "annotate", func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) })
}

// livePods counts the pods that may still run. One that is being deleted counts, and one that was evicted does not.
func livePods(pods []corev1.Pod) (n int) {
	for i := range pods {
		if !finished(&pods[i]) {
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
			return fmt.Sprintf("pod %s %s: see `kubectl logs --previous`", pod.Name, describeExit(ended))
		case waits != nil && waits.Message != "":
			return fmt.Sprintf("pod %s cannot start (%s: %s)", pod.Name, waits.Reason, waits.Message)
		}
	}
	if gated(pod) {
		return fmt.Sprintf("pod %s waits for its readiness gate %s", pod.Name, pod.Spec.ReadinessGates[0].ConditionType)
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
