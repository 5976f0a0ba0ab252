package rig

import (
	"crypto/tls"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lastArrival asks the kernel when data last came in. The time of the read would not do: after a pause of this process,
// closes that the server had paced evenly would all seem to have come at once.
func lastArrival(conn net.Conn) time.Time {
	at := time.Now()
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return at
	}
	_ = raw.Control(func(fd uintptr) { // fails only once the socket is closed
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			at = time.Now().Add(-time.Duration(info.Last_data_recv) * time.Millisecond)
		}
	})
	return at
}
