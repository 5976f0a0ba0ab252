package testenv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a child of the test. It is killed when the test ends. The end of its output is shown if the test failed,
// and a data race in it fails the test.
type Process struct {
	t    testing.TB
	cmd  *exec.Cmd
	log  logBuffer
	done chan struct{} // closed once the process has been reaped and its output read
}

// Start runs a program.
func Start(t testing.TB, path string, args ...string) *Process {
	t.Helper()
	return StartCmd(t, exec.Command(path, args...))
}

// StartCmd runs a command whose environment, directory or input the caller has set. Output that the caller has not
// redirected goes to the process's log.
func StartCmd(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	return startCmd(t, cmd, syscall.SIGKILL)
}

// startCmd is StartCmd with the signal that the child gets if the test process dies.
func startCmd(t testing.TB, cmd *exec.Cmd, deathSignal syscall.Signal) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.log
	}
	cmd.WaitDelay = 5 * time.Second // a grandchild may hold the pipes open
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	dieWithParent(cmd.SysProcAttr, deathSignal)

	started := make(chan error)
	go func() {
		// To the kernel the parent is the thread that forked, so that thread must live as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		started <- cmd.Start()
		_ = cmd.Wait() // The outcome is in ProcessState.
	}()
	if err := <-started; err != nil {
		t.Fatalf("start %s: %v", cmd.Path, err)
	}
	t.Cleanup(p.finish)
	return p
}

// Pid returns the process's ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Log returns what the process has written so far, or its last few megabytes.
func (p *Process) Log() string { return p.log.String() }

// AwaitLog waits until the process has written the given text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%s to print %q", p.name(), text), func() error {
		if !strings.Contains(p.Log(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends sig, and fails the test if the process has already ended.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("send %v to %s: %v", sig, p.name(), err)
	}
}

// Kill ends the process at once, if it still runs, and waits until it is gone.
func (p *Process) Kill() {
	p.t.Helper()
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Fatalf("kill %s: %v", p.name(), err)
	}
	p.Wait()
}

// Wait returns the exit code, or -1 if a signal ended the process. It fails the test if the process still runs after a
// minute.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(waitLimit):
		p.t.Fatalf("%s still runs after %v", p.name(), waitLimit)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }

func (p *Process) finish() {
	p.Kill()
	log := p.Log()
	if i := strings.Index(log, "WARNING: DATA RACE"); i >= 0 {
		p.t.Errorf("%s has a data race:\n%.8000s", p.name(), log[i:])
	}
	if p.t.Failed() {
		lines := strings.SplitAfter(log, "\n")
		tail := strings.Join(lines[max(0, len(lines)-200):], "")
		p.t.Logf("the end of the output of %s (pid %d, %v):\n%s", p.cmd, p.Pid(), p.cmd.ProcessState, tail)
	}
}

// logBuffer forgets the older half of its content when that outgrows maxLog.
type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

const maxLog = 8 << 20

func (l *logBuffer) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buf.Len() > maxLog {
		l.buf.Next(l.buf.Len() / 2)
	}
	return l.buf.Write(b)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}
