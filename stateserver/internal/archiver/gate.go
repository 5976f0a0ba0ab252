package archiver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

const (
	// gateTimeout is how long a repair may keep a master from being used. It goes on afterwards.
	gateTimeout = 20 * time.Second
	// gatePoll is how often a connection at the gate looks whether it may pass.
	gatePoll = 10 * time.Millisecond
)

// gate says from when each master of Redis may be used.
type gate struct {
	asked chan struct{} // a connection is waiting for a master that is not known

	mu      sync.Mutex
	masters map[string]opening // by their slots
}

type opening struct {
	incarnation string
	at          time.Time
}

func newGate() gate { return gate{asked: make(chan struct{}, 1), masters: map[string]opening{}} }

// openBy lets a master be used from a time at the latest.
func (g *gate) openBy(m redisx.Master, at time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if before, known := g.masters[m.Slot]; !known || before.incarnation != m.Incarnation || at.Before(before.at) {
		g.masters[m.Slot] = opening{m.Incarnation, at}
	}
}

func (g *gate) look(incarnation string) (known, open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, o := range g.masters {
		if o.incarnation == incarnation {
			return true, !time.Now().Before(o.at)
		}
	}
	return false, false
}

// Gate is a [redisx.Gate]. It holds up a master that may have gone back in time until it has been repaired, so that it gives no right
// back. If the archive is down, chat goes on from the master as it is.
func (a *Archiver) Gate(ctx context.Context, incarnation string) error {
	for {
		known, open := a.gate.look(incarnation)
		if open {
			return nil
		} else if !known {
			select {
			case a.gate.asked <- struct{}{}:
			default:
			}
		}
		select {
		case <-time.After(gatePoll):
		case <-ctx.Done():
			return fmt.Errorf("it is being compared with the archive: %w", ctx.Err())
		}
	}
}
