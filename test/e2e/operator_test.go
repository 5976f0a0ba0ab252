//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const crd = "customresourcedefinition/imclusters.holdfast.im"

// operator is an installation of the operator.
type operator struct{ namespace }

// claimCluster fails if Holdfast is installed, and otherwise deletes the CRD when the test ends. Deleting the CRD of
// an existing installation would delete its owner's IMClusters.
func claimCluster(t *testing.T) {
	t.Helper()
	if run(t, "kubectl", "get", crd, "--ignore-not-found", "--output", "name") != "" {
		t.Fatal("Holdfast is already installed in this cluster, and the tests would remove it: use another cluster")
	}
	t.Cleanup(func() { run(t, "kubectl", "delete", crd, "--ignore-not-found") })
}

func installByChart(t *testing.T, version rig.Version) operator {
	t.Helper()
	ns := newNamespace(t, "restricted")
	claimCluster(t)
	t.Cleanup(func() { run(t, "helm", "uninstall", "holdfast", "--namespace", ns.name, "--ignore-not-found") })
	ns.describeOnFailure(t)
	return applyChart(t, ns, version)
}

// applyChart installs a version's chart and operator, or upgrades to them.
func applyChart(t *testing.T, ns namespace, version rig.Version, flags ...string) operator {
	t.Helper()
	args := []string{
		"upgrade", "--install", "holdfast", filepath.Join(version.Root(t), "charts", "holdfast-operator"), "--namespace", ns.name,
		"--set-string", "image.repository=" + *registry + "/holdfast-operator", "--set-string", "image.tag=" + *tag + tagSuffix[version],
	}
	if *redisImage != "" {
		args = append(args, "--set-string", "redisImage="+*redisImage)
	}
	run(t, "helm", append(args, flags...)...)
	return awaitOperator(t, ns)
}

// installByKustomize applies config/default through an overlay, as a user would to name their image.
func installByKustomize(t *testing.T) operator {
	t.Helper()
	ns := namespace{name: "holdfast-system"}
	ns.kube = client.NewNamespacedClient(connect(t), ns.name)
	if run(t, "kubectl", "get", "namespace", ns.name, "--ignore-not-found", "--output", "name") != "" {
		t.Fatalf("the namespace %s exists, and the test would remove it: use another cluster", ns.name)
	}
	claimCluster(t)

	overlay, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	base, err := filepath.Rel(overlay, filepath.Join(testenv.Root(t), "config", "default"))
	check(t, err)
	kustomization := fmt.Appendf(nil, `
resources: [%q]
images: [{name: holdfast-operator, newName: "%s/holdfast-operator", newTag: %q}]
patches:
  - patch: '{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}'
`, base, *registry, *tag, ns.name)
	check(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), kustomization, 0o600))

	t.Cleanup(func() { run(t, "kubectl", "delete", "--kustomize", overlay, "--ignore-not-found", "--wait=false") })
	ns.describeOnFailure(t)
	run(t, "kubectl", "apply", "--kustomize", overlay)
	return awaitOperator(t, ns)
}

func awaitOperator(t *testing.T, ns namespace) operator {
	t.Helper()
	ns.kubectl(t, "rollout", "status", "deployment/holdfast-operator", "--timeout", "3m")
	ns.kubectl(t, "wait", crd, "--for", "condition=Established")
	return operator{ns}
}

func (o operator) prepareCrash(t *testing.T) (crash func()) {
	t.Helper()
	pods := o.list(t, client.MatchingLabels{"app.kubernetes.io/name": "holdfast-operator"})
	if len(pods) != 1 {
		t.Fatalf("the operator has %d pods, want 1", len(pods))
	}
	return o.namespace.prepareCrash(t, pods[0])
}
