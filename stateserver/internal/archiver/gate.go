package archiver

import (
	"cmp"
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
	masters map[string]opening   // by their slots
	unknown map[string]time.Time // by incarnation, when each opens that has appeared since they were last listed
}

type opening struct {
	incarnation string
	at          time.Time
}

func newGate() gate {
	return gate{asked: make(chan struct{}, 1), masters: map[string]opening{}, unknown: map[string]time.Time{}}
}

// expect has each master open within gateTimeout of when it was first seen.
func (g *gate) expect(masters []redisx.Master, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range masters {
		if before, known := g.masters[m.Slot]; !known || before.incarnation != m.Incarnation {
			g.masters[m.Slot] = opening{m.Incarnation, cmp.Or(g.unknown[m.Incarnation], now.Add(gateTimeout))}
		}
	}
	clear(g.unknown)
}

// open lets a master be used at once.
func (g *gate) open(m redisx.Master) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.masters[m.Slot] = opening{incarnation: m.Incarnation}
}

// look reports whether a master has been listed, and whether it may be used. One that appears during a long repair of another is not
// listed until that has ended, so its time runs from the first look.
func (g *gate) look(incarnation string, now time.Time) (known, open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, o := range g.masters {
		if o.incarnation == incarnation {
			return true, !now.Before(o.at)
		}
	}
	if len(g.masters) == 0 { // This StateServer has yet to check in.
		return false, false
	}
	g.unknown[incarnation] = cmp.Or(g.unknown[incarnation], now.Add(gateTimeout))
	return false, !now.Before(g.unknown[incarnation])
}

// Gate is a [redisx.Gate]. It holds up a master that may have gone back in time until it has been repaired, so that it gives no right
// back. If the archive is down, chat goes on from the master as it is.
func (a *Archiver) Gate(ctx context.Context, incarnation string) error {
	for {
		known, open := a.gate.look(incarnation, time.Now())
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
