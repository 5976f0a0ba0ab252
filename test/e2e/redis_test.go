//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// onAnyNode lets a tier's pods run on the spare node too.
const onAnyNode = "tolerations: [{key: e2e.holdfast.im/spare, operator: Exists}]"

func (c imcluster) redisCLI(t *testing.T, pod, command string) string {
	t.Helper()
	return c.kubectl(t, "exec", pod, "--container", "redis", "--", "sh", "-c", "REDISCLI_AUTH=$(cat /etc/holdfast/redis-password) redis-cli -e "+command)
}

// master waits until all three Redis pods are ready, and returns the master.
func (c imcluster) master(t *testing.T) *corev1.Pod {
	t.Helper()
	var master string
	await(t, "a master with two replicas", func() error {
		pods := c.pods(t, "redis")
		if master = c.get(t).Status.Redis.Master; master == "" || len(pods) != 3 || slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !isReady(p) }) {
			return fmt.Errorf("the status is %+v", c.get(t).Status)
		}
		if info := c.redisCLI(t, master, "info replication"); strings.Count(info, "state=online") != 2 {
			return fmt.Errorf("%s says %s", master, info)
		}
		return nil
	})
	return get[corev1.Pod](t, c.namespace, master)
}

// sendToBob sends a message, and returns a function that checks that it is still there.
func (c imcluster) sendToBob(t *testing.T) (checkKept func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	alice := c.login(ctx, t, "alice")
	_, err := alice.Send(ctx, holdfast.Message{To: holdfast.User("bob"), Content: "still here"})
	check(t, err)
	alice.Close()
	return func() { c.checkInbox(ctx, t, "bob", "still here") }
}

// testMasterLost cuts the master's node off, with a StateServer on it. That is harder on Redis than a node that dies,
// as the old master lives on and comes back.
func testMasterLost(t *testing.T) {
	if *spareNode == "" {
		t.Skip("only the lab has a node that the test may cut off: give -spare-node")
	}
	spec := fmt.Sprintf(`{stateServer: {replicas: 3, %[1]s}, redis: {replicas: 3, %[1]s, affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution:
  [{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [%s]}]}}]}}}}`, onAnyNode, *spareNode)
	c := newIMCluster(t, "restricted", spec)
	c.awaitReady(t)
	chat := c.lightChat(t)
	old := c.master(t)
	for ; old.Spec.NodeName != *spareNode; old = c.master(t) { // The first pod is nearly always scheduled first.
		c.kubectl(t, "delete", "pod", old.Name)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	carol := c.login(ctx, t, "carol")
	link := func(state string) { check(t, exec.Command("ip", "link", "set", *spareNode, state).Run()) }
	t.Cleanup(func() { link("up") })
	link("down")
	cut := time.Now()
	_, err := carol.Send(ctx, holdfast.Message{To: holdfast.User("dave"), Content: "anyone there?"})
	check(t, err)
	took := time.Since(cut)
	if t.Logf("sends worked again %v after the node was lost", took.Round(100*time.Millisecond)); took > 15*time.Second {
		t.Error("want that within 15s")
	}
	checkKept := c.sendToBob(t)

	link("up")
	await(t, "another master", func() error {
		if master := c.master(t); master.Name == old.Name {
			return fmt.Errorf("it is still %s", old.Name)
		}
		return nil
	})
	if closed := chat.Finish().Closed(); closed > 0 {
		t.Errorf("%d connections closed", closed)
	}

	// The volumes outlast the IMCluster, and say which pod was master.
	master := c.master(t).Name
	c.remove(t)
	c.create(t, "")
	c.awaitReason(t, "RedisNotReady", "set spec.redis.replicas to 3")
	c.patch(t, "%s", spec)
	c.awaitReady(t)
	if got := c.master(t).Name; got != master {
		t.Errorf("the master is %s, and was %s", got, master)
	}
	checkKept()
}

// testRedisGrows takes Redis from one pod to three, and then changes their settings, under chatting clients.
func testRedisGrows(t *testing.T) {
	c := newIMCluster(t, "restricted", "")
	c.awaitReady(t)
	checkKept, chat := c.sendToBob(t), c.lightChat(t)
	c.patch(t, "{redis: {replicas: 3, %s}}", onAnyNode)
	c.awaitReady(t)

	master := c.master(t)
	c.patch(t, "{redis: {maxMemory: 200Mi}}")
	c.awaitReady(t)
	pods := c.pods(t, "redis")
	last := slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if last.Name != master.Name || last.UID == master.UID {
		t.Errorf("%s was replaced last, and the master was %s", last.Name, master.Name)
	}
	if got := c.redisCLI(t, c.master(t).Name, "config get maxmemory"); !strings.Contains(got, "209715200") {
		t.Errorf("the master has %s", got)
	}
	for _, pod := range pods {
		// A probe's own processes may be caught as they end, but none may pile up.
		if zombies := strings.Count(c.kubectl(t, "exec", pod.Name, "--container", "redis", "--", "ps", "-o", "stat"), "Z"); zombies > 3 {
			t.Errorf("%s has %d processes that nothing has reaped", pod.Name, zombies)
		}
	}
	finishLight(t, chat)
	checkKept()
}
