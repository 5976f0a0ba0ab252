package edge

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Proxies is the addresses that are believed when they name a client's.
type Proxies []netip.Prefix

// ParseProxies reads ranges such as 10.0.0.0/8, and single addresses.
func ParseProxies(entries []string) (Proxies, error) {
	var proxies Proxies
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(entry))
		if addr, ok := parseAddr(entry); ok {
			prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
		}
		if err != nil {
			return nil, fmt.Errorf("trusted proxy %q must be an IP address or a range such as 10.0.0.0/8", entry)
		}
		proxies = append(proxies, prefix)
	}
	return proxies, nil
}

// Trust reports whether addr is a proxy's.
func (p Proxies) Trust(addr netip.Addr) bool {
	return slices.ContainsFunc(p, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// Client follows X-Forwarded-For back from peer for as long as it passes through trusted proxies. What lies further
// left is the client's own claim.
func (p Proxies) Client(peer netip.Addr, forwardedFor string) netip.Addr {
	for forwardedFor != "" && p.Trust(peer) {
		i := strings.LastIndexByte(forwardedFor, ',')
		addr, ok := parseAddr(forwardedFor[i+1:])
		if !ok {
			break
		}
		peer, forwardedFor = addr, forwardedFor[:max(i, 0)]
	}
	return peer
}

// parseAddr also takes the port and brackets that some proxies add.
func parseAddr(text string) (netip.Addr, bool) {
	text = strings.TrimSpace(text)
	addr, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if withPort, portErr := netip.ParseAddrPort(text); portErr == nil {
		addr, err = withPort.Addr(), nil
	}
	return addr.Unmap().WithZone(""), err == nil
}
