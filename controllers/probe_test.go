package controllers

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/probe"
)

func TestExcusedProbes(t *testing.T) {
	refused, broken := probe.Failure{Kind: probe.Answered, Code: codes.PermissionDenied}, probe.Failure{Kind: probe.Answered, Code: codes.Internal}
	reset, closed := probe.Failure{Kind: probe.Closed, Step: probe.StepConnect}, probe.Failure{Kind: probe.Closed, Step: probe.StepLogin}
	for _, tt := range []struct {
		name                   string
		failure                probe.Failure
		wrapped, sidecar, want bool
	}{
		{name: "a firewall", failure: probe.Failure{Kind: probe.Unreachable}, want: true},
		{name: "a full gateway", failure: probe.Failure{Kind: probe.Full}, want: true},
		{name: "a refusal", failure: refused},
		{name: "a wrapper's refusal", failure: refused, wrapped: true, want: true},
		{name: "a wrapper's failure", failure: broken, wrapped: true},
		{name: "a reset", failure: reset},
		{name: "a mesh's reset", failure: reset, sidecar: true, want: true},
		{name: "a closed login in a mesh", failure: closed, sidecar: true},
	} {
		if got := excused(&tt.failure, tt.wrapped, tt.sidecar); got != tt.want {
			t.Errorf("%s: got %t", tt.name, got)
		}
	}
}

func TestProbeFaultOfAGateway(t *testing.T) {
	closed, silent := &probe.Failure{Kind: probe.Closed}, &probe.Failure{Kind: probe.Silent}
	for _, tt := range []struct {
		name   string
		probes map[string]*probe.Failure // by revision
		want   bool
	}{
		{"it mangles the token", map[string]*probe.Failure{"new": {Kind: probe.Answered, Code: codes.Unauthenticated}, "old": nil}, true},
		{"both work", map[string]*probe.Failure{"new": nil, "old": nil}, false},
		{"only the old one works", map[string]*probe.Failure{"new": silent, "old": nil}, true},
		{"neither works", map[string]*probe.Failure{"new": closed, "old": closed}, false},
		{"it reaches no StateServer", map[string]*probe.Failure{"new": {Kind: probe.Answered, Code: codes.Unavailable}, "old": nil}, true},
		{"it has met a bad StateServer", map[string]*probe.Failure{"new": {Kind: probe.Answered, Code: codes.Internal}, "old": nil}, false},
		{"the only gateway closes the login", map[string]*probe.Failure{"new": closed}, true},
		{"the only gateway is slow", map[string]*probe.Failure{"new": silent}, false},
	} {
		p := &pass{gateways: &gatewaySnapshot{}}
		if strings.Contains(tt.name, "StateServer") {
			p.next.StateServer.Trial = &v1alpha1.Trial{}
		}
		for revision, failure := range tt.probes {
			pod := &corev1.Pod{}
			pod.Labels = map[string]string{v1alpha1.LabelRevision: revision}
			p.probes = append(p.probes, probeResult{gateway: &gateway{Pod: pod}, failure: failure})
		}
		if o := p.observeGatewayTrial(t.Context(), &v1alpha1.Trial{Revision: "new"}); (o.ProbeFault != "") != tt.want || o.Undelivered != (tt.probes["new"] != nil) {
			t.Errorf("%s: got %+v", tt.name, o)
		}
	}
}

func TestProbeFaultOfAStateServer(t *testing.T) {
	refused := &probe.Failure{Kind: probe.Answered, Code: codes.InvalidArgument}
	for _, tt := range []struct {
		name                     string
		failures                 []*probe.Failure // of each gateway
		failedBefore, oldPods    bool
		wantUndelivered, wantBad bool
	}{
		{"it refuses every send", []*probe.Failure{refused, refused}, false, true, true, true},
		{"it stores, and never delivers", []*probe.Failure{{Kind: probe.Silent, Step: probe.StepDeliver}}, false, true, true, true},
		{"the old ones did so already", []*probe.Failure{refused, refused}, true, true, false, false},
		{"only one gateway fails", []*probe.Failure{refused, nil}, false, true, false, false},
		{"Redis is full", []*probe.Failure{{Kind: probe.Answered, Code: codes.ResourceExhausted}}, false, false, true, false},
		{"Redis hangs", []*probe.Failure{{Kind: probe.Silent, Step: probe.StepLogin}}, false, false, true, false},
		{"an internal error, of any pod", []*probe.Failure{{Kind: probe.Answered, Code: codes.Internal}}, false, true, true, false},
		{"the same, with no old pod left", []*probe.Failure{{Kind: probe.Answered, Code: codes.Internal}}, false, false, true, true},
	} {
		p := &pass{stateServers: &stateServerSnapshot{wanted: &corev1.PodTemplateSpec{}}}
		p.stateServers.wanted.Labels = map[string]string{v1alpha1.LabelRevision: "new"}
		if tt.oldPods {
			p.stateServers.pods = []corev1.Pod{{}}
		}
		for _, failure := range tt.failures {
			p.probes = append(p.probes, probeResult{gateway: &gateway{Pod: &corev1.Pod{}}, failure: failure})
		}
		o := p.observeStateServerTrial(t.Context(), &v1alpha1.Trial{ProbeFailedBefore: tt.failedBefore})
		if o.Undelivered != tt.wantUndelivered || (o.ProbeFault != "") != tt.wantBad {
			t.Errorf("%s: got %+v", tt.name, o)
		}
	}
}

func TestNoProbeReachesAnOlderStateServer(t *testing.T) {
	pod := func(image string) corev1.Pod {
		status := corev1.ContainerStatus{Name: objects.StateServer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
		return corev1.Pod{
			Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: objects.StateServer, Image: image}}},
			Status: corev1.PodStatus{PodIP: "10.0.0.1", ContainerStatuses: []corev1.ContainerStatus{status}},
		}
	}
	for silentImage, want := range map[string]bool{"today": true, "other": false} {
		s := &stateServerSnapshot{pods: []corev1.Pod{pod("today"), pod(silentImage)}}
		s.answers = []stateServerAnswer{{stateServerHealth{TakesProbes: true}, &s.pods[0]}}
		check(t, expect(s.takesProbes(), want))
	}
}
