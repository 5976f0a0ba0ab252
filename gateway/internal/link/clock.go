package link

import "time"

// serverClock is a lower bound on a StateServer's clock, worked out from the readings in its answers.
// The two machines' clocks need agree only on their rate. The zero value has had no reading.
type serverClock struct {
	reading int64     // in ms
	heardAt time.Time // the clock showed at least reading by then
}

// observe takes in a reading. It keeps the one that was delayed least on its way.
func (c *serverClock) observe(reading int64, at time.Time) {
	if reading > c.earliestAt(at) {
		c.reading, c.heardAt = reading, at
	}
}

// earliestAt returns the least that the clock shows at a time, even if it runs 1% slow; 0 if nothing is known.
func (c *serverClock) earliestAt(t time.Time) int64 {
	if c.reading == 0 {
		return 0
	}
	return c.reading + t.Sub(c.heardAt).Milliseconds()*99/100
}
