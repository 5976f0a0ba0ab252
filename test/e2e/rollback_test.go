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

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/rig"
)

// soak is longer than the 20 s after which the bad release crashes.
const soak = 30 * time.Second

// TestSafety applies what could take a cluster down. Each group has an IMCluster of its own, and mostly waits.
func TestSafety(t *testing.T) {
	operator := installByChart(t, rig.Today)
	group := func(name, level, spec string, tests func(t *testing.T, c imcluster)) func() {
		return func() {
			t.Run(name, func(t *testing.T) {
				c := newIMCluster(t, level, fmt.Sprintf("{rollback: {enabled: true, soak: %v}, %s}", soak, spec))
				c.awaitReady(t)
				tests(t, c)
			})
		}
	}
	crashingGateway := fmt.Sprintf("{gateway: {image: %q}}", image("holdfast", "-crashing"))
	crashingStateServer := fmt.Sprintf("{stateServer: {image: %q}}", image("holdfast", "-crashing"))
	failingSends := fmt.Sprintf("{stateServer: {image: %q}}", image("failingsends", ""))
	// No token fits in so small a message, though the chat's messages do.
	const closingLogins = "{gateway: {extraArgs: [--max-message-size=90]}}"

	var running sync.WaitGroup
	running.Go(group("host network", "privileged", "gateway: {network: Host, service: {type: NodePort}}", func(t *testing.T, c imcluster) {
		t.Run("a gateway that crashes", func(t *testing.T) { c.testRolledBack(t, crashingGateway, "exited with status 2", nil) })
		t.Run("a gateway that closes logins", func(t *testing.T) {
			if closed := c.testRolledBack(t, closingLogins, "", nil).Closed(); closed > 0 {
				t.Errorf("%d connections closed, want all of them handed back", closed)
			}
		})
		t.Run("Redis stops during a good rollout", c.testOutageInSoak)
		t.Run("a gateway that crashes, without rollback", func(t *testing.T) { c.testCrashStops(t, crashingGateway, "GatewayCrashed") })
	}))
	running.Go(group("pod network", "restricted", "gateway: {service: {type: NodePort}}", func(t *testing.T, c imcluster) {
		t.Run("a gateway that crashes, and the operator restarts", func(t *testing.T) {
			c.testRolledBack(t, crashingGateway, "exited with status 2", func() {
				operator.kubectl(t, "delete", "pods", "--all", "--wait=false")
			})
		})
		t.Run("a gateway that closes logins", func(t *testing.T) { c.testRolledBack(t, closingLogins, "", nil) })
		t.Run("the cluster key is replaced", c.testKeyReplaced)
		t.Run("the cluster key is rotated", c.testKeyRotated)
		t.Run("paused", c.testPaused)
	}))
	running.Go(group("StateServers", "restricted", "gateway: {service: {type: NodePort}}", func(t *testing.T, c imcluster) {
		t.Run("one that crashes", func(t *testing.T) { c.testRolledBack(t, crashingStateServer, "exited with status 2", nil) })
		t.Run("one whose sends fail", func(t *testing.T) { c.testRolledBack(t, failingSends, "commands failed", nil) })
		t.Run("one whose sends fail, without rollback", func(t *testing.T) {
			c.testStalls(t, failingSends, "ProbeFailed")
		})
		t.Run("one that crashes, without rollback", func(t *testing.T) { c.testCrashStops(t, crashingStateServer, "StateServerCrashed") })
	}))
	running.Go(func() {
		t.Run("Redis loses its master's node", testMasterLost)
		t.Run("Redis grows from 1 to 3", testRedisGrows)
	})
	running.Wait()
}

// lightChat is a chat that several tests can have at once. Its users send again what has failed, as a person would.
func (c imcluster) lightChat(t *testing.T) *rig.Chat {
	t.Helper()
	config := c.chatConfig(t, 200)
	config.Rate, config.ProbeRate, config.SendAgain = 50, 2, true
	chat := rig.StartChat(t, config)
	chat.AwaitTraffic()
	return chat
}

// finishLight ends a light chat in which nothing may have gone wrong at all.
func finishLight(t *testing.T, chat *rig.Chat) {
	t.Helper()
	chat.FinishUnbroken()
	if n := chat.Stop().SentAgain; n > 0 {
		t.Errorf("%d sends failed", n)
	}
}

// restore puts back a spec, and waits for it.
func (c imcluster) restore(t *testing.T, spec v1alpha1.IMClusterSpec) {
	t.Helper()
	await(t, "the spec to be restored", func() error {
		imc := c.get(t)
		imc.Spec = spec
		return c.kube.Update(t.Context(), imc)
	})
	c.awaitReady(t)
}

// testRolledBack checks that a bad change gets no further than one pod, and is taken back within the soak and a minute.
// It calls inSoak, if that is not nil, once the soak has begun.
func (c imcluster) testRolledBack(t *testing.T, change, evidence string, inSoak func()) *rig.Report {
	good, chat := c.get(t), c.lightChat(t)
	before, started := c.processes(t, "gateway", "stateserver"), time.Now()
	drained := func() (nodes []string) {
		for _, pod := range c.pods(t, "gateway") {
			n, err := c.metric(t, pod, `holdfast_gateway_closes_total{reason="draining"}`)
			check(t, err)
			nodes = append(nodes, fmt.Sprint(pod.Name, " ", n))
		}
		return nodes
	}
	drainedBefore := drained()

	c.patch(t, "%s", change)
	await(t, "the rollback", func() error {
		if now := c.processes(t, "gateway", "stateserver"); len(now) > len(before)+1 {
			t.Fatalf("more than one pod has the bad revision: %q", now)
		}
		imc := c.get(t)
		if trial := imc.Status.Gateway.Trial; inSoak != nil && trial != nil && trial.SoakingSince != nil {
			inSoak()
			inSoak = nil
		}
		stalled := meta.FindStatusCondition(imc.Status.Conditions, v1alpha1.ConditionStalled)
		if err := c.condition(t, v1alpha1.ConditionStalled); err != nil || !strings.Contains(stalled.Message, "is back on every pod") {
			return fmt.Errorf("the status is %+v", imc.Status)
		}
		return nil
	})
	took := time.Since(started)
	c.awaitReason(t, "RolledBack", evidence)
	if t.Logf("back on the old revision after %v", took.Round(time.Second)); took > soak+time.Minute {
		t.Error("want that within the soak and a minute")
	}
	c.checkProcesses(t, before, "gateway", "stateserver")
	if nodes := slices.DeleteFunc(drained(), func(node string) bool { return slices.Contains(drainedBefore, node) }); len(nodes) > 1 {
		t.Errorf("more than one old gateway has closed connections: %q", nodes)
	}
	report := chat.Finish()
	if c.get(t).Generation != good.Generation+1 {
		t.Error("someone else has written the spec")
	}
	c.restore(t, good.Spec)
	return report
}

// testStalls checks that without rollback a bad change is Stalled and never Ready, and that a revert heals.
func (c imcluster) testStalls(t *testing.T, change, reason string) *rig.Report {
	c.patch(t, "{rollback: {enabled: false}}")
	c.awaitReady(t)
	good, chat := c.get(t).Spec, c.lightChat(t)
	versions := c.watch(t)
	c.patch(t, "%s", change)
	c.awaitReason(t, reason, "")
	c.patch(t, "{gateway: {rollout: {progressDeadline: 1s}}}")
	await(t, "Stalled", func() error { return c.condition(t, v1alpha1.ConditionStalled) })
	for _, version := range versions() {
		if meta.IsStatusConditionTrue(version.Status.Conditions, v1alpha1.ConditionReady) {
			t.Errorf("it was Ready: %+v", version.Status)
		}
	}
	c.restore(t, good)
	return chat.Finish()
}

// testCrashStops checks that without rollback a release that crashes replaces no good pod.
func (c imcluster) testCrashStops(t *testing.T, change, reason string) {
	c.patch(t, "{gateway: {rollout: {minReady: null}}}")
	before := c.processes(t, "gateway", "stateserver")
	if closed := c.testStalls(t, change, reason).Closed(); closed > 0 {
		t.Errorf("%d connections closed", closed)
	}
	c.checkProcesses(t, before, "gateway", "stateserver")
}

func (c imcluster) checkProcesses(t *testing.T, before []string, components ...string) {
	t.Helper()
	if diff := cmp.Diff(before, c.processes(t, components...)); diff != "" {
		t.Errorf("pods (-before +after):\n%s", diff)
	}
}

// testOutageInSoak stops Redis while both tiers soak, for longer than a gateway retries a command.
func (c imcluster) testOutageInSoak(t *testing.T) {
	chat, versions := c.lightChat(t), c.watch(t)
	c.patch(t, "{rollback: {soak: 15s}, gateway: {image: %[1]q}, stateServer: {image: %[1]q}}", image("holdfast", "-2"))
	await(t, "both soaks", func() error {
		status := c.get(t).Status
		for _, trial := range []*v1alpha1.Trial{status.Gateway.Trial, status.StateServer.Trial} {
			if trial == nil || trial.SoakingSince == nil {
				return fmt.Errorf("the status is %+v", status)
			}
		}
		return nil
	})
	c.redisCLI(t, "chat-redis-0", "client pause 18000 all")
	c.awaitReason(t, "RedisUnreachable", "")
	await(t, "commands to fail", func() error {
		for _, pod := range c.pods(t, "gateway") {
			if n, _ := c.metric(t, pod, "holdfast_gateway_unavailable_total"); n > 0 {
				return nil
			}
		}
		return errors.New("none has")
	})
	c.awaitOnly(t, "-2")
	checkProgress(t, versions())
	if closed := chat.Finish().Closed(); closed > 0 {
		t.Errorf("%d connections closed", closed)
	}
}

func (c imcluster) testPaused(t *testing.T) {
	chat := c.lightChat(t)
	before := c.processes(t, "stateserver", "redis")
	c.patch(t, "{rollback: {enabled: false}, gateway: {rollout: {paused: true}}, stateServer: {image: %q}}", image("holdfast", "-2"))
	c.awaitReason(t, "Paused", "StateServer")
	c.kubectl(t, "wait", "deployment/chat-stateserver", "--for", `jsonpath={.status.conditions[?(@.type=="Progressing")].reason}=DeploymentPaused`)
	c.checkProcesses(t, before, "stateserver", "redis")
	c.patch(t, "{gateway: {rollout: {paused: false}}}")
	c.awaitReady(t)
	finishLight(t, chat)
}

func (c imcluster) testKeyReplaced(t *testing.T) {
	const key = "a new key, put there in one step"
	c.testKeyChange(t, func() {
		c.kubectl(t, "patch", "secret", "chat-keys", "--patch", fmt.Sprintf(`{"stringData": {"cluster-key": %q}}`, key))
	})
	if got := c.clusterKey(t); got != key {
		t.Errorf("the key in use is %q", got)
	}
}

func (c imcluster) testKeyRotated(t *testing.T) {
	c.testKeyChange(t, func() { c.patch(t, "{clusterKey: {generation: 2}}") })
}

// testKeyChange checks that the cluster key changes with no restart and no failed command, and that Ready waits for it.
func (c imcluster) testKeyChange(t *testing.T, change func()) {
	chat, old := c.lightChat(t), c.clusterKey(t)
	unserved := func() (sum int) {
		for _, pod := range c.pods(t, "gateway") {
			n, err := c.metric(t, pod, "holdfast_gateway_unavailable_total")
			check(t, err)
			sum += n
		}
		return sum
	}
	before, unservedBefore := c.processes(t, "gateway", "stateserver"), unserved()

	change()
	c.awaitReason(t, "RotatingKey", "")
	started := time.Now()
	c.awaitReady(t)
	t.Logf("the rotation took %v", time.Since(started).Round(time.Second))
	if strings.Contains(c.clusterKey(t), old) {
		t.Error("the old key is still in use")
	}
	c.checkProcesses(t, before, "gateway", "stateserver")

	// Links that were open outlast a change of key, so only a new StateServer shows that the tiers agree.
	c.kubectl(t, "delete", "pod", c.pods(t, "stateserver")[0].Name)
	c.awaitReady(t)
	for _, pod := range c.pods(t, "stateserver") {
		c.awaitWork(t, pod)
	}
	if n := unserved() - unservedBefore; n > 0 {
		t.Errorf("%d commands went unserved", n)
	}
	finishLight(t, chat)
}

func (c imcluster) clusterKey(t *testing.T) string {
	t.Helper()
	return string(get[corev1.Secret](t, c.namespace, "chat-keys-in-use").Data["cluster-key"])
}
