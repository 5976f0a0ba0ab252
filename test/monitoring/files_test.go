package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	configDir = "../../config/monitoring/"
	manual    = "../../docs/operations.md"
)

type rule struct {
	Alert       string            `json:"alert,omitempty"`
	Record      string            `json:"record,omitempty"`
	Expr        string            `json:"expr"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func alerts(t *testing.T) (all []rule) {
	t.Helper()
	for _, group := range spec[struct{ Groups []struct{ Rules []rule } }](t, "rules.yaml").Groups {
		all = append(all, group.Rules...)
	}
	return all
}

func TestKustomize(t *testing.T) {
	t.Parallel()
	got := captures(`(?m)^kind: (\w+)`, run(t, ".", "kubectl", "kustomize", configDir))
	if diff := cmp.Diff([]string{"ConfigMap", "PodMonitor", "PrometheusRule"}, got); diff != "" {
		t.Errorf("kinds (-want +got):\n%s", diff)
	}
}

func TestAlerts(t *testing.T) {
	t.Parallel()
	dir, cases := t.TempDir(), read(t, "testdata/alerts.yaml")
	writeYAML(t, dir, "rules.yaml", spec[any](t, "rules.yaml"))
	check(t, os.WriteFile(filepath.Join(dir, "alerts.yaml"), []byte(cases), 0o600))
	run(t, dir, "promtool", "check", "rules", "rules.yaml")
	run(t, dir, "promtool", "test", "rules", "alerts.yaml")

	for _, a := range alerts(t) {
		if !strings.Contains(cases, `alertname="`+a.Alert+`"`) {
			t.Errorf("no case makes %s fire", a.Alert)
		}
	}
}

func TestRunbook(t *testing.T) {
	var names []string
	for _, a := range alerts(t) {
		names = append(names, a.Alert)
		if got, want := a.Annotations["runbook"], "docs/operations.md#"+strings.ToLower(a.Alert); got != want {
			t.Errorf("%s points to %q, want %q", a.Alert, got, want)
		}
	}
	if diff := cmp.Diff(names, captures(`(?m)^### (Holdfast\w+)\n\n[^#]`, read(t, manual))); diff != "" {
		t.Errorf("the runbook's sections (-alerts +sections):\n%s", diff)
	}
}

// spec returns the spec of a manifest in config/monitoring.
func spec[T any](t *testing.T, name string) T {
	t.Helper()
	var manifest struct{ Spec T }
	check(t, yaml.Unmarshal([]byte(read(t, configDir+name)), &manifest))
	return manifest.Spec
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func sorted(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// run returns a program's standard output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

func writeYAML(t *testing.T, dir, name string, value any) {
	t.Helper()
	content, err := yaml.Marshal(value)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
