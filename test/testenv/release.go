package testenv

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// ReleaseRoot returns the directory that holds the last release's source.
func ReleaseRoot(t testing.TB) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(filepath.Join(Root(t), "hack", "release.sh"))
	cmd.Stderr = &stderr
	dir, err := cmd.Output()
	if err != nil {
		t.Fatalf("unpack the last release: %v\n%s", err, &stderr)
	}
	return strings.TrimSpace(string(dir))
}

// BuildReleased is [Build] for the last release's source. As the released binaries had no race detector, neither has
// this one.
func BuildReleased(t testing.TB, pkg string) string {
	t.Helper()
	return buildOnce(t, ReleaseRoot(t), pkg, false)
}
