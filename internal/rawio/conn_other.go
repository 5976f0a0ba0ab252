//go:build !linux

package rawio

import "net"

// Wrap returns the connection as it is.
func Wrap(plain net.Conn) net.Conn { return plain }
