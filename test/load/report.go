package load

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// Report is what the clients of a run saw. The run's own closing of its
// connections is no part of it.
type Report struct {
	Clients int
	Elapsed time.Duration // of the chatting

	Acknowledged int
	FailedSends  int // sends that returned an error, after the client's own retries
	Faults           // in the receivers' inboxes and the senders' own
	Gaps         int // seqs out of turn on the wire, and BEGINs that lose continuity
	Latency      Durations

	Closes      map[int]int // by close code; 1006 is a broken link
	FailedDials int         // attempts to reconnect that did not get a socket
	Reconnects  Durations   // from a close to the next login
	Stranded    int         // clients that had not come back by the end

	Probes       int // fresh connections tried, once each, up to a login
	FailedProbes int
	ProbeTimes   Durations

	Examples []string // the first few errors behind the counts

	closeFrames []time.Time // when the servers' close frames arrived
}

// Err returns nil if messages were acknowledged, no send failed, each arrived
// once and in order, and every client ended up connected. Whether connections
// may close on the way is for the caller to say.
func (r *Report) Err() error {
	switch {
	case r.Faults != Faults{}:
		return fmt.Errorf("deliveries are wrong: %+v", r.Faults)
	case r.Gaps > 0:
		return fmt.Errorf("streams had %d gaps", r.Gaps)
	case r.FailedSends > 0:
		return fmt.Errorf("%d sends failed", r.FailedSends)
	case r.Stranded > 0:
		return fmt.Errorf("%d clients did not come back", r.Stranded)
	case r.Acknowledged == 0:
		return errors.New("no message was acknowledged")
	}
	return nil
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

// PeakCloseRate returns how many connections the servers closed a second, in
// the busiest span of this length. Broken links do not count.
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
	row("clients", "%d for %v", r.Clients, r.Elapsed.Round(time.Second))
	row("messages", "%d acknowledged, %d failed", r.Acknowledged, r.FailedSends)
	row("deliveries", "%d lost, %d repeated, %d reordered, %d invented, %d gaps", r.Lost, r.Repeated, r.Reordered, r.Invented, r.Gaps)
	row("send to delivery", "%v", r.Latency)
	row("closed", "%d, %.2f a client", r.Closed(), r.MovesPerClient())
	for _, code := range slices.Sorted(maps.Keys(r.Closes)) {
		row(fmt.Sprintf("  with code %d", code), "%d", r.Closes[code])
	}
	if r.Closed() > 0 {
		row("closes a second", "%.0f in the busiest second, %.0f in the busiest five", r.PeakCloseRate(time.Second), r.PeakCloseRate(5*time.Second))
		row("close to login", "%v; %d failed dials", r.Reconnects, r.FailedDials)
	}
	if r.Probes > 0 {
		row("new connections", "%d, %d failed; %v", r.Probes, r.FailedProbes, r.ProbeTimes)
	}
	for _, example := range r.Examples {
		row("for example", "%s", example)
	}
	return b.String()
}

// Durations is a set of measurements.
type Durations []time.Duration

// Quantile returns the value that the share q of the measurements do not exceed, or 0 if there are none.
func (d Durations) Quantile(q float64) time.Duration {
	if len(d) == 0 {
		return 0
	}
	rank := int(math.Ceil(q * float64(len(d))))
	return slices.Sorted(slices.Values(d))[max(rank, 1)-1]
}

// String gives the median, the 99th percentile and the maximum.
func (d Durations) String() string {
	at := func(q float64) time.Duration { return d.Quantile(q).Round(time.Millisecond) }
	return fmt.Sprintf("p50 %v, p99 %v, max %v", at(0.5), at(0.99), at(1))
}
