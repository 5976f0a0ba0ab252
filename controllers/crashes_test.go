package controllers

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCrashLooping(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for _, tt := range []struct {
		name             string
		restarts         int32
		reason           string
		lastRun, running time.Duration // running is 0 while it waits to be restarted
		want             bool
	}{
		{"one crash", 1, "Error", 20 * time.Second, time.Second, false},
		{"a second, and not yet restarted", 1, "Error", 20 * time.Second, 0, true},
		{"restarted again", 2, "OOMKilled", 20 * time.Second, time.Minute, true},
		{"it has outlasted that", 2, "OOMKilled", 20 * time.Second, 71 * time.Second, false},
		{"two crashes a day apart", 2, "Error", 24 * time.Hour, time.Second, false},
		{"reboots", 5, "Unknown", time.Minute, time.Second, false},
	} {
		status := corev1.ContainerStatus{Name: "gateway", RestartCount: tt.restarts}
		ended := now.Add(-tt.running)
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: tt.reason, StartedAt: metav1.NewTime(ended.Add(-tt.lastRun)), FinishedAt: metav1.NewTime(ended),
		}
		if tt.running > 0 {
			status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(ended)}
		}
		pods := []corev1.Pod{{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}}}}
		if got := crashLooping(pods, "gateway", now) != nil; got != tt.want {
			t.Errorf("%s: got %t", tt.name, got)
		}
		if tt.name == "one crash" && crashLooping(append(pods, pods[0]), "gateway", now) == nil {
			t.Error("one crash on each of two pods is no loop")
		}
	}
}
