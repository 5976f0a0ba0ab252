//go:build kube

package controllers

import (
	"errors"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// withRollback has a soak that no test outlasts. A test ends it by setting a shorter one.
func withRollback(c *v1alpha1.IMCluster) {
	c.Spec.Rollback = v1alpha1.RollbackSpec{Enabled: true, Soak: &metav1.Duration{Duration: time.Hour}}
}

func (f *fixture) crash(pod *corev1.Pod, restarts int32) {
	f.editStatus(pod, func(s *corev1.PodStatus) {
		now := metav1.Now()
		s.ContainerStatuses[0].RestartCount, s.ContainerStatuses[0].State.Running.StartedAt = restarts, now
		s.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, StartedAt: now, FinishedAt: now}
	})
}

// stateServerWith returns the StateServer that has an image, or nil.
func (f *fixture) stateServerWith(image string) *corev1.Pod {
	for _, pod := range f.pods(client.MatchingLabels{v1alpha1.LabelComponent: objects.StateServer}) {
		if imageOf(&pod, objects.StateServer) == image {
			return &pod
		}
	}
	return nil
}

func (f *fixture) stateServerImage() string {
	return get[appsv1.Deployment](f, "chat-stateserver").Spec.Template.Spec.Containers[0].Image
}

func testGatewaySoak(f *fixture) {
	f.launch(withRollback)
	f.change(`{"gateway":{"image":"holdfast:2","rollout":{"maxNodes":"100%"}}}`)
	f.awaitCondition("Reconciling", "Soaking", "on node "+f.nodes[0].Name)
	f.change(`{"gateway":{"rollout":{"progressDeadline":"1s"}}}`)
	f.awaitPasses(10)
	f.awaitCondition("Reconciling", "Soaking")
	check(f.t, errors.Join(expect(f.endpoints(), "holdfast:1 on b, holdfast:2 on a"), expect(health(f.t, f.cluster()), "InProgress Progressing")))

	f.change(`{"rollback":{"soak":"1s"},"gateway":{"rollout":{"progressDeadline":"5m"}}}`)
	f.finishRollout()
	status := f.cluster().Status.Gateway
	check(f.t, expect(status.RollbackStatus, v1alpha1.RollbackStatus{LastGoodRevision: status.Revision}))
}

func testPortStaysThroughTheSoak(f *fixture) {
	f.launch(withRollback)
	f.change(`{"gateway":{"port":9000}}`)
	f.awaitCondition("Reconciling", "Soaking", "soaks on")
	check(f.t, expect(f.servicePorts(), "8002>8002"))
	f.change(`{"rollback":{"soak":"1s"}}`)
	f.awaitReady()
	check(f.t, expect(f.servicePorts(), "8002>9000"))
}

func testSoakOnTheOnlyNode(f *fixture) {
	f.allowHostNetwork()
	f.create(withRollback, onHost, func(c *v1alpha1.IMCluster) { c.Spec.Gateway.NodeSelector["side"] = "a" })
	f.awaitReady()
	f.change(`{"gateway":{"image":"holdfast:2"}}`)
	f.awaitCondition("Reconciling", "Soaking", "soaks on")
	f.awaitPasses(3)
	check(f.t, expect(f.gatewayOn(0, "holdfast:1") != nil, true)) // It stands by, to take the clients back.
}

func testFirstNodeIsCordoned(f *fixture) {
	f.launch(withRollback)
	f.change(`{"gateway":{"image":"holdfast:2"}}`)
	f.awaitCondition("Reconciling", "Soaking", "on node "+f.nodes[0].Name)
	f.run(f.t, "kubectl", "cordon", f.nodes[0].Name)
	f.awaitCondition("Reconciling", "Soaking", "soaks on node "+f.nodes[1].Name)
}

// testRollbackAcrossRestarts has one operator begin the soak, a second give the verdict, and a third keep to it.
func testRollbackAcrossRestarts(t *testing.T, server *apiServer) {
	f := newFixture(t, server, server.startOperator(t))
	restart := func(meanwhile func()) {
		f.operator.stop()
		meanwhile()
		f.operator = server.startOperator(t)
	}
	defer func() { f.operator.stop() }()
	f.allowHostNetwork()
	f.launch(withRollback, onHost)
	pods := f.gatewayPods()
	f.change(`{"gateway":{"image":"holdfast:2"}}`)
	f.awaitCondition("Reconciling", "Soaking", "soaks on")
	bad := f.gatewayOn(0, "holdfast:2")

	restart(func() { f.crash(bad, 1) })
	f.awaitCondition("Stalled", "RolledBack", bad.Name+" exited with status 137 (OOMKilled)", "is back on every pod")
	restart(func() { f.run(t, "kubectl", "scale", "imc/chat", "--replicas=3", "-n", f.namespace) })
	f.awaitPasses(5)
	f.awaitCondition("Stalled", "RolledBack", "is back on every pod")
	c := f.cluster()
	check(t, errors.Join(
		expect(slices.Equal(f.gatewayPods(), pods), true), expect(c.Spec.Gateway.Image, "holdfast:2"), expect(health(t, c), "Failed Degraded")))
	f.checkReconnects(0, 0)
	f.awaitEvents("RolledBack")

	f.change(`{"rollback":{"soak":"1s"}}`) // Any change to the spec has it tried again.
	f.finishRollout()
}

func testStateServerRollback(f *fixture) {
	f.launch(withRollback)
	good := f.stateServerWith("holdfast:1").UID
	f.change(`{"stateServer":{"image":"holdfast:2"}}`)
	f.awaitCondition("Reconciling", "Soaking", "soaks on one pod")
	check(f.t, errors.Join(expect(f.stateServerImage(), "holdfast:1"), expect(f.cluster().Status.StateServer.UpdatedReplicas, 0)))

	f.locked(func() { f.failingImage = "holdfast:2" })
	f.awaitCondition("Stalled", "RolledBack", "commands failed, against 0 of", "is back on every pod")
	check(f.t, errors.Join(expect(f.stateServerWith("holdfast:2"), nil), expect(f.stateServerWith("holdfast:1").UID, good)))

	// Neither a pause nor a new password calls the verdict off. The password restarts the good pods.
	f.change(`{"gateway":{"rollout":{"paused":true}}}`)
	f.awaitCondition("Stalled", "RolledBack")
	f.change(`{"gateway":{"rollout":{"paused":false}}}`)
	f.patch(&corev1.Secret{}, "chat-keys", `{"stringData":{"redis-password":"changed"}}`)
	f.await("a new pod", func() error {
		pod := f.stateServerWith("holdfast:1")
		return expect(pod != nil && pod.UID != good, true)
	})
	f.awaitCondition("Stalled", "RolledBack", "is back on every pod")

	f.change(`{"stateServer":{"image":"holdfast:3"}}`)
	f.awaitCondition("Reconciling", "Soaking", "soaks on one pod")
	f.change(`{"rollback":{"soak":"1s"}}`)
	f.awaitReady()
	check(f.t, errors.Join(expect(f.stateServerImage(), "holdfast:3"), expect(apierrors.IsNotFound(f.read("chat-stateserver-canary", &appsv1.Deployment{})), true)))
}

func testCrashAfterTheSoak(f *fixture) {
	f.launch(withRollback)
	f.change(`{"stateServer":{"image":"holdfast:2"}}`)
	f.awaitCondition("Reconciling", "Soaking", "soaks on one pod")
	f.stateServersHeld = true
	f.change(`{"rollback":{"soak":"1s"}}`)
	f.await("the others to follow", func() error {
		if pod := f.stateServerWith("holdfast:2"); pod == nil || isCanary(*pod) {
			return errors.New("they have not")
		}
		return nil
	})
	f.crash(f.stateServerWith("holdfast:2"), 1)
	f.awaitCondition("Stalled", "RolledBack")
	f.stateServersHeld = false
	f.awaitCondition("Stalled", "RolledBack", "is back on every pod")
	check(f.t, expect(f.stateServerImage(), "holdfast:1"))
}

func testOtherRedisIsNotSoaked(f *fixture) {
	f.launch(withRollback)
	f.putSecret("managed", map[string]string{"url": "redis://one.example.com"})
	f.change(`{"redis":{"external":{"urlSecret":{"name":"managed","key":"url"}}}}`)
	f.awaitReady()
}

func testStateServerCrash(f *fixture) {
	f.launch()
	f.stateServersHeld = true
	f.change(`{"stateServer":{"image":"holdfast:2"}}`)
	f.await("a new pod", func() error { return expect(f.stateServerWith("holdfast:2") != nil, true) })
	f.crash(f.stateServerWith("holdfast:2"), 1)
	f.awaitCondition("Stalled", "StateServerCrashed", "no more are replaced")
	check(f.t, expect(get[appsv1.Deployment](f, "chat-stateserver").Spec.Paused, true))

	f.stopPod(f.stateServerWith("holdfast:2"))
	f.stateServersHeld = false
	f.awaitReady()

	// Once the rollout is over, one crash is no news.
	f.crash(f.stateServerWith("holdfast:2"), 1)
	f.awaitPasses(3)
	f.awaitReady()
	f.crash(f.stateServerWith("holdfast:2"), 2)
	f.awaitCondition("Stalled", "StateServerCrashed", "keeps crashing")
}

func testPausedStateServersAndRedis(f *fixture) {
	f.launch()
	redis := get[appsv1.StatefulSet](f, "chat-redis").Generation
	f.change(`{"gateway":{"rollout":{"paused":true}},"stateServer":{"image":"holdfast:2"}}`)
	f.awaitCondition("", "Paused", "StateServer")
	f.change(`{"redis":{"maxMemory":"100Mi"}}`)
	f.awaitCondition("", "Paused", "Redis")
	check(f.t, errors.Join(
		expect(f.stateServerWith("holdfast:2"), nil), expect(get[appsv1.StatefulSet](f, "chat-redis").Generation, redis),
		expect(health(f.t, f.cluster()), "InProgress Suspended")))

	f.change(`{"gateway":{"rollout":{"paused":false}}}`)
	f.awaitReady()
	check(f.t, expect(f.stateServerWith("holdfast:1"), nil))
}

// testOperatorUpgrade changes the operator's default Redis image, which takes effect with the next change to spec.redis.
func testOperatorUpgrade(t *testing.T, server *apiServer) {
	f := newFixture(t, server, server.startOperator(t))
	f.launch()
	f.operator.stop()
	f.patch(&appsv1.StatefulSet{}, "chat-redis", `{"spec":{"template":{"spec":{"enableServiceLinks":true}}}}`)
	f.operator = server.startOperator(t, func(o *Options) { o.RedisImage = "redis:newer" })
	defer f.operator.stop()
	f.await("drift to be undone", func() error {
		return expect(*get[appsv1.StatefulSet](f, "chat-redis").Spec.Template.Spec.EnableServiceLinks, false)
	})
	f.change(`{"history":{"size":5}}`)
	f.awaitReady()
	check(t, expect(f.cluster().Status.Redis.Image, "redis:test"))

	f.change(`{"redis":{"maxMemory":"100Mi"}}`)
	f.awaitReady()
	check(t, expect(f.cluster().Status.Redis.Image, "redis:newer"))
}
