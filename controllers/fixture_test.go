//go:build kube

package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// fixture is one test's share of the API server: a namespace at the restricted Pod Security level, two nodes, and the
// IMCluster "chat" on them.
type fixture struct {
	*apiServer
	t         *testing.T
	ctx       context.Context
	operator  *operator
	namespace string
	nodes     []*corev1.Node
	// stateServersHeld keeps new StateServers from becoming ready, and so their Deployment from rolling out.
	stateServersHeld bool
	// readinessGates keeps a gateway unready until the Service selects it, as a load balancer's controller may.
	readinessGates bool

	mu           sync.Mutex
	gateways     map[string]*fakeGateway // by pod name; only the test's goroutine adds and deletes
	health       stateServerHealth
	olderServers bool           // what the StateServers report as older_servers
	archive      map[string]any // what those with an archive report of it
	drainsHeld   bool
	failingImage string // StateServers that have it count each command as failed
	// reconnects counts the clients that a drain moved. dropped counts those whose pod was deleted under them.
	reconnects, dropped int
}

var fixtures atomic.Int32

func newFixture(t *testing.T, server *apiServer, o *operator) *fixture {
	t.Helper()
	f := &fixture{apiServer: server, t: t, ctx: t.Context(), operator: o, gateways: map[string]*fakeGateway{}}
	f.namespace = fmt.Sprint("test-", fixtures.Add(1))
	check(t, f.Create(f.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   f.namespace,
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
	for _, suffix := range []string{"-a", "-b"} {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: f.namespace + suffix, Labels: map[string]string{"pool": f.namespace, "side": suffix[1:], corev1.LabelOSStable: "linux"}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}
		check(t, f.Create(f.ctx, node))
		f.nodes = append(f.nodes, node)
	}
	t.Cleanup(func() {
		check(t, f.DeleteAllOf(context.Background(), &v1alpha1.IMCluster{}, client.InNamespace(f.namespace)))
	})
	return f
}

func (f *fixture) allowHostNetwork() {
	f.patch(&corev1.Namespace{}, f.namespace, `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"privileged"}}}`)
}

// create makes the minimal IMCluster, after passing it to each edit.
func (f *fixture) create(edits ...func(*v1alpha1.IMCluster)) {
	f.t.Helper()
	c := &v1alpha1.IMCluster{ObjectMeta: metav1.ObjectMeta{Name: "chat", Namespace: f.namespace}}
	c.Spec.Gateway.Image, c.Spec.StateServer.Image = "holdfast:1", "holdfast:1"
	c.Spec.Gateway.NodeSelector = map[string]string{"pool": f.namespace}
	for _, edit := range edits {
		edit(c)
	}
	check(f.t, f.Create(f.ctx, c))
}

func onHost(c *v1alpha1.IMCluster) { c.Spec.Gateway.Network = v1alpha1.NetworkHost }

// launch creates the IMCluster, waits for it, and connects 100 clients to each gateway.
func (f *fixture) launch(edits ...func(*v1alpha1.IMCluster)) {
	f.t.Helper()
	f.create(edits...)
	f.awaitReady()
	f.locked(func() {
		for _, g := range f.gateways {
			g.connections = 100
		}
	})
	f.await("the connections to be counted", func() error { return expect(f.cluster().Status.Connections, 200) })
}

func (f *fixture) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// change merges JSON into the spec.
func (f *fixture) change(spec string) {
	f.t.Helper()
	f.patch(&v1alpha1.IMCluster{}, "chat", `{"spec":`+spec+`}`)
}

func (f *fixture) patch(obj client.Object, name, patch string) {
	f.t.Helper()
	obj.SetName(name)
	obj.SetNamespace(f.namespace)
	check(f.t, f.Patch(f.ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (f *fixture) read(name string, into client.Object) error {
	return f.Get(f.ctx, client.ObjectKey{Namespace: f.namespace, Name: name}, into)
}

func get[T any, P interface {
	*T
	client.Object
}](f *fixture, name string) P {
	f.t.Helper()
	obj := P(new(T))
	check(f.t, f.read(name, obj))
	return obj
}

func (f *fixture) cluster() *v1alpha1.IMCluster { return get[v1alpha1.IMCluster](f, "chat") }
func (f *fixture) keys() map[string][]byte      { return get[corev1.Secret](f, "chat-keys").Data }

func (f *fixture) putSecret(name string, data map[string]string) {
	f.t.Helper()
	check(f.t, f.Create(f.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: f.namespace}, StringData: data}))
}

func (f *fixture) pods(options ...client.ListOption) []corev1.Pod {
	var pods corev1.PodList
	check(f.t, f.List(f.ctx, &pods, append(options, client.InNamespace(f.namespace))...))
	return pods.Items
}

func (f *fixture) gatewayPods() (uids []types.UID) {
	for _, pod := range f.pods(client.MatchingLabels{v1alpha1.LabelComponent: "gateway"}) {
		uids = append(uids, pod.UID)
	}
	return uids
}

// endpoints returns "IMAGE on SIDE" for each pod that the gateway Service selects, but for one that drains and so is unready.
func (f *fixture) endpoints() string {
	var selected []string
	for _, pod := range f.pods(client.MatchingLabels(get[corev1.Service](f, "chat-gateway").Spec.Selector)) {
		if pod.Labels[v1alpha1.LabelRole] == "draining" && !podReady(&pod) {
			continue
		}
		selected = append(selected, pod.Spec.Containers[0].Image+" on "+strings.TrimPrefix(pod.Spec.NodeName, f.namespace+"-"))
	}
	slices.Sort(selected)
	return strings.Join(selected, ", ")
}

// await repeats [fixture.step] until the condition holds. Pods start and stop only during such a wait.
func (f *fixture) await(what string, condition func() error) {
	f.t.Helper()
	testenv.Eventually(f.t, what, func() error {
		f.step()
		return condition()
	})
}

// awaitCondition waits until the given condition is true for the latest generation, with this reason and with the
// phrases in its message. An empty condition means that none is true.
func (f *fixture) awaitCondition(condition, reason string, phrases ...string) {
	f.t.Helper()
	f.await(condition+" "+reason, func() error { return hasCondition(f.cluster(), condition, reason, phrases...) })
}

func hasCondition(c *v1alpha1.IMCluster, condition, reason string, phrases ...string) error {
	got := activeCondition(c.Status)
	lacks := func(phrase string) bool { return !strings.Contains(got.Message, phrase) }
	if c.Status.ObservedGeneration != c.Generation || got.Type != condition || got.Reason != reason || slices.ContainsFunc(phrases, lacks) {
		return fmt.Errorf("generation %d of %d is %s %s: %s", c.Status.ObservedGeneration, c.Generation, got.Type, got.Reason, got.Message)
	}
	return nil
}

func (f *fixture) awaitReady() {
	f.t.Helper()
	f.awaitCondition("Ready", "RolledOut")
}

// awaitPasses waits until the operator has begun n more passes. It counts reads of the keys, as each pass has one.
func (f *fixture) awaitPasses(n int) {
	f.t.Helper()
	count := func() int {
		return len(slices.DeleteFunc(f.operator.sent(f.namespace), func(r string) bool { return !strings.HasSuffix(r, "/secrets/chat-keys") }))
	}
	goal := count() + n
	f.await("more passes", func() error { return expect(min(count(), goal), goal) })
}

func (f *fixture) awaitEvents(reasons ...string) {
	f.t.Helper()
	f.await("events", func() error {
		var list eventsv1.EventList
		check(f.t, f.List(f.ctx, &list, client.InNamespace(f.namespace)))
		for _, reason := range reasons {
			if !slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool { return e.Reason == reason }) {
				return fmt.Errorf("no event %s", reason)
			}
		}
		return nil
	})
}

// checkReconnects checks how many clients have had to reconnect, and that none was dropped.
func (f *fixture) checkReconnects(atLeast, atMost int) {
	f.t.Helper()
	f.locked(func() {
		if f.reconnects < atLeast || f.reconnects > atMost || f.dropped > 0 {
			f.t.Errorf("%d reconnects and %d dropped, want %d to %d and none", f.reconnects, f.dropped, atLeast, atMost)
		}
	})
}
