package controllers

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const crashAdvice = "See `kubectl logs --previous` and its memory limit, then revert or correct the spec"

// exitsOf returns how often a container's process has ended, and whether the last exit was a reboot of its node, which
// the container runtime reports with the reason Unknown.
func exitsOf(pod *corev1.Pod, container string) (exits int, rebooted bool) {
	c := containerStatus(pod, container)
	exits, last := int(c.RestartCount), lastExit(c)
	if last != nil && c.State.Running == nil {
		exits++ // RestartCount rises only when the container starts again.
	}
	return exits, last != nil && strings.HasSuffix(last.Reason, "Unknown")
}

// lastCrash returns how a container last ended, or nil if it never has or that was a reboot.
func lastCrash(pod *corev1.Pod, container string) *corev1.ContainerStateTerminated {
	if _, rebooted := exitsOf(pod, container); rebooted {
		return nil
	}
	return lastExit(containerStatus(pod, container))
}

func describeExit(exit *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("exited with status %d (%s)", exit.ExitCode, exit.Reason)
}

// shortRun is the longest that a process may have run for its exit to be part of a crash loop.
const shortRun = 5 * time.Minute

// crashLooping returns one of a revision's pods if they keep crashing, or nil. They do if at least two exits are counted
// on pods whose last run was short, and which have not since run for twice as long and 30 s more.
func crashLooping(pods []corev1.Pod, container string, now time.Time) (first *corev1.Pod) {
	total := 0
	for i := range pods {
		pod := &pods[i]
		crash := lastCrash(pod, container)
		if crash == nil || !alive(pod) {
			continue
		}
		if lastRun := crash.FinishedAt.Sub(crash.StartedAt.Time); lastRun < shortRun && runTime(pod, container, now) < 2*lastRun+30*time.Second {
			exits, _ := exitsOf(pod, container)
			first, total = cmp.Or(first, pod), total+exits
		}
	}
	if total < 2 {
		return nil
	}
	return first
}
