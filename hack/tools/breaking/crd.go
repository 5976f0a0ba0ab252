package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/oasdiff/oasdiff/checker"
	"github.com/oasdiff/oasdiff/diff"
	"github.com/oasdiff/oasdiff/load"
	"sigs.k8s.io/yaml"
)

const crdFile = "config/crd/bases/holdfast.im_imclusters.yaml"

// crd is the part of a CustomResourceDefinition that manifests depend on.
type crd struct {
	Spec struct {
		Group, Scope string
		Names        any
		Versions     []crdVersion
	}
}

type crdVersion struct {
	Name         string
	Served       bool
	Subresources any
	Schema       struct{ OpenAPIV3Schema *openapi3.Schema }
}

// crdBreaks returns the changes to the CRD in two checkouts by which a released manifest could be refused, or mean
// something else.
func crdBreaks(releaseDir, todayDir string) (breaks []string, err error) {
	release, err := readCRD(releaseDir)
	if err != nil {
		return nil, err
	}
	today, err := readCRD(todayDir)
	if err != nil {
		return nil, err
	}
	was, is := release.Spec, today.Spec
	if was.Group != is.Group || was.Scope != is.Scope || !reflect.DeepEqual(was.Names, is.Names) {
		breaks = append(breaks, fmt.Sprintf("CRD: the group, scope and names became %s, %s and %v", is.Group, is.Scope, is.Names))
	}
	for _, old := range was.Versions {
		i := slices.IndexFunc(is.Versions, func(v crdVersion) bool { return v.Name == old.Name && v.Served })
		if i < 0 {
			breaks = append(breaks, fmt.Sprintf("CRD %s: not served", old.Name))
			continue
		}
		changes, err := versionBreaks(old, is.Versions[i])
		if err != nil {
			return nil, err
		}
		for _, change := range changes {
			breaks = append(breaks, fmt.Sprintf("CRD %s: %s", old.Name, change))
		}
	}
	slices.Sort(breaks)
	return breaks, nil
}

func readCRD(dir string) (c crd, err error) {
	text, err := os.ReadFile(filepath.Join(dir, crdFile))
	if err != nil {
		return c, err
	}
	err = yaml.Unmarshal(text, &c)
	return c, err
}

func versionBreaks(release, today crdVersion) ([]string, error) {
	was, is := release.Schema.OpenAPIV3Schema, today.Schema.OpenAPIV3Schema
	breaks, err := openAPIBreaks(was, is)
	if !reflect.DeepEqual(release.Subresources, today.Subresources) {
		breaks = append(breaks, fmt.Sprint("the subresources became ", today.Subresources))
	}
	return append(breaks, extensionBreaks("", was, is)...), err
}

// openAPIBreaks compares two schemas with oasdiff. It presents them as a request's body, since a manifest is one.
func openAPIBreaks(release, today *openapi3.Schema) (breaks []string, err error) {
	api := func(schema *openapi3.Schema) *load.SpecInfo {
		create := &openapi3.Operation{RequestBody: &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithJSONSchema(schema)}}
		paths := openapi3.NewPaths(openapi3.WithPath("/", &openapi3.PathItem{Post: create}))
		return &load.SpecInfo{Source: load.NewSource(crdFile), Spec: &openapi3.T{Info: &openapi3.Info{}, Paths: paths}}
	}
	report, sources, err := diff.GetWithOperationsSourcesMap(diff.NewConfig(), api(release), api(today))
	if err != nil {
		return nil, err
	}
	// A changed default breaks manifests, since the API server fills it in. oasdiff alone would let it pass.
	config := checker.NewConfig(checker.GetAllChecks(), checker.WithSeverityLevels(map[string]checker.Level{
		checker.RequestPropertyDefaultValueAddedId:   checker.ERR,
		checker.RequestPropertyDefaultValueChangedId: checker.ERR,
		checker.RequestPropertyDefaultValueRemovedId: checker.ERR,
	}))
	for _, change := range checker.CheckBackwardCompatibility(config, report, sources) {
		breaks = append(breaks, change.GetUncolorizedText(checker.NewDefaultLocalizer()))
	}
	return breaks, nil
}

// extensionBreaks compares what Kubernetes adds to OpenAPI, and oasdiff does not know, in a released field and those
// below it. Any new CEL rule is reported, as it may refuse a value that was valid.
func extensionBreaks(path string, release, today *openapi3.Schema) (breaks []string) {
	const validations = "x-kubernetes-validations"
	names := slices.AppendSeq(slices.Collect(maps.Keys(release.Extensions)), maps.Keys(today.Extensions))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if was, is := release.Extensions[name], today.Extensions[name]; name != validations && !reflect.DeepEqual(was, is) {
			breaks = append(breaks, fmt.Sprintf("%s of `%s` changed from %v to %v", name, path, was, is))
		}
	}
	released := celRules(release.Extensions[validations])
	for _, rule := range celRules(today.Extensions[validations]) {
		if !slices.Contains(released, rule) {
			breaks = append(breaks, fmt.Sprintf("`%s` has the new rule %q", path, rule))
		}
	}
	descend := func(name string, was, is *openapi3.SchemaRef) {
		if was != nil && is != nil {
			breaks = append(breaks, extensionBreaks(filepath.Join(path, name), was.Value, is.Value)...)
		}
	}
	for name, was := range release.Properties {
		descend(name, was, today.Properties[name])
	}
	descend("items", release.Items, today.Items)
	descend("additionalProperties", release.AdditionalProperties.Schema, today.AdditionalProperties.Schema)
	return breaks
}

func celRules(validations any) (rules []string) {
	list, _ := validations.([]any)
	for _, validation := range list {
		fields, _ := validation.(map[string]any)
		rules = append(rules, fmt.Sprint(fields["rule"]))
	}
	return rules
}
