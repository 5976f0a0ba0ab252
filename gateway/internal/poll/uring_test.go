package poll

import (
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// BenchmarkTurn compares two ways to do a busy turn's system calls, a read and a write for each of many sockets: one call
// each, as the gateway does, and all in one through io_uring.
func BenchmarkTurn(b *testing.B) {
	const sockets, opSend, opRecv = 256, 26, 27
	message := make([]byte, 256)
	for _, name := range []string{"calls", "io_uring"} {
		b.Run(name, func(b *testing.B) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			clients, servers := connectPairs(b, sockets)
			each := func(sockets []Socket, do func(Socket, []byte) (int, error)) {
				for _, s := range sockets {
					if n, err := do(s, message); n != len(message) {
						b.Fatalf("moved %d bytes: %v", n, err)
					}
				}
			}
			turn := func() { each(servers, Socket.Read); each(servers, Socket.Write) }
			if name == "io_uring" {
				r := newRing(b, sockets)
				turn = func() { r.run(b, opRecv, servers, message); r.run(b, opSend, servers, message) }
			}
			for b.Loop() {
				b.StopTimer()
				each(clients, Socket.Write)
				b.StartTimer()
				turn()
				b.StopTimer()
				each(clients, Socket.Read)
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*sockets), "ns/socket")
		})
	}
}

func connectPairs(b *testing.B, n int) (clients, servers []Socket) {
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	testenv.Check(b, err)
	defer listener.Close()
	socket := func(conn net.Conn, err error) (s Socket) {
		testenv.Check(b, err)
		b.Cleanup(func() { conn.Close() })
		raw, err := conn.(*net.TCPConn).SyscallConn()
		testenv.Check(b, err)
		testenv.Check(b, raw.Control(func(fd uintptr) { s = Socket(fd) }))
		return s
	}
	for range n {
		clients = append(clients, socket(new(net.Dialer).DialContext(b.Context(), "tcp", listener.Addr().String())))
		servers = append(servers, socket(listener.Accept()))
	}
	return clients, servers
}

// These follow linux/io_uring.h.
type (
	ringParams struct {
		sqEntries, cqEntries, flags uint32
		_                           [7]uint32
		sq                          struct{ _, tail, _, _, _, _, array, _, _, _ uint32 }
		cq                          struct{ head, _, _, _, _, cqes, _, _, _, _ uint32 }
	}
	submission struct {
		op, _      uint8
		_          uint16
		fd         int32
		_, addr    uint64
		len, flags uint32
		_          [4]uint64
	}
	completion struct {
		_      uint64
		result int32
		_      uint32
	}
)

// ring is an io_uring that is always filled whole and emptied whole, so each entry keeps its place.
type ring struct {
	fd             uintptr
	sqTail, cqHead *uint32
	submissions    []submission
	completions    []completion
}

func newRing(b *testing.B, entries uint32) ring {
	const cqSize, singleIssuer, deferTaskRun, sqesOffset = 1 << 3, 1 << 12, 1 << 13, 0x10000000
	p := ringParams{cqEntries: entries, flags: cqSize | singleIssuer | deferTaskRun}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(entries), uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		b.Skipf("io_uring is not available here: %v", errno)
	}
	b.Cleanup(Socket(fd).Close)
	mapped := func(offset int64, size uint32) unsafe.Pointer {
		memory, err := unix.Mmap(int(fd), offset, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
		testenv.Check(b, err)
		b.Cleanup(func() { _ = unix.Munmap(memory) })
		return unsafe.Pointer(&memory[0])
	}
	rings := mapped(0, p.sq.array+4*entries)
	order := unsafe.Slice((*uint32)(unsafe.Add(rings, p.sq.array)), entries)
	for i := range entries {
		order[i] = i
	}
	return ring{
		fd: fd, sqTail: (*uint32)(unsafe.Add(rings, p.sq.tail)), cqHead: (*uint32)(unsafe.Add(rings, p.cq.head)),
		submissions: unsafe.Slice((*submission)(mapped(sqesOffset, 64*entries)), entries),
		completions: unsafe.Slice((*completion)(unsafe.Add(rings, p.cq.cqes)), entries),
	}
}

func (r ring) run(b *testing.B, op uint8, sockets []Socket, buf []byte) {
	const getEvents = 1
	for i, s := range sockets {
		r.submissions[i] = submission{op: op, fd: int32(s), addr: uint64(uintptr(unsafe.Pointer(&buf[0]))), len: uint32(len(buf)), flags: unix.MSG_DONTWAIT}
	}
	n := uintptr(len(sockets))
	atomic.AddUint32(r.sqTail, uint32(n))
	if _, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, r.fd, n, n, getEvents, 0, 0); errno != 0 {
		b.Fatal(errno)
	}
	for _, c := range r.completions {
		if int(c.result) != len(buf) {
			b.Fatalf("the result is %d", c.result)
		}
	}
	atomic.AddUint32(r.cqHead, uint32(n))
}
