// Package poll is the gateway's system calls: epoll, and non-blocking sockets that are plain descriptors, without the
// buffers and goroutines of net.Conn.
package poll

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/internal/rawio"
)

// Events is a set of conditions on a socket. They are level-triggered.
type Events uint32

// The events. Broken is reported whether or not it was asked for.
const (
	Readable Events = unix.EPOLLIN
	Writable Events = unix.EPOLLOUT
	Broken   Events = unix.EPOLLERR | unix.EPOLLHUP
)

// Poller is an epoll instance. Only Wake may be called concurrently.
//
// The Go runtime watches the instance, so that Wait parks a goroutine. Blocking in epoll_wait would hold one of few
// processors until the runtime noticed, and keep the gRPC goroutines waiting. It does so through a second instance, the
// gate, because the runtime cannot be told to look away while the poller sleeps.
type Poller struct {
	fd     int
	gate   *os.File // which watches fd unless asleep is set
	gateFD int
	raw    syscall.RawConn
	woken  atomic.Bool

	events [256]unix.EpollEvent
	count  int // of events that the last wait found
	active bool
	asleep bool
	due    time.Time // the deadline of a Sleep that was woken, unless there has been a look since
	err    error
}

// New returns a poller that watches nothing.
func New() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create epoll: %w", err)
	}
	gate, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create epoll: %w", err), unix.Close(fd))
	}
	err = errors.Join(unix.SetNonblock(gate, true), unix.EpollCtl(gate, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN}))
	p := &Poller{fd: fd, gateFD: gate, gate: os.NewFile(uintptr(gate), "epoll")}
	if err == nil {
		p.raw, err = p.gate.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("watch epoll: %w", err), p.Close())
	}
	return p, nil
}

// Close closes the epoll instance, and leaves the sockets open.
func (p *Poller) Close() error {
	if err := p.gate.Close(); errors.Is(err, os.ErrClosed) { // The other descriptor's number may be in use again.
		return err
	}
	return unix.Close(p.fd)
}

// Add watches a socket. Its events name token rather than the descriptor, whose number may be another socket's by the
// time they are read.
func (p *Poller) Add(s Socket, token uint64, events Events) error {
	return p.control(unix.EPOLL_CTL_ADD, s, token, events)
}

// Change replaces the events that a socket is watched for.
func (p *Poller) Change(s Socket, token uint64, events Events) error {
	return p.control(unix.EPOLL_CTL_MOD, s, token, events)
}

// Remove stops watching a socket. Closing it is not enough while another process has a copy.
func (p *Poller) Remove(s Socket) error { return p.control(unix.EPOLL_CTL_DEL, s, 0, 0) }

func (p *Poller) control(op int, s Socket, token uint64, events Events) error {
	event := unix.EpollEvent{Events: uint32(events), Fd: int32(token), Pad: int32(token >> 32)}
	return os.NewSyscallError("epoll_ctl", rawio.Watch(uintptr(p.fd), op, uintptr(s), &event))
}

// Wait blocks until there are events, Wake is called or the deadline passes. Whatever a caller of Wake did before is
// visible afterwards.
func (p *Poller) Wait(deadline time.Time) error {
	if err := p.prepare(deadline, false); err != nil {
		return err
	}
	if p.woken.Load() || p.raw.Read(p.collect) != nil {
		p.collect(0)
	}
	p.woken.Store(false)
	return p.err
}

// Sleep is Wait that events do not end. It looks for them only if it lasts until the deadline. After one
// that was woken, the next keeps the earlier deadline, so that no run of wakes can put off the look.
func (p *Poller) Sleep(deadline time.Time) error {
	if !p.due.IsZero() && p.due.Before(deadline) {
		deadline = p.due
	}
	if err := p.prepare(deadline, true); err != nil {
		return err
	}
	if !p.woken.Load() {
		_ = p.raw.Read(func(uintptr) bool { return false }) // It ends with an error, at the deadline or by Wake.
	}
	if p.count, p.due = 0, deadline; !time.Now().Before(deadline) {
		p.collect(0)
	}
	p.woken.Store(false)
	return p.err
}

// Active reports whether the last look found events, and left none for later.
func (p *Poller) Active() bool { return p.active }

// prepare sets the deadline before a wait reads the flag woken. Wake does the reverse, so either the wait sees the flag or
// Wake's deadline replaces this one.
func (p *Poller) prepare(deadline time.Time, asleep bool) error {
	if asleep != p.asleep {
		event := unix.EpollEvent{Events: unix.EPOLLIN}
		if p.asleep = asleep; asleep {
			event.Events = 0
		}
		if err := rawio.Watch(uintptr(p.gateFD), unix.EPOLL_CTL_MOD, uintptr(p.fd), &event); err != nil {
			return os.NewSyscallError("epoll_ctl", err)
		}
	}
	return p.gate.SetReadDeadline(deadline)
}

func (p *Poller) collect(uintptr) (done bool) {
	n, err := ignoreRetry(rawio.Poll(uintptr(p.fd), p.events[:]))
	p.count, p.active, p.err = n, n > 0 && n < len(p.events), os.NewSyscallError("epoll_wait", err)
	p.due = time.Time{}
	return n > 0 || err != nil
}

// Ready yields the token and events of each socket that the last Wait found.
func (p *Poller) Ready(yield func(token uint64, events Events) bool) {
	for _, e := range p.events[:p.count] {
		if !yield(uint64(uint32(e.Fd))|uint64(uint32(e.Pad))<<32, Events(e.Events)) {
			return
		}
	}
}

// Wake ends the current Wait, or else the next.
func (p *Poller) Wake() {
	if !p.woken.Swap(true) {
		_ = p.gate.SetReadDeadline(time.Unix(0, 1)) // fails only once closed
	}
}

// Yield lets the threads that are waiting for this processor run first.
func Yield() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
