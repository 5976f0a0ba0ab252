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
// The instance is itself watched by the Go runtime, so that Wait parks a goroutine. Blocking in epoll_wait would hold
// one of few processors until the runtime noticed, and keep the gRPC goroutines waiting.
type Poller struct {
	fd    int
	file  *os.File // owns fd
	raw   syscall.RawConn
	woken atomic.Bool

	events [256]unix.EpollEvent
	count  int
	err    error
}

// New returns a poller that watches nothing.
func New() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create epoll: %w", err)
	}
	err = unix.SetNonblock(fd, true)
	p := &Poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll")}
	if err == nil {
		p.raw, err = p.file.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("watch epoll: %w", err), p.Close())
	}
	return p, nil
}

// Close closes the epoll instance, and leaves the sockets open.
func (p *Poller) Close() error { return p.file.Close() }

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
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, op, int(s), &event))
}

// Wait blocks until there are events, Wake is called or the deadline passes. Whatever a caller of Wake did before is
// visible afterwards.
func (p *Poller) Wait(deadline time.Time) error {
	// The deadline is set before the flag is read, and Wake does the reverse, so either we see the flag or its deadline
	// replaces ours.
	if err := p.file.SetReadDeadline(deadline); err != nil {
		return err
	}
	if p.woken.Load() || p.raw.Read(p.collect) != nil {
		p.collect(0)
	}
	p.woken.Store(false)
	return p.err
}

func (p *Poller) collect(uintptr) (done bool) {
	n, err := ignoreRetry(rawio.Poll(uintptr(p.fd), p.events[:]))
	p.count, p.err = n, os.NewSyscallError("epoll_wait", err)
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
		_ = p.file.SetReadDeadline(time.Unix(0, 1)) // fails only once closed
	}
}
