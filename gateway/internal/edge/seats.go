package edge

import (
	"errors"
	"net/netip"
	"sync"
)

// Why there is no seat.
var (
	ErrFull        = errors.New("the gateway is full")
	ErrAddressFull = errors.New("too many connections from this address")
)

// Seats counts connections against their caps.
type Seats struct {
	Max           int
	MaxPerAddress int // 0: any

	mu        sync.Mutex
	taken     int
	byAddress map[netip.Addr]int
}

// Take gives a seat to a connection from addr, if the caps allow.
func (s *Seats) Take(addr netip.Addr) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.MaxPerAddress > 0 && s.byAddress[subscriber(addr)] >= s.MaxPerAddress {
		return ErrAddressFull
	}
	if s.taken >= s.Max {
		return ErrFull
	}
	s.count(addr, 1)
	return nil
}

// Add seats a connection whatever the caps.
func (s *Seats) Add(addr netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(addr, 1)
}

// Leave gives a seat back.
func (s *Seats) Leave(addr netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(addr, -1)
}

func (s *Seats) count(addr netip.Addr, change int) {
	s.taken += change
	if s.MaxPerAddress == 0 {
		return
	}
	if s.byAddress == nil {
		s.byAddress = map[netip.Addr]int{}
	}
	addr = subscriber(addr)
	if s.byAddress[addr] += change; s.byAddress[addr] == 0 {
		delete(s.byAddress, addr)
	}
}

// subscriber treats an IPv6 /64 as one address, since one household has all of it.
func subscriber(addr netip.Addr) netip.Addr {
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return addr
}
