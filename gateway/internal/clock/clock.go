// Package clock is the time as one loop sees it: a duration since the loop started, read once in each turn.
// Every time that a connection keeps is such a duration, which takes a third of the memory of a time.Time.
// A Clock is for one goroutine.
package clock

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// Step is the precision of a connection's timer.
	Step = 50 * time.Millisecond
	// Never is later than any time on a clock, and far from overflowing.
	Never = time.Duration(math.MaxInt64 / 2)
)

// Clock is a loop's clock.
type Clock struct {
	Now    time.Duration // as of the start of this turn
	origin time.Time
}

// New returns a clock that starts now.
func New() *Clock { return &Clock{origin: time.Now()} }

// Read returns the time at this instant, which is later than Now.
func (c *Clock) Read() time.Duration { return time.Since(c.origin) }

// Time converts a time on this clock to a time.Time.
func (c *Clock) Time(at time.Duration) time.Time { return c.origin.Add(at) }

// After returns the time d after now, or Never if that is earlier.
func After(now, d time.Duration) time.Duration { return now + min(d, Never-now) }

// Jitter returns a random duration from 0 to limit.
func Jitter(limit time.Duration) time.Duration { return rand.N(limit + 1) }

// Sleep waits for d, or until wake, which may be nil, receives. It reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
	case <-wake:
	}
	return true
}

// Wake ends the current wait on a channel of capacity 1, or else the next one. It never blocks.
func Wake(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
