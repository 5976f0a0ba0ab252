package testenv

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestRedisRestartsFromItsLastSave(t *testing.T) {
	r := Redis(t, "--requirepass", "sesame")
	r.Do("SET", "saved", "yes")
	r.Do("SAVE")
	r.Do("SET", "unsaved", "yes")
	r.Stop()
	r.Start()
	if saved, unsaved := r.Do("GET", "saved"), r.Do("GET", "unsaved"); saved != "yes" || unsaved != nil {
		t.Errorf("after a restart saved = %v and unsaved = %v, want yes and nil", saved, unsaved)
	}
}

func TestProcessReportsOutputAndExitCode(t *testing.T) {
	p := Start(t, "sh", "-c", "trap 'echo bye >&2; exit 3' TERM; echo hello; while :; do sleep 0.05; done")
	p.AwaitLog("hello")
	p.Signal(syscall.SIGTERM)
	if code, log := p.Wait(), p.Log(); code != 3 || log != "hello\nbye\n" {
		t.Errorf("exit code %d and output %q, want 3 and both lines", code, log)
	}
}

func TestRunEndsAtAFailureAndCleansUp(t *testing.T) {
	var p *Process
	var dir string
	err := Run(t.Context(), func(t testing.TB) {
		p, dir = Start(t, "sleep", "600"), t.TempDir()
		t.Cleanup(func() { t.Fatal("second") })
		Check(t, errors.New("first"))
		t.Errorf("it went on")
	})
	if _, statErr := os.Stat(dir); fmt.Sprint(err) != "first\nsecond" || !p.Exited() || statErr == nil {
		t.Errorf("got %q; the process has exited: %t; the directory gives %v", err, p.Exited(), statErr)
	}
}

func TestFreeAddrIsReserved(t *testing.T) {
	addr := FreeAddr(t)
	if reserve(t, addr) == nil {
		t.Errorf("%s could be reserved twice", addr)
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	l.Close()
}

// rerun runs the calling test again in a child, where childRole returns true.
func rerun(t *testing.T) *Process {
	t.Helper()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TESTENV_CHILD=1", "TMPDIR="+t.TempDir())
	return StartCmd(t, cmd)
}

func childRole() bool { return os.Getenv("TESTENV_CHILD") != "" }

func TestMissingProgramFailsAndSaysWhatToRun(t *testing.T) {
	if childRole() {
		Program(t, "no-such-program")
		return
	}
	child := rerun(t)
	if code := child.Wait(); code != 1 || !strings.Contains(child.Log(), "make test") {
		t.Errorf("exit code %d, want 1 and advice in the output", code)
	}
}

func TestChildrenDieWithTheTestProcess(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can tie a child to its parent")
	}
	if childRole() {
		fmt.Println(Redis(t).Addr)
		time.Sleep(2 * waitLimit) // until killed
		return
	}
	child := rerun(t)
	child.AwaitLog("\n")
	addr := strings.TrimSpace(child.Log())
	if _, _, err := net.SplitHostPort(addr); err != nil {
		t.Fatal(err)
	}
	child.Kill()
	Eventually(t, "the orphaned Redis to die", func() error {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return fmt.Errorf("%s still accepts connections", addr)
		}
		return nil
	})
}
