//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// imcluster is the IMCluster named chat, alone in its namespace.
type imcluster struct{ namespace }

// minimal returns the sample manifest, with this run's images and with the fields in spec, which is YAML, merged in.
func minimal(t *testing.T, spec string) client.Object {
	t.Helper()
	sample, err := os.ReadFile(filepath.Join(testenv.Root(t), "config", "samples", "minimal.yaml"))
	check(t, err)
	var manifest unstructured.Unstructured
	check(t, yaml.Unmarshal([]byte(strings.ReplaceAll(string(sample), "holdfast:dev", string(image("holdfast", "")))), &manifest))
	// The soak and minReady would add minutes to the rollouts, so only the tests of bad releases have them.
	unstructured.RemoveNestedField(manifest.Object, "spec", "rollback")
	check(t, unstructured.SetNestedField(manifest.Object, "0s", "spec", "gateway", "rollout", "minReady"))
	var extra map[string]any
	check(t, yaml.Unmarshal([]byte(spec), &extra))
	merge(manifest.Object["spec"].(map[string]any), extra)
	return &manifest
}

func merge(into, from map[string]any) {
	for key, value := range from {
		if existing, ok := into[key].(map[string]any); ok {
			merge(existing, value.(map[string]any))
		} else if value == nil {
			delete(into, key)
		} else {
			into[key] = value
		}
	}
}

// newIMCluster applies the minimal manifest plus spec in a namespace with this Pod Security level.
func newIMCluster(t *testing.T, level, spec string) imcluster {
	t.Helper()
	c := imcluster{newNamespace(t, level)}
	t.Cleanup(func() { c.remove(t) })
	c.describeOnFailure(t)
	c.create(t, spec)
	return c
}

func (c imcluster) create(t *testing.T, spec string) {
	t.Helper()
	check(t, c.kube.Create(t.Context(), minimal(t, spec), client.FieldValidation("Strict")))
}

func (c imcluster) delete(t *testing.T) {
	t.Helper()
	c.kubectl(t, "delete", "imcluster", "chat", "--ignore-not-found")
}

// deleteTogether deletes a test's IMClusters at its end, so that their clean-ups do not each wait for pods in turn.
// After a failure it does nothing, since the clean-ups first describe what is there.
func deleteTogether(t *testing.T, all ...imcluster) {
	t.Helper()
	if t.Failed() {
		return
	}
	for _, c := range all {
		c.delete(t)
	}
}

// remove deletes the IMCluster and waits until its pods have gone.
func (c imcluster) remove(t *testing.T) {
	t.Helper()
	c.delete(t)
	await(t, "the pods to go", func() error {
		if pods := c.list(t, nil); len(pods) > 0 {
			return fmt.Errorf("%s is still there", pods[0].Name)
		}
		return nil
	})
}

func (c imcluster) get(t *testing.T) *v1alpha1.IMCluster {
	t.Helper()
	return get[v1alpha1.IMCluster](t, c.namespace, "chat")
}

// watch collects each version of the IMCluster whose status is of a later generation than now, until versions is called.
func (c imcluster) watch(t *testing.T) (versions func() []v1alpha1.IMCluster) {
	t.Helper()
	start := c.get(t)
	fromCache := &client.ListOptions{Namespace: c.name, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	events, err := connect(t).Watch(t.Context(), &v1alpha1.IMClusterList{}, fromCache)
	check(t, err)
	var all []v1alpha1.IMCluster
	var last any // the error that ended the watch
	var reading sync.WaitGroup
	reading.Go(func() {
		for event := range events.ResultChan() {
			if imc, ok := event.Object.(*v1alpha1.IMCluster); !ok {
				last = event.Object
			} else if imc.Status.ObservedGeneration > start.Generation {
				all = append(all, *imc)
			}
		}
	})
	return func() []v1alpha1.IMCluster {
		t.Helper()
		events.Stop()
		if reading.Wait(); len(all) == 0 {
			t.Errorf("the watch has seen nothing, and ended with %v", last)
		}
		return all
	}
}

// patch merges YAML into the spec.
func (c imcluster) patch(t *testing.T, format string, args ...any) {
	t.Helper()
	c.kubectl(t, "patch", "imcluster", "chat", "--type", "merge", "--patch", "spec: "+fmt.Sprintf(format, args...))
}

// condition returns nil if the condition is true for the current generation.
func (c imcluster) condition(t *testing.T, kind string) error {
	t.Helper()
	imc := c.get(t)
	if imc.Status.ObservedGeneration != imc.Generation {
		return fmt.Errorf("generation %d has not been observed", imc.Generation)
	}
	if !meta.IsStatusConditionTrue(imc.Status.Conditions, kind) {
		return fmt.Errorf("the status is %+v", imc.Status)
	}
	return nil
}

// awaitReady waits for Ready, and checks that it is deserved: only the spec's images may be running by then.
func (c imcluster) awaitReady(t *testing.T) {
	t.Helper()
	await(t, "Ready", func() error {
		if c.condition(t, v1alpha1.ConditionStalled) == nil { // Flux would give up here
			t.Fatalf("Stalled on the way to Ready: %+v", c.get(t).Status)
		}
		return c.condition(t, v1alpha1.ConditionReady)
	})
	spec := c.get(t).Spec
	for component, want := range map[string]v1alpha1.Image{"gateway": spec.Gateway.Image, "stateserver": spec.StateServer.Image} {
		for _, pod := range c.pods(t, component) {
			if got := pod.Spec.Containers[0].Image; got != string(want) {
				t.Errorf("Ready is true while %s still has %s", pod.Name, got)
			}
		}
	}
}

// awaitReason waits until Ready is false for this reason, with a message that mentions a word.
func (c imcluster) awaitReason(t *testing.T, reason, word string) {
	t.Helper()
	await(t, reason, func() error {
		ready := meta.FindStatusCondition(c.get(t).Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.Status != "False" || ready.Reason != reason || !strings.Contains(ready.Message, word) {
			return fmt.Errorf("want a mention of %q, and Ready is %+v", word, ready)
		}
		t.Logf("%s: %s", ready.Reason, ready.Message)
		return nil
	})
}

// pods returns a component's pods, without those that are being deleted.
func (c imcluster) pods(t *testing.T, component string) []corev1.Pod {
	t.Helper()
	pods := c.list(t, client.MatchingLabels{v1alpha1.LabelInstance: "chat", v1alpha1.LabelComponent: component})
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// processes returns a line for each pod of some components. The lines change with any restart or new pod.
func (c imcluster) processes(t *testing.T, components ...string) (ids []string) {
	t.Helper()
	for _, component := range components {
		for _, pod := range c.pods(t, component) {
			ids = append(ids, fmt.Sprintf("%s, %s, %d restarts", pod.Name, pod.UID, restarts(pod)))
		}
	}
	return ids
}

// metric asks a pod itself, through the API server, for the sum of a metric's series.
func (c imcluster) metric(t *testing.T, pod corev1.Pod, name string) (int, error) {
	t.Helper()
	port := cmp.Or(pod.Annotations["holdfast.im/admin-port"], "8006")
	core, err := corev1client.NewForConfig(restConfig(t))
	check(t, err)
	text, err := core.Pods(c.name).ProxyGet("http", pod.Name, port, "metrics", nil).DoRaw(t.Context())
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			check(t, err)
			sum, found = sum+value, true
		}
	}
	if !found {
		return 0, fmt.Errorf("%s has no metric %s", pod.Name, name)
	}
	return int(sum), nil
}

func (c imcluster) connections(t *testing.T, gateway corev1.Pod) int {
	t.Helper()
	n, err := c.metric(t, gateway, "holdfast_gateway_connections")
	check(t, err)
	return n
}
