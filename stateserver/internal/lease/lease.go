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

	cache    sync.Map // addresses, by gateway
	mu       sync.Mutex
	lastSeen map[string]seenAddress // by gateway
}

type seenAddress struct {
	address string
	at      time.Time
}

// New returns the leases in db.
func New(db *redisx.DB) *Store {
	lua := db.Lua().With("lease", files, nil)
	return &Store{
		db: db, lastSeen: map[string]seenAddress{},
		renew: lua.Script("renew", "even_if_full"),
		read:  lua.Script("read", ""),
	}
}

// Renew records that a gateway is alive and takes pushes at address; an empty address removes the lease. It returns the
// serial held before, or 0.
func (s *Store) Renew(ctx context.Context, gateway string, serial uint64, address string) (uint64, error) {
	s.remember(gateway, address) // This comes first, as the call may hang on the very shard that PushAddress cannot read.
	r, err := s.renew.Run(ctx, s.db.Keys("gateway:"+gateway, "lease"), serial, address, state.LeaseTTL.Milliseconds())
	if address == "" {
		s.cache.Delete(gateway)
	}
	return r.Uint(0), err
}

// PushAddress returns where a gateway takes pushes, or "" if it has no lease. That last answer is never cached, since
// the gateway may be just starting.
//
// If the lease cannot be read, it returns the address last seen. Otherwise an outage of the shard with the lease would
// stop that gateway's pushes from all shards.
func (s *Store) PushAddress(ctx context.Context, gateway string) (string, error) {
	if cached, ok := s.cache.Load(gateway); ok {
		address, _ := cached.(string)
		return address, nil
	}
	r, err := s.read.Run(ctx, s.db.Keys("gateway:"+gateway, "lease"))
	address := r.Str(0)
	if err == nil {
		s.remember(gateway, address)
	} else if address = s.recall(gateway); address == "" {
		return "", err
	}
	if address != "" {
		if _, raced := s.cache.LoadOrStore(gateway, address); !raced {
			time.AfterFunc(cacheTTL, func() { s.cache.Delete(gateway) })
		}
	}
	return address, nil
}

// remember notes a gateway's address, or forgets the gateway if that is empty.
func (s *Store) remember(gateway, address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if address == "" {
		delete(s.lastSeen, gateway)
		return
	}
	if _, known := s.lastSeen[gateway]; !known { // The map is about to grow, so drop the gateways that are long gone.
		maps.DeleteFunc(s.lastSeen, func(_ string, a seenAddress) bool { return time.Since(a.at) > fallbackTTL })
	}
	s.lastSeen[gateway] = seenAddress{address, time.Now()}
}

func (s *Store) recall(gateway string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastSeen[gateway].address
}
