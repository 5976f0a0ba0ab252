//go:build kube

package controllers

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// TestOperator installs config/default and runs the operator against it. The cases share one API server, which is the
// slow part to start.
func TestOperator(t *testing.T) {
	t.Parallel()
	server := startAPIServer(t)
	// The first release ran this manifest, which would now be refused if it were new.
	server.run(t, "kubectl", "apply", "-f", filepath.Join(rig.Released.Root(t), "config/crd/bases"))
	testenv.Eventually(t, "the CRD to be served", func() error { return server.List(t.Context(), &v1alpha1.IMClusterList{}) })
	stored := newFixture(t, server, nil)
	stored.create()
	stored.change(`{"redis":{"maxMemory":"2Gi","resources":{"limits":{"memory":"1Gi"}}}}`)

	if out := server.run(t, "kubectl", "apply", "-k", "config/default"); strings.Contains(out, "Warning") {
		t.Errorf("installing gave a warning:\n%s", out)
	}
	testenv.Eventually(t, "the new CRD to be served", func() error {
		_, err := server.try(t, "kubectl", "patch", "imc/chat", "-n", stored.namespace, "--type=merge", "--dry-run=server", "-p", `{"spec":{"redis":{"maxMemory":"3Gi"}}}`)
		return expect(err != nil, true)
	})

	t.Run("schema", func(t *testing.T) { testSchema(t, server) })
	t.Run("restart in mid-rollout", func(t *testing.T) { testRestart(t, server) })
	t.Run("rollback across restarts", func(t *testing.T) { testRollbackAcrossRestarts(t, server) })
	t.Run("operator upgrade", func(t *testing.T) { testOperatorUpgrade(t, server) })

	o := server.startOperator(t)
	t.Run("a stored mistake still applies", func(t *testing.T) {
		stored.t = t
		stored.change(`{"redis":{"image":"redis:other"}}`)
		stored.awaitCondition("Ready", "RolledOut", "maxMemory is over half of the memory limit")
	})
	for name, test := range map[string]func(*fixture){
		"minimal manifest":            testMinimal,
		"no idle writes":              testNoIdleWrites,
		"GitOps health":               testHealth,
		"drift":                       testDrift,
		"business settings":           testBusinessSettings,
		"older StateServers":          testOlderServers,
		"own keys":                    testOwnKeys,
		"typed secrets":               testTypedSecrets,
		"lost keys":                   testLostKeys,
		"deleted and made again":      testRecreate,
		"orphans are adopted":         testAdoption,
		"external Redis":              testExternalRedis,
		"archive":                     testArchive,
		"archive outage":              testArchiveOutage,
		"archive refuses":             testArchiveRefuses,
		"archive turned off":          testArchiveTurnedOff,
		"certificate":                 testCertificate,
		"network policy":              testNetworkPolicy,
		"no secret is quoted":         testNoSecretIsQuoted,
		"name taken":                  testNameTaken,
		"refused by Kubernetes":       testRejected,
		"scale":                       testScale,
		"pod network rollout":         testPodRollout,
		"host network rollout":        testHostRollout,
		"change of port":              testPortChange,
		"broken image":                testBrokenImage,
		"crash in a rollout":          testCrash,
		"full node":                   testFullNode,
		"unreachable gateway":         testUnreachable,
		"Service refused":             testServiceRefused,
		"paused":                      testPaused,
		"paused, other tiers":         testPausedStateServersAndRedis,
		"gateway soak":                testGatewaySoak,
		"port stays through the soak": testPortStaysThroughTheSoak,
		"soak on the only node":       testSoakOnTheOnlyNode,
		"first node is cordoned":      testFirstNodeIsCordoned,
		"StateServer rollback":        testStateServerRollback,
		"crash after the soak":        testCrashAfterTheSoak,
		"other Redis is not soaked":   testOtherRedisIsNotSoaked,
		"StateServer crash":           testStateServerCrash,
		"percentage of nodes":         testPercentage,
		"autoscaler and rebalancing":  testAutoscalerAndRebalancing,
		"readiness gate":              testReadinessGate,
		"Redis's addresses":           testRedisAddresses,
		"key rotation waits":          testKeyRotationWaits,
		"cordon":                      testCordon,
		"dead node":                   testDeadNode,
		"node selector":               testNodeSelector,
		"host port conflict":          testHostPortConflict,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, server, o))
		})
	}
}

// children returns the objects that the operator has made for the IMCluster, except the Secret NAME-keys.
func (f *fixture) children() (children []unstructured.Unstructured) {
	for _, kind := range []string{"v1 Service", "apps/v1 DaemonSet", "apps/v1 Deployment", "apps/v1 StatefulSet", "policy/v1 PodDisruptionBudget",
		"apps/v1 ControllerRevision", "v1 Secret"} {
		apiVersion, kind, _ := strings.Cut(kind, " ")
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
		check(f.t, f.List(f.ctx, list, client.InNamespace(f.namespace)))
		children = append(children, list.Items...)
	}
	return slices.DeleteFunc(children, func(child unstructured.Unstructured) bool {
		return child.GetKind() == "Secret" && child.GetName() != "chat-keys-in-use"
	})
}

func testMinimal(f *fixture) {
	f.launch(func(c *v1alpha1.IMCluster) {
		c.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "tracked", "app.kubernetes.io/instance": "tracked"}
		c.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "tracked"}
	})
	c := f.cluster()

	var names []string
	for _, child := range f.children() {
		names = append(names, child.GetKind()+" "+child.GetName())
		if !metav1.IsControlledBy(&child, c) {
			f.t.Errorf("%s is not owned by the IMCluster", child.GetName())
		}
		if strings.Contains(fmt.Sprint(child.Object), "tracked") {
			f.t.Errorf("%s has a tracking label or annotation of the IMCluster", child.GetName())
		}
	}
	want := []string{
		"Service chat-api", "Service chat-gateway", "Service chat-redis", "Service chat-stateserver", "Service chat-stateserver-headless",
		"DaemonSet chat-gateway-" + c.Status.Gateway.Revision, "Deployment chat-stateserver", "StatefulSet chat-redis", "PodDisruptionBudget chat-stateserver",
		"ControllerRevision chat-gateway-" + c.Status.Gateway.Revision + "-record",
		"ControllerRevision chat-redis-" + revisionOf(&get[appsv1.StatefulSet](f, "chat-redis").Spec.Template) + "-record",
		"ControllerRevision chat-stateserver-" + c.Status.StateServer.Revision + "-record", "Secret chat-keys-in-use",
	}
	if diff := cmp.Diff(want, names); diff != "" {
		f.t.Errorf("children (-want +got):\n%s", diff)
	}
	check(f.t, expect(c.Generation, 1))
	check(f.t, expect(f.endpoints(), "holdfast:1 on a, holdfast:1 on b"))

	table := strings.Join(strings.Fields(f.run(f.t, "kubectl", "get", "imc", "-n", f.namespace)), " ")
	if want := "NAME READY STATUS GATEWAYS STATESERVERS CONNECTIONS AGE chat True RolledOut 2 2 200 "; !strings.HasPrefix(table, want) {
		f.t.Errorf("kubectl get printed %q, want %q and an age", table, want)
	}
	f.awaitEvents("KeysGenerated", "RevisionCreated", "RolledOut")
}

func testNoIdleWrites(f *fixture) {
	f.allowHostNetwork()
	f.launch(onHost)
	// The API server rewrites or completes these values, which the operator must not take for drift.
	f.change(`{"networkPolicy":{"enabled":true,"adminFrom":[{"namespaceSelector":{}},{"ipBlock":{"cidr":"10.0.0.0/8"}}]},
		"gateway":{"service":{"type":"LoadBalancer","ipFamilyPolicy":"PreferDualStack"}},"stateServer":{
		"resources":{"limits":{"cpu":"0.5","memory":"1024Mi"}},
		"tolerations":[{"operator":"Exists"}],
		"env":[{"name":"EMPTY"},{"name":"POD","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}]}}`)
	f.awaitReady()
	check(f.t, expect(*get[corev1.Service](f, "chat-gateway").Spec.IPFamilyPolicy, "PreferDualStack"))
	f.awaitPasses(3)

	seen := len(f.operator.sent(f.namespace))
	f.awaitPasses(5)
	for _, request := range f.operator.sent(f.namespace)[seen:] {
		// Events are sent in the background, so an earlier one may be late.
		if !strings.HasPrefix(request, "GET ") && !strings.Contains(request, "/events") {
			f.t.Errorf("with nothing to do, the operator sent %s", request)
		}
	}
}

func testDrift(f *fixture) {
	f.launch()
	pods := f.gatewayPods()
	daemonSet := "chat-gateway-" + f.cluster().Status.Gateway.Revision

	check(f.t, f.Delete(f.ctx, get[policyv1.PodDisruptionBudget](f, "chat-stateserver")))
	f.patch(&appsv1.Deployment{}, "chat-stateserver", `{"spec":{"replicas":7}}`)
	f.patch(&appsv1.DaemonSet{}, daemonSet, `{"spec":{"updateStrategy":{"type":"RollingUpdate"}}}`)
	f.patch(&corev1.Service{}, "chat-gateway", `{"spec":{"selector":{"matches":"nothing"},"ports":[{"name":"clients","port":81,"targetPort":81}]}}`)
	f.patch(&corev1.Service{}, "chat-api", `{"metadata":{"labels":null,"annotations":{"theirs":"stays"}}}`)

	f.await("repairs", func() error {
		return errors.Join(
			f.read("chat-stateserver", &policyv1.PodDisruptionBudget{}),
			expect(*get[appsv1.Deployment](f, "chat-stateserver").Spec.Replicas, 2),
			expect(get[appsv1.DaemonSet](f, daemonSet).Spec.UpdateStrategy.Type, "OnDelete"),
			expect(f.endpoints(), "holdfast:1 on a, holdfast:1 on b"),
			expect(f.servicePorts(), "8002>8002"),
			expect(get[corev1.Service](f, "chat-api").Labels[v1alpha1.LabelInstance], "chat"))
	})
	check(f.t, expect(get[corev1.Service](f, "chat-api").Annotations["theirs"], "stays"))
	check(f.t, expect(slices.Equal(f.gatewayPods(), pods), true))

	f.change(`{"gateway":{"service":{"port":80}}}`)
	f.awaitReady()
	check(f.t, expect(f.servicePorts(), "80>8002"))

	// An annotation that is removed from the spec is removed from the Service.
	f.change(`{"gateway":{"service":{"annotations":{"ours":"x"}}}}`)
	f.awaitReady()
	check(f.t, expect(get[corev1.Service](f, "chat-gateway").Annotations["ours"], "x"))
	f.change(`{"gateway":{"service":{"annotations":null}}}`)
	f.awaitReady()
	check(f.t, expect(get[corev1.Service](f, "chat-gateway").Annotations["ours"], ""))
}

func testBusinessSettings(f *fixture) {
	f.launch()
	daemonSet := get[appsv1.DaemonSet](f, "chat-gateway-"+f.cluster().Status.Gateway.Revision)
	pods := f.gatewayPods()

	f.change(`{
		"stateServer":{"image":"custom:1"},
		"redis":{"maxMemory":"100Mi"},
		"auth":{"jwksURL":"https://login.example.com/keys"},
		"hooks":{"offline":{"url":"http://push.example.com/","unreadAfter":"12h"}},
		"history":{"size":5},
		"limits":{"senderQuota":0,"maxDevices":1,"amendWindow":"0s"}}`)
	f.patch(&corev1.Secret{}, "chat-keys", `{"stringData":{"api-key":"changed to another key","redis-password":"changed"}}`)
	f.awaitReady()

	args := get[appsv1.Deployment](f, "chat-stateserver").Spec.Template.Spec.Containers[0].Args
	for _, want := range []string{
		"--jwks-url=https://login.example.com/keys", "--offline-hook-url=http://push.example.com/",
		"--history-size=5", "--sender-quota=0", "--max-devices=1",
		"--offline-hook-unread-after=12h0m0s", "--amend-window=0s",
	} {
		if !slices.Contains(args, want) {
			f.t.Errorf("StateServers lack %s in %q", want, args)
		}
	}
	check(f.t, expect(get[appsv1.DaemonSet](f, daemonSet.Name).ResourceVersion, daemonSet.ResourceVersion))
	check(f.t, expect(slices.Equal(f.gatewayPods(), pods), true))
	f.checkReconnects(0, 0)
}

func testOwnKeys(f *fixture) {
	f.putSecret("chat-keys", map[string]string{"jwt-secret": "mine", "cluster-key": "short"})
	f.create()
	f.awaitCondition("Stalled", "SecretInvalid", "cluster-key", "chat-keys", "at least 16")
	f.patch(&corev1.Secret{}, "chat-keys", `{"stringData":{"cluster-key":"`+strings.Repeat("k", 64)+`"}}`)
	f.awaitCondition("Stalled", "SecretInvalid", "jwt-secret", "chat-keys", "line 1 has 4 bytes")
	f.patch(&corev1.Secret{}, "chat-keys", `{"stringData":{"jwt-secret":"mine, and long enough"}}`)
	f.awaitReady()

	keys := f.keys()
	check(f.t, expect(string(keys["jwt-secret"]), "mine, and long enough"))
	for _, key := range []string{"cluster-key", "api-key", "redis-password"} {
		check(f.t, expect(len(keys[key]), 64))
	}
	checkHookSecret(f)
}

// testKeyRotationWaits has pods that never read a new key, so the rotation must not get beyond adding it.
func testKeyRotationWaits(f *fixture) {
	f.launch(func(c *v1alpha1.IMCluster) { c.Spec.ClusterKey.Generation = 7 })
	old := string(f.keys()["cluster-key"])
	f.change(`{"clusterKey":{"generation":8}}`)
	f.awaitCondition("Reconciling", "RotatingKey", "has yet to read the latest keys")
	f.await("the kubelets to be prompted", func() error {
		return expect(f.gatewayOn(0, "holdfast:1").Annotations[annotationKeyRefresh] != "", true)
	})
	f.awaitPasses(5)
	inUse := strings.Fields(string(get[corev1.Secret](f, "chat-keys-in-use").Data["cluster-key"]))
	check(f.t, errors.Join(expect(len(inUse), 2), expect(inUse[0], old), expect(f.cluster().Status.Connections, 200)))
}

func testLostKeys(f *fixture) {
	f.launch()
	clusterKey := string(f.keys()["cluster-key"])
	f.patch(&corev1.Secret{}, "chat-keys", `{"data":{"cluster-key":null,"hook-secret":null}}`)
	f.awaitCondition("Stalled", "SecretMissing", "chat-keys has lost cluster-key, which")
	check(f.t, expect(len(f.keys()["cluster-key"]), 0))

	f.patch(&corev1.Secret{}, "chat-keys", `{"stringData":{"cluster-key":"`+clusterKey+`"}}`)
	f.awaitReady()
	checkHookSecret(f) // It is generated anew, since no pod used it.
	f.checkReconnects(0, 0)
}

func testRecreate(f *fixture) {
	f.launch()
	keys := f.keys()
	check(f.t, expect(len(get[corev1.Secret](f, "chat-keys").OwnerReferences), 0))
	check(f.t, expect(get[appsv1.StatefulSet](f, "chat-redis").Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, "Retain"))

	old := f.children()
	check(f.t, f.Delete(f.ctx, f.cluster()))
	f.create()
	f.awaitCondition("Reconciling", "NameTaken", "earlier IMCluster")
	for _, child := range old { // as the garbage collector would
		check(f.t, f.Delete(f.ctx, &child))
	}
	f.awaitReady()
	if diff := cmp.Diff(keys, f.keys()); diff != "" {
		f.t.Error("the keys changed")
	}
}

func testAdoption(f *fixture) {
	f.launch()
	pods := f.gatewayPods()
	check(f.t, f.Delete(f.ctx, f.cluster()))
	for _, child := range f.children() { // as `kubectl delete --cascade=orphan` would
		f.patch(&child, child.GetName(), `{"metadata":{"ownerReferences":null}}`)
	}
	f.create()
	f.awaitReady()
	for _, child := range f.children() {
		check(f.t, expect(metav1.IsControlledBy(&child, f.cluster()), child.GetKind() != "Secret"))
	}
	check(f.t, expect(slices.Equal(f.gatewayPods(), pods), true))
}

func testRedisAddresses(f *fixture) {
	f.create(func(c *v1alpha1.IMCluster) { c.Spec.Redis.Replicas = 3 })
	f.awaitCondition("Reconciling", "RedisNotReady", "of 3 pods ready") // No test's kubelet runs three.
	agree := func() error {
		var service corev1.Service
		known := objects.RedisAddresses(&get[appsv1.StatefulSet](f, "chat-redis").Spec.Template.Spec)
		return errors.Join(f.read("chat-redis-1", &service), expect(known[1], service.Spec.ClusterIP))
	}
	check(f.t, errors.Join(agree(), expect(get[policyv1.PodDisruptionBudget](f, "chat-redis").Spec.MaxUnavailable.IntValue(), 1)))

	first := get[corev1.Service](f, "chat-redis-1")
	check(f.t, f.Delete(f.ctx, first))
	f.await("the Service to be made again", agree)
	check(f.t, expect(get[corev1.Service](f, "chat-redis-1").Spec.ClusterIP, first.Spec.ClusterIP))

	// After a restore into another cluster, the pods know addresses that cannot be had.
	f.change(`{"gateway":{"rollout":{"paused":true}}}`)
	set := get[appsv1.StatefulSet](f, "chat-redis")
	set.Spec.Template.Spec.Containers[1].Env[0].Value = "192.0.2.1 " + get[corev1.Service](f, "chat-api").Spec.ClusterIP + " 192.0.2.3"
	set.Spec.Template.Labels[v1alpha1.LabelRevision], set.ResourceVersion = "restored", ""
	f.awaitPasses(2)
	check(f.t, errors.Join(f.Update(f.ctx, set), f.Delete(f.ctx, get[corev1.Service](f, "chat-redis-1"))))
	f.await("another address", func() error { return f.read("chat-redis-1", &corev1.Service{}) })
	f.change(`{"gateway":{"rollout":{"paused":false}}}`)
	f.await("the pods to be given it", agree)
}

func testExternalRedis(f *fixture) {
	f.launch()
	pods := f.gatewayPods()
	generation := func() int64 { return get[appsv1.Deployment](f, "chat-stateserver").Generation }

	f.change(`{"redis":{"external":{"urlSecret":{"name":"managed","key":"url"}}}}`)
	f.awaitCondition("Stalled", "SecretMissing", "Secret managed does not exist", "key url", "spec.redis.external.urlSecret")
	f.putSecret("managed", map[string]string{"uri": "redis://one.example.com"})
	f.awaitCondition("Stalled", "SecretMissing", "no value for the key url")
	check(f.t, expect(generation(), 1))
	check(f.t, f.read("chat-redis", &appsv1.StatefulSet{}))

	f.patch(&corev1.Secret{}, "managed", `{"stringData":{"url":"redis://:hunter2@one.example.com"}}`)
	f.awaitReady()
	check(f.t, expect(apierrors.IsNotFound(f.read("chat-redis", &appsv1.StatefulSet{})), true))

	before := generation()
	f.patch(&corev1.Secret{}, "managed", `{"stringData":{"url":"redis://:hunter2@two.example.com"}}`)
	f.await("a new URL to roll the StateServers", func() error { return expect(generation(), before+1) })

	check(f.t, expect(f.cluster().Spec.Redis.External.Mode, v1alpha1.RedisSingle))
	f.change(`{"redis":{"external":{"mode":"Sentinel","waitReplicas":1,
		"caSecret":{"name":"managed","key":"ca"},"sentinelPasswordSecret":{"name":"managed","key":"sentinel"}}}}`)
	f.patch(&corev1.Secret{}, "managed", `{"stringData":{"sentinel":"hunter2"}}`)
	f.awaitCondition("Stalled", "SecretMissing", "spec.redis.external.caSecret")
	f.patch(&corev1.Secret{}, "managed", `{"stringData":{"ca":"one authority"}}`)
	f.awaitReady()
	args := get[appsv1.Deployment](f, "chat-stateserver").Spec.Template.Spec.Containers[0].Args
	for _, want := range []string{
		"--redis-mode=sentinel", "--redis-wait-replicas=1",
		"--redis-ca-file=/etc/holdfast/redis-ca", "--redis-sentinel-password-file=/etc/holdfast/redis-sentinel-password",
	} {
		if !slices.Contains(args, want) {
			f.t.Errorf("StateServers lack %s in %q", want, args)
		}
	}
	before = generation()
	f.patch(&corev1.Secret{}, "managed", `{"stringData":{"ca":"another authority"}}`)
	f.await("a new CA to roll the StateServers", func() error { return expect(generation(), before+1) })

	f.locked(func() { f.health.Redis = "connection refused\x1b[2J" })
	f.awaitCondition("Reconciling", "RedisUnreachable", "connection refused [2J", "Secret managed")
	f.locked(func() { f.health = stateServerHealth{Warnings: []string{"Redis evicts keys"}} })
	f.awaitCondition("Ready", "RolledOut", "Warning: Redis evicts keys")

	check(f.t, expect(slices.Equal(f.gatewayPods(), pods), true))
	if strings.Contains(fmt.Sprint(f.children(), f.cluster()), "hunter2") {
		f.t.Error("the password is in an object that is not a Secret")
	}
}

func testOlderServers(f *fixture) {
	f.launch()
	conditions := f.cluster().Status.Conditions
	for _, older := range []bool{true, false} {
		f.locked(func() { f.olderServers = older })
		f.await("olderServers", func() error { return expect(f.cluster().Status.StateServer.OlderServers, older) })
		check(f.t, expect(slices.Equal(f.cluster().Status.Conditions, conditions), true))
	}
}

func testNameTaken(f *fixture) {
	theirs := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "chat-api", Namespace: f.namespace},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(80)}}},
	}
	check(f.t, f.Create(f.ctx, theirs))
	f.create()
	f.awaitCondition("Stalled", "NameTaken", "Service chat-api")
	check(f.t, expect(get[corev1.Service](f, "chat-api").ResourceVersion, theirs.ResourceVersion))
	check(f.t, f.Delete(f.ctx, theirs))
	f.awaitReady()
}

func testRejected(f *fixture) {
	f.launch()
	f.change(`{"gateway":{"podLabels":{"not a label":"x"}}}`)
	f.awaitCondition("Stalled", "Rejected", "DaemonSet", "not a label")
	check(f.t, expect(f.endpoints(), "holdfast:1 on a, holdfast:1 on b"))
	f.change(`{"gateway":{"podLabels":null}}`)
	f.awaitReady()
	f.checkReconnects(0, 0)
}

func testScale(f *fixture) {
	f.launch()
	f.run(f.t, "kubectl", "scale", "imc/chat", "--replicas=5", "-n", f.namespace)
	f.awaitReady()
	check(f.t, expect(*get[appsv1.Deployment](f, "chat-stateserver").Spec.Replicas, 5))

	// A HorizontalPodAutoscaler reads these two fields.
	scale := f.run(f.t, "kubectl", "get", "imc/chat", "--subresource=scale", "-n", f.namespace, "-o", "jsonpath={.status.replicas} {.status.selector}")
	check(f.t, expect(scale, "5 "+metav1.FormatLabelSelector(get[appsv1.Deployment](f, "chat-stateserver").Spec.Selector)))
}
