package controllers

import (
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

func TestEveryFieldIsDescribed(t *testing.T) {
	versions, _, _ := unstructured.NestedSlice(readYAML(t, "../config/crd/bases/holdfast.im_imclusters.yaml").Object, "spec", "versions")
	root, _, _ := unstructured.NestedMap(versions[0].(map[string]any), "schema", "openAPIV3Schema", "properties")
	maps.DeleteFunc(root, func(name string, _ any) bool { return name == "metadata" })

	var walk func(path string, properties map[string]any)
	walk = func(path string, properties map[string]any) {
		for name, field := range properties {
			schema := field.(map[string]any)
			if schema["description"] == nil {
				t.Errorf("%s.%s has no description", path, name)
			}
			inner, _ := schema["properties"].(map[string]any)
			items, _, _ := unstructured.NestedMap(schema, "items", "properties")
			walk(path+"."+name, inner)
			walk(path+"."+name+"[]", items)
		}
	}
	walk(v1alpha1.GroupVersion.Version, root)
}
