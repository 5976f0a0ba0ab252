//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// testTutorial follows docs/tutorial-kubernetes.md from its second step, with the backend of docs/tutorial.md.
func testTutorial(t *testing.T) {
	if *ownAddress == "" {
		t.Skip("PostgreSQL and the backend would run on this machine: give -own-address, at which pods can reach it")
	}
	c := imcluster{newNamespace(t, "baseline")}
	t.Cleanup(func() { c.remove(t) })
	c.describeOnFailure(t)
	postgres := c.startPostgres(t)

	changes := []string{
		"holdfast:dev", string(image("holdfast", "")),
		"YOUR_MACHINE", *ownAddress,
		"HOOK_HOST=0.0.0.0", "HOOK_HOST=" + *ownAddress,
		// startPostgres stands in for the page's pod, whose image the lab cannot pull.
		"kubectl run db", "kubectl run trial --dry-run=server",
		"kubectl wait pod/db", "# kubectl wait pod/db",
		"postgres:$password@db/postgres", testenv.PostgresUser + ":" + testenv.PostgresPassword + "@db/" + postgres.Name,
	}
	for _, port := range []string{"8002", "8003", "3000", "3001"} {
		_, free, _ := net.SplitHostPort(testenv.FreeAddr(t))
		changes = append(changes, port+":"+port, free+":"+port, port, free) // A forward keeps the Service's port.
	}
	replacer := strings.NewReplacer(changes...)
	r := newReader(t, c.namespace)

	// Of the first part, the backend needs only the files and the secrets.
	writesSetup := regexp.MustCompile(`> (jwt-secret|vapid.json|package.json)`)
	for _, b := range readBlocks(t, "tutorial.md", replacer) {
		if b.isFile() || writesSetup.MatchString(b.code) {
			r.follow(t, b)
		}
	}
	for _, b := range readBlocks(t, "tutorial-kubernetes.md", replacer) {
		switch {
		case strings.HasPrefix(b.code, "make images\n"): // The caller has installed the operator.
		case strings.Contains(b.code, " read-archive.js"):
			r.latest.AwaitLog("bob is offline")
			await(t, "both copies of the message to be archived", func() error {
				if r.follow(t, b); strings.Count(r.output(), "\n") < 2 {
					return fmt.Errorf("the feed has %q", r.output())
				}
				return nil
			})
		default:
			r.follow(t, b)
		}
	}
	c.awaitPodCount(t, nil, 0)
}

// block is a fenced block of a page: commands, the output of the commands before it, or a file.
type block struct {
	language, code string
	file           string // the name in backticks that ends the paragraph above
}

func (b block) isFile() bool { return b.language != "sh" && b.language != "text" }

var fencedBlock = regexp.MustCompile("(?ms)(?:`([^`\n]+)`:\n\n)?^```(\\w+)\n(.*?)^```$")

func readBlocks(t *testing.T, page string, replacer *strings.Replacer) (blocks []block) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", page))
	check(t, err)
	for _, match := range fencedBlock.FindAllStringSubmatch(replacer.Replace(string(text)), -1) {
		blocks = append(blocks, block{file: match[1], language: match[2], code: match[3]})
	}
	return blocks
}

// reader follows blocks in a directory of its own, where kubectl works in one namespace.
type reader struct {
	dir    string
	env    []string
	output func() string    // of the latest commands
	latest *testenv.Process // the latest command that was left running
}

// newReader makes the directory with what the first part's make and npm commands leave there. hack/e2e.sh has obtained
// that, since the lab has no route to a registry.
func newReader(t *testing.T, ns namespace) *reader {
	t.Helper()
	dir, dist := t.TempDir(), filepath.Join(testenv.Root(t), "dist", "tutorial")
	for _, name := range []string{"holdfast", "node_modules"} {
		check(t, os.Symlink(filepath.Join(dist, name), filepath.Join(dir, name)))
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	check(t, os.WriteFile(kubeconfig, []byte(run(t, "kubectl", "config", "view", "--minify", "--flatten")), 0o600))
	run(t, "kubectl", "--kubeconfig", kubeconfig, "config", "set-context", "--current", "--namespace", ns.name)
	path := filepath.Join(testenv.Root(t), "bin") + ":" + os.Getenv("PATH")
	return &reader{dir: dir, env: append(os.Environ(), "KUBECONFIG="+kubeconfig, "PATH="+path)}
}

func (r *reader) follow(t *testing.T, b block) {
	t.Helper()
	commands, leaveRunning := strings.CutPrefix(b.code, "# Leave this running.\n")
	switch {
	case b.isFile():
		path := filepath.Join(r.dir, b.file)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(b.code), 0o600))
	case b.language == "text":
		testenv.Eventually(t, "the output "+b.code, func() error {
			for line := range strings.Lines(b.code) {
				if got := r.output(); !strings.Contains(got, strings.TrimSpace(line)) {
					return fmt.Errorf("it is %q", got)
				}
			}
			return nil
		})
	case leaveRunning:
		// Each line gets a process of its own, which ends with the test.
		var processes []*testenv.Process
		for line := range strings.Lines(commands) {
			r.latest = testenv.StartCmd(t, r.shell("exec "+strings.TrimRight(line, " &\n")))
			processes = append(processes, r.latest)
		}
		r.output = func() (all string) {
			for _, p := range processes {
				all += p.Log()
			}
			return all
		}
	default:
		out, err := r.shell(strings.ReplaceAll(commands, "npm install", "# npm install")).CombinedOutput()
		if err != nil {
			t.Fatalf("%s%v:\n%s", commands, err, out)
		}
		r.output = func() string { return string(out) }
	}
}

func (r *reader) shell(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}
