package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{
		"0": 0, "65536": 65536, "12B": 12, "64KiB": 65536, "64Ki": 65536, "64 kib": 65536,
		"64k": 64000, "64kB": 64000, "1.5Mi": 1572864, "2GiB": 2 << 30,
	} {
		var got, again Size
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("Set(%q) = %d, %v; want %d", text, got, err, want)
		}
		if err := again.Set(want.String()); err != nil || again != want {
			t.Errorf("%d prints as %q, which reads as %d, %v", want, want.String(), again, err)
		}
	}
	for _, text := range []string{"", "-1", "1.5", "KiB", "64ik", "1,024", "NaN", "Inf", "1e30"} {
		if err := new(Size).Set(text); err == nil {
			t.Errorf("Set(%q) succeeded", text)
		}
	}
}

func TestFlagsFromEnvironment(t *testing.T) {
	tests := map[string]struct {
		env     string
		args    []string
		want    time.Duration
		wantErr string
	}{
		"default":          {want: time.Second},
		"environment":      {env: "2s", want: 2 * time.Second},
		"the flag wins":    {env: "2s", args: []string{"--idle-timeout=3s"}, want: 3 * time.Second},
		"bad environment":  {env: "soon", wantErr: "HOLDFAST_IDLE_TIMEOUT"},
		"misspelt as flag": {args: []string{"--idle"}, wantErr: "see 'root sub --help'"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			t.Setenv("HOLDFAST_IDLE_TIMEOUT", tt.env)
			sub := &cobra.Command{Use: "sub", Run: func(*cobra.Command, []string) {}}
			got := sub.Flags().Duration("idle-timeout", time.Second, "")
			root := &cobra.Command{Use: "root"}
			root.AddCommand(sub)
			root.SetArgs(append([]string{"sub"}, tt.args...))
			var stderr strings.Builder
			root.SetErr(&stderr)

			status := Run(root)
			if tt.wantErr != "" {
				if status != 1 || !strings.Contains(stderr.String(), tt.wantErr) {
					t.Fatalf("status %d, stderr %q; want 1 and %q", status, &stderr, tt.wantErr)
				}
			} else if status != 0 || *got != tt.want {
				t.Fatalf("status %d, value %v; want 0 and %v", status, *got, tt.want)
			}
		})
	}
}
