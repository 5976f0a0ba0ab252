package role

import (
	"math"
	"time"

	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

// drain works out how many connections to close at each step. The caller tells it the time.
type drain struct {
	rate     int       // connections a second
	startAt  time.Time // the end of the lead, which is the delay before the first close
	finishBy time.Time // zero: no deadline

	countedTo time.Time
	remainder float64 // the fraction of a connection carried over
}

// finishWithin makes the drain close its last connection well within grace, whatever the rate. Of 30 s, at most 10 go
// to the lead, and the last 6 are left for replies and close frames to get out.
func (d *drain) finishWithin(now time.Time, grace time.Duration) {
	d.finishBy = now.Add(grace - min(grace/5, 10*time.Second))
	if latest := now.Add(grace / 3); d.startAt.After(latest) {
		d.startAt = latest
	}
}

// quota returns how many of the open connections to close now.
func (d *drain) quota(now time.Time, open int) int {
	if now.Before(d.startAt) {
		return 0
	}
	// A stall of the process counts as two steps at most, or clients would reconnect in a burst.
	elapsed := clock.Step
	if !d.countedTo.IsZero() {
		elapsed = min(now.Sub(d.countedTo), 2*clock.Step)
	}
	d.countedTo = now

	rate := float64(d.rate)
	if !d.finishBy.IsZero() {
		left := d.finishBy.Sub(now)
		if left <= 0 {
			return open
		}
		rate = max(rate, float64(open)/left.Seconds())
	}
	whole, fraction := math.Modf(d.remainder + rate*elapsed.Seconds())
	d.remainder = fraction
	return min(int(whole), open)
}
