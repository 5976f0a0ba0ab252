// Package lease stores which gateways are alive and where they take pushes, and which StateServers there are.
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
	cacheTTL    = time.Second // of a lease that was read; a dead gateway counts as alive for that much longer
	fallbackTTL = time.Hour   // the least time for which a lease is kept, in case it cannot be read again
)

// Lease is a gateway's lease. The zero value is that of a gateway that has none.
type Lease struct {
	Address    string // where the gateway takes pushes
	VoidBefore int64  // as in [state.LeaseRequest]
}

// Covers reports whether a session of the gateway counts. leasedAt is when it was written, in Unix ms, if that was in
// lease mode, and otherwise 0.
func (l Lease) Covers(leasedAt int64) bool {
	return l.Address != "" && (leasedAt == 0 || leasedAt >= l.VoidBefore)
}

// Store holds the leases.
type Store struct {
	db                   *redisx.DB
	renew, read, checkIn *redisx.Script

	cache    sync.Map // leases, by gateway
	mu       sync.Mutex
	lastSeen map[string]seenLease // by gateway
}

type seenLease struct {
	Lease
	at time.Time
}

// New returns the leases in db.
func New(db *redisx.DB) *Store {
	lua := db.Lua().With("lease", files, redisx.Settings{"RENEW_TTL": state.RenewTTL})
	return &Store{
		db: db, lastSeen: map[string]seenLease{},
		renew:   lua.Script("renew", "even_if_full"),
		read:    lua.Script("read", ""),
		checkIn: lua.Script("check_in", "int even_if_full"),
	}
}

// Renew records that a gateway is alive; a lease without an address removes the record. It returns the serial held
// before, or 0.
func (s *Store) Renew(ctx context.Context, gateway string, serial uint64, lease Lease) (uint64, error) {
	s.remember(gateway, lease) // This comes first, as the call may hang on the very shard that Read cannot reach.
	r, err := s.renew.Run(ctx, s.db.Keys("gateway:"+gateway, "lease"), serial, lease.Address, state.LeaseTTL.Milliseconds(), lease.VoidBefore)
	if lease.Address == "" {
		s.cache.Delete(gateway)
	}
	return r.Uint(0), err
}

// PushAddress returns where a gateway takes pushes, or "" if it has no lease.
func (s *Store) PushAddress(ctx context.Context, gateway string) (string, error) {
	lease, err := s.Read(ctx, gateway)
	return lease.Address, err
}

// Read returns a gateway's lease. That it has none is never cached, since the gateway may be just starting.
//
// If the lease cannot be read, it returns the one last seen. Otherwise an outage of the shard with the lease would stop
// that gateway's pushes from all shards.
func (s *Store) Read(ctx context.Context, gateway string) (Lease, error) {
	if cached, ok := s.cache.Load(gateway); ok {
		lease, _ := cached.(Lease)
		return lease, nil
	}
	r, err := s.read.Run(ctx, s.db.Keys("gateway:"+gateway, "lease"))
	lease := Lease{Address: r.Str(0), VoidBefore: r.Int(1)}
	if err == nil {
		s.remember(gateway, lease)
	} else if lease = s.recall(gateway); lease.Address == "" {
		return Lease{}, err
	}
	if lease.Address != "" {
		if _, raced := s.cache.LoadOrStore(gateway, lease); !raced {
			time.AfterFunc(cacheTTL, func() { s.cache.Delete(gateway) })
		}
	}
	return lease, nil
}

// remember notes a gateway's lease, or forgets the gateway if it has none.
func (s *Store) remember(gateway string, lease Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if lease.Address == "" {
		delete(s.lastSeen, gateway)
		return
	}
	if _, known := s.lastSeen[gateway]; !known { // The map is about to grow, so drop the gateways that are long gone.
		maps.DeleteFunc(s.lastSeen, func(_ string, seen seenLease) bool { return time.Since(seen.at) > fallbackTTL })
	}
	s.lastSeen[gateway] = seenLease{lease, time.Now()}
}

func (s *Store) recall(gateway string) Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastSeen[gateway].Lease
}
