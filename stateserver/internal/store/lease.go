package store

import (
	"context"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
)

// leaseCacheTTL adds to the time for which a dead gateway counts as alive.
const leaseCacheTTL = time.Second

// Lease records that a gateway is alive and takes pushes at address; an empty
// address removes the lease. It returns the serial held before, or 0.
func (s *Store) Lease(ctx context.Context, gateway string, serial uint64, address string) (uint64, error) {
	r, err := s.run(ctx, s.scripts.leaseRenew, s.leaseKeys(gateway), serial, address, state.LeaseTTL.Milliseconds())
	if address == "" {
		s.leases.Delete(gateway)
	}
	return r.seq(0), err
}

// PushAddress returns where a gateway takes pushes, or "" if it has no lease.
// That answer is never cached, since the gateway may be just starting.
func (s *Store) PushAddress(ctx context.Context, gateway string) (string, error) {
	if cached, ok := s.leases.Load(gateway); ok {
		address, _ := cached.(string)
		return address, nil
	}
	r, err := s.run(ctx, s.scripts.leaseRead, s.leaseKeys(gateway))
	address := r.str(0)
	if address != "" {
		if _, raced := s.leases.LoadOrStore(gateway, address); !raced {
			time.AfterFunc(leaseCacheTTL, func() { s.leases.Delete(gateway) })
		}
	}
	return address, err
}

func (s *Store) leaseKeys(gateway string) []string {
	return s.slot("gateway:" + gateway).keys(keyLease)
}
