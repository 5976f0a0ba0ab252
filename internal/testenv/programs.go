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
	t.Fatalf("this test needs %s, which is neither in bin/ nor on PATH: run `make test` once to obtain it", name)
	return ""
}

// KubeAssets returns a directory that holds etcd and kube-apiserver, for
// envtest's BinaryAssetsDirectory.
func KubeAssets(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		return dir // envtest prefers this to whatever it is told
	}
	dir := t.TempDir()
	for _, name := range []string{"etcd", "kube-apiserver"} {
		path := Program(t, name)
		// envtest starts these itself, so the tie to the test process that
		// Start makes has to be made from the child's side.
		script := fmt.Sprintf("#!/bin/sh\nexec %s '%s' \"$@\"\n", dieWithParentPrefix(), strings.ReplaceAll(path, "'", `'\''`))
		if err := writeExecutable(filepath.Join(dir, name), script); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// writeExecutable keeps forks out while the file is open: a child that
// inherited the descriptor would make running the file fail with ETXTBSY.
func writeExecutable(path, content string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(content), 0o700)
}

// builds maps a package's directory to a func() (string, error) that builds it once.
var builds sync.Map

// Build compiles one of this module's main packages, once for each test
// process, and returns the binary's path. The binary has the race detector if
// the test has. pkg is an import path or a path from the root of the checkout,
// such as "./cmd/holdfast".
//
// The cache of go test does not know of the binary's sources: pass -count=1.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	root := Root(t)
	dir := filepath.Clean(strings.TrimPrefix(pkg, module+"/"))
	once, _ := builds.LoadOrStore(dir, sync.OnceValues(func() (string, error) { return build(root, dir) }))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatalf("build %s: %v", pkg, err)
	}
	return path
}

// build writes below bin/, where go build finds an unchanged binary and spares
// the next test process the link.
func build(root, dir string) (string, error) {
	variant, cgo, flags := "plain", "0", []string{}
	if raceEnabled() {
		variant, cgo, flags = "race", "1", []string{"-race"}
	}
	path := filepath.Join(root, "bin", "test", variant, dir)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	// Packages are tested in parallel, and none may run a half-written binary.
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	cmd := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{"./" + dir})...)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dieWithParentPrefix returns the words that tie a shell command's life to its
// parent's, where util-linux is installed.
func dieWithParentPrefix() string {
	if exec.Command("setpriv", "--pdeathsig", "KILL", "true").Run() != nil {
		return ""
	}
	return "setpriv --pdeathsig KILL"
}
