//go:build kube

package controllers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// health returns two words for an IMCluster's health: that of Flux and Helm, and that of Argo CD.
func health(t *testing.T, c *v1alpha1.IMCluster) string {
	t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c)
	check(t, err)
	obj := &unstructured.Unstructured{Object: fields}
	obj.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("IMCluster"))
	flux, err := kstatus.Compute(obj)
	check(t, err)

	patch := readYAML(t, "../examples/gitops/argocd/health.yaml")
	script, _, _ := unstructured.NestedString(patch.Object, "data", "resource.customizations.health.holdfast.im_IMCluster")
	vm := lua.NewState(lua.Options{SkipOpenLibs: true}) // Argo CD runs the script without Lua's libraries too.
	defer vm.Close()
	lua.OpenBase(vm)
	vm.SetGlobal("obj", toLua(vm, fields))
	check(t, vm.DoString(script))
	if ready := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == c.Generation {
		check(t, expect(vm.GetField(vm.Get(-1), "message").String(), ready.Message))
	}
	return fmt.Sprint(flux.Status, " ", vm.GetField(vm.Get(-1), "status"))
}

func toLua(vm *lua.LState, value any) lua.LValue {
	table := vm.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, element := range value {
			table.RawSetString(key, toLua(vm, element))
		}
	case []any:
		for _, element := range value {
			table.Append(toLua(vm, element))
		}
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LNil
	}
	return table
}

// testHealth checks the health of every version of an IMCluster that the API server ever held.
func testHealth(f *fixture) {
	watch, err := f.Watch(f.ctx, &v1alpha1.IMClusterList{}, client.InNamespace(f.namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	check(f.t, err)
	defer watch.Stop()

	f.launch()
	f.beginRollout()
	f.finishRollout()
	f.change(`{"gateway":{"image":"` + brokenImage + `","rollout":{"paused":true}}}`)
	f.awaitCondition("", "Paused")
	f.change(`{"gateway":{"rollout":{"paused":false,"progressDeadline":"1s"}}}`)
	f.awaitCondition("Stalled", "GatewaysNotReady")
	f.change(`{"gateway":{"image":"holdfast:2","rollout":{"progressDeadline":"5m"}}}`)
	f.awaitReady()

	var history []string
	for present, seen := f.cluster().ResourceVersion, ""; seen != present; {
		event := <-watch.ResultChan()
		c, ok := event.Object.(*v1alpha1.IMCluster)
		if !ok {
			f.t.Fatalf("the watch ended: %v", event)
		}
		seen = c.ResourceVersion
		verdict, g := health(f.t, c), c.Status.Gateway
		history = append(history, verdict)
		if verdict == "Current Healthy" && (g.Revision != objects.Revision(c.Spec.Gateway) || g.NodesDone != 2 || g.ConnectionsLeft != 0) {
			f.t.Errorf("generation %d was healthy with gateways at %+v", c.Generation, g)
		}
	}

	want := []string{
		"InProgress Progressing", "Current Healthy", // created
		"InProgress Progressing", "Current Healthy", // rolled out
		"InProgress Progressing", "InProgress Suspended", // paused
		"InProgress Progressing", "Failed Degraded", // broken
		"InProgress Progressing", "Current Healthy", // reverted
	}
	if diff := cmp.Diff(want, slices.Compact(history)); diff != "" {
		f.t.Errorf("health over time (-want +got):\n%s", diff)
	}
}

// documents parses YAML into objects by "Kind name".
func documents(t *testing.T, text string) map[string]map[string]any {
	t.Helper()
	found := map[string]map[string]any{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		var obj unstructured.Unstructured
		check(t, yaml.Unmarshal([]byte(document), &obj.Object))
		if obj.Object != nil {
			found[obj.GetKind()+" "+obj.GetName()] = obj.Object
		}
	}
	return found
}

func field(obj map[string]any, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(obj, strings.Split(path, ".")...)
	return value
}

func TestChart(t *testing.T) {
	t.Parallel()
	const chart = "charts/holdfast-operator"
	server := startAPIServer(t)
	render := func(t *testing.T, args ...string) string {
		return server.run(t, "helm", append([]string{"template", "holdfast", chart, "-n", "holdfast-system", "--kube-version=1.34"}, args...)...)
	}

	t.Run("renders the same twice", func(t *testing.T) {
		if diff := cmp.Diff(render(t), render(t)); diff != "" {
			t.Error(diff)
		}
	})

	t.Run("installs what kustomize does", func(t *testing.T) {
		helm, kustomize := documents(t, render(t)), documents(t, server.run(t, "kubectl", "kustomize", "config/default"))
		delete(kustomize, "Namespace holdfast-system")
		check(t, expect(len(helm), len(kustomize)))
		for name, want := range kustomize {
			for _, path := range []string{"rules", "subjects", "roleRef", "spec.versions", "spec.selector", "spec.template.spec"} {
				if diff := cmp.Diff(field(want, path), field(helm[name], path)); diff != "" {
					t.Errorf("%s of %s (-kustomize +helm):\n%s", path, name, diff)
				}
			}
		}
	})

	t.Run("upgrades its CRD and keeps it", func(t *testing.T) {
		older := t.TempDir()
		check(t, os.CopyFS(older, os.DirFS("../"+chart)))
		crd := filepath.Join(older, "files/crd.yaml")
		check(t, os.WriteFile(crd, []byte(strings.Replace(readFile(t, crd), " maxDevices:", " formerField:", 1)), 0o600))
		hasField := func() bool {
			return strings.Contains(server.run(t, "kubectl", "get", "crd/imclusters.holdfast.im", "-o", "jsonpath={..limits.properties}"), "maxDevices")
		}

		server.run(t, "kubectl", "apply", "-f", "config/manager/namespace.yaml")
		server.run(t, "helm", "install", "holdfast", older, "-n", "holdfast-system")
		check(t, expect(hasField(), false))
		out := server.run(t, "helm", "upgrade", "holdfast", chart, "-n", "holdfast-system",
			"--set", "image.repository=example.com/operator,image.tag=2,redisImage=example.com/redis:8,nodeSelector.pool=system")
		check(t, expect(hasField(), true))
		check(t, expect(strings.Contains(out, "PodSecurity"), false))

		pod := server.run(t, "kubectl", "get", "deployment/holdfast-operator", "-n", "holdfast-system", "-o", "jsonpath={.spec.template.spec}")
		for _, want := range []string{`"example.com/operator:2"`, `"--redis-image=example.com/redis:8"`, `{"kubernetes.io/os":"linux","pool":"system"}`} {
			if !strings.Contains(pod, want) {
				t.Errorf("the operator's pod lacks %s: %s", want, pod)
			}
		}

		server.run(t, "helm", "uninstall", "holdfast", "-n", "holdfast-system")
		check(t, expect(hasField(), true))
	})

	t.Run("examples", func(t *testing.T) {
		server.run(t, "kubectl", "wait", "--for=condition=Established", "crd/imclusters.holdfast.im")
		server.run(t, "kubectl", "apply", "-k", "examples/gitops/chat")

		flux := documents(t, readFile(t, "../examples/gitops/flux/sync.yaml"))
		for _, name := range []string{"Kustomization holdfast-operator", "Kustomization chat"} {
			server.run(t, "kubectl", "kustomize", field(flux[name], "spec.path").(string))
		}
		argo := documents(t, readFile(t, "../examples/gitops/argocd/applications.yaml"))
		server.run(t, "kubectl", "kustomize", field(argo["Application holdfast-chat"], "spec.source.path").(string))

		release := readYAML(t, "../examples/gitops/flux/operator/release.yaml").Object
		for _, source := range []struct{ chart, values any }{
			{field(release, "spec.chart.spec.chart"), field(release, "spec.values")},
			{field(argo["Application holdfast-operator"], "spec.source.path"), field(argo["Application holdfast-operator"], "spec.source.helm.valuesObject")},
		} {
			check(t, expect(filepath.Clean(source.chart.(string)), chart))
			values, err := yaml.Marshal(source.values)
			check(t, err)
			out := render(t, "-f", writeFile(t, "values.yaml", string(values)))
			check(t, expect(strings.Contains(out, `"registry.example.com/holdfast-operator:0.1.0"`), true))
		}
	})
}
