//go:build !linux

package bench

import (
	"syscall"
	"time"
)

func choosePortLate(_, _ string, _ syscall.RawConn) error { return nil }

type alarm struct{}

func newAlarm() (*alarm, error) { return new(alarm), nil }

func (*alarm) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*alarm) close() {}
