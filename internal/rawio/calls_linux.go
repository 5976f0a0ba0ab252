package rawio

import (
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Recv reads from a socket, and fails with EAGAIN if nothing has arrived.
func Recv(fd uintptr, buf []byte) (int, error) {
	return call(unix.SYS_RECVFROM, fd, buf, unix.MSG_DONTWAIT)
}

// Send writes what a socket will take, and fails with EAGAIN if that is nothing.
func Send(fd uintptr, buf []byte) (int, error) {
	return call(unix.SYS_SENDTO, fd, buf, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// Poll returns the events that an epoll instance has ready, without waiting.
func Poll(epoll uintptr, events []unix.EpollEvent) (int, error) {
	return call(unix.SYS_EPOLL_PWAIT, epoll, events, 0)
}

// Watch is epoll_ctl.
func Watch(epoll uintptr, op int, fd uintptr, event *unix.EpollEvent) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_CTL, epoll, uintptr(op), fd, uintptr(unsafe.Pointer(event)), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Accept takes a connection from a non-blocking listener, as a non-blocking socket. The peer's address is invalid unless it
// is an IP address.
func Accept(listener uintptr) (fd int, peer netip.Addr, err error) {
	var addr unix.RawSockaddrAny
	size := uint32(unix.SizeofSockaddrAny)
	n, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, listener, uintptr(unsafe.Pointer(&addr)), uintptr(unsafe.Pointer(&size)),
		unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	switch {
	case errno != 0:
		return 0, peer, errno
	case addr.Addr.Family == unix.AF_INET:
		peer = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&addr)).Addr)
	case addr.Addr.Family == unix.AF_INET6:
		peer = netip.AddrFrom16((*unix.RawSockaddrInet6)(unsafe.Pointer(&addr)).Addr).Unmap()
	}
	return int(n), peer, nil
}

func call[T any](trap, fd uintptr, buf []T, last uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)), last, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
