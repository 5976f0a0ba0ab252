package monitoring

import (
	"os"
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

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

var check = testenv.Check
