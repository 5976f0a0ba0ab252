// Package testenv gives tests the real things that they run against: Redis, PostgreSQL, the programs behind envtest,
// and Holdfast's own binaries as child processes.
//
// What a function starts ends with the test that asked for it, and on Linux also when the test process is killed. A
// missing program fails the test and never skips it. Parallel tests may call everything here, but as with
// [testing.T.Fatal], only from the goroutine that runs the test.
package testenv

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"testing"
	"time"
)

// waitLimit bounds every wait. It is long because only a failing test waits it out, while a passing one may share its
// cores with a compiler.
const waitLimit = time.Minute

// Eventually calls check until it returns nil. After a minute it fails the test with check's last error; what completes
// the sentence "waiting for ...".
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	EventuallyWithin(t, waitLimit, what, check)
}

// EventuallyWithin is [Eventually] with a time limit of the caller's choosing.
func EventuallyWithin(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v waiting for %s: %v", limit, what, err)
		}
		time.Sleep(pause)
	}
}

// Main is the TestMain of a package whose parallel tests mostly wait. It runs so many at once, unless -parallel is
// given, where go test would run one for each core.
func Main(m *testing.M, parallel int) {
	_ = flag.Set("test.parallel", strconv.Itoa(max(parallel, runtime.GOMAXPROCS(0)))) // m.Run parses the flags later.
	m.Run()
}

// Check fails the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Sleep waits for d or until ctx ends, and reports whether ctx is still live. Any goroutine may call it.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}

// FreeAddr returns a loopback TCP address that stays the test's own until it ends, so a server may stop and come back
// on it.
func FreeAddr(t testing.TB) string {
	t.Helper()
	// The kernel gives ports from 32768 up to outgoing connections and to listeners on port 0, so one of those could be
	// taken at any moment.
	const first, count = 20000, 12000
	var err error
	for range 100 {
		addr := fmt.Sprintf("127.0.0.1:%d", first+rand.IntN(count))
		if err = reserve(t, addr); err == nil {
			return addr
		}
	}
	t.Fatalf("find a free port: %v", err)
	return ""
}

// reserve holds the UDP port of the same number as a lock, which other test processes see, and leaves the TCP port
// free.
func reserve(t testing.TB, addr string) error {
	lock, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	// Dialling tells whether someone listens without holding the port, which a child forked at that instant would go on
	// holding until its exec.
	if conn, err := net.DialTimeout("tcp", addr, time.Second); err == nil {
		return errors.Join(fmt.Errorf("%s is in use", addr), conn.Close(), lock.Close())
	}
	t.Cleanup(func() { _ = lock.Close() })
	return nil
}
