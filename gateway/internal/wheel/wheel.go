// Package wheel is a timing wheel: any number of timers, each set and stopped in constant time and without allocating.
// It has no clock and no lock; its owner advances it.
package wheel

import "time"

// Timer belongs inside the value that it times, and must not be copied once set.
type Timer[T any] struct {
	Owner T

	tick int64
	next *Timer[T]
	link **Timer[T] // what points at this timer; nil unless it is set
}

// Stop unsets the timer, if it is set.
func (t *Timer[T]) Stop() {
	if t.link == nil {
		return
	}
	*t.link = t.next
	if t.next != nil {
		t.next.link = t.link
	}
	t.next, t.link = nil, nil
}

func (t *Timer[T]) insert(head **Timer[T]) {
	t.next, t.link = *head, head
	if t.next != nil {
		t.next.link = &t.next
	}
	*head = t
}

// Wheel fires timers never early, and at most one step late. Times count from any origin that the owner likes.
type Wheel[T any] struct {
	step    time.Duration
	slots   []*Timer[T]
	tick    int64     // the last one fired
	pending *Timer[T] // what is left of the slot being fired
}

// New returns a wheel at time 0. A timer that is more than slots steps away costs one look for each revolution.
func New[T any](step time.Duration, slots int) *Wheel[T] {
	return &Wheel[T]{step: step, slots: make([]*Timer[T], slots)}
}

// Set makes t fire at the given time, or at the next step if that has passed.
func (w *Wheel[T]) Set(t *Timer[T], at time.Duration) {
	tick := max(int64((at-1)/w.step)+1, w.tick+1)
	if t.link != nil && t.tick == tick {
		return
	}
	t.Stop()
	t.tick = tick
	t.insert(w.slot(tick))
}

// NextStep returns the time at which Advance next has work.
func (w *Wheel[T]) NextStep() time.Duration { return time.Duration(w.tick+1) * w.step }

// Advance calls fire for each timer that is due at now. fire may set and stop any timer.
func (w *Wheel[T]) Advance(now time.Duration, fire func(T)) {
	for w.NextStep() <= now {
		w.tick++
		// Empty the slot first, as timers may be put back in it.
		slot := w.slot(w.tick)
		if w.pending, *slot = *slot, nil; w.pending != nil {
			w.pending.link = &w.pending
		}
		for w.pending != nil {
			t := w.pending
			t.Stop()
			if t.tick > w.tick {
				t.insert(slot)
			} else {
				fire(t.Owner)
			}
		}
	}
}

func (w *Wheel[T]) slot(tick int64) **Timer[T] { return &w.slots[tick%int64(len(w.slots))] }
