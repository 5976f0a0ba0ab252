package compat

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The parts of Cobra's help. A flag's line has its names, its type, and any default at the end.
var (
	commandList = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
	flagLine    = regexp.MustCompile(`(?m)^ +(-\w, )?(--[\w-]+(?: \S+)?)  .*?( \(default [^)]*\))?$`)
)

func TestReleasedFlagsAreUnchanged(t *testing.T) {
	t.Parallel()
	for _, pkg := range []string{"./cmd/holdfast", "./cmd/holdfast-operator"} {
		released := flags(t, rig.Released.Build(t, pkg))
		for i := range released { // It is the same image, which some container runtimes take only by its full name.
			released[i] = strings.Replace(released[i], `"redis:`, `"docker.io/library/redis:`, 1)
		}
		if gone := missing(released, flags(t, rig.Today.Build(t, pkg))); len(gone) > 0 {
			t.Errorf("%s: these have gone or changed:\n%s", pkg, strings.Join(gone, "\n"))
		}
	}
}

// flags lists those of a command and of all below it, as in `gateway --listen address (default ":8002")`.
func flags(t *testing.T, binary string, command ...string) (all []string) {
	t.Helper()
	help, err := exec.CommandContext(t.Context(), binary, append(command, "--help")...).Output()
	check(t, err)
	prefix := strings.Join(command, " ") + " "
	for _, match := range flagLine.FindAllStringSubmatch(string(help), -1) {
		all = append(all, prefix+match[2]+match[3])
		if short := match[1]; short != "" {
			all = append(all, prefix+short+match[2])
		}
	}
	if len(all) == 0 {
		t.Fatalf("found no flags in:\n%s", help)
	}
	if list := commandList.FindStringSubmatch(string(help)); list != nil {
		for line := range strings.Lines(list[1]) {
			all = append(all, flags(t, binary, append(slices.Clip(command), strings.Fields(line)[0])...)...)
		}
	}
	return all
}

// metricLine matches a metric's type, or a series without its value. So labels, their values and a histogram's buckets
// are all compared.
var metricLine = regexp.MustCompile(`(?m)^# TYPE holdfast_.*|^holdfast_\w+(\{.*\})?`)

func TestReleasedMetricsAreUnchanged(t *testing.T) {
	t.Parallel()
	released, today := exercise(t, rig.Released)(), exercise(t, rig.Today)
	testenv.Eventually(t, "the release's metrics", func() error {
		if gone := missing(released, today()); len(gone) > 0 {
			return fmt.Errorf("these have gone or changed:\n%s", strings.Join(gone, "\n"))
		}
		return nil
	})
}

// exercise starts a cluster and makes things fail in it, since some series exist only then. It returns a function that
// lists the metrics.
func exercise(t *testing.T, version rig.Version) (scrape func() []string) {
	t.Helper()
	cluster := rig.New(t).Of(version)
	hook := startHook(t, http.StatusBadGateway)
	server := cluster.StateServer("--before-send-hook-url", hook.URL, "--hook-secret-file", cluster.File(strings.Repeat("k", 32)))
	gateway := cluster.Gateway()
	alice := cluster.Login(gateway, "alice", &protocol.Cursor{Stream: "user:alice", Epoch: "gone", Seq: 1})
	alice.NextOf("user:alice")
	alice.Call(protocol.CommandType_MESSAGE, message(direct, "bob", "hello"))
	alice.Call(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "nonsense"})
	return func() (lines []string) {
		for _, node := range []rig.Node{gateway.Node, server.Node} {
			page, err := node.Get("/metrics")
			check(t, err)
			found := metricLine.FindAllString(page, -1)
			if len(found) == 0 {
				t.Fatalf("found no metrics in:\n%s", page)
			}
			lines = append(lines, found...)
		}
		return lines
	}
}

// missing returns the released items that today's lack.
func missing(released, today []string) []string {
	return slices.DeleteFunc(slices.Clone(released), func(item string) bool { return slices.Contains(today, item) })
}
