package rig

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/internal/load"
)

const maxExamples = 10

// Report is what the clients of a [Chat] saw. The chat's own closing of its connections is no part of it.
type Report struct {
	Clients int
	load.Result
	// Faults are those in the receivers' inboxes and the senders' own. A discontinuity is a seq out of turn on the
	// wire, or a BEGIN that loses continuity.
	load.Faults

	Acknowledged int
	FailedSends  int // sends that returned an error, after the client's own retries
	SentAgain    int // such sends that were repeated instead, with ChatConfig.SendAgain

	Closes      map[int]int // by close code; 1006 is a broken link
	FailedDials int         // attempts to reconnect that did not get a socket
	Reconnects  int
	Stranded    int // clients that were closed and have not come back

	Probes, FailedProbes int // new connections, each tried once, up to a login

	reconnectTimes, probeTimes *load.Histogram
	closeFrames                []time.Time // when the servers' close frames arrived
	examples                   []string    // the first few errors behind the counts
	err                        error       // of the sending
}

func (r *Report) example(format string, args ...any) {
	if len(r.examples) < maxExamples {
		r.examples = append(r.examples, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
	}
}

// Err returns nil if messages were acknowledged, no send failed, each arrived once and in order, and every client ended
// up connected. Whether connections may close on the way is for the caller to say.
func (r *Report) Err() error {
	switch {
	case r.FailedSends > 0:
		return fmt.Errorf("%d sends failed", r.FailedSends)
	case r.Stranded > 0:
		return fmt.Errorf("%d clients did not come back", r.Stranded)
	case r.Acknowledged == 0:
		return errors.New("no message was acknowledged")
	}
	return cmp.Or(r.Faults.Err(), r.err)
}

// Closed returns the number of connections that closed, with any code.
func (r *Report) Closed() (n int) {
	for _, count := range r.Closes {
		n += count
	}
	return n
}

// MovesPerClient returns how often a client had to reconnect, on average.
func (r *Report) MovesPerClient() float64 { return float64(r.Closed()) / float64(r.Clients) }

// PeakCloseRate returns how many connections the servers closed a second, in the busiest span of this length. Broken
// links do not count.
func (r *Report) PeakCloseRate(window time.Duration) float64 {
	first, peak := 0, 0
	times := slices.SortedFunc(slices.Values(r.closeFrames), time.Time.Compare)
	for last, at := range times {
		for at.Sub(times[first]) >= window {
			first++
		}
		peak = max(peak, last-first+1)
	}
	return float64(peak) / window.Seconds()
}

// String lays the figures out for a test's log.
func (r *Report) String() string {
	var b strings.Builder
	row := func(name, format string, args ...any) {
		fmt.Fprintf(&b, "\n%-18s %s", name, fmt.Sprintf(format, args...))
	}
	row("clients", "%d for %.0fs", r.Clients, r.Seconds)
	row("messages", "%d acknowledged, %d failed, %d sent again", r.Acknowledged, r.FailedSends, r.SentAgain)
	row("faults", "%+v", r.Faults)
	row("send to delivery", "%v", r.Latency)
	row("closed", "%d, %.2f a client; by code %v", r.Closed(), r.MovesPerClient(), r.Closes)
	if r.Closed() > 0 {
		row("closes a second", "%.0f in the busiest second, %.0f in the busiest five", r.PeakCloseRate(time.Second), r.PeakCloseRate(5*time.Second))
		row("close to login", "%v; %d failed dials", r.reconnectTimes.Summary(), r.FailedDials)
	}
	if r.Probes > 0 {
		row("new connections", "%d, %d failed; %v", r.Probes, r.FailedProbes, r.probeTimes.Summary())
	}
	for _, example := range r.examples {
		row("for example", "%s", example)
	}
	return b.String()
}
