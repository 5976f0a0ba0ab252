//go:build !linux

package rig

import (
	"net"
	"time"
)

// lastArrival is the time of the read, where the kernel does not tell.
func lastArrival(net.Conn) time.Time { return time.Now() }
