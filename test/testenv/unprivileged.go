package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// nobody is the user and group that a test run by root gives to the servers that refuse to run as root.
const nobody = 65534

// unprivileged is a directory for such a server, and the means to run it there. If the test is not run by root, the
// server runs as the test's user.
type unprivileged struct {
	t   testing.TB
	dir string // It belongs to the server's user, and is removed when the test ends.
	bin string // It holds the server's programs.
}

func newUnprivileged(t testing.TB, program string) unprivileged {
	t.Helper()
	program, err := filepath.Abs(program)
	Check(t, err)
	program, err = filepath.EvalSymlinks(program)
	Check(t, err)
	// The parent of t.TempDir is closed to other users, and so may TMPDIR be.
	parent := os.TempDir()
	if isRoot() && !openToOthers(parent) {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "holdfast-"+filepath.Base(program)+"-") //nolint:usetesting // see above
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	u := unprivileged{t: t, dir: dir, bin: filepath.Dir(program)}
	u.own(dir)

	// A checkout below /root is out of the server's reach, so it gets a copy of the installation: by links if possible.
	if isRoot() && !openToOthers(program) {
		const script = `{ cp -al "$0" "$1" || { rm -rf "$1" && cp -a "$0" "$1"; }; } && chmod -R a+rX "$1"`
		copied := filepath.Join(dir, "installation")
		if out, err := exec.Command("sh", "-c", script, filepath.Dir(u.bin), copied).CombinedOutput(); err != nil {
			t.Fatalf("copy the installation of %s: %v\n%s", program, err, out)
		}
		u.bin = filepath.Join(copied, filepath.Base(u.bin))
	}
	return u
}

// command returns a command for one of the server's programs.
func (u unprivileged) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(u.bin, name), args...)
	// The tester's locale, time zone and PG variables must not matter.
	cmd.Dir, cmd.Env = u.dir, []string{"PATH=/usr/bin:/bin", "LC_ALL=C", "TZ=GMT"}
	cmd.SysProcAttr = new(syscall.SysProcAttr)
	if isRoot() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// writeFile writes a file in u.dir that only the server may read, and returns its path.
func (u unprivileged) writeFile(name string, content []byte) string {
	u.t.Helper()
	path := filepath.Join(u.dir, name)
	Check(u.t, os.WriteFile(path, content, 0o600))
	u.own(path)
	return path
}

func (u unprivileged) own(path string) {
	u.t.Helper()
	if isRoot() {
		Check(u.t, os.Chown(path, nobody, nobody))
	}
}

func isRoot() bool { return os.Geteuid() == 0 }

// openToOthers reports whether every user may run or enter path, and may enter each directory above it.
func openToOthers(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o001 != 0 && (path == filepath.Dir(path) || openToOthers(filepath.Dir(path)))
}
