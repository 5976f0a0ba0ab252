package poll

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/internal/rawio"
)

// Socket is a non-blocking descriptor. It has one owner, who closes it.
type Socket int

// Read returns 0 if nothing has arrived, and io.EOF once the peer has finished.
func (s Socket) Read(buf []byte) (int, error) {
	n, err := rawio.Recv(uintptr(s), buf)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return ignoreRetry(n, err)
}

// Write returns how much the kernel took, which may be nothing.
func (s Socket) Write(buf []byte) (int, error) { return ignoreRetry(rawio.Send(uintptr(s), buf)) }

// CloseWrite ends the stream for the peer, whoever else has a copy of the socket.
func (s Socket) CloseWrite() error { return unix.Shutdown(int(s), unix.SHUT_WR) }

// Close drops this process's copy. Linux frees the descriptor whatever it returns.
func (s Socket) Close() { _ = unix.Close(int(s)) }

// ignoreRetry turns the errors that only mean "try again" into a count of 0.
func ignoreRetry(n int, err error) (int, error) {
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		err = nil
	}
	return max(n, 0), err
}
