//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/rig"
)

const (
	rolloutClients = 5000
	drainRate      = 250 // not the default, to show that the setting is obeyed
)

// testHostRollouts checks that three rollouts in a row close no connection, though the second is reverted halfway.
func testHostRollouts(t *testing.T, c imcluster) {
	chat := c.chat(t, rolloutClients)
	c.rollOut(t, "-2")

	release := c.allowOneMorePod(t)
	c.setGatewayImage(t, "-3")
	await(t, "one node to be done", func() error {
		if status := c.get(t).Status.Gateway; status.NodesDone != 1 || status.Nodes < 2 {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
	old, next := c.clientsOn(t, "-2"), c.clientsOn(t, "-3")
	t.Logf("reverting with %d clients on the old revision and %d on the new", old, next)
	if old == 0 || next == 0 {
		t.Fatal("that is not halfway")
	}
	c.setGatewayImage(t, "-2")
	release()
	c.awaitOnly(t, "-2")

	c.rollOut(t, "-4")
	finishUnbroken(t, chat)
}

// testKilledInHandover checks that a restarted operator finishes a rollout on the host network.
func (o operator) testKilledInHandover(t *testing.T, c imcluster) {
	chat := c.chat(t, rolloutClients)
	crash := o.prepareCrash(t)
	// A handover is quick, so the rollout is held after its first node until the operator has died.
	release := c.allowOneMorePod(t)
	c.setGatewayImage(t, "-3")
	await(t, "the first order to take over", func() error {
		if !slices.ContainsFunc(c.gateways(t, "-3"), hasRole("serving")) {
			return errors.New("no new pod has been told to serve")
		}
		return nil
	})
	crash()
	release()
	c.awaitOnly(t, "-3")
	finishUnbroken(t, chat)
}

// testPodRollout checks that a rollout on the pod network moves each client about once, at the set rate.
func testPodRollout(t *testing.T, c imcluster) {
	chat := c.chat(t, rolloutClients)
	c.rollOut(t, "-2")
	checkEveryoneMoved(t, finishPaced(t, chat))
}

// testKilledInDrain checks that a restarted operator finishes a rollout on the pod network.
func (o operator) testKilledInDrain(t *testing.T, c imcluster) {
	chat := c.chat(t, rolloutClients)
	crash := o.prepareCrash(t)
	c.setGatewayImage(t, "-3")
	await(t, "the first drain to be under way", func() error {
		if closed := chat.Progress().Closed(); closed < drainRate {
			return fmt.Errorf("%d clients have moved", closed)
		}
		return nil
	})
	crash()
	if c.condition(t, v1alpha1.ConditionReady) == nil {
		t.Fatal("the rollout was over before the operator died")
	}
	c.awaitOnly(t, "-3")
	checkEveryoneMoved(t, finishPaced(t, chat))
}

// testCordon checks that clients leave a cordoned node, and that its gateway serves again once it is uncordoned.
func testCordon(t *testing.T, c imcluster) {
	chat := c.chat(t, 1000)
	gateway := c.pods(t, "gateway")[0]
	uncordon := func() { run(t, "kubectl", "uncordon", gateway.Spec.NodeName) }
	t.Cleanup(uncordon)
	run(t, "kubectl", "cordon", gateway.Spec.NodeName)
	await(t, "the node's clients to leave", func() error {
		if n := c.connections(t, gateway); n > 0 {
			return fmt.Errorf("%d are left", n)
		}
		return nil
	})
	uncordon()
	await(t, "the gateway to serve again", func() error {
		if !slices.ContainsFunc(c.pods(t, "gateway"), func(pod corev1.Pod) bool {
			return pod.UID == gateway.UID && isReady(pod) && hasRole("serving")(pod)
		}) {
			return errors.New("it is not ready and serving")
		}
		return nil
	})
	c.awaitReady(t)
	finishPaced(t, chat)

	chat = c.chat(t, 100)
	if c.connections(t, gateway) == 0 {
		t.Error("no new client reached the uncordoned node")
	}
	finishUnbroken(t, chat)
}

// testRebalance empties a node with an autoscaler's taint. Once that has gone, it is given its share of the clients again.
func testRebalance(t *testing.T, c imcluster) {
	const clients, rate, taint = 600, 100, "karpenter.sh/disrupted"
	chat := c.chat(t, clients)
	gateway := c.pods(t, "gateway")[0]
	untaint := sync.OnceFunc(func() { run(t, "kubectl", "taint", "node", gateway.Spec.NodeName, taint+"-") })
	run(t, "kubectl", "taint", "node", gateway.Spec.NodeName, taint+":NoSchedule")
	t.Cleanup(untaint)
	await(t, "the node's clients to leave", func() error {
		if n := c.connections(t, gateway); n > 0 {
			return fmt.Errorf("%d are left", n)
		}
		return nil
	})
	untaint()
	c.reachable(t)

	c.patch(t, "{gateway: {rebalance: {enabled: true, rate: %d}}}", rate)
	await(t, "the round to end", func() error {
		if round := c.get(t).Status.Gateway.Rebalance; round == nil || !round.Done {
			return fmt.Errorf("it is %+v", round)
		}
		return nil
	})
	n := c.connections(t, gateway)
	if t.Logf("the node has %d of %d clients, after %d moves", n, clients, c.get(t).Status.Gateway.Rebalance.Moved); n < clients/3 {
		t.Error("want at least a third")
	}
	finishPaced(t, chat)
}

// testBrokenImage checks that the old revision serves on, the status says why, and a revert heals.
func testBrokenImage(t *testing.T, c imcluster) {
	chat := c.chat(t, 1000)
	good := c.get(t).Spec.Gateway.Image
	c.patch(t, "{gateway: {image: %q, rollout: {progressDeadline: 10s}}}", image("holdfast", "-missing"))
	await(t, "Stalled", func() error { return c.condition(t, v1alpha1.ConditionStalled) })
	stalled := meta.FindStatusCondition(c.get(t).Status.Conditions, v1alpha1.ConditionStalled)
	t.Logf("%s: %s", stalled.Reason, stalled.Message)
	if !strings.Contains(stalled.Message, "-missing") {
		t.Error("the message does not name the image")
	}
	c.patch(t, "{gateway: {image: %q, rollout: {progressDeadline: null}}}", good)
	c.awaitReady(t)
	finishUnbroken(t, chat)
}

// finishPaced is finish for a test in which gateways drain.
func finishPaced(t *testing.T, chat *rig.Chat) *rig.Report {
	t.Helper()
	report := finish(t, chat)
	if other := report.Closed() - report.Closes[protocol.CloseDraining]; other > 0 {
		t.Errorf("%d connections ended otherwise than with 1012", other)
	}
	// The 5% allow for closes that began before the window and fell into it, as each waits for its connection's replies.
	if peak := report.PeakCloseRate(5 * time.Second); peak > 1.05*drainRate {
		t.Errorf("%.0f connections closed a second, and the rate is set to %d", peak, drainRate)
	}
	return report
}

func checkEveryoneMoved(t *testing.T, report *rig.Report) {
	t.Helper()
	if moves := report.MovesPerClient(); moves < 1 || moves > 1.5 {
		t.Errorf("clients moved %.2f times on average, want 1 to 1.5", moves)
	}
}

func hasRole(role string) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool { return pod.Labels[v1alpha1.LabelRole] == role }
}

// The functions below identify a revision by the suffix of its image's tag.

func (c imcluster) setGatewayImage(t *testing.T, suffix string) {
	t.Helper()
	if c.get(t).Spec.Gateway.Image == image("holdfast", suffix) {
		t.Fatal("the gateways have that image already, so nothing would roll out")
	}
	c.patch(t, "{gateway: {image: %q}}", image("holdfast", suffix))
}

func (c imcluster) rollOut(t *testing.T, suffix string) {
	t.Helper()
	started, versions := time.Now(), c.watch(t)
	c.setGatewayImage(t, suffix)
	c.awaitOnly(t, suffix)
	t.Logf("the rollout took %v", time.Since(started).Round(time.Second))
	checkProgress(t, versions())
}

// checkProgress checks that the status of a good rollout only ever goes forwards.
func checkProgress(t *testing.T, versions []v1alpha1.IMCluster) {
	t.Helper()
	var done int32
	for _, version := range versions {
		message := meta.FindStatusCondition(version.Status.Conditions, v1alpha1.ConditionReady).Message
		if version.Status.Gateway.NodesDone < done || strings.Contains(message, "serves on no node") {
			t.Errorf("after %d nodes were done, the status said: %s", done, message)
		}
		done = version.Status.Gateway.NodesDone
	}
}

// awaitOnly waits until the processes of all other revisions have exited. Until then, a connection that has stayed
// open might still depend on one of them.
func (c imcluster) awaitOnly(t *testing.T, suffix string) {
	t.Helper()
	c.awaitReady(t)
	await(t, "the old gateways to exit", func() error {
		for _, pod := range c.list(t, map[string]string{v1alpha1.LabelComponent: "gateway"}) {
			if pod.Spec.Containers[0].Image != string(image("holdfast", suffix)) {
				return fmt.Errorf("%s is still there", pod.Name)
			}
		}
		return nil
	})
}

func (c imcluster) gateways(t *testing.T, suffix string) []corev1.Pod {
	t.Helper()
	return slices.DeleteFunc(c.pods(t, "gateway"), func(pod corev1.Pod) bool {
		return pod.Spec.Containers[0].Image != string(image("holdfast", suffix))
	})
}

func (c imcluster) clientsOn(t *testing.T, suffix string) (n int) {
	t.Helper()
	for _, pod := range c.gateways(t, suffix) {
		n += c.connections(t, pod)
	}
	return n
}

// allowOneMorePod sets a quota of one more pod, which holds the next rollout after its first node.
func (c imcluster) allowOneMorePod(t *testing.T) (release func()) {
	t.Helper()
	release = sync.OnceFunc(func() {
		c.kubectl(t, "delete", "quota", "hold", "--ignore-not-found")
		// Any change makes the DaemonSet controller try again, whose backoff may have reached minutes.
		_, _ = try(t, "kubectl", "--namespace", c.name, "annotate", "daemonsets", "--all", "--overwrite", // one may be gone by now
			"e2e.holdfast.im/released="+time.Now().Format(time.RFC3339Nano))
	})
	t.Cleanup(release)
	pods := len(c.list(t, nil))
	c.kubectl(t, "create", "quota", "hold", fmt.Sprintf("--hard=pods=%d", pods+1))
	c.kubectl(t, "wait", "quota/hold", fmt.Sprintf("--for=jsonpath={.status.used.pods}=%d", pods))
	return release
}
