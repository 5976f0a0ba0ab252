// Package lease stores which gateways are alive, and where they take pushes.
//
// A gateway counts as alive for state.LeaseTTL after it has last renewed its lease. A Store is safe for concurrent use.
package lease

import (
	"context"
	"embed"
	"maps"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

//go:embed lua
var files embed.FS

const (
	cacheTTL    = time.Second // of an address that was read; a dead gateway counts as alive for that much longer
	fallbackTTL = time.Hour   // the least time for which an address is kept, in case its lease cannot be read
)

// Store holds the leases.
type Store struct {
	db          *redisx.DB
	renew, read *redisx.Script

	mu        sync.Mutex
	addresses map[string]knownAddress // by gateway
}

type knownAddress struct {
	address           string
	seen, cachedUntil time.Time
}

// New returns the leases in db.
func New(db *redisx.DB) *Store {
	lua := db.Lua().With(files, nil)
	return &Store{
		db: db, addresses: map[string]knownAddress{},
		renew: lua.Script("renew", "even_if_full"),
		read:  lua.Script("read", ""),
	}
}

// Renew records that a gateway is alive and takes pushes at address; an empty address removes the lease. It returns the
// serial held before, or 0.
func (s *Store) Renew(ctx context.Context, gateway string, serial uint64, address string) (uint64, error) {
	r, err := s.renew.Run(ctx, s.db.Keys("gateway:"+gateway, "lease"), serial, address, state.LeaseTTL.Milliseconds())
	s.remember(gateway, address, 0)
	return r.Uint(0), err
}

// PushAddress returns where a gateway takes pushes, or "" if it has no lease. That last answer is never cached, since
// the gateway may be just starting.
//
// If the lease cannot be read, it returns the address last seen. Otherwise an outage of the shard with the lease would
// stop that gateway's pushes from all shards.
func (s *Store) PushAddress(ctx context.Context, gateway string) (string, error) {
	s.mu.Lock()
	known := s.addresses[gateway]
	s.mu.Unlock()
	if time.Now().Before(known.cachedUntil) {
		return known.address, nil
	}
	if r, err := s.read.Run(ctx, s.db.Keys("gateway:"+gateway, "lease")); err == nil {
		known.address = r.Str(0)
	} else if known.address == "" {
		return "", err
	}
	s.remember(gateway, known.address, cacheTTL)
	return known.address, nil
}

// remember notes a gateway's address, or forgets the gateway if that is empty.
func (s *Store) remember(gateway, address string, cacheFor time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if address == "" {
		delete(s.addresses, gateway)
		return
	}
	if _, known := s.addresses[gateway]; !known { // The map is about to grow, so drop the gateways that are long gone.
		maps.DeleteFunc(s.addresses, func(_ string, k knownAddress) bool { return time.Since(k.seen) > fallbackTTL })
	}
	s.addresses[gateway] = knownAddress{address, time.Now(), time.Now().Add(cacheFor)}
}
