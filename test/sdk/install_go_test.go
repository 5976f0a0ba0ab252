//go:build sdk

package sdk

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// cloneWorkTree makes a repository in $HOLDFAST whose one commit has the tracked files of $ROOT as they are now.
const cloneWorkTree = `
git init --quiet "$HOLDFAST"
cd "$ROOT"
git ls-files -z | git --git-dir "$HOLDFAST/.git" --work-tree . update-index --add --remove -z --stdin
git -C "$HOLDFAST" -c user.name=test -c user.email=test@example.com commit --quiet --no-gpg-sign --message "The work tree"`

// A new module installs the client by each of the page's two recipes, as they are printed, and runs its first program.
func TestGoClientInstallsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	root, scratch := testenv.Root(t), t.TempDir()
	downloads := filepath.Join(strings.TrimSpace(run(t, root, "go", "env", "GOMODCACHE")), "cache", "download")
	// The module cache is the test's own, so that the user's gets no made-up version. The user's is only read, as the
	// proxy for the client's dependencies. Neither Go nor Git is left a way to reach the network.
	env := []string{
		"ROOT=" + root, "HOLDFAST=" + filepath.Join(scratch, "clone"),
		"GOMODCACHE=" + filepath.Join(scratch, "modules"), "GOFLAGS=-modcacherw", "GOWORK=off", "GOTOOLCHAIN=local",
		"GOPROXY=file://" + downloads, "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=", "GIT_ALLOW_PROTOCOL=file",
	}
	shell := func(t *testing.T, dir, script string) {
		t.Helper()
		run(t, dir, "env", append(env, "sh", "-euc", script)...)
	}
	shell(t, scratch, cloneWorkTree)

	for _, heading := range []string{"From a Git URL", "From a module zip"} {
		t.Run(heading, func(t *testing.T) {
			_, url := rig.Dev(t)
			project := t.TempDir()
			write(t, project, "main.go", aimAt(t, url, firstBlock(t, "go-client.md", "go")))
			shell(t, project, "go mod init hello\n"+goInstallRecipe(t, heading))
			shell(t, project, "go build")

			testenv.Start(t, filepath.Join(project, "hello")).AwaitLog(`alice: "hello"`)
			checkGreeted(t, url)
		})
	}
}

// goInstallRecipe returns the commands under a heading of the Go client's page.
func goInstallRecipe(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "go-client.md"))
	check(t, err)
	_, section, _ := strings.Cut(string(page), "### "+heading+"\n")
	_, block, _ := strings.Cut(section, "```sh\n")
	recipe, _, found := strings.Cut(block, "```")
	if !found {
		t.Fatalf("go-client.md has no commands under %q", heading)
	}
	return recipe
}
