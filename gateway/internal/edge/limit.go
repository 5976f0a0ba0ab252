package edge

import (
	"errors"
	"net/netip"
	"sync"
)

// Limit counts connections, in all and by address.
type Limit struct {
	Max           int
	MaxPerAddress int // 0: any

	mu        sync.Mutex
	total     int
	byAddress map[netip.Addr]int
}

// acquire counts a connection from addr, if the limits allow it.
func (l *Limit) acquire(addr netip.Addr) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.MaxPerAddress > 0 && l.byAddress[network(addr)] >= l.MaxPerAddress {
		return errors.New("too many connections from this address")
	}
	if l.total >= l.Max {
		return errors.New("the gateway is full")
	}
	l.count(addr, 1)
	return nil
}

// add changes the count of connections from addr, whatever the limits.
func (l *Limit) add(addr netip.Addr, change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(addr, change)
}

func (l *Limit) count(addr netip.Addr, change int) {
	l.total += change
	if l.MaxPerAddress == 0 {
		return
	}
	if l.byAddress == nil {
		l.byAddress = map[netip.Addr]int{}
	}
	addr = network(addr)
	if l.byAddress[addr] += change; l.byAddress[addr] == 0 {
		delete(l.byAddress, addr)
	}
}

// network treats an IPv6 /64 as one address, since one household has all of it.
func network(addr netip.Addr) netip.Addr {
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return addr
}
