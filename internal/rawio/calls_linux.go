package rawio

import (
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

func call[T any](trap, fd uintptr, buf []T, last uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)), last, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
