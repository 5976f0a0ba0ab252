//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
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

// familyCPUSeconds is the time of a process and of all the children that it has ever had. pids returns its ID, and then
// those of the children that it has now.
func familyCPUSeconds(pids func() []int) (total float64, err error) {
	// A child that is reaped during a reading could be counted twice or not at all, so such a reading is repeated.
	for range 100 {
		family := pids()
		total, err = reapedCPUSeconds(family[0])
		for _, pid := range family {
			seconds, clockErr := cpuSeconds(pid)
			total, err = total+seconds, errors.Join(err, clockErr)
		}
		if err == nil && slices.Equal(family, pids()) {
			return total, nil
		}
	}
	return 0, errors.Join(errors.New("the processes keep changing"), err)
}

// reapedCPUSeconds is the user and system time of the children that a process has waited for.
func reapedCPUSeconds(pid int) (float64, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The name, which may have spaces, is field 2 in proc(5). cutime and cstime are 16 and 17, in hundredths of a second.
	line := string(stat)
	afterName := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
	user, userErr := strconv.ParseFloat(afterName[16-3], 64)
	system, systemErr := strconv.ParseFloat(afterName[17-3], 64)
	return (user + system) / 100, errors.Join(userErr, systemErr)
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
