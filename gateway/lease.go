package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
)

const (
	// leasePause is the least time between two renewals, and so between two rechecks.
	leasePause = 250 * time.Millisecond
	// surrenderLimit is how long an exiting gateway tries to give its lease back.
	surrenderLimit = 500 * time.Millisecond
)

// lease keeps the gateway known to the store. It also decides when everything
// must be renewed at once, since a renewed lease shows that this can succeed.
type lease struct {
	g       *Gateway
	held    chan struct{} // closed after the first success
	hurry   chan struct{}
	suspect atomic.Bool
}

func newLease(g *Gateway) *lease {
	return &lease{g: g, held: make(chan struct{}), hurry: make(chan struct{}, 1)}
}

// linkFailed is called when a StateServer may have lost pushes for us. All
// sessions and routes are then renewed, as soon as the store answers.
func (l *lease) linkFailed() {
	l.g.metrics.linkErrors.Inc()
	l.suspect.Store(true)
	nudge(l.hurry)
}

func (l *lease) keep(ctx context.Context) {
	var acknowledged uint64
	for serial := uint64(1); ctx.Err() == nil; serial++ {
		wait := time.Duration(0)
		if response := l.renew(ctx, &state.LeaseRequest{Serial: serial}); response != nil {
			// Without a lease we got no pushes, and with an older one the store has gone back in time.
			forgotten := response.GetPreviousSerial() < max(acknowledged, 1)
			if l.suspect.Swap(false) || forgotten {
				l.g.broadcast((*loop).renewAll)
			}
			if acknowledged == 0 {
				close(l.held)
			}
			acknowledged, wait = serial, state.LeaseInterval-leasePause
		}
		pause(ctx, leasePause, nil)
		pause(ctx, wait, l.hurry)
	}
}

// surrender makes our sessions and routes stop counting now, not when the lease runs out.
func (l *lease) surrender(ctx context.Context) {
	if l.g.pool.Servers() > 0 {
		ctx, cancel := context.WithTimeout(ctx, surrenderLimit)
		defer cancel()
		l.renew(ctx, &state.LeaseRequest{Surrender: true})
	}
}

func (l *lease) renew(ctx context.Context, request *state.LeaseRequest) *state.LeaseResponse {
	return l.g.pool.Do(ctx, &state.Call{Request: &state.Call_Lease{Lease: request}}).GetLease()
}

// nudge wakes whoever waits on a channel with room for one, now or next time.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// pause waits for d, the end of ctx or a nudge.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-wake:
	}
}
