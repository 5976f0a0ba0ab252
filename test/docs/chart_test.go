package docs

import (
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestChartValuesAreDocumented(t *testing.T) {
	file, err := os.ReadFile("../../charts/holdfast-operator/values.yaml")
	testenv.Check(t, err)
	var values map[string]any
	testenv.Check(t, yaml.Unmarshal(file, &values))

	_, section, _ := strings.Cut(prose(t, os.DirFS("../../docs"), "kubernetes.md"), "\n## Install the operator\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, name := range undocumented(section, "", values) {
		t.Errorf("docs/kubernetes.md does not list the chart's value %s under \"Install the operator\"", name)
	}
}

// undocumented returns the values that text names neither by themselves, like `crd.keep`, nor as a whole, like `resources`.
func undocumented(text, prefix string, values map[string]any) (names []string) {
	for key, value := range values {
		switch nested, _ := value.(map[string]any); {
		case strings.Contains(text, "`"+prefix+key+"`"):
		case len(nested) > 0:
			names = append(names, undocumented(text, prefix+key+".", nested)...)
		default:
			names = append(names, prefix+key)
		}
	}
	return names
}
