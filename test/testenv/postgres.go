package testenv

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// PostgresServer is a real PostgreSQL that belongs to one test. Its embedded Database is a first, empty one.
type PostgresServer struct {
	*Database
	Addr string // host:port, on loopback
	Dir  string // the data directory

	t         testing.TB
	user      unprivileged
	args      []string
	process   *Process
	databases atomic.Int64 // how many have been made
}

// quickPostgres are the arguments of a small server that does not wait for the disk. What it has committed still
// survives Kill, since the kernel has it.
var quickPostgres = []string{
	"-c", "fsync=off", "-c", "full_page_writes=off", "-c", "shared_buffers=16MB", "-c", "max_connections=200",
	"-c", "min_wal_size=2MB", "-c", "dynamic_shared_memory_type=mmap",
}

// Postgres starts a server and waits until it answers. args are further arguments for postgres, such as "-c",
// "fsync=on"; they override the defaults.
func Postgres(t testing.TB, args ...string) *PostgresServer {
	t.Helper()
	user := newUnprivileged(t, Program(t, "postgres"))
	copyDataTemplate(t, user)
	return startPostgres(t, user, slices.Concat(quickPostgres, args))
}

// DurablePostgresFrom is [Postgres] for measurements. It runs the postgres at the given path with the settings that
// initdb gives it, so a commit waits for the disk that holds TMPDIR.
func DurablePostgresFrom(t testing.TB, program string, args ...string) *PostgresServer {
	t.Helper()
	user := newUnprivileged(t, program)
	Check(t, initdb(user, dataDir))
	return startPostgres(t, user, args)
}

func startPostgres(t testing.TB, user unprivileged, args []string) *PostgresServer {
	t.Helper()
	p := &PostgresServer{Addr: FreeAddr(t), Dir: filepath.Join(user.dir, dataDir), t: t, user: user, args: args}
	p.WriteFile("pg_hba.conf", []byte("host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"))
	p.Start()
	p.maintenance(t).Exec("CREATE ROLE " + PostgresUser + " LOGIN PASSWORD '" + PostgresPassword + "'")
	p.Database = p.NewDatabase(t)
	return p
}

// Start brings a stopped or killed server back on the same address and directory, and waits until it has recovered.
func (p *PostgresServer) Start() {
	p.t.Helper()
	if p.process != nil && !p.process.Exited() {
		p.t.Fatalf("PostgreSQL is already running on %s", p.Addr)
	}
	host, port, _ := net.SplitHostPort(p.Addr)
	cmd := p.user.command("postgres", append([]string{"-D", p.Dir, "-h", host, "-p", port, "-k", ""}, p.args...)...)
	// If the test process dies, SIGQUIT has the server end its children and free its shared memory. A frozen server
	// does so too, because the kernel continues a stopped process group that has lost its parent.
	cmd.SysProcAttr.Setpgid = true
	p.process = startCmd(p.t, cmd, syscall.SIGQUIT)
	p.t.Cleanup(func() { p.shutDown(syscall.SIGQUIT) })
	Eventually(p.t, "PostgreSQL to answer", func() error {
		if p.process.Exited() {
			p.t.Fatal("PostgreSQL exited before it answered")
		}
		_, err := p.maintenance(p.t).query("SELECT 1")
		return err
	})
}

// Stop shuts the server down cleanly, without waiting for its clients to leave.
func (p *PostgresServer) Stop() {
	p.t.Helper()
	p.shutDown(syscall.SIGINT)
}

// Restart is Stop, if the server runs, and then Start.
func (p *PostgresServer) Restart() {
	p.t.Helper()
	p.Stop()
	p.Start()
}

// Kill ends all of the server's processes as a crash would.
func (p *PostgresServer) Kill() {
	p.t.Helper()
	if p.process.Exited() {
		return
	}
	p.Freeze()
	p.signalChildren(syscall.SIGKILL)
	p.freeSharedMemory()
	p.process.Kill()
}

// Freeze stops all of the server's processes. Connections stay open and new ones are accepted, but nothing is answered.
func (p *PostgresServer) Freeze() {
	p.t.Helper()
	p.process.Signal(syscall.SIGSTOP)
	Eventually(p.t, "PostgreSQL to stop, and so to start no more children", func() error {
		if state, _ := processStatus(p.process.Pid()); state != "T" {
			return fmt.Errorf("its state is %q", state)
		}
		return nil
	})
	p.signalChildren(syscall.SIGSTOP)
}

// Thaw undoes Freeze.
func (p *PostgresServer) Thaw() {
	p.t.Helper()
	p.signalChildren(syscall.SIGCONT)
	p.process.Signal(syscall.SIGCONT)
}

// Process returns the server's first process, which has its log.
func (p *PostgresServer) Process() *Process { return p.process }

// Pids returns the IDs of the server's first process and then of its children. The processor time of children that have
// ended is in the first one's cutime and cstime.
func (p *PostgresServer) Pids() []int {
	pids := []int{p.process.Pid()}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if _, parent := processStatus(pid); parent == pids[0] {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// WriteFile writes a file in the data directory, such as server.key or pg_hba.conf, for the next Start to read.
func (p *PostgresServer) WriteFile(name string, content []byte) {
	p.t.Helper()
	p.user.writeFile(filepath.Join(dataDir, name), content)
}

// Tool returns a command for a program of the server's own version, such as pg_dump. It runs as the test's user.
func (p *PostgresServer) Tool(name string, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(p.user.bin, name), args...)
}

func (p *PostgresServer) shutDown(signal syscall.Signal) {
	p.t.Helper()
	if !p.process.Exited() {
		p.Thaw()
		p.process.Signal(signal)
		p.process.Wait()
	}
}

func (p *PostgresServer) signalChildren(signal syscall.Signal) {
	for _, pid := range p.Pids()[1:] {
		_ = syscall.Kill(pid, signal) // It may have ended meanwhile.
	}
}

// freeSharedMemory removes what a killed server would leave behind: the System V segment whose key and ID are the
// seventh line of postmaster.pid, and its files in /dev/shm.
func (p *PostgresServer) freeSharedMemory() {
	p.t.Helper()
	lock, err := os.ReadFile(filepath.Join(p.Dir, "postmaster.pid"))
	Check(p.t, err)
	var key, id int
	_, err = fmt.Sscan(strings.Split(string(lock), "\n")[6], &key, &id)
	Check(p.t, err)
	_, err = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
	Check(p.t, err)
	for _, pid := range p.Pids() {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		for word := range strings.FieldsSeq(string(maps)) {
			if strings.HasPrefix(word, "/dev/shm/PostgreSQL.") {
				_ = os.Remove(word)
			}
		}
	}
}

// processStatus returns a process's state letter and its parent's ID, or zero values if it is gone.
func processStatus(pid int) (state string, parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	afterName := string(stat[bytes.LastIndexByte(stat, ')')+1:])
	_, _ = fmt.Sscan(afterName, &state, &parent)
	return state, parent
}
