//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/rig"
)

// TestChart installs the operator by its chart, and has it run several IMClusters.
func TestChart(t *testing.T) {
	const podSpec = "gateway: {service: {type: NodePort}, rollout: {drainRate: %d}}"
	operator := installByChart(t, rig.Today)
	host := newIMCluster(t, "privileged", "gateway: {network: Host, service: {type: NodePort}}")
	pod := newIMCluster(t, "restricted", fmt.Sprintf(podSpec, drainRate))
	runOn := func(c imcluster, name string, test func(*testing.T, imcluster)) {
		t.Run(name, func(t *testing.T) {
			c.awaitReady(t)
			test(t, c)
		})
	}

	// These mostly wait for pods, and each touches only its own IMCluster, so they run side by side.
	var running sync.WaitGroup
	running.Go(func() { t.Run("minimal manifest", testMinimalManifest) })
	running.Go(func() { t.Run("archive", testArchive) })
	running.Go(func() { t.Run("tutorial", testTutorial) })
	running.Go(func() {
		runOn(host, "host network, three rollouts, the second reverted halfway", testHostRollouts)
		runOn(host, "host network, an image that never starts", testBrokenImage)
	})
	running.Go(func() {
		t.Run("conditions", testConditions)
		runOn(pod, "pod network, an image that never starts", testBrokenImage)
	})
	running.Wait()

	// Each of these runs alone. A killed operator or a cordoned node affects every IMCluster, and another test's
	// burst of work would distort the measured rate of a drain.
	runOn(host, "host network, the operator is killed in mid-rollout", operator.testKilledInHandover)
	runOn(host, "host network, wss through an upgrade, a revert and a renewal", testTLS)
	runOn(pod, "pod network, one rollout", testPodRollout)
	runOn(pod, "pod network, the operator is killed in mid-rollout", operator.testKilledInDrain)
	runOn(pod, "pod network, cordon and uncordon", testCordon)
	runOn(pod, "pod network, an autoscaler's taint, and rebalancing", testRebalance)
	deleteTogether(t, host, pod)
}

func testMinimalManifest(t *testing.T) {
	c := newIMCluster(t, "restricted", "")
	c.awaitReady(t)

	t.Run("clients on different gateways chat through the Service", func(t *testing.T) {
		const clients = 100
		chat := c.chat(t, clients)
		// The clients form a ring, so with two gateways in use some messages cross.
		gateways := c.pods(t, "gateway")
		if len(gateways) < 2 {
			t.Fatalf("there are %d gateways; the tests need two nodes", len(gateways))
		}
		for _, pod := range gateways {
			if c.connections(t, pod) == 0 {
				t.Errorf("%s has no clients", pod.Name)
			}
		}
		// The count includes the new connections that the chat keeps trying.
		table := regexp.MustCompile(fmt.Sprintf(
			`^NAME READY STATUS GATEWAYS STATESERVERS CONNECTIONS AGE chat True RolledOut %d 2 10\d \w+$`, len(gateways)))
		await(t, "kubectl get to show the clients", func() error {
			out := c.kubectl(t, "get", "imclusters")
			if !table.MatchString(strings.Join(strings.Fields(out), " ")) {
				time.Sleep(time.Second) // kubectl is too costly to run five times a second
				return fmt.Errorf("it shows\n%s", out)
			}
			t.Logf("\n%s", out)
			return nil
		})
		finishUnbroken(t, chat)
	})

	t.Run("StateServers change under 2,000 clients", func(t *testing.T) { testStateServerChanges(t, c) })

	t.Run("deleting the IMCluster keeps its messages", func(t *testing.T) {
		checkKept := c.sendToBob(t)
		c.remove(t)
		c.create(t, "")
		c.awaitReady(t)
		checkKept()
	})
}

func testConditions(t *testing.T) {
	c := newIMCluster(t, "restricted", "redis: {external: {urlSecret: {name: my-redis, key: url}}}")
	c.awaitReason(t, "SecretMissing", "my-redis")

	// Nothing listens there inside a StateServer's pod.
	const password = "never-to-be-shown"
	c.kubectl(t, "create", "secret", "generic", "my-redis", "--from-literal", "url=redis://:"+password+"@127.0.0.1:6379")
	c.awaitReason(t, "RedisUnreachable", "127.0.0.1:6379")

	if strings.Contains(c.kubectl(t, "get", "imclusters,events,pods", "--output", "yaml"), password) {
		t.Error("Redis's password appears in an object")
	}
	if strings.Contains(c.kubectl(t, "logs", "deployment/chat-stateserver"), password) {
		t.Error("Redis's password appears in a StateServer's log")
	}
}
