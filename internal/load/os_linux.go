package load

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// choosePortLate leaves the choice of a local port to connect. Bind would not know the destination, so could use a port
// only once, and searches slowly.
func choosePortLate(_, _ string, conn syscall.RawConn) error {
	var err error
	return errors.Join(conn.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	}), err)
}

// A preciseTimer sleeps to within microseconds. An idle Go process rounds time.Sleep up to a millisecond, which would
// bunch the messages and count as the server's latency.
type preciseTimer struct {
	fd   int
	file *os.File // owns fd
	buf  [8]byte
}

func newPreciseTimer() (*preciseTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	return &preciseTimer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// sleep needs a duration above 0.
func (t *preciseTimer) sleep(d time.Duration) error {
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return fmt.Errorf("set a timer: %w", err)
	}
	_, err := t.file.Read(t.buf[:])
	return err
}

func (t *preciseTimer) close() { _ = t.file.Close() }
