// Package lease keeps a gateway's lease in the store, without which its sessions and routes do not count.
// It also decides when all of those must be renewed, since a renewed lease shows that this can succeed.
// A Lease is safe for concurrent use.
package lease

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/link"
)

const (
	// ReleaseLimit is how long an exiting gateway tries to give its lease back.
	ReleaseLimit = 500 * time.Millisecond
	// minInterval is the least time between two renewals of the lease, and so between two calls of renewAll.
	minInterval = 250 * time.Millisecond
)

// Lease is one gateway's lease.
type Lease struct {
	held       chan struct{}
	wake       chan struct{}
	lostPushes atomic.Bool
}

// New returns a lease that is not held until Keep runs.
func New() *Lease { return &Lease{held: make(chan struct{}), wake: make(chan struct{}, 1)} }

// Held returns a channel that is closed once the store has first granted the lease.
func (l *Lease) Held() <-chan struct{} { return l.held }

// PushesLost reports that a StateServer may have lost pushes for this gateway.
func (l *Lease) PushesLost() {
	l.lostPushes.Store(true)
	clock.Wake(l.wake)
}

// Keep renews the lease until ctx ends. It calls renewAll when the store answers after pushes or the lease were lost.
func (l *Lease) Keep(ctx context.Context, pool *link.Pool, renewAll func()) {
	var acknowledged uint64
	for serial := uint64(1); ctx.Err() == nil; serial++ {
		wait := time.Duration(0)
		if response := call(ctx, pool, &state.LeaseRequest{Serial: serial}); response != nil {
			// Without a lease we got no pushes, and with an older one the store has lost recent writes.
			forgotten := response.GetPreviousSerial() < max(acknowledged, 1)
			if l.lostPushes.Swap(false) || forgotten {
				renewAll()
			}
			if acknowledged == 0 {
				close(l.held)
			}
			acknowledged, wait = serial, state.LeaseInterval-minInterval
		}
		clock.Sleep(ctx, minInterval, nil)
		clock.Sleep(ctx, wait, l.wake)
	}
}

// Release makes the gateway's sessions and routes stop counting now, and not only when its lease runs out.
func Release(ctx context.Context, pool *link.Pool) {
	if pool.Servers() > 0 {
		ctx, cancel := context.WithTimeout(ctx, ReleaseLimit)
		defer cancel()
		call(ctx, pool, &state.LeaseRequest{Surrender: true})
	}
}

func call(ctx context.Context, pool *link.Pool, request *state.LeaseRequest) *state.LeaseResponse {
	return pool.Do(ctx, &state.Call{Request: &state.Call_Lease{Lease: request}}).GetLease()
}
