package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestPostgresKeepsItsCommitsThroughFaults(t *testing.T) {
	t.Parallel()
	p := Postgres(t)
	p.Exec("CREATE TABLE kept AS SELECT 1")
	if n := p.NewDatabase(t).Value("SELECT count(*) FROM pg_tables WHERE tablename = 'kept'"); n != int64(0) {
		t.Error("a new database has the first one's table")
	}

	conn, err := pgx.Connect(t.Context(), p.URL)
	Check(t, err)
	p.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := conn.Ping(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a frozen server gave %v, want no answer", err)
	}
	p.Thaw()
	p.Exec("INSERT INTO kept VALUES (2)")

	remains := postgresRemains(t, p)
	p.Kill()
	awaitGone(t, remains)
	p.Start()
	p.Restart()
	if n := p.Value("SELECT count(*) FROM kept"); n != int64(2) {
		t.Errorf("%v rows are left, want 2", n)
	}
}

func TestFrozenPostgresDiesWithTheTestProcess(t *testing.T) {
	t.Parallel()
	if childRole() {
		p := Postgres(t)
		p.Freeze()
		fmt.Println("frozen:", filepath.Dir(p.Dir), strings.Join(postgresRemains(t, p), " "), "end")
		time.Sleep(2 * waitLimit) // until killed
		return
	}
	child := rerun(t)
	child.AwaitLog(" end\n")
	words := strings.Fields(child.Log())
	t.Cleanup(func() { _ = os.RemoveAll(words[1]) })
	child.Kill()
	awaitGone(t, words[2:len(words)-1])
}

// postgresRemains returns the ID of the server's shared memory, and then those of its processes.
func postgresRemains(t *testing.T, p *PostgresServer) []string {
	t.Helper()
	lock, err := os.ReadFile(filepath.Join(p.Dir, "postmaster.pid"))
	Check(t, err)
	remains := strings.Fields(strings.Split(string(lock), "\n")[6])[1:]
	for _, pid := range p.Pids() {
		remains = append(remains, fmt.Sprint(pid))
	}
	if len(remains) < 3 {
		t.Fatalf("the server has no children: %v", remains)
	}
	return remains
}

func awaitGone(t *testing.T, remains []string) {
	t.Helper()
	Eventually(t, "PostgreSQL to be gone", func() error {
		for _, pid := range remains[1:] {
			if _, err := os.Readlink("/proc/" + pid + "/exe"); err == nil {
				return fmt.Errorf("process %s runs", pid)
			}
		}
		segments, err := os.ReadFile("/proc/sysvipc/shm")
		for line := range strings.Lines(string(segments)) {
			if strings.Fields(line)[1] == remains[0] {
				return fmt.Errorf("its shared memory is left: %s", line)
			}
		}
		return err
	})
}
