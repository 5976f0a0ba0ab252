//go:build !linux

package load

import (
	"syscall"
	"time"
)

func choosePortLate(_, _ string, _ syscall.RawConn) error { return nil }

type preciseTimer struct{}

func newPreciseTimer() (*preciseTimer, error) { return new(preciseTimer), nil }

func (*preciseTimer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*preciseTimer) close() {}
