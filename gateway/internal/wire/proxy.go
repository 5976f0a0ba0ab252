package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"strings"
)

const (
	proxyV1     = "PROXY "
	proxyV2     = "\r\n\r\n\x00\r\nQUIT\n"
	maxV1Bytes  = 107
	v2Preamble  = len(proxyV2) + 4
	maxV2Bytes  = 4 << 10 // The format allows more, but load balancers send a few hundred.
	v2Local     = 0x20
	v2Proxy     = 0x21
	v2TCPOverV4 = 0x11
	v2TCPOverV6 = 0x21
)

// ErrNoProxyHeader means that a connection begins with something else.
var ErrNoProxyHeader = errors.New("a PROXY protocol header is required from this address")

var errBadProxyHeader = errors.New("the PROXY protocol header is malformed")

// HasProxyHeader reports whether buf has enough of a PROXY header to tell it from an HTTP request.
func HasProxyHeader(buf []byte) bool {
	return bytes.HasPrefix(buf, []byte(proxyV1)) || bytes.HasPrefix(buf, []byte(proxyV2[:len("\r\n\r\n")+1]))
}

// ProxyHeader reads the header of HAProxy's PROXY protocol, version 1 or 2, at the start of buf. It returns the
// header's length, or 0 while it is incomplete. The source is invalid where the proxy names none, as in its own health
// checks.
func ProxyHeader(buf []byte) (source netip.Addr, n int, err error) {
	switch {
	case bytes.HasPrefix(buf, []byte(proxyV1)):
		return proxyHeaderV1(buf[:min(len(buf), maxV1Bytes)])
	case bytes.HasPrefix(buf, []byte(proxyV2)):
		return proxyHeaderV2(buf)
	case bytes.HasPrefix([]byte(proxyV1), buf), bytes.HasPrefix([]byte(proxyV2), buf):
		return source, 0, nil
	default:
		return source, 0, ErrNoProxyHeader
	}
}

// proxyHeaderV1 reads "PROXY TCP4 source destination port port\r\n".
func proxyHeaderV1(buf []byte) (source netip.Addr, n int, err error) {
	line, _, found := bytes.Cut(buf, []byte("\r\n"))
	if !found && len(buf) < maxV1Bytes {
		return source, 0, nil
	}
	fields := strings.Split(string(line), " ")
	if found && fields[1] == "UNKNOWN" {
		return source, len(line) + 2, nil
	}
	if found && len(fields) == 6 {
		source, err = netip.ParseAddr(fields[2])
		if err == nil && source.Zone() == "" && (fields[1] == "TCP4" && source.Is4() || fields[1] == "TCP6" && source.Is6()) {
			return source.Unmap(), len(line) + 2, nil
		}
	}
	return netip.Addr{}, 0, errBadProxyHeader
}

// proxyHeaderV2 reads the signature, a command, a family, a length and the addresses.
func proxyHeaderV2(buf []byte) (source netip.Addr, n int, err error) {
	if len(buf) < v2Preamble {
		return source, 0, nil
	}
	command, family := buf[len(proxyV2)], buf[len(proxyV2)+1]
	n = v2Preamble + int(binary.BigEndian.Uint16(buf[v2Preamble-2:]))
	if command != v2Local && command != v2Proxy || n > maxV2Bytes {
		return source, 0, errBadProxyHeader
	}
	if len(buf) < n {
		return source, 0, nil
	}

	var size int
	switch {
	case command == v2Proxy && family == v2TCPOverV4:
		size = 4
	case command == v2Proxy && family == v2TCPOverV6:
		size = 16
	default:
		return source, n, nil
	}
	addresses := buf[v2Preamble:n]
	if len(addresses) < 2*size+4 {
		return source, 0, errBadProxyHeader
	}
	source, _ = netip.AddrFromSlice(addresses[:size])
	return source.Unmap(), n, nil
}
