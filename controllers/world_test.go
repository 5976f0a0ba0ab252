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

// world is one test's share of the API server: a namespace at the restricted
// Pod Security level, two nodes, and the IMCluster "chat" on them.
type world struct {
	*apiServer
	t         *testing.T
	ctx       context.Context
	operator  *operator
	namespace string
	nodes     []*corev1.Node

	mu         sync.Mutex
	gateways   map[string]*fakeGateway // by pod name; only the test's goroutine adds and deletes
	health     stateServerHealth
	drainsHeld bool
	// reconnects counts clients that were drained, and dropped those whose pod was deleted.
	reconnects, dropped int
}

var worlds atomic.Int32

func newWorld(t *testing.T, server *apiServer, o *operator) *world {
	t.Helper()
	w := &world{apiServer: server, t: t, ctx: t.Context(), operator: o, gateways: map[string]*fakeGateway{}}
	w.namespace = fmt.Sprint("test-", worlds.Add(1))
	check(t, w.Create(w.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   w.namespace,
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
	for _, suffix := range []string{"-a", "-b"} {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: w.namespace + suffix, Labels: map[string]string{"pool": w.namespace, "side": suffix[1:], corev1.LabelOSStable: "linux"}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}
		check(t, w.Create(w.ctx, node))
		w.nodes = append(w.nodes, node)
	}
	t.Cleanup(func() {
		check(t, w.DeleteAllOf(context.Background(), &v1alpha1.IMCluster{}, client.InNamespace(w.namespace)))
	})
	return w
}

func (w *world) allowHostNetwork() {
	w.patch(&corev1.Namespace{}, w.namespace, `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"privileged"}}}`)
}

// create makes the minimal IMCluster, after passing it to each edit.
func (w *world) create(edits ...func(*v1alpha1.IMCluster)) {
	w.t.Helper()
	c := &v1alpha1.IMCluster{ObjectMeta: metav1.ObjectMeta{Name: "chat", Namespace: w.namespace}}
	c.Spec.Gateway.Image, c.Spec.StateServer.Image = "holdfast:1", "holdfast:1"
	c.Spec.Gateway.NodeSelector = map[string]string{"pool": w.namespace}
	for _, edit := range edits {
		edit(c)
	}
	check(w.t, w.Create(w.ctx, c))
}

func onHost(c *v1alpha1.IMCluster) { c.Spec.Gateway.Network = v1alpha1.NetworkHost }

// launch creates the IMCluster, waits for it, and connects 100 clients to each gateway.
func (w *world) launch(edits ...func(*v1alpha1.IMCluster)) {
	w.t.Helper()
	w.create(edits...)
	w.ready()
	w.locked(func() {
		for _, g := range w.gateways {
			g.connections = 100
		}
	})
	w.until("the connections to be counted", func() error { return expect(w.cluster().Status.Connections, 200) })
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// change merges JSON into the spec.
func (w *world) change(spec string) {
	w.t.Helper()
	w.patch(&v1alpha1.IMCluster{}, "chat", `{"spec":`+spec+`}`)
}

func (w *world) patch(obj client.Object, name, patch string) {
	w.t.Helper()
	obj.SetName(name)
	obj.SetNamespace(w.namespace)
	check(w.t, w.Patch(w.ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (w *world) read(name string, into client.Object) error {
	return w.Get(w.ctx, client.ObjectKey{Namespace: w.namespace, Name: name}, into)
}

func get[T any, P interface {
	*T
	client.Object
}](w *world, name string) P {
	w.t.Helper()
	obj := P(new(T))
	check(w.t, w.read(name, obj))
	return obj
}

func (w *world) cluster() *v1alpha1.IMCluster { return get[v1alpha1.IMCluster](w, "chat") }
func (w *world) keys() map[string][]byte      { return get[corev1.Secret](w, "chat-keys").Data }

func (w *world) putSecret(name string, data map[string]string) {
	w.t.Helper()
	check(w.t, w.Create(w.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: w.namespace}, StringData: data}))
}

func (w *world) pods(options ...client.ListOption) []corev1.Pod {
	var pods corev1.PodList
	check(w.t, w.List(w.ctx, &pods, append(options, client.InNamespace(w.namespace))...))
	return pods.Items
}

func (w *world) gatewayPods() (uids []types.UID) {
	for _, pod := range w.pods(client.MatchingLabels{v1alpha1.LabelComponent: "gateway"}) {
		uids = append(uids, pod.UID)
	}
	return uids
}

// endpoints returns "IMAGE on SIDE" for each pod that the gateway Service selects.
func (w *world) endpoints() string {
	var selected []string
	for _, pod := range w.pods(client.MatchingLabels(get[corev1.Service](w, "chat-gateway").Spec.Selector)) {
		selected = append(selected, pod.Spec.Containers[0].Image+" on "+strings.TrimPrefix(pod.Spec.NodeName, w.namespace+"-"))
	}
	slices.Sort(selected)
	return strings.Join(selected, ", ")
}

// until runs the rest of Kubernetes until the condition holds.
func (w *world) until(what string, condition func() error) {
	w.t.Helper()
	testenv.Eventually(w.t, what, func() error {
		w.step()
		return condition()
	})
}

// verdict waits until the status of the latest generation has the given
// condition true (none, if it is empty), with the reason and the phrases.
func (w *world) verdict(condition, reason string, phrases ...string) {
	w.t.Helper()
	w.until(condition+" "+reason, func() error { return hasVerdict(w.cluster(), condition, reason, phrases...) })
}

func hasVerdict(c *v1alpha1.IMCluster, condition, reason string, phrases ...string) error {
	got := verdictOf(c.Status)
	lacks := func(phrase string) bool { return !strings.Contains(got.Message, phrase) }
	if c.Status.ObservedGeneration != c.Generation || got.Type != condition || got.Reason != reason || slices.ContainsFunc(phrases, lacks) {
		return fmt.Errorf("generation %d of %d is %s %s: %s", c.Status.ObservedGeneration, c.Generation, got.Type, got.Reason, got.Message)
	}
	return nil
}

func (w *world) ready() {
	w.t.Helper()
	w.verdict("Ready", "RolledOut")
}

// passes waits until the operator has begun n more passes, each of which reads the keys once.
func (w *world) passes(n int) {
	w.t.Helper()
	count := func() int {
		return len(slices.DeleteFunc(w.operator.sent(w.namespace), func(r string) bool { return !strings.HasSuffix(r, "/secrets/chat-keys") }))
	}
	goal := count() + n
	w.until("more passes", func() error { return expect(min(count(), goal), goal) })
}

func (w *world) sawEvents(reasons ...string) {
	w.t.Helper()
	w.until("events", func() error {
		var list eventsv1.EventList
		check(w.t, w.List(w.ctx, &list, client.InNamespace(w.namespace)))
		for _, reason := range reasons {
			if !slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool { return e.Reason == reason }) {
				return fmt.Errorf("no event %s", reason)
			}
		}
		return nil
	})
}

// moved checks how many clients have had to reconnect, and that none was dropped.
func (w *world) moved(atLeast, atMost int) {
	w.t.Helper()
	w.locked(func() {
		if w.reconnects < atLeast || w.reconnects > atMost || w.dropped > 0 {
			w.t.Errorf("%d reconnects and %d dropped, want %d to %d and none", w.reconnects, w.dropped, atLeast, atMost)
		}
	})
}

func expect[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}
