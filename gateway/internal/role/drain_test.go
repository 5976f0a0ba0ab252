package role

import (
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

func TestDrainPace(t *testing.T) {
	tests := map[string]struct {
		open, rate  int
		lead, grace time.Duration
		first, last time.Duration // when connections are closed, to within a few steps
	}{
		"at the rate":            {open: 1000, rate: 100, lead: 5 * time.Second, first: 5 * time.Second, last: 15 * time.Second},
		"slower than the steps":  {open: 3, rate: 1, first: time.Second, last: 3 * time.Second},
		"grace to spare":         {open: 1000, rate: 500, lead: 5 * time.Second, grace: 30 * time.Second, first: 5 * time.Second, last: 7 * time.Second},
		"faster, to end in time": {open: 100000, rate: 500, lead: 5 * time.Second, grace: 30 * time.Second, first: 5 * time.Second, last: 24 * time.Second},
		"lead longer than grace": {open: 100, rate: 100, lead: time.Minute, grace: 9 * time.Second, first: 3 * time.Second, last: 4 * time.Second},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			start := time.Unix(1000, 0)
			d := drain{rate: tt.rate, startAt: start.Add(tt.lead)}
			if tt.grace > 0 {
				d.finishWithin(start, tt.grace)
			}
			var first, elapsed time.Duration
			for open := tt.open; open > 0; {
				elapsed += clock.Step
				n := d.quota(start.Add(elapsed), open)
				if n > 0 && open == tt.open {
					first = elapsed
				}
				open -= n
			}
			if (first-tt.first).Abs() > 2*clock.Step || (elapsed-tt.last).Abs() > 2*clock.Step {
				t.Errorf("closed from %v to %v, want %v to %v", first, elapsed, tt.first, tt.last)
			}
		})
	}
}

func TestDrainDoesNotBurstAfterAStall(t *testing.T) {
	start := time.Unix(1000, 0)
	d := drain{rate: 100, startAt: start}
	d.quota(start, 1000)
	if got := d.quota(start.Add(5*time.Second), 1000); got != 10 {
		t.Errorf("closed %d at once, want 10", got)
	}
}
