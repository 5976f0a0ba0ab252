//go:build linux

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cpuSeconds is a process's user and system time. Its CPU clock counts nanoseconds, where /proc counts hundredths of a
// second.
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
