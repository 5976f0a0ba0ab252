package system

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// freeze returns once every thread has stopped. On a busy machine some run on for a while after the signal.
func freeze(t *testing.T, p *testenv.Process) {
	t.Helper()
	p.Signal(syscall.SIGSTOP)
	testenv.Eventually(t, "the process to stop", func() error {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.Pid()))
		for _, path := range threads {
			if status, _ := os.ReadFile(path); !strings.Contains(string(status), "T (stopped)") {
				return fmt.Errorf("%s does not say so", path)
			}
		}
		return err
	})
}

func TestThawedStateServerRunsNothingThatWasGivenUp(t *testing.T) {
	t.Parallel()
	for _, gateways := range []rig.Version{rig.Today, rig.Released} {
		t.Run("gateways of "+string(gateways), func(t *testing.T) {
			t.Parallel()
			cluster := rig.New(t)
			frozen, g := cluster.StateServer(), cluster.Of(gateways).Gateway()
			bob := cluster.Login(g, "bob")
			expect(t, bob, "user:bob", "BEGIN FRESH", "LIVE")
			var senders []*rig.Client
			for i := range 10 {
				senders = append(senders, cluster.Login(g, fmt.Sprint("sender", i)))
			}
			// Unlike a stored message, an ephemeral one has no uuid to stop a second run.
			send := func(content string) {
				m := to("user:bob", content)
				m.Ephemeral = true
				for _, sender := range senders {
					sender.Write(message, m)
				}
			}
			arrives := func(content string) {
				for range senders {
					expect(t, bob, "", content)
				}
			}

			freeze(t, frozen.Process)
			send("A")
			cluster.StateServer()
			arrives("A")
			send("B")
			arrives("B")

			frozen.Signal(syscall.SIGCONT)
			g.AwaitMetric(2, "holdfast_gateway_stateservers")
			if runs := frozen.Metric("holdfast_stateserver_command_duration_seconds_count", `type="message"`); runs > 0 {
				t.Errorf("%v commands ran after the thaw", runs)
			}
			send("C")
			arrives("C")
		})
	}
}

func TestSlowCommandIsNotTakenForOneThatWasGivenUp(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		time.Sleep(4 * time.Second) // longer than a gateway lets a StateServer be silent
		w.WriteHeader(http.StatusNoContent)
	}))
	t.Cleanup(hook.Close)
	cluster := rig.New(t)
	// With three StateServers, lease renewals go to the idle ones. The busy one then has only its pulse to show life.
	for range 3 {
		cluster.StateServer("--before-send-hook-url", hook.URL, "--before-send-hook-timeout", "1m", "--hook-secret-file", cluster.APIKeyFile)
	}
	g := cluster.Gateway()
	g.AwaitMetric(3, "holdfast_gateway_stateservers")
	cluster.Login(g, "ann").Must(message, to("user:bob", "hello"))
	if calls.Load() != 1 {
		t.Errorf("the hook was called %d times", calls.Load())
	}
}
