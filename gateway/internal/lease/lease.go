// Package lease keeps a gateway's lease in the store, without which its sessions and routes do not count.
// It also decides how often those are renewed: all at once after a loss, rarely in lease mode, and otherwise every 30 s.
//
// In lease mode the gateway is linked to every StateServer, and each vouches that nothing has been lost. Renewals would
// then find nothing, so the lease stands for them. A Lease is safe for concurrent use.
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
	held   chan struct{}
	wake   chan struct{}
	inMode atomic.Bool

	// These say what has happened since Keep last looked.
	lostPushes, doubted, olderServer atomic.Bool
}

// New returns a lease that is not held until Keep runs.
func New() *Lease { return &Lease{held: make(chan struct{}), wake: make(chan struct{}, 1)} }

// Held returns a channel that is closed once the store has first granted the lease.
func (l *Lease) Held() <-chan struct{} { return l.held }

// InLeaseMode reports whether the gateway is in lease mode.
func (l *Lease) InLeaseMode() bool { return l.inMode.Load() }

// PushesLost reports that a StateServer may have lost pushes for this gateway.
func (l *Lease) PushesLost() {
	l.doubted.Store(true)
	l.lostPushes.Store(true)
	clock.Wake(l.wake)
}

// Doubt reports a reason to leave lease mode. olderServer says that it is a StateServer without that mode.
func (l *Lease) Doubt(olderServer bool) {
	if olderServer {
		l.olderServer.Store(true)
	}
	if l.doubted.Store(true); l.InLeaseMode() {
		clock.Wake(l.wake)
	}
}

// Keep renews the lease until ctx ends. It calls setMode when lease mode begins or ends, and renewAll when the store
// answers after pushes or the lease were lost.
func (l *Lease) Keep(ctx context.Context, pool *link.Pool, setMode func(on bool), renewAll func()) {
	var m mode
	update := func(doubt bool) {
		if m.update(time.Now(), l.doubted.Swap(false) || doubt) {
			l.inMode.Store(m.on)
			setMode(m.on)
		}
	}
	var acknowledged uint64
	for serial := uint64(1); ctx.Err() == nil; serial++ {
		if m.on {
			update(false) // The call may take long.
		}
		wait := time.Duration(0)
		request := &state.LeaseRequest{Serial: serial, VoidBefore: m.voidBefore, OlderServer: l.olderServer.Swap(false)}
		if response := call(ctx, pool, request); response != nil {
			// Without a lease we got no pushes, and with an older one the store has lost recent writes.
			first, forgotten := acknowledged == 0, response.GetPreviousSerial() < acknowledged
			if first {
				l.doubted.Store(false) // Nothing has been written in lease mode yet, and a lasting cause is reported again.
			}
			servers := response.GetServerIds()
			update(forgotten || len(servers) == 0 || !pool.LinkedTo(servers))
			if l.lostPushes.Swap(false) || first || forgotten {
				renewAll()
			}
			if first {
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
