package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Redis loses acknowledged messages here, under traffic, so that seqs which clients have seen are soon used again. No
// client may go on unwarned.
func TestLostContinuityIsAnnounced(t *testing.T) {
	t.Parallel()
	const retained = 150
	redis := testenv.Redis(t)
	top := newTopology(t, retained, "--redis", redis.URL)
	work := newWorkload(top, *seed, workloadConfig{senders: 8, topics: 1, rate: 200, longestAbsence: 4 * time.Second})
	stop := work.start()

	work.missHistory(work.senders[0], retained)

	redis.Do("FLUSHALL")
	work.awaitBegin(work.senders, protocol.BeginReason_NEW_EPOCH)

	// Redis goes back to a snapshot. This comes last, so that the entries around the fork are still stored at the end.
	// The new devices then read them, and expose a client that crossed the fork unwarned.
	work.awaitDeliveries(20)
	redis.Do("SAVE")
	work.awaitDeliveries(60)
	redis.Stop()
	redis.Start()
	work.awaitDeliveries(100)
	stop()

	history := work.finish()
	history.LostData = true
	report := judge(t, history)
	if report.Begins[protocol.BeginReason_DIVERGED] == 0 {
		t.Error("no client was told that Redis had gone back in time")
	}
}

// missHistory has a new reader of a sender's topic stay away until what follows its cursor is trimmed.
func (w *workload) missHistory(sender *client, retained uint64) {
	w.t.Helper()
	gen, topic := w.newGenerator(), sender.record.Follows[1]
	absentee := w.add(gen, "absentee", []string{w.topology.stable.Addr}, topic)
	reaches := func(seq uint64) func(*client) error {
		return func(c *client) error {
			if at := c.at[topic].Seq; at < seq {
				return fmt.Errorf("%s is at %d of %d", c.record.User, at, seq)
			}
			return nil
		}
	}

	w.connect(gen)
	w.await("a first entry", []*client{absentee}, reaches(1))
	gen.Close()

	w.await("the topic to move on", []*client{sender}, reaches(absentee.at[topic].Seq+retained+1))
	w.connect(gen)
	w.awaitBegin([]*client{absentee}, protocol.BeginReason_TRIMMED)
}

func (w *workload) awaitBegin(clients []*client, reason protocol.BeginReason) {
	w.t.Helper()
	w.await(fmt.Sprint("BEGIN ", reason), clients, func(c *client) error {
		for _, conn := range c.record.Conns {
			if slices.ContainsFunc(conn.Events, func(e check.Event) bool { return e.Reason == reason }) {
				return nil
			}
		}
		return fmt.Errorf("%s has had none", c.record.User)
	})
}

// awaitDeliveries waits until every sender has had n more.
func (w *workload) awaitDeliveries(n int) {
	w.t.Helper()
	events := func(c *client) (sum int) {
		for _, conn := range c.record.Conns {
			sum += len(conn.Events)
		}
		return sum
	}
	before := map[*client]int{}
	each(w.senders, func(c *client) { before[c] = events(c) })
	w.await("deliveries", w.senders, func(c *client) error {
		if got := events(c) - before[c]; got < n {
			return fmt.Errorf("%s has had %d of %d", c.record.User, got, n)
		}
		return nil
	})
}
