package store

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
)

// leaseCacheTTL adds to the time for which a dead gateway counts as alive.
const leaseCacheTTL = time.Second

// Lease records that a gateway is alive and takes pushes at address; an empty
// address removes the lease. It returns the serial held before, or 0.
func (s *Store) Lease(ctx context.Context, gateway string, serial uint64, address string) (uint64, error) {
	s.lastSeen.note(gateway, address)
	r, err := s.run(ctx, s.scripts.leaseRenew, s.leaseKeys(gateway), serial, address, state.LeaseTTL.Milliseconds())
	if address == "" {
		s.leases.Delete(gateway)
	}
	return r.seq(0), err
}

// PushAddress returns where a gateway takes pushes, or "" if it has no lease.
// That answer is never cached, since the gateway may be just starting.
//
// While the lease cannot be read, the address last seen stands in. Otherwise
// the shard with the lease would take down that gateway's pushes from all shards.
func (s *Store) PushAddress(ctx context.Context, gateway string) (string, error) {
	if cached, ok := s.leases.Load(gateway); ok {
		address, _ := cached.(string)
		return address, nil
	}
	r, err := s.run(ctx, s.scripts.leaseRead, s.leaseKeys(gateway))
	address := r.str(0)
	if err == nil {
		s.lastSeen.note(gateway, address)
	} else if address = s.lastSeen.find(gateway); address == "" {
		return "", err
	}
	if address != "" {
		if _, raced := s.leases.LoadOrStore(gateway, address); !raced {
			time.AfterFunc(leaseCacheTTL, func() { s.leases.Delete(gateway) })
		}
	}
	return address, nil
}

func (s *Store) leaseKeys(gateway string) []string {
	return s.slot("gateway:" + gateway).keys(keyLease)
}

// addressBookTTL is for how long an address is kept at least.
const addressBookTTL = time.Hour

// addressBook remembers where gateways took pushes. Its zero value is empty.
type addressBook struct {
	mu      sync.Mutex
	entries map[string]sighting
}

type sighting struct {
	address string
	at      time.Time
}

// note forgets the gateway if address is empty.
func (b *addressBook) note(gateway, address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if address == "" {
		delete(b.entries, gateway)
		return
	}
	if b.entries == nil {
		b.entries = map[string]sighting{}
	}
	if _, known := b.entries[gateway]; !known {
		maps.DeleteFunc(b.entries, func(_ string, s sighting) bool { return time.Since(s.at) > addressBookTTL })
	}
	b.entries[gateway] = sighting{address, time.Now()}
}

func (b *addressBook) find(gateway string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[gateway].address
}
