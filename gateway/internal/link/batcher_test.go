package link

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// batches is a Batcher that records the size of each batch, on a clock in µs.
type batches struct {
	Batcher
	origin time.Time
	busy   bool
	sizes  []int
}

func newBatches(interval time.Duration) *batches {
	b := &batches{origin: time.Now()}
	b.Interval, b.Busy = interval, func() bool { return b.busy }
	b.Submit = func(calls ...*Call) { b.sizes = append(b.sizes, len(calls)) }
	return b
}

// turn returns when the loop must take its next turn, or 0.
func (b *batches) turn(loop, now, calls int, active bool) int {
	tick := b.EndTurn(loop, b.origin.Add(time.Duration(now)*time.Microsecond), make([]*Call, calls), active)
	if tick.IsZero() {
		return 0
	}
	return int(tick.Sub(b.origin).Microseconds())
}

func TestCallsThatDoNotOverlapLeaveAtOnce(t *testing.T) {
	t.Parallel()
	lone, untimed := newBatches(time.Millisecond), newBatches(0)
	untimed.busy = true
	for n := range 10 {
		if lone.turn(0, 100*n, 1, true)+untimed.turn(0, 100*n, 3, true) != 0 || len(lone.sizes) != n+1 || len(untimed.sizes) != n+1 {
			t.Fatalf("turn %d has to wait; the batches are %v and %v", n, lone.sizes, untimed.sizes)
		}
	}
}

func TestLoopsShareOneBatchInEachTick(t *testing.T) {
	t.Parallel()
	b := newBatches(time.Millisecond)
	b.busy = true
	ticks := []int{b.turn(0, 0, 1, true), b.turn(0, 200, 1, true), b.turn(1, 300, 1, true), b.turn(0, 1000, 2, true), b.turn(1, 1010, 3, true)}
	// The second loop misses the next tick. The first waits for it once, and not again.
	ticks = append(ticks, b.turn(0, 2000, 2, true), b.turn(0, 3000, 2, true))
	b.busy = false
	ticks = append(ticks, b.turn(0, 4000, 1, true))
	if want := []int{0, 1000, 1000, 2000, 2000, 3000, 4000, 0}; !slices.Equal(ticks, want) || !slices.Equal(b.sizes, []int{1, 7, 4, 1}) {
		t.Errorf("the ticks are %v, and the batches %v", ticks, b.sizes)
	}
}

func TestNoCallIsHeldWithoutALoopThatWillSendIt(t *testing.T) {
	t.Parallel()
	rng, b := rand.New(rand.NewPCG(1, 2)), newBatches(time.Millisecond)
	var ticks [3]int
	for now := 1; now < 5_000_000; now += rng.IntN(700) {
		loop := rng.IntN(len(ticks))
		b.busy = rng.IntN(2) == 0
		ticks[loop] = b.turn(loop, now, rng.IntN(3), rng.IntN(2) == 0)
		if latest := slices.Max(ticks[:]); len(b.held) > 0 && (latest == 0 || latest > now+1000) {
			t.Fatalf("at %d µs, %d calls are held and the ticks are %v", now, len(b.held), ticks)
		}
	}
}
