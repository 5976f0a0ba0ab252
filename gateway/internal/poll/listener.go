package poll

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/internal/rawio"
)

// unsentLimit is how much the kernel may hold for a client beyond what is on the wire. Without it a stalled reader
// would pin megabytes, and a latest-only reader would have to get through them first.
const unsentLimit = 64 << 10

// Listener is a listening socket that can be passed to another process.
type Listener struct {
	file *os.File
}

// ListenTCP binds a TCP address. Accepted sockets inherit its options.
func ListenTCP(addr string) (*Listener, *net.TCPAddr, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	bound, err := config.Listen(context.Background(), "tcp", addr)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = bound.Close() }()
	tcp, _ := bound.(*net.TCPListener)
	file, err := tcp.File()
	if err != nil {
		return nil, nil, err
	}
	l := &Listener{file}
	err = errors.Join(
		unix.SetsockoptInt(int(l.Socket()), unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(int(l.Socket()), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentLimit),
	)
	if err != nil {
		l.Close()
		return nil, nil, os.NewSyscallError("setsockopt", err)
	}
	local, _ := tcp.Addr().(*net.TCPAddr)
	return l, local, nil
}

// ListenAbstract binds a name in the abstract Unix namespace, which all processes of a network namespace share.
func ListenAbstract(name string) (*Listener, error) {
	bound, err := net.ListenUnix("unix", &net.UnixAddr{Name: "@" + name})
	if err != nil {
		return nil, err
	}
	defer func() { _ = bound.Close() }()
	file, err := bound.File()
	if err != nil {
		return nil, err
	}
	return &Listener{file}, nil
}

// AdoptListener becomes the owner of a listening socket.
func AdoptListener(s Socket) *Listener {
	return &Listener{os.NewFile(uintptr(s), "listener")}
}

// Socket returns the descriptor, which is valid until Close.
func (l *Listener) Socket() Socket {
	// File.Fd would make the socket blocking, for every process that has it.
	s := Socket(-1)
	if raw, err := l.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { s = Socket(fd) })
	}
	return s
}

// Close drops this process's copy.
func (l *Listener) Close() { _ = l.file.Close() }

// Serve accepts until ctx ends, and may then be called again. accepted becomes the owner of each socket. After a
// failure, such as running out of descriptors, clients wait in the backlog while Serve pauses.
func (l *Listener) Serve(ctx context.Context, accepted func(Socket, netip.Addr), failed func(error)) {
	raw, err := l.file.SyscallConn()
	if err != nil {
		failed(err)
		return
	}
	_ = l.file.SetReadDeadline(time.Time{})
	interrupted := make(chan struct{})
	context.AfterFunc(ctx, func() {
		_ = l.file.SetReadDeadline(time.Unix(0, 1))
		close(interrupted)
	})
	defer func() { <-interrupted }() // so that it cannot hit the next Serve

	for ctx.Err() == nil {
		var (
			fd        int
			peer      netip.Addr
			acceptErr error
		)
		err := raw.Read(func(listener uintptr) bool {
			fd, peer, acceptErr = rawio.Accept(listener)
			return !errors.Is(acceptErr, unix.EAGAIN)
		})
		switch {
		case err == nil && acceptErr == nil:
			accepted(Socket(fd), peer)
		case ctx.Err() != nil, errors.Is(acceptErr, unix.ECONNABORTED), errors.Is(acceptErr, unix.EINTR):
		default:
			failed(errors.Join(err, os.NewSyscallError("accept", acceptErr)))
			select {
			case <-ctx.Done():
			case <-time.After(100 * time.Millisecond):
			}
		}
	}
}
