package rawio

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"
)

// Wrap returns a connection that reads and writes by [Recv] and [Send]. One that is not TCP is returned as it is.
func Wrap(plain net.Conn) net.Conn {
	if tcp, ok := plain.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return conn{plain, raw}
		}
	}
	return plain
}

type conn struct {
	net.Conn
	raw syscall.RawConn
}

func (c conn) Read(buf []byte) (n int, err error) {
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, err = Recv(fd, buf)
		return !errors.Is(err, syscall.EAGAIN)
	})
	if err = cmp.Or(waitErr, c.failure("read", err)); err == nil && n == 0 && len(buf) > 0 {
		err = io.EOF
	}
	return n, err
}

func (c conn) Write(buf []byte) (written int, err error) {
	waitErr := c.raw.Write(func(fd uintptr) bool {
		for err = nil; err == nil && written < len(buf); {
			var n int
			n, err = Send(fd, buf[written:])
			written += n
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	return written, cmp.Or(waitErr, c.failure("write", err))
}

func (c conn) failure(op string, err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
