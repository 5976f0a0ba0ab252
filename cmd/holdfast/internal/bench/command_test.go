//go:build linux

package bench_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/cmd/holdfast/internal/bench"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, 8) }

// command runs `holdfast bench`.
func command(t *testing.T, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Build(t, "./cmd/holdfast"), append([]string{"bench"}, args...)...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func TestAgainstACluster(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer("--jwt-issuer", "us", "--jwt-audience", "chat")
	urls := cluster.Gateway().URL + "," + cluster.Gateway().URL
	target := []string{
		"--url", urls, "--jwt-secret-file", cluster.JWTSecretFile, "--jwt-issuer", "us", "--jwt-audience", "chat",
		"--clients", "10", "--source", "127.0.0.2,127.0.0.3", "--timeout", "1m", "--json",
	}

	const anyNumber = -1
	for name, tc := range map[string]struct {
		args                         string
		connections, sent, delivered int64 // of the last phase; where sent is anyNumber, delivered is for each
	}{
		"idle":             {"idle --duration 200ms", 10, 0, 0},
		"topics":           {"topics --duration 200ms --warmup 50ms --rate 100", 20, 20, 20},
		"large messages":   {"topics --duration 200ms --warmup 0 --rate 10 --size 63KiB", 20, 2, 2},
		"direct":           {"direct --duration 200ms --warmup 0 --rate 100 --size 32", 20, 20, 40},
		"direct saturated": {"direct --duration 200ms --warmup 0 --rate 0", 20, anyNumber, 2},
		"fanout in bursts": {"fanout --duration 200ms --warmup 0 --rate 100 --burst 5", 11, 20, 200},
		"resume":           {"resume", 11, 0, 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stdout, stderr, err := command(t, slices.Concat(strings.Fields(tc.args), target)...)
			var report bench.Report
			if err != nil || json.Unmarshal([]byte(stdout), &report) != nil {
				t.Fatalf("%v\n%s%s", err, stdout, stderr)
			}
			last := report.Phases[len(report.Phases)-1]
			if tc.sent == anyNumber {
				tc.sent = max(last.Sent, 1)
				tc.delivered *= tc.sent
			}
			if last.Connections != tc.connections || last.Sent != tc.sent || last.Delivered != tc.delivered {
				t.Errorf("want %+v, got\n%s", tc, stdout)
			}
		})
	}

	t.Run("without the secret", func(t *testing.T) {
		if _, stderr, err := command(t, "idle", "--url", urls, "--clients", "3"); err == nil || !strings.Contains(stderr, "--jwt-secret-file") {
			t.Errorf("got %v: %s", err, stderr)
		}
	})
}

func TestResumeFailsWhenRedisHasForgotten(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer("--history-size", "1")
	gen := load.New(load.Config{
		URLs: []string{cluster.Gateway().URL}, Signer: cluster.Signer, MessageBytes: 128, Timeout: time.Minute,
	}).Arrange(load.Inboxes, 1)
	defer gen.Close()
	if _, err := gen.Connect(t.Context()); err != nil {
		t.Fatal(err)
	}
	gen.DropReceivers()
	if _, err := gen.Send(t.Context(), load.Plan{Messages: 2}); err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := gen.Connect(ctx)
		done <- err
	}()
	testenv.Eventually(t, "the replay", func() error {
		if p := gen.Progress(); p.Sent != 0 || p.Delivered != 1 {
			return fmt.Errorf("it is at %+v", p)
		}
		return nil
	})
	cancel() // instead of waiting out the timeout for the trimmed message
	if err := <-done; err == nil || !strings.Contains(err.Error(), "discontinuities 1") {
		t.Errorf("got %v", err)
	}
}

func TestAgainstDev(t *testing.T) {
	t.Parallel()
	_, url := rig.Dev(t)
	stdout, stderr, err := command(t, "topics", "--url", url, "--clients", "2", "--rate", "50", "--duration", "200ms", "--warmup", "0", "--timeout", "1m")
	if err != nil || !strings.Contains(stdout, "Of 10 deliveries, none lost") || !strings.Contains(stdout, "p99") {
		t.Errorf("%v\n%s%s", err, stdout, stderr)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	t.Run("an unknown scenario", func(t *testing.T) {
		if _, stderr, err := command(t, "topcis"); err == nil || !strings.Contains(stderr, "topcis") {
			t.Errorf("got %v: %s", err, stderr)
		}
	})
	nobody := "ws://" + testenv.FreeAddr(t)
	for args, want := range map[string]string{
		"--clients 0":                 "--clients must be",
		"--size 31":                   "--size must be",
		"--size 64KiB":                "--size must be",
		"--rate NaN":                  "--rate must be",
		"--rate -1":                   "--rate must be",
		"--burst 0":                   "--burst must be",
		"--duration 0":                "--duration must be",
		"--source nowhere":            "--source",
		"--url ftp://127.0.0.1":       "--url must be",
		"--jwt-secret-file /dev/null": "read JWT secret",
		"--clients 1":                 "start `holdfast dev`",
	} {
		t.Run(args, func(t *testing.T) {
			_, stderr, err := command(t, append([]string{"topics", "--url", nobody}, strings.Fields(args)...)...)
			if err == nil || !strings.Contains(stderr, want) {
				t.Errorf("got %v: %s", err, stderr)
			}
		})
	}
}
