//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/internal/child"
)

// patience bounds the waits that only a broken run sees the end of.
const patience = 30 * time.Second

// A process is a child that dies with this one.
type process struct {
	role  string // what its figures are filed under
	admin string // the address of its HTTP port, if it has one
	cmd   *exec.Cmd
	done  <-chan struct{} // closed once it has been reaped
}

func startProcess(role string, cmd *exec.Cmd) (*process, error) {
	// An inherited GOGC or HOLDFAST_* would change a result and leave no trace.
	cmd.Env = []string{}
	done, err := child.Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", role, err)
	}
	return &process{role: role, cmd: cmd, done: done}, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails if it has already ended
	<-p.done
}

// await calls check until it succeeds.
func (p *process) await(ctx context.Context, what string, check func() error) error {
	deadline := time.After(patience)
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
		case <-p.done:
			return fmt.Errorf("%s ended (%v); see its log", p.role, p.cmd.ProcessState)
		case <-deadline:
			return fmt.Errorf("wait for %s of %s: %w", what, p.role, err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// No connection is kept, to be counted as a client's, and no proxy is asked.
var adminClient = &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

func (p *process) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.admin+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := adminClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of %s: %s", path, p.role, response.Status)
	}
	return body, err
}

func (p *process) awaitPage(ctx context.Context, path string) error {
	return p.await(ctx, path, func() error {
		_, err := p.get(ctx, path)
		return err
	})
}

// cpuSeconds is a process's user and system time. Its CPU clock counts nanoseconds,
// where /proc counts hundredths of a second.
func cpuSeconds(pid int) (float64, error) {
	const scheduled = 2 // The clock's ID is made as clock_getcpuclockid(3) makes it.
	var t unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|scheduled), &t); err != nil {
		return 0, fmt.Errorf("read the CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(t.Nano()).Seconds(), nil
}

func residentBytes(pid int) (float64, error) {
	kib, err := fileNumber(fmt.Sprintf("/proc/%d/status", pid), "VmRSS:")
	return kib * 1024, err
}

// kernelBytes is the whole machine's kernel objects and TCP buffers.
func kernelBytes() (float64, error) {
	slabKiB, err := fileNumber("/proc/meminfo", "Slab:")
	if err != nil {
		return 0, err
	}
	tcpPages, err := fileNumber("/proc/net/sockstat", " mem ") // TCP's line is the first with one
	return slabKiB*1024 + tcpPages*float64(os.Getpagesize()), err
}

func fileNumber(path, label string) (float64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	return numberAfter(string(text), label)
}

func numberAfter(text, label string) (float64, error) {
	words := strings.Fields(lineAfter(text, label))
	if len(words) == 0 {
		return 0, fmt.Errorf("no value for %q", strings.TrimSpace(label))
	}
	return strconv.ParseFloat(words[0], 64)
}

// lineAfter returns the rest of the first line that has the label.
func lineAfter(text, label string) string {
	_, rest, _ := strings.Cut(text, label)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(line)
}

// nextPort counts up, so that no port is given out twice before it is bound. It
// stays below those of outgoing connections, which could take one at any moment.
var nextPort = rand.IntN(portCount)

const firstPort, portCount = 10000, 10000

// freeAddr returns a loopback address that nothing listens on. If there is none
// it returns a taken one, and the process that is given it fails to start.
func freeAddr() (addr string) {
	for range portCount {
		nextPort++
		addr = fmt.Sprintf("127.0.0.1:%d", firstPort+nextPort%portCount)
		if listener, err := net.Listen("tcp", addr); err == nil && listener.Close() == nil {
			break
		}
	}
	return addr
}

// locate makes a program's path absolute, unless it is empty.
func locate(program *string) error {
	if *program == "" {
		return nil
	}
	path, err := exec.LookPath(*program)
	if err != nil {
		return err
	}
	*program, err = filepath.Abs(path)
	return err
}
