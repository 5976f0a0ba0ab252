//go:build !linux

package load

import (
	"net"
	"time"
)

// lastArrival is the time of the read, where the kernel does not tell.
func lastArrival(net.Conn) time.Time { return time.Now() }
