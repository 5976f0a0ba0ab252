package gateway

import (
	"math"
	"net/http"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

// drain paces the closing of connections. It has no clock of its own.
type drain struct {
	rate     int       // connections a second
	startAt  time.Time // the end of the lead time
	finishBy time.Time // zero: no hurry

	countedTo time.Time
	owed      float64 // the fraction of a connection carried over
}

// hurry makes the drain close its last connection well within grace, whatever
// the rate. Of 30 s, at most 10 go to the lead, and the last 6 are left for
// replies and close frames to get out.
func (d *drain) hurry(now time.Time, grace time.Duration) {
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
	// Time in which we did not run earns little, or clients would come in a burst.
	elapsed := step
	if !d.countedTo.IsZero() {
		elapsed = min(now.Sub(d.countedTo), 2*step)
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
	whole, fraction := math.Modf(d.owed + rate*elapsed.Seconds())
	d.owed = fraction
	return min(int(whole), open)
}

// dismiss begins to close n connections. Whose they are does not matter.
func (g *Gateway) dismiss(n int) {
	for _, l := range g.loops {
		if n > 0 {
			l.do(func() { n -= l.dismiss(n) })
		}
	}
}

func (l *loop) dismiss(limit int) (n int) {
	for _, c := range l.conns {
		if n == limit {
			break
		}
		switch c.phase {
		case handshaking:
			c.finish(&farewell{reason: reasonDraining, last: wire.Refusal(http.StatusServiceUnavailable, "This gateway is draining. Connect again.")})
		case open:
			c.finish(closeWith(protocol.CloseDraining, "gateway is draining"))
		default:
			continue
		}
		n++
	}
	return n
}

func (l *loop) abandonRequests() {
	for _, c := range l.conns {
		c.abandonRequest()
		c.touch()
	}
}
