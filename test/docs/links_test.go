package docs

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

	// notOurs are the directories that hold dependencies and build output.
	notOurs = []string{".git", "bin", "build", "dist", "node_modules", "target"}
)

func TestLinksLeadSomewhere(t *testing.T) {
	checked, dead := checkLinks(t, os.DirFS("../.."))
	if checked == 0 {
		t.Error("found no links to check")
	}
	for _, problem := range dead {
		t.Error(problem)
	}
}

func TestDeadLinksAreFound(t *testing.T) {
	_, got := checkLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("# Top\n[a](#top) [b](docs/) [c](docs/a.md#a-users-id) [d](https://example.com/x) `[e](code)`\n" +
			"[f](gone.md) [g](#gone) [h](docs/a.md#comment)")},
		"docs/a.md": {Data: []byte("## A user's `ID`\n```sh\n# comment\n[i](code)\n```\n[j](../README.md) ![k](gone.png)")},
	})
	want := []string{
		"README.md: gone.md: no such file",
		"README.md: #gone: no such heading",
		"README.md: docs/a.md#comment: no such heading",
		"docs/a.md: gone.png: no such file",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("dead links (-want +got):\n%s", diff)
	}
}

// checkLinks counts the relative links of a tree's Markdown files, and describes the dead ones.
func checkLinks(t *testing.T, tree fs.FS) (checked int, dead []string) {
	t.Helper()
	for _, page := range pages(t, tree) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(t, tree, page), ""), -1) {
			target, err := url.Parse(match[1])
			if err != nil {
				t.Fatalf("%s: %v", page, err)
			}
			if target.IsAbs() {
				continue
			}
			checked++
			file := page
			if target.Path != "" {
				file = path.Join(path.Dir(page), target.Path)
			}
			switch _, err := fs.Stat(tree, file); {
			case err != nil:
				dead = append(dead, fmt.Sprintf("%s: %s: no such file", page, match[1]))
			case target.Fragment != "" && !slices.Contains(anchors(prose(t, tree, file)), target.Fragment):
				dead = append(dead, fmt.Sprintf("%s: %s: no such heading", page, match[1]))
			}
		}
	}
	return checked, dead
}

func pages(t *testing.T, tree fs.FS) (names []string) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(notOurs, entry.Name()):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

// prose returns a page without its blocks of code, where a comment looks like a heading.
func prose(t *testing.T, tree fs.FS, page string) string {
	t.Helper()
	text, err := fs.ReadFile(tree, page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors names the headings as GitHub does: "A user's ID" is a-users-id.
func anchors(text string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		name := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}
