package procpace

import (
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime returns the CPU that the process has used, or 0 if that is not known.
func cpuTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t)
	return time.Duration(t.Nano())
}
