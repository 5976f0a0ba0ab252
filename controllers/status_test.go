package controllers

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/rollout"
)

func TestProgressDeadline(t *testing.T) {
	// early happens after 1 s and late after 62 s, with a deadline of 60 s.
	for _, tt := range []struct {
		name        string
		early, late func(*pass)
		want        string
	}{
		{name: "nothing happens", want: "Stalled"},
		{name: "a node is done", late: func(p *pass) { p.next.Gateway.NodesDone++ }, want: "Reconciling"},
		{name: "a node is done again", want: "Stalled",
			early: func(p *pass) { p.next.Gateway.NodesDone-- }, late: func(p *pass) { p.next.Gateway.NodesDone++ }},
		{name: "a drain goes on", late: func(p *pass) { p.draining-- }, want: "Reconciling"},
		{name: "clients come and go on a draining gateway", want: "Stalled",
			early: func(p *pass) { p.draining += 10 }, late: func(p *pass) { p.draining -= 5 }},
		{name: "a draining gateway does not answer", late: func(p *pass) { p.draining = 0 }, want: "Stalled"},
		{name: "a client happens to leave", late: func(p *pass) { p.next.Gateway.ConnectionsLeft-- }, want: "Stalled"},
		{name: "a StateServer is replaced", late: func(p *pass) { p.next.StateServer.UpdatedReplicas++ }, want: "Reconciling"},
		{name: "an autoscaler scales", want: "Stalled", late: func(p *pass) {
			p.cluster.Spec.StateServer.Replicas = new(int32(9))
			p.next.StateServer.Replicas, p.next.StateServer.UpdatedReplicas = 9, 9
		}},
		{name: "a Redis pod is replaced", late: func(p *pass) { p.advanced = true }, want: "Reconciling"},
		{name: "a long soak", want: "Reconciling", early: func(p *pass) {
			p.next.Gateway.Trial = &v1alpha1.Trial{SoakingSince: new(metav1.Unix(1e9, 0))}
		}},
		{name: "a soak that keeps beginning again", want: "Stalled", late: func(p *pass) {
			p.next.Gateway.Trial = &v1alpha1.Trial{SoakingSince: new(metav1.Unix(1e9+60, 0)), Interruptions: 3}
		}},
		{name: "the spec is corrected", late: func(p *pass) { p.cluster.Spec.Gateway.Image = "fixed" }, want: "Reconciling"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p := &pass{cluster: &v1alpha1.IMCluster{}, draining: 50}
			p.stored, p.cluster.Spec.Rollback.Soak = p.cluster, &metav1.Duration{Duration: time.Hour}
			p.cluster.Spec.Gateway.Rollout.ProgressDeadline = &metav1.Duration{Duration: time.Minute}
			p.next.Gateway = v1alpha1.GatewayStatus{NodesDone: 1, NodesMoving: 1, ConnectionsLeft: 100}
			p.next.StateServer.Replicas = 3
			after := func(seconds int64, change func(*pass)) {
				if change != nil {
					change(p)
				}
				p.cluster.Status = p.buildStatus(&problem{v1alpha1.ConditionReconciling, reasonGatewaysNotReady, "slow"}, time.Unix(1e9+seconds, 0))
			}
			after(0, nil)
			after(1, tt.early)
			after(62, tt.late)
			check(t, expect(activeCondition(p.cluster.Status).Type, tt.want))
		})
	}
}

func TestClassifyErrors(t *testing.T) {
	cause, effect, needsOwner := waiting("Cause", ""), waiting("Effect", ""), stalled("NeedsOwner", "")
	timeout := errors.New("timeout")

	worst, failure := classifyErrors([]error{nil, cause, effect})
	check(t, errors.Join(expect(worst.reason, "Cause"), failure))

	worst, failure = classifyErrors([]error{cause, errors.Join(timeout, needsOwner)})
	check(t, errors.Join(expect(worst.reason, "NeedsOwner"), expect(errors.Is(failure, timeout), true)))

	worst, failure = classifyErrors([]error{nil, nil})
	check(t, errors.Join(expect(worst, nil), failure))
}

func TestSanitizeMessage(t *testing.T) {
	check(t, expect(sanitizeMessage("a\nb\x1b[0m\u202e"), "a b [0m "))
	long := sanitizeMessage(strings.Repeat("é", maxMessage))
	check(t, errors.Join(expect(len(long) <= maxMessage, true), expect(utf8.ValidString(long), true)))
}

func TestExplain(t *testing.T) {
	c := &v1alpha1.IMCluster{}
	c.Spec.Gateway.Network, c.Spec.Gateway.Port = v1alpha1.NetworkHost, 8002
	container := func(s corev1.ContainerStatus) corev1.PodStatus {
		return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{s}}
	}
	for _, tt := range []struct {
		name   string
		pod    corev1.PodStatus
		status *state.GatewayStatus
		want   string
	}{
		{name: "full node", want: "Insufficient memory): make room on node n1", pod: corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "1 Insufficient memory."},
		}}},
		{name: "crash", want: "exited with status 2 (Error): see", pod: container(corev1.ContainerStatus{
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2, Reason: "Error", Message: "the log"}},
		})},
		{name: "no StateServer", want: "not ready (none answers)",
			status: &state.GatewayStatus{Obstacle: state.Obstacle_OBSTACLE_NO_STATESERVER, Detail: "none answers"}},
		{name: "port conflict", want: "Another program has port 8002 on node n1",
			status: &state.GatewayStatus{Obstacle: state.Obstacle_OBSTACLE_PORT_CONFLICT}},
		{name: "failed handover", want: "the old gateway carries on (too many open files)",
			status: &state.GatewayStatus{Obstacle: state.Obstacle_OBSTACLE_HANDOVER_FAILED, Detail: "too many open files"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			// The pod is as its DaemonSet makes it: not yet scheduled, and tied to its node by affinity.
			pod := &corev1.Pod{Status: tt.pod}
			pod.Labels = map[string]string{v1alpha1.LabelRevision: objects.Revision(c.Spec.Gateway)}
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{"n1"}}},
				}}},
			}}
			f := &gatewaySnapshot{gateways: []*gateway{{Pod: pod, status: tt.status}}, progress: rollout.Progress{Nodes: 1, Waiting: []string{"n1"}}}
			got := f.explain(c, nil).Error()
			if !strings.Contains(got, tt.want) || strings.Contains(got, "the log") {
				t.Errorf("got %q, want it to say %q and quote no log", got, tt.want)
			}
		})
	}
}

func TestStartingStateServerIsNoVerdictOnRedis(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"redis": "no answer"}`) }))
	defer server.Close()
	// The young pod's start time is in the future, so that a slow test cannot make it old.
	for age, want := range map[time.Duration]string{-time.Hour: "", time.Hour: "no answer"} {
		var pod corev1.Pod
		pod.Annotations = map[string]string{"holdfast.im/admin-port": portOf(server.Listener)}
		pod.Status = corev1.PodStatus{PodIP: "127.0.0.1", ContainerStatuses: []corev1.ContainerStatus{{
			Name:  objects.StateServer,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-age))}},
		}}}
		check(t, expect(mergeHealth(askStateServers(t.Context(), []corev1.Pod{pod})).Redis, want))
	}
}

func TestOlderServers(t *testing.T) {
	const released, alone, amongOlder, silent = `{"redis": ""}`, `{"older_servers": false}`, `{"older_servers": true}`, ``
	for _, tt := range []struct {
		name                    string
		statusz                 []string // of each pod, oldest first
		before, want            bool
		rollingOut, terminating bool
	}{
		{name: "all are current", statusz: []string{alone, alone}},
		{name: "one is older", statusz: []string{released, alone}, want: true},
		{name: "the newest is older", statusz: []string{alone, released}, want: true},
		{name: "a gateway has seen an older one", statusz: []string{alone, amongOlder, alone}, want: true},
		{name: "silence is no sign of age", statusz: []string{silent, alone}},
		{name: "none answers", statusz: []string{silent}, before: true, want: true},
		{name: "the upgrade goes on", statusz: []string{released, alone, alone, alone}, rollingOut: true, before: true, want: true},
		{name: "the last older one is stopping", statusz: []string{released, alone}, terminating: true, before: true, want: true},
		{name: "the upgrade is over", statusz: []string{alone}, before: true},
		{name: "a later rollout", statusz: []string{alone, alone}, rollingOut: true, terminating: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			pods := make([]corev1.Pod, len(tt.statusz))
			for i, body := range tt.statusz {
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
				defer server.Close()
				pods[i].Annotations = map[string]string{"holdfast.im/admin-port": portOf(server.Listener)}
				pods[i].Status = corev1.PodStatus{PodIP: "127.0.0.1", ContainerStatuses: []corev1.ContainerStatus{{
					Name: objects.StateServer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
				}}}
			}
			if tt.terminating {
				pods[0].DeletionTimestamp = new(metav1.Now())
			}
			deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}}
			deployment.Status = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
			if tt.rollingOut {
				deployment.Status.Replicas++
			}
			reported := mergeHealth(askStateServers(t.Context(), pods)).OlderServers
			check(t, expect(olderServers(tt.before, reported, deployment, pods), tt.want))
		})
	}
}

func TestTargets(t *testing.T) {
	for _, tt := range []struct {
		name  string
		taint corev1.Taint
		spec  corev1.PodSpec
		want  bool
	}{
		{name: "tainted", taint: corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}},
		{name: "tolerated", taint: corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}, want: true,
			spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}}},
		{name: "a user's, with the same prefix", taint: corev1.Taint{Key: "node.kubernetes.io/lifecycle", Effect: corev1.TaintEffectNoSchedule}},
		{name: "only a preference", taint: corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectPreferNoSchedule}, want: true},
		{name: "just back from the dead", taint: corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}, want: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			node := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{tt.taint}}}
			check(t, expect(targets(&tt.spec, node), tt.want))
		})
	}
}
