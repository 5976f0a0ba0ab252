package link

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
)

func TestServerClockNeverGuessesTooHigh(t *testing.T) {
	t.Parallel()
	rng, origin := rand.New(rand.NewPCG(1, 2)), time.Now()
	actual := func(at time.Duration) int64 { return 5000 + at.Milliseconds()*995/1000 }
	var c serverClock
	if got := c.earliestAt(origin); got != 0 {
		t.Errorf("before any reading, it guesses %d", got)
	}
	for sent := time.Duration(0); sent < time.Hour; sent += time.Second {
		delay := time.Duration(rng.IntN(900)) * time.Millisecond
		if sent%(10*time.Second) == 0 {
			delay = 0
		}
		c.observe(actual(sent), origin.Add(sent+delay))
		later := sent + delay + startWindow
		if behind := actual(later) - c.earliestAt(origin.Add(later)); behind < 0 || behind > 100 {
			t.Fatalf("at %v its guess is %d ms behind", later, behind)
		}
	}
}

func TestLargeCommandsHaveLowerPriorityAndKeepToTheirWindow(t *testing.T) {
	t.Parallel()
	const size = 256 << 10
	command := func(bytes int) *Call {
		return &Call{Request: &state.Call{Request: &state.Call_Receive{Receive: &state.ReceiveMessageRequest{}}}, bytes: bytes}
	}
	var q queue
	for range 100 {
		q.add([]*Call{command(size)})
	}
	small := command(100)
	q.add([]*Call{small})

	var sent []*Call
	for batch := q.takeBatch(nil); len(batch) > 0; batch = q.takeBatch(nil) {
		sent = append(sent, batch...)
	}
	if sent[0] != small || len(sent) != 1+largeWindowBytes/size {
		t.Errorf("%d calls went, and the first has %d bytes", len(sent), sent[0].bytes)
	}
	if q.done(small) || !q.done(sent[1]) || len(q.takeBatch(nil)) != 1 {
		t.Error("an answer to a large command must let exactly one more go")
	}
}

func TestAbandonedCallIsNotSent(t *testing.T) {
	t.Parallel()
	var q queue
	calls := []*Call{{}, {}}
	q.add(calls)
	calls[0].Abandon()
	var skipped *Call
	if sent := q.takeBatch(func(c *Call) { skipped = c }); len(sent) != 1 || sent[0] != calls[1] || skipped != calls[0] {
		t.Errorf("sent %v and skipped %v, of %v", sent, skipped, calls)
	}
}
