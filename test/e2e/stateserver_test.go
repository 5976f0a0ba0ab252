//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// testStateServerChanges deploys a custom image, crashes a StateServer and scales up, none of which may close a
// connection or restart a gateway.
func testStateServerChanges(t *testing.T, c imcluster) {
	before := c.processes(t, "gateway")
	chat := c.chat(t, 2000)

	shout := func(client *holdfast.Client) (string, error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		reply, err := client.Call(ctx, 1000, []byte("hello"))
		return string(reply), err
	}
	if _, err := shout(chat.Clients()[0]); !errors.Is(err, holdfast.Unimplemented) {
		t.Fatalf("before its deployment the custom command gives %v, want Unimplemented", err)
	}

	c.patch(t, "{stateServer: {image: %q}}", image("custom-command", ""))
	await(t, "the new StateServers", func() error {
		if imc := c.get(t); imc.Status.StateServer.ReadyReplicas < 2 {
			t.Fatalf("only %d StateServers are ready during the rollout", imc.Status.StateServer.ReadyReplicas)
		}
		return c.condition(t, v1alpha1.ConditionReady)
	})
	c.awaitReady(t)
	c.awaitPodCount(t, map[string]string{v1alpha1.LabelComponent: "stateserver"}, 2)
	for _, client := range chat.Clients()[:100] {
		if reply, err := shout(client); err != nil || reply != client.UserID()+": HELLO" {
			t.Fatalf("the custom command gives %s %q and %v", client.UserID(), reply, err)
		}
	}

	victim := c.pods(t, "stateserver")[0]
	c.awaitWork(t, victim)
	c.prepareCrash(t, victim)()
	awaitTraffic(t, chat)

	old := c.pods(t, "stateserver")
	c.kubectl(t, "scale", "imcluster", "chat", "--replicas", "4")
	scaled := time.Now()
	var added []corev1.Pod
	await(t, "two more StateServers", func() error {
		added = slices.DeleteFunc(c.pods(t, "stateserver"), func(pod corev1.Pod) bool {
			return slices.ContainsFunc(old, func(o corev1.Pod) bool { return o.UID == pod.UID })
		})
		if len(added) != 2 || !isReady(added[0]) || !isReady(added[1]) {
			return fmt.Errorf("there are %d new pods, not all ready", len(added))
		}
		return nil
	})
	for _, pod := range added {
		c.awaitWork(t, pod)
	}
	took := time.Since(scaled)
	t.Logf("new StateServers were handling commands %v after kubectl scale", took.Round(100*time.Millisecond))
	if took > 15*time.Second {
		t.Error("want that within 15s")
	}
	c.awaitReady(t)

	finishUnbroken(t, chat)
	c.checkProcesses(t, before, "gateway")
}

// awaitWork waits until a StateServer has handled a command.
func (c imcluster) awaitWork(t *testing.T, pod corev1.Pod) {
	t.Helper()
	await(t, pod.Name+" to get work", func() error {
		n, err := c.metric(t, pod, "holdfast_stateserver_command_duration_seconds_count")
		if err == nil && n == 0 {
			return errors.New("it has handled no command")
		}
		return err
	})
}
