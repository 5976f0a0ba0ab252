//go:build kube

package controllers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// drainRates returns the rate of each gateway that is draining.
func (f *fixture) drainRates() string {
	var rates []uint32
	f.locked(func() {
		for _, g := range f.gateways {
			if g.role == state.Role_ROLE_DRAINING {
				rates = append(rates, g.drainRate)
			}
		}
	})
	return fmt.Sprint(rates)
}

func (f *fixture) daemonSets() []appsv1.DaemonSet {
	var list appsv1.DaemonSetList
	check(f.t, f.List(f.ctx, &list, client.InNamespace(f.namespace)))
	return list.Items
}

// beginRollout takes a rollout on the pod network as far as draining node a, and holds it there.
func (f *fixture) beginRollout() {
	f.t.Helper()
	f.locked(func() { f.drainsHeld = true })
	f.change(`{"gateway":{"image":"holdfast:2"}}`)
	f.awaitCondition("Reconciling", "GatewaysNotReady", "0 of 2 nodes", "200 connections left", "moving clients on "+f.nodes[0].Name)
	f.await("the first drain", func() error {
		return errors.Join(expect(f.drainRates(), "[500]"), expect(f.endpoints(), "holdfast:1 on b, holdfast:2 on a, holdfast:2 on b"))
	})
}

func (f *fixture) finishRollout() {
	f.t.Helper()
	f.locked(func() { f.drainsHeld = false })
	f.awaitReady()
	check(f.t, expect(f.endpoints(), "holdfast:2 on a, holdfast:2 on b"))
	check(f.t, expect(len(f.daemonSets()), 1))
	check(f.t, expect(f.cluster().Status.Connections, 200))
}

func testPodRollout(f *fixture) {
	f.launch()
	f.beginRollout()

	// It stays selected while it has clients, and the lead allows 6 s for the kubelet to find it unready.
	draining := f.gatewayOn(0, "holdfast:1")
	check(f.t, expect(draining.Labels[objects.LabelEndpoint], "true"))
	f.locked(func() { check(f.t, expect(f.gateways[draining.Name].drainLead, 11*time.Second)) })

	f.change(`{"gateway":{"rollout":{"drainRate":40}}}`)
	f.await("the new rate to apply", func() error { return expect(f.drainRates(), "[40]") })
	check(f.t, expect(len(f.daemonSets()), 2))

	f.finishRollout()
	f.checkReconnects(200, 300)
	f.awaitEvents("Draining", "RevisionDeleted")
}

func testRestart(t *testing.T, server *apiServer) {
	f := newFixture(t, server, server.startOperator(t))
	f.launch()
	f.beginRollout()
	pods := f.gatewayPods()

	f.operator.stop()
	f.operator = server.startOperator(t)
	f.awaitPasses(3)
	check(t, expect(f.drainRates(), "[500]"))
	check(t, expect(slices.Equal(f.gatewayPods(), pods), true))

	f.finishRollout()
	f.checkReconnects(200, 300)

	// While no operator runs, Ready stays true. kubectl must not apply it to a generation that is not yet observed.
	f.operator.stop()
	wait := []string{"wait", "imc/chat", "-n", f.namespace, "--for=condition=Ready", "--timeout=0"}
	f.run(t, "kubectl", wait...)
	f.change(`{"gateway":{"image":"holdfast:3"}}`)
	if _, err := f.try(t, "kubectl", wait...); err == nil {
		t.Error("kubectl wait took an unseen generation for ready")
	}
}

func testHostRollout(f *fixture) {
	f.allowHostNetwork()
	f.launch(onHost)
	old := f.daemonSets()[0]

	// While the new pods cannot start, they must stay out of the Service.
	f.change(`{"gateway":{"image":"` + brokenImage + `"}}`)
	f.awaitCondition("Reconciling", "GatewaysNotReady", "ImagePullBackOff")
	broken := get[appsv1.DaemonSet](f, "chat-gateway-"+f.cluster().Status.Gateway.Revision)
	check(f.t, expect(broken.Spec.Template.Labels[objects.LabelEndpoint], "false"))
	check(f.t, expect(f.endpoints(), "holdfast:1 on a, holdfast:1 on b"))
	if a, b := portsOf(&old), portsOf(broken); a.Client != b.Client || a.Push == b.Push || a.Admin == b.Admin {
		f.t.Errorf("revisions have ports %v and %v, want only the client port in common", a, b)
	}

	f.change(`{"gateway":{"image":"holdfast:2"}}`)
	f.finishRollout()
	f.checkReconnects(0, 0)
	f.awaitEvents("HandingOver")
	// After the rollout the template puts pods in the Service, so that a new one serves even if the operator is down.
	f.await("the template to join the Service", func() error {
		return expect(f.daemonSets()[0].Spec.Template.Labels[objects.LabelEndpoint], "true")
	})
}

func testPortChange(f *fixture) {
	f.allowHostNetwork()
	f.launch()
	target := func() int { return get[corev1.Service](f, "chat-gateway").Spec.Ports[0].TargetPort.IntValue() }

	f.change(`{"gateway":{"network":"Host","port":9000,"image":"` + brokenImage + `"}}`)
	f.awaitCondition("Reconciling", "GatewaysNotReady", "ImagePullBackOff")
	check(f.t, expect(target(), 8002))
	check(f.t, expect(f.endpoints(), "holdfast:1 on a, holdfast:1 on b"))

	f.change(`{"gateway":{"image":"holdfast:2"}}`)
	f.finishRollout()
	check(f.t, expect(target(), 9000))
	f.checkReconnects(200, 300)
}

func testBrokenImage(f *fixture) {
	f.launch()
	pods := f.gatewayPods()
	for _, tier := range []struct{ field, reason string }{{"gateway", "GatewaysNotReady"}, {"stateServer", "StateServersNotReady"}} {
		f.change(`{"gateway":{"rollout":{"progressDeadline":"1s"}}}`)
		f.change(`{"` + tier.field + `":{"image":"` + brokenImage + `"}}`)
		f.awaitCondition("Stalled", tier.reason, "No progress for 1s", brokenImage, "ImagePullBackOff")
		f.change(`{"` + tier.field + `":{"image":"holdfast:1"}}`)
		f.awaitReady()
	}
	check(f.t, expect(slices.Equal(f.gatewayPods(), pods), true))
	f.checkReconnects(0, 0)
}

func testPaused(f *fixture) {
	f.launch()
	f.change(`{"gateway":{"image":"holdfast:2","rollout":{"paused":true}}}`)
	f.awaitCondition("", "Paused")
	check(f.t, expect(len(f.daemonSets()), 1))
	f.change(`{"gateway":{"rollout":{"paused":false}}}`)
	f.finishRollout()
}

func testCordon(f *fixture) {
	f.launch()
	f.run(f.t, "kubectl", "cordon", f.nodes[0].Name)
	f.await("the drain", func() error {
		return errors.Join(expect(f.endpoints(), "holdfast:1 on b"), expect(f.cluster().Status.Gateway.Serving, 1))
	})
	f.awaitReady()
	f.await("the clients to move", func() (err error) {
		f.locked(func() { err = expect(f.reconnects, 100) })
		return err
	})

	f.run(f.t, "kubectl", "uncordon", f.nodes[0].Name)
	f.await("the gateway to serve again", func() error {
		return errors.Join(expect(f.drainRates(), "[]"), expect(f.cluster().Status.Gateway.Serving, 2))
	})
	f.awaitEvents("Draining", "DrainCalledOff")
}

func testPercentage(f *fixture) {
	f.launch()
	f.locked(func() { f.drainsHeld = true })
	f.change(`{"gateway":{"image":"holdfast:2","rollout":{"maxNodes":"50%"}}}`)
	f.await("one drain", func() error { return expect(f.drainRates(), "[500]") })
	f.awaitPasses(3)
	check(f.t, expect(f.drainRates(), "[500]"))
	f.change(`{"gateway":{"rollout":{"maxNodes":"51%"}}}`)
	f.await("two drains", func() error { return expect(f.drainRates(), "[500 500]") })
}

func testAutoscalerAndRebalancing(f *fixture) {
	f.launch()
	counts := func() (counts string) {
		a, b := f.gatewayOn(0, "holdfast:1").Name, f.gatewayOn(1, "holdfast:1").Name
		f.locked(func() { counts = fmt.Sprint(f.gateways[a].connections, f.gateways[b].connections) })
		return counts
	}
	f.run(f.t, "kubectl", "taint", "node", f.nodes[0].Name, "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
	f.await("the drain", func() error { return expect(counts(), "0 200") })
	f.run(f.t, "kubectl", "taint", "node", f.nodes[0].Name, "ToBeDeletedByClusterAutoscaler-")
	f.await("the gateway to serve again", func() error { return expect(f.cluster().Status.Gateway.Serving, 2) })
	f.awaitPasses(3)
	check(f.t, expect(counts(), "0 200"))

	pods := f.gatewayPods()
	f.change(`{"gateway":{"rebalance":{"enabled":true}}}`)
	f.await("the move", func() error { return expect(counts(), "100 100") })
	f.awaitReady()
	f.awaitEvents("Rebalancing")
	check(f.t, expect(slices.Equal(f.gatewayPods(), pods), true))
}

// testReadinessGate has gates that open only for a pod which the Service selects.
func testReadinessGate(f *fixture) {
	f.allowHostNetwork()
	f.readinessGates = true
	f.launch(onHost)
	f.change(`{"gateway":{"image":"holdfast:2"}}`)
	f.finishRollout()
	f.checkReconnects(0, 0)

	f.change(`{"gateway":{"network":"Pod","port":9000}}`)
	f.finishRollout()
}

func testDeadNode(f *fixture) {
	f.launch()
	dead := f.nodes[0]
	f.locked(func() {
		for _, g := range f.gateways {
			if g.node == dead.Name {
				g.silent, g.connections = true, 0
			}
		}
	})
	f.change(`{"gateway":{"image":"holdfast:2"}}`)
	f.awaitCondition("Reconciling", "GatewaysNotReady", "cannot reach pod")
	check(f.t, expect(len(f.daemonSets()), 2))

	dead.Status.Conditions[0].Status = corev1.ConditionUnknown
	check(f.t, f.Status().Update(f.ctx, dead))
	f.awaitReady()
	check(f.t, expect(f.cluster().Status.Gateway.Nodes, 1))
	check(f.t, expect(len(f.daemonSets()), 1))
}

func testNodeSelector(f *fixture) {
	f.launch()
	f.change(`{"gateway":{"nodeSelector":{"side":"nowhere"}}}`)
	f.awaitCondition("Reconciling", "GatewaysNotReady", "nodeSelector")
	f.checkReconnects(0, 0)

	f.change(`{"gateway":{"nodeSelector":{"side":"b"}}}`)
	f.awaitReady()
	check(f.t, expect(f.endpoints(), "holdfast:1 on b"))
	f.checkReconnects(200, 300)
}

func testHostPortConflict(f *fixture) {
	f.allowHostNetwork()
	f.launch(onHost)

	f.create(onHost, func(c *v1alpha1.IMCluster) { c.Name = "second" })
	testenv.Eventually(f.t, "the conflict", func() error {
		return hasCondition(get[v1alpha1.IMCluster](f, "second"), "Stalled", "HostPortConflict", f.namespace+"/chat", "port 8002", "spec.gateway.port")
	})
	check(f.t, expect(len(f.daemonSets()), 1))
	check(f.t, hasCondition(f.cluster(), "Ready", "RolledOut"))

	f.patch(&v1alpha1.IMCluster{}, "second", `{"spec":{"gateway":{"port":9002}}}`)
	testenv.Eventually(f.t, "a DaemonSet on the other port", func() error { return expect(len(f.daemonSets()), 2) })
	if sets := f.daemonSets(); portsOf(&sets[0]).Push == portsOf(&sets[1]).Push {
		f.t.Errorf("both IMClusters have the internal ports %v", portsOf(&sets[0]))
	}
}

func (f *fixture) servicePorts() string {
	var ports []string
	for _, p := range get[corev1.Service](f, "chat-gateway").Spec.Ports {
		ports = append(ports, fmt.Sprint(p.Port, ">", p.TargetPort.IntValue()))
	}
	return strings.Join(ports, " ")
}

// gatewayOn returns the pod with an image on a node, or nil.
func (f *fixture) gatewayOn(node int, image string) *corev1.Pod {
	for _, pod := range f.pods(client.MatchingLabels{v1alpha1.LabelComponent: "gateway"}) {
		if pod.Spec.NodeName == f.nodes[node].Name && pod.Spec.Containers[0].Image == image {
			return &pod
		}
	}
	return nil
}

func (f *fixture) editStatus(pod *corev1.Pod, edit func(*corev1.PodStatus)) {
	before := pod.DeepCopy()
	edit(&pod.Status)
	check(f.t, f.Status().Patch(f.ctx, pod, client.MergeFrom(before)))
}

func testCrash(f *fixture) {
	f.launch()
	f.beginRollout()
	restart := func(count int32, reason string) {
		f.editStatus(f.gatewayOn(0, "holdfast:2"), func(s *corev1.PodStatus) {
			s.ContainerStatuses[0].RestartCount = count
			s.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: reason}
		})
	}

	restart(1, "Unknown") // as after a reboot
	f.awaitPasses(3)
	f.awaitCondition("Reconciling", "GatewaysNotReady")

	restart(2, "OOMKilled")
	f.awaitCondition("Stalled", "GatewayCrashed", f.gatewayOn(0, "holdfast:2").Name)
	f.await("the old gateway to take its place", func() error {
		return expect(f.endpoints(), "holdfast:1 on a, holdfast:1 on b, holdfast:2 on b")
	})

	f.stopPod(f.gatewayOn(0, "holdfast:2"))
	f.finishRollout()
}

func testFullNode(f *fixture) {
	f.launch()
	f.change(`{"gateway":{"image":"` + brokenImage + `"}}`)
	f.awaitCondition("Reconciling", "GatewaysNotReady", "ImagePullBackOff")
	f.editStatus(f.gatewayOn(0, brokenImage), func(s *corev1.PodStatus) {
		s.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "Insufficient memory"}}
	})
	f.awaitCondition("Reconciling", "GatewaysNotReady", "Insufficient memory", "cordon")

	f.run(f.t, "kubectl", "cordon", f.nodes[0].Name)
	f.await("the old gateway to make room", func() error { return expect(f.gatewayOn(0, "holdfast:1"), nil) })
	f.run(f.t, "kubectl", "uncordon", f.nodes[0].Name)

	f.change(`{"gateway":{"image":"holdfast:1"}}`)
	f.awaitReady()
	check(f.t, expect(f.endpoints(), "holdfast:1 on a, holdfast:1 on b"))
	f.checkReconnects(100, 100)
}

func testUnreachable(f *fixture) {
	f.launch()
	pod := f.gatewayOn(0, "holdfast:1")
	f.locked(func() { f.gateways[pod.Name].silent = true })
	f.awaitCondition("Ready", "RolledOut", "Warning: the operator cannot reach gateway "+pod.Name)
}

func testServiceRefused(f *fixture) {
	f.launch()
	f.change(`{"gateway":{"image":"holdfast:2","service":{"labels":{"not a label":"x"}}}}`)
	f.awaitCondition("Stalled", "Rejected", "Service chat-gateway")
	f.await("the rollout to go on", func() error { return expect(f.endpoints(), "holdfast:2 on a, holdfast:2 on b") })
}
