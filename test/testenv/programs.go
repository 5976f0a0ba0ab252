package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const module = "github.com/holdfast-im/holdfast"

// startDir is read before any test can change the working directory.
var startDir, _ = os.Getwd()

// A program with the race detector sleeps for a second before it exits with status 0. Children are spared that wait.
func init() { _ = os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")) }

// Root returns the directory of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("there is no go.mod above %q: run the tests from a checkout", startDir)
	return ""
}

// Program returns the path of a program in the checkout's bin/ or on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(Root(t), "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("this test needs %s, which is neither in bin/ nor on PATH: `make test` obtains it, or for the second tier `make test-all`", name)
	return ""
}

// KubeAssets returns a directory that holds etcd and kube-apiserver, for envtest's BinaryAssetsDirectory.
func KubeAssets(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		return dir // envtest prefers this to whatever it is told
	}
	dir := t.TempDir()
	for _, name := range []string{"etcd", "kube-apiserver"} {
		path := Program(t, name)
		// envtest starts these itself, so the tie to the test process that Start makes has to be made from the child's
		// side.
		script := fmt.Sprintf("#!/bin/sh\nexec %s '%s' \"$@\"\n", dieWithParentPrefix(), strings.ReplaceAll(path, "'", `'\''`))
		WriteExecutable(t, filepath.Join(dir, name), []byte(script))
	}
	return dir
}

// WriteExecutable writes a program to a file. It keeps forks out while the file is open: a child that inherited the
// descriptor would make running the file fail with ETXTBSY.
func WriteExecutable(t testing.TB, path string, content []byte) {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Check(t, os.WriteFile(path, content, 0o700))
}

// builds maps a binary's path to a func() error that builds it once.
var builds sync.Map

// Build compiles one of this module's main packages, once for each test process, and returns the binary's path. The
// binary has the race detector if the test has. pkg is an import path or a path from the root of the checkout, such as
// "./cmd/holdfast".
//
// The cache of go test does not know of the binary's sources: pass -count=1.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	return buildOnce(t, Root(t), pkg, raceEnabled())
}

// buildOnce builds a program once in this process. It writes below root's bin/, where go build finds an unchanged
// binary and spares the next test process the link.
func buildOnce(t testing.TB, root, pkg string, race bool) string {
	t.Helper()
	variant, cgo, flags := "plain", "0", []string{}
	if race {
		variant, cgo, flags = "race", "1", []string{"-race"}
	}
	dir := filepath.Clean(strings.TrimPrefix(pkg, module+"/"))
	path := filepath.Join(root, "bin", "test", variant, dir)
	// With Git's state in it, a binary would be linked again after every commit. Debug information slows the link.
	cmd := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}, flags, []string{"./" + dir})...)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
	once, _ := builds.LoadOrStore(path, sync.OnceValue(func() error { return runLocked(cmd, path+".lock") }))
	if err := once.(func() error)(); err != nil {
		t.Fatalf("build %s in %s: %v", pkg, root, err)
	}
	return path
}

// runLocked runs a command while it holds a lock on a file. Packages are tested in parallel, and none may run a
// half-written binary.
func runLocked(cmd *exec.Cmd, lockFile string) error {
	if err := os.MkdirAll(filepath.Dir(lockFile), 0o750); err != nil {
		return err
	}
	lock, err := os.Create(lockFile)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dieWithParentPrefix returns the words that tie a shell command's life to its parent's, where util-linux is installed.
func dieWithParentPrefix() string {
	if exec.Command("setpriv", "--pdeathsig", "KILL", "true").Run() != nil {
		return ""
	}
	return "setpriv --pdeathsig KILL"
}
