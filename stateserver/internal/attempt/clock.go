package attempt

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
)

// silenceLimit is for how long a link may be silent, because this process is frozen or the network is cut, before its
// gateway may have given up. A gateway gives up after four pulse intervals without a batch, and the last
// batch may have been sent almost one interval ago, which leaves three.
const silenceLimit = 3 * state.PulseInterval

// Clock is the time on one link. It tells whether the gateway can still be waiting for the link's calls.
//
// A process that resumes after a freeze reads the calls in its socket before it reads that the link has closed, and its
// running commands go on. So it has to detect the freeze itself: a goroutine notes the time, and a gap shows one.
type Clock struct {
	origin  time.Time
	ended   <-chan struct{}
	awakeAt atomic.Int64 // when the goroutine last ran, as Now gives it
	frozen  atomic.Bool
	// waitsUntil is until when the gateway is sure to wait for answers. It is 0 if the gateway sets no deadlines.
	waitsUntil atomic.Int64
}

// StartClock returns the clock of the link whose context is ctx.
func StartClock(ctx context.Context) *Clock {
	c := &Clock{origin: time.Now(), ended: ctx.Done()}
	go func() {
		for tick := time.Tick(silenceLimit / 10); ; {
			now := c.Now()
			if c.Ended() {
				return
			}
			c.awakeAt.Store(now)
			select {
			case <-tick:
			case <-c.ended:
			}
		}
	}()
	return c
}

// Now returns the ms since the link began, counted from 1.
func (c *Clock) Now() int64 { return 1 + time.Since(c.origin).Milliseconds() }

// NoteBatch records the arrival of a batch with a deadline, or with 0 that the gateway will send no more. A deadline is
// one pulse ahead when it is sent, so for a batch that was delayed it tells when the gateway was last known to wait.
func (c *Clock) NoteBatch(startBy int64) {
	if startBy != 0 {
		startBy = min(c.Now(), startBy-state.PulseInterval.Milliseconds()) + silenceLimit.Milliseconds()
	}
	c.waitsUntil.Store(startBy)
}

// GivenUp reports whether the gateway may have given up on the link's calls.
func (c *Clock) GivenUp() bool {
	now, until := c.Now(), c.waitsUntil.Load()
	return c.endedAt(now) || until != 0 && now > until
}

// Ended reports whether the link has ended, or must end. Once true, it stays so.
func (c *Clock) Ended() bool { return c.endedAt(c.Now()) }

func (c *Clock) endedAt(now int64) bool {
	if now-c.awakeAt.Load() > silenceLimit.Milliseconds() {
		c.frozen.Store(true)
	}
	select {
	case <-c.ended:
		return true
	default:
		return c.frozen.Load()
	}
}
