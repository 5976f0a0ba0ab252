package controllers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// drainRates returns the rate of each gateway that is draining.
func (w *world) drainRates() string {
	var rates []uint32
	w.locked(func() {
		for _, g := range w.gateways {
			if g.role == state.Role_ROLE_DRAINING {
				rates = append(rates, g.drainRate)
			}
		}
	})
	return fmt.Sprint(rates)
}

func (w *world) daemonSets() []appsv1.DaemonSet {
	var list appsv1.DaemonSetList
	check(w.t, w.List(w.ctx, &list, client.InNamespace(w.namespace)))
	return list.Items
}

// beginRollout takes a rollout on the pod network as far as draining node a, and holds it there.
func (w *world) beginRollout() {
	w.t.Helper()
	w.locked(func() { w.drainsHeld = true })
	w.change(`{"gateway":{"image":"holdfast:2"}}`)
	w.verdict("Reconciling", "GatewaysNotReady", "0 of 2 nodes", "200 connections left", "moving clients on "+w.nodes[0].Name)
	w.until("the first drain", func() error {
		return errors.Join(expect(w.drainRates(), "[500]"), expect(w.endpoints(), "holdfast:1 on b, holdfast:2 on a, holdfast:2 on b"))
	})
}

func (w *world) finishRollout() {
	w.t.Helper()
	w.locked(func() { w.drainsHeld = false })
	w.ready()
	check(w.t, expect(w.endpoints(), "holdfast:2 on a, holdfast:2 on b"))
	check(w.t, expect(len(w.daemonSets()), 1))
	check(w.t, expect(w.cluster().Status.Connections, 200))
}

func testPodRollout(w *world) {
	w.launch()
	w.beginRollout()

	w.change(`{"gateway":{"rollout":{"drainRate":40}}}`)
	w.until("the new rate to apply", func() error { return expect(w.drainRates(), "[40]") })
	check(w.t, expect(len(w.daemonSets()), 2))

	w.finishRollout()
	w.moved(200, 300)
	w.sawEvents("Draining", "RevisionDeleted")
}

func testRestart(t *testing.T, server *apiServer) {
	w := newWorld(t, server, server.startOperator(t))
	w.launch()
	w.beginRollout()
	pods := w.gatewayPods()

	w.operator.stop()
	w.operator = server.startOperator(t)
	w.passes(3)
	check(t, expect(w.drainRates(), "[500]"))
	check(t, expect(slices.Equal(w.gatewayPods(), pods), true))

	w.finishRollout()
	w.moved(200, 300)

	// With no operator to say otherwise, Ready stays true, but not of a new generation.
	w.operator.stop()
	wait := []string{"wait", "imc/chat", "-n", w.namespace, "--for=condition=Ready", "--timeout=0"}
	w.run(t, "kubectl", wait...)
	w.change(`{"gateway":{"image":"holdfast:3"}}`)
	if _, err := w.try(t, "kubectl", wait...); err == nil {
		t.Error("kubectl wait took an unseen generation for ready")
	}
}

func testHostRollout(w *world) {
	w.allowHostNetwork()
	w.launch(onHost)
	old := w.daemonSets()[0]

	// While the new pods cannot start, they must stay out of the Service.
	w.change(`{"gateway":{"image":"` + brokenImage + `"}}`)
	w.verdict("Reconciling", "GatewaysNotReady", "ImagePullBackOff")
	broken := get[appsv1.DaemonSet](w, "chat-gateway-"+w.cluster().Status.Gateway.Revision)
	check(w.t, expect(broken.Spec.Template.Labels[objects.LabelEndpoint], "false"))
	check(w.t, expect(w.endpoints(), "holdfast:1 on a, holdfast:1 on b"))
	if a, b := portsOf(&old), portsOf(broken); a.Client != b.Client || a.Push == b.Push || a.Admin == b.Admin {
		w.t.Errorf("revisions have ports %v and %v, want only the client port in common", a, b)
	}

	w.change(`{"gateway":{"image":"holdfast:2"}}`)
	w.finishRollout()
	w.moved(0, 0)
	w.sawEvents("HandingOver")
	// From now on a new pod has to serve without the operator.
	w.until("the template to join the Service", func() error {
		return expect(w.daemonSets()[0].Spec.Template.Labels[objects.LabelEndpoint], "true")
	})
}

func testPortChange(w *world) {
	w.allowHostNetwork()
	w.launch()
	target := func() int { return get[corev1.Service](w, "chat-gateway").Spec.Ports[0].TargetPort.IntValue() }

	w.change(`{"gateway":{"network":"Host","port":9000,"image":"` + brokenImage + `"}}`)
	w.verdict("Reconciling", "GatewaysNotReady", "ImagePullBackOff")
	check(w.t, expect(target(), 8002))
	check(w.t, expect(w.endpoints(), "holdfast:1 on a, holdfast:1 on b"))

	w.change(`{"gateway":{"image":"holdfast:2"}}`)
	w.finishRollout()
	check(w.t, expect(target(), 9000))
	w.moved(200, 300)
}

func testBrokenImage(w *world) {
	w.launch()
	pods := w.gatewayPods()
	for _, tier := range []struct{ field, reason string }{{"gateway", "GatewaysNotReady"}, {"stateServer", "StateServersNotReady"}} {
		w.change(`{"gateway":{"rollout":{"progressDeadline":"1s"}}}`)
		w.change(`{"` + tier.field + `":{"image":"` + brokenImage + `"}}`)
		w.verdict("Stalled", tier.reason, "No progress for 1s", brokenImage, "ImagePullBackOff")
		w.change(`{"` + tier.field + `":{"image":"holdfast:1"}}`)
		w.ready()
	}
	check(w.t, expect(slices.Equal(w.gatewayPods(), pods), true))
	w.moved(0, 0)
}

func testPaused(w *world) {
	w.launch()
	w.change(`{"gateway":{"image":"holdfast:2","rollout":{"paused":true}}}`)
	w.verdict("", "Paused")
	check(w.t, expect(len(w.daemonSets()), 1))
	w.change(`{"gateway":{"rollout":{"paused":false}}}`)
	w.finishRollout()
}

func testCordon(w *world) {
	w.launch()
	w.run(w.t, "kubectl", "cordon", w.nodes[0].Name)
	w.until("the drain", func() error {
		return errors.Join(expect(w.endpoints(), "holdfast:1 on b"), expect(w.cluster().Status.Gateway.Serving, 1))
	})
	w.ready()
	w.until("the clients to move", func() (err error) {
		w.locked(func() { err = expect(w.reconnects, 100) })
		return err
	})

	w.run(w.t, "kubectl", "uncordon", w.nodes[0].Name)
	w.until("the gateway to serve again", func() error {
		return errors.Join(expect(w.drainRates(), "[]"), expect(w.cluster().Status.Gateway.Serving, 2))
	})
	w.sawEvents("Draining", "DrainCalledOff")
}

func testDeadNode(w *world) {
	w.launch()
	dead := w.nodes[0]
	w.locked(func() {
		for _, g := range w.gateways {
			if g.node == dead.Name {
				g.silent, g.connections = true, 0
			}
		}
	})
	w.change(`{"gateway":{"image":"holdfast:2"}}`)
	w.verdict("Reconciling", "GatewaysNotReady", "cannot reach pod")
	check(w.t, expect(len(w.daemonSets()), 2))

	dead.Status.Conditions[0].Status = corev1.ConditionUnknown
	check(w.t, w.Status().Update(w.ctx, dead))
	w.ready()
	check(w.t, expect(w.cluster().Status.Gateway.Nodes, 1))
	check(w.t, expect(len(w.daemonSets()), 1))
}

func testNodeSelector(w *world) {
	w.launch()
	w.change(`{"gateway":{"nodeSelector":{"side":"nowhere"}}}`)
	w.verdict("Reconciling", "GatewaysNotReady", "nodeSelector")
	w.moved(0, 0)

	w.change(`{"gateway":{"nodeSelector":{"side":"b"}}}`)
	w.ready()
	check(w.t, expect(w.endpoints(), "holdfast:1 on b"))
	w.moved(200, 300)
}

func testHostPortConflict(w *world) {
	w.allowHostNetwork()
	w.launch(onHost)

	w.create(onHost, func(c *v1alpha1.IMCluster) { c.Name = "second" })
	testenv.Eventually(w.t, "the conflict", func() error {
		return hasVerdict(get[v1alpha1.IMCluster](w, "second"), "Stalled", "HostPortConflict", w.namespace+"/chat", "port 8002", "spec.gateway.port")
	})
	check(w.t, expect(len(w.daemonSets()), 1))
	check(w.t, hasVerdict(w.cluster(), "Ready", "RolledOut"))

	w.patch(&v1alpha1.IMCluster{}, "second", `{"spec":{"gateway":{"port":9002}}}`)
	testenv.Eventually(w.t, "a DaemonSet on the other port", func() error { return expect(len(w.daemonSets()), 2) })
	if sets := w.daemonSets(); portsOf(&sets[0]).Push == portsOf(&sets[1]).Push {
		w.t.Errorf("both IMClusters have the internal ports %v", portsOf(&sets[0]))
	}
}

func (w *world) servicePorts() string {
	var ports []string
	for _, p := range get[corev1.Service](w, "chat-gateway").Spec.Ports {
		ports = append(ports, fmt.Sprint(p.Port, ">", p.TargetPort.IntValue()))
	}
	return strings.Join(ports, " ")
}

// gatewayOn returns the pod with an image on a node, or nil.
func (w *world) gatewayOn(node int, image string) *corev1.Pod {
	for _, pod := range w.pods(client.MatchingLabels{v1alpha1.LabelComponent: "gateway"}) {
		if pod.Spec.NodeName == w.nodes[node].Name && pod.Spec.Containers[0].Image == image {
			return &pod
		}
	}
	return nil
}

func (w *world) editStatus(pod *corev1.Pod, edit func(*corev1.PodStatus)) {
	before := pod.DeepCopy()
	edit(&pod.Status)
	check(w.t, w.Status().Patch(w.ctx, pod, client.MergeFrom(before)))
}

func testCrash(w *world) {
	w.launch()
	w.beginRollout()
	restart := func(count int32, reason string) {
		w.editStatus(w.gatewayOn(0, "holdfast:2"), func(s *corev1.PodStatus) {
			s.ContainerStatuses[0].RestartCount = count
			s.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: reason}
		})
	}

	restart(1, "Unknown") // as after a reboot
	w.passes(3)
	w.verdict("Reconciling", "GatewaysNotReady")

	restart(2, "OOMKilled")
	w.verdict("Stalled", "GatewayCrashed", w.gatewayOn(0, "holdfast:2").Name)
	w.until("the old gateway to take its place", func() error {
		return expect(w.endpoints(), "holdfast:1 on a, holdfast:1 on b, holdfast:2 on b")
	})

	w.stopPod(w.gatewayOn(0, "holdfast:2"))
	w.finishRollout()
}

func testFullNode(w *world) {
	w.launch()
	w.change(`{"gateway":{"image":"` + brokenImage + `"}}`)
	w.verdict("Reconciling", "GatewaysNotReady", "ImagePullBackOff")
	w.editStatus(w.gatewayOn(0, brokenImage), func(s *corev1.PodStatus) {
		s.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "Insufficient memory"}}
	})
	w.verdict("Reconciling", "GatewaysNotReady", "Insufficient memory", "cordon")

	w.run(w.t, "kubectl", "cordon", w.nodes[0].Name)
	w.until("the old gateway to make room", func() error { return expect(w.gatewayOn(0, "holdfast:1"), nil) })
	w.run(w.t, "kubectl", "uncordon", w.nodes[0].Name)

	w.change(`{"gateway":{"image":"holdfast:1"}}`)
	w.ready()
	check(w.t, expect(w.endpoints(), "holdfast:1 on a, holdfast:1 on b"))
	w.moved(100, 100)
}

func testUnreachable(w *world) {
	w.launch()
	pod := w.gatewayOn(0, "holdfast:1")
	w.locked(func() { w.gateways[pod.Name].silent = true })
	w.verdict("Ready", "RolledOut", "Warning: the operator cannot reach gateway "+pod.Name)
}

func testServiceRefused(w *world) {
	w.launch()
	w.change(`{"gateway":{"image":"holdfast:2","service":{"labels":{"not a label":"x"}}}}`)
	w.verdict("Stalled", "Rejected", "Service chat-gateway")
	w.until("the rollout to go on", func() error { return expect(w.endpoints(), "holdfast:2 on a, holdfast:2 on b") })
}
