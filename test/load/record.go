package load

import (
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

const maxExamples = 10

// record takes down what clients report. Its methods do no I/O and may be
// called concurrently. Clients are known by their index; each writes to the next.
type record struct {
	users []string

	mu      sync.Mutex
	clients []clientRecord
	report  Report
}

type clientRecord struct {
	sentAt    []time.Time // by message number
	acked     []bool      // by message number
	delivered []int       // this client's messages, as the next client saw them
	echoed    []int       // and as it saw them itself
	downSince time.Time   // zero while it is connected
}

func newRecord(users []string) *record {
	return &record{
		users:   users,
		clients: make([]clientRecord, len(users)),
		report:  Report{Clients: len(users), Closes: map[int]int{}},
	}
}

func (r *record) next(i int) int     { return (i + 1) % len(r.users) }
func (r *record) previous(i int) int { return (i + len(r.users) - 1) % len(r.users) }

// sending numbers client i's next message and returns it.
func (r *record) sending(i int) holdfast.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &r.clients[i]
	c.sentAt, c.acked = append(c.sentAt, time.Now()), append(c.acked, false)
	return holdfast.Message{To: holdfast.User(r.users[r.next(i)]), Content: strconv.Itoa(len(c.acked) - 1)}
}

// sent notes the outcome of client i's latest message.
func (r *record) sent(i int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.report.FailedSends++
		r.example("send by %s: %v", r.users[i], err)
		return
	}
	acked := r.clients[i].acked
	acked[len(acked)-1] = true
	r.report.Acknowledged++
}

func (r *record) update(i int, u holdfast.Update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if u.Begin != nil && u.Begin.Lost() {
		r.report.Gaps++
		r.example("%s lost continuity: %v", r.users[i], u.Begin.Reason)
	}
	if u.Message == nil {
		return
	}
	n, err := strconv.Atoi(u.Message.Content)
	if err != nil {
		n = -1 // counts as invented
	}
	switch u.Message.From {
	case r.users[i]:
		r.clients[i].echoed = append(r.clients[i].echoed, n)
	case r.users[r.previous(i)]:
		sender := &r.clients[r.previous(i)]
		sender.delivered = append(sender.delivered, n)
		if n >= 0 && n < len(sender.sentAt) {
			r.report.Latency = append(r.report.Latency, time.Since(sender.sentAt[n]))
		}
	default:
		r.report.Invented++
		r.example("%s got a message from %q", r.users[i], u.Message.From)
	}
}

// gap notes a break in a stream, as seen on the wire.
func (r *record) gap(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Gaps++
	r.example("%v", err)
}

func (r *record) closeFrame(at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.closeFrames = append(r.report.closeFrames, at)
}

func (r *record) state(i int, e holdfast.StateEvent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, now := &r.clients[i], time.Now()
	switch {
	case e.State == holdfast.Connected && !c.downSince.IsZero():
		r.report.Reconnects = append(r.report.Reconnects, now.Sub(c.downSince))
		c.downSince = time.Time{}
	case e.CloseCode != 0:
		if r.report.Closes[e.CloseCode]++; r.report.Closes[e.CloseCode] == 1 {
			r.example("%s was closed: %v", r.users[i], e.Err)
		}
		if c.downSince.IsZero() {
			c.downSince = now
		}
	case e.State == holdfast.Disconnected:
		r.report.FailedDials++
		r.example("%s could not connect: %v", r.users[i], e.Err)
	}
}

func (r *record) probed(addr string, took time.Duration, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Probes++
	if err != nil {
		r.report.FailedProbes++
		r.example("new connection to %s: %v", addr, err)
		return
	}
	r.report.ProbeTimes = append(r.report.ProbeTimes, took)
}

// example needs r.mu.
func (r *record) example(format string, args ...any) {
	if len(r.report.Examples) < maxExamples {
		r.report.Examples = append(r.report.Examples, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
	}
}

// snapshot audits what has been recorded so far.
func (r *record) snapshot() *Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := new(r.report) // may share the slices, which only grow
	report.Closes = maps.Clone(report.Closes)
	for _, c := range r.clients {
		report.add(ledger{c.acked, c.delivered}.audit())
		report.add(ledger{c.acked, c.echoed}.audit())
		if !c.downSince.IsZero() {
			report.Stranded++
		}
	}
	return report
}
