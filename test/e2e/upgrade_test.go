//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/rig"
)

// TestUpgrade has the last release's chart and operator install an IMCluster in each network mode. Under chatting
// clients, it upgrades the CRD and the operator, rotates a key, then upgrades the StateServers, and then the gateways.
func TestUpgrade(t *testing.T) {
	const (
		clients = 500
		spec    = `{stateServer: {image: %[1]q}, gateway: {image: %[1]q, network: %s, service: {type: NodePort}, rollout: {drainRate: %d, minReady: null}}}`
	)
	operator := installByChart(t, rig.Released)
	released := image("holdfast", tagSuffix[rig.Released])
	host := newIMCluster(t, "privileged", fmt.Sprintf(spec, released, "Host", drainRate))
	pod := newIMCluster(t, "restricted", fmt.Sprintf(spec, released, "Pod", drainRate))
	both := []imcluster{host, pod}
	for _, c := range both {
		c.awaitReady(t)
	}
	hostChat, podChat := host.chat(t, clients), pod.chat(t, clients)
	before := slices.Concat(host.keptByUpgrade(t), pod.keptByUpgrade(t))

	applyChart(t, operator.namespace, rig.Today, "--set-string", "redisImage="+string(image("redis", "-missing")))
	operator.awaitPodCount(t, nil, 1) // The released operator has gone, so today's does all that follows.
	for _, c := range both {
		await(t, "the new operator to find both tiers good", func() error {
			if status := c.get(t).Status; status.Gateway.LastGoodRevision == "" || status.StateServer.LastGoodRevision == "" {
				return fmt.Errorf("the status is %+v", status)
			}
			return nil
		})
	}
	if diff := cmp.Diff(before, slices.Concat(host.keptByUpgrade(t), pod.keptByUpgrade(t))); diff != "" {
		t.Errorf("the new operator changed what it was not asked to (-before +after):\n%s", diff)
	}
	t.Run("the released pods take a new cluster key", pod.testKeyRotated)

	for _, c := range both {
		c.patch(t, "{gateway: {rollout: {minReady: 0s}}, stateServer: {image: %q}}", image("holdfast", ""))
	}
	for _, c := range both {
		c.awaitReady(t)
		c.awaitPodCount(t, client.MatchingLabels{v1alpha1.LabelComponent: "stateserver"}, 2)
	}
	if closed := hostChat.Progress().Closed() + podChat.Progress().Closed(); closed > 0 {
		t.Errorf("%d connections closed before any gateway was upgraded", closed)
	}

	for _, c := range both {
		c.setGatewayImage(t, "")
	}
	for _, c := range both {
		c.awaitOnly(t, "")
	}
	finishUnbroken(t, hostChat)
	if moves := finishPaced(t, podChat).MovesPerClient(); moves < 1 {
		t.Errorf("clients moved %.2f times on average, want all of them on new gateways", moves)
	}
	deleteTogether(t, both...)
}

// keptByUpgrade lists what a new operator must leave as it is: the pods and the generated keys.
func (c imcluster) keptByUpgrade(t *testing.T) []string {
	t.Helper()
	keys := get[corev1.Secret](t, c.namespace, "chat-keys")
	all := c.processes(t, "gateway", "stateserver", "redis")
	for name, value := range keys.Data {
		all = append(all, fmt.Sprintf("%s, %x", name, sha256.Sum256(value)))
	}
	slices.Sort(all)
	return all
}
