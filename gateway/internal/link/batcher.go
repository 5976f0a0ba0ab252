package link

import (
	"sync"
	"time"
)

// Batcher gathers the calls of a gateway's loops. A batch costs every process far more than a call within it does, so
// while calls overlap they leave together, on a tick. A call that overlaps no other leaves at once.
//
// It has no timer: it tells each loop when to take its next turn, and the last to do so sends the batch. It is safe for
// concurrent use by up to 64 loops.
type Batcher struct {
	// Interval is the time between ticks. With 0, calls leave with the turn that made them.
	Interval time.Duration
	// Submit sends a batch, and Busy reports whether earlier calls are still unanswered.
	Submit func(...*Call)
	Busy   func() bool

	mu     sync.Mutex
	held   []*Call
	sentAt time.Time
	tick   time.Time // the next; zero while calls do not overlap
	// These have a bit for each loop: those that will take a turn at the next tick, and those that have yet to take it for
	// the last.
	next, late uint64
}

// EndTurn takes the calls of a loop's turn, which began at now. active says that the loop expects to have more soon. If it
// returns a time, the loop must take a turn then, and need not look at its sockets before.
func (b *Batcher) EndTurn(loop int, now time.Time, calls []*Call, active bool) (tick time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held = append(b.held, calls...)
	if b.tick.IsZero() {
		if len(calls) == 0 {
			return time.Time{}
		}
		if b.Interval == 0 || now.Sub(b.sentAt) >= b.Interval || len(calls) == 1 && !b.Busy() {
			b.send(now)
			return time.Time{}
		}
		b.tick = b.sentAt.Add(b.Interval)
	}

	bit, gathering := uint64(1)<<loop, b.late != 0
	if !now.Before(b.tick) {
		if b.late, b.next, b.tick = b.next, 0, now.Add(b.Interval); gathering {
			b.late = 0 // A loop is so busy that it has missed a whole tick, and the others wait no longer.
		}
		gathering = true
	}
	if b.late &^= bit; gathering && b.late == 0 {
		if len(b.held) <= 1 && !b.Busy() {
			b.tick, b.next = time.Time{}, 0
		}
		b.send(now)
	}
	if b.tick.IsZero() || !active && len(b.held) == 0 {
		b.next &^= bit
		return time.Time{}
	}
	b.next |= bit
	return b.tick
}

func (b *Batcher) send(now time.Time) {
	if len(b.held) > 0 {
		b.Submit(b.held...)
		clear(b.held)
		b.held, b.sentAt = b.held[:0], now
	}
}
