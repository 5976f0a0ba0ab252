// Package imports_test states which packages may import which, so that the layers stay as docs/architecture.md has them.
package imports_test

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/holdfast-im/holdfast/"

type listed struct {
	ImportPath                               string
	Imports, TestImports, XTestImports, Deps []string
}

// list returns the module's packages, with the files behind build tags.
func list(t *testing.T) (packages []listed) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "list", "-tags", tags, "-json=ImportPath,Imports,TestImports,XTestImports,Deps", module+"...")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		p.ImportPath = strings.TrimPrefix(p.ImportPath, module)
		packages = append(packages, p)
	}
	return packages
}

// allows reports whether a pattern in the rule stands for a package.
func (r rule) allows(pattern, pkg string) bool {
	if strings.HasPrefix(pattern, ".") {
		pattern = path.Join(r.pkg, pattern)
	}
	ok, _ := path.Match(pattern, pkg)
	return ok
}

// violations returns what is wrong with packages under rules: a package without a rule, an import that its rule does
// not allow or that goes up the list, or an allowance that nothing uses.
func violations(rules []rule, packages []listed) (found []string) {
	ruleOf := func(pkg string) int {
		return slices.IndexFunc(rules, func(r rule) bool { return r.allows(r.pkg, pkg) })
	}
	used := map[[2]string]bool{}
	for _, p := range packages {
		i := ruleOf(p.ImportPath)
		if i < 0 {
			found = append(found, p.ImportPath+" has no rule")
			continue
		}
		r := rules[i]
		check := func(who string, imports []string, allowed string, mayGoUp bool) {
			patterns := strings.Fields(allowed)
			for _, imported := range imports {
				imported, ours := strings.CutPrefix(imported, module)
				switch j := slices.IndexFunc(patterns, func(pattern string) bool { return r.allows(pattern, imported) }); {
				case !ours, imported == p.ImportPath:
				case j < 0, !mayGoUp && ruleOf(imported) <= i:
					found = append(found, who+" may not import "+imported)
				default:
					used[[2]string{r.pkg, patterns[j]}] = true
				}
			}
		}
		check(p.ImportPath, p.Imports, r.imports, false)
		check("the tests of "+p.ImportPath, slices.Concat(p.TestImports, p.XTestImports), r.imports+" "+r.testImports+" "+anyTestImports, true)
	}
	for _, r := range rules {
		for pattern := range strings.FieldsSeq(r.imports + " " + r.testImports) {
			if !used[[2]string{r.pkg, pattern}] {
				found = append(found, r.pkg+" does not import "+pattern+", so take that out of its rule")
			}
		}
	}
	return found
}

func TestPackagesImportOnlyWhatTheirRulesAllow(t *testing.T) {
	for _, violation := range violations(rules, list(t)) {
		t.Error(violation)
	}
}

func TestEachKindOfViolationIsFound(t *testing.T) {
	got := violations([]rule{{pkg: "a", imports: "../b/* c"}, {pkg: "b/*", imports: "a"}}, []listed{
		{ImportPath: "a", Imports: []string{"fmt", module + "b/x"}, XTestImports: []string{module + "a", module + "d"}},
		{ImportPath: "b/x", Imports: []string{module + "a", module + "test/testenv"}, TestImports: []string{module + "a"}},
		{ImportPath: "d"},
	})
	want := []string{
		"the tests of a may not import d", "b/x may not import a", "b/x may not import test/testenv",
		"d has no rule", "a does not import c, so take that out of its rule",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestPackagesLinkNoBannedModule(t *testing.T) {
	packages := list(t)
	for pkg, words := range banned {
		i := slices.IndexFunc(packages, func(p listed) bool { return p.ImportPath == pkg })
		if i < 0 {
			t.Fatalf("there is no package %s", pkg)
		}
		for _, word := range words {
			if j := slices.IndexFunc(packages[i].Deps, func(dep string) bool { return strings.Contains(dep, word) }); j >= 0 {
				t.Errorf("%s links %s", pkg, packages[i].Deps[j])
			}
		}
	}
}
