package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Redis loses acknowledged messages here, under traffic, so that seqs which
// clients have seen are soon used again. No client may go on unwarned.
func TestLostContinuityIsAnnounced(t *testing.T) {
	t.Parallel()
	const retained = 150
	redis := testenv.Redis(t)
	w := newWorld(t, retained, "--redis", redis.URL)
	people := newCrowd(w, *seed, casting{talkers: 8, topics: 1, rate: 200, nap: 4 * time.Second})
	stopTalking := people.talk()

	people.outsleepHistory(people.talkers[0], retained)

	redis.Do("FLUSHALL")
	people.awaitBegin(people.talkers, protocol.BeginReason_NEW_EPOCH)

	// This comes last, so that the new devices at the end still find the place
	// where history forked, and contradict a client that was led across it.
	people.awaitDeliveries(20)
	redis.Do("SAVE")
	people.awaitDeliveries(60)
	redis.Stop()
	redis.Start()
	people.awaitDeliveries(100)
	stopTalking()

	history := people.finish()
	history.Forgetful = true
	report := judge(t, history)
	if report.Begins[protocol.BeginReason_DIVERGED] == 0 {
		t.Error("no client was told that Redis had gone back in time")
	}
}

// outsleepHistory has a new reader of a talker's topic stay away until what follows its cursor is trimmed.
func (c *crowd) outsleepHistory(talker *client, retained uint64) {
	c.t.Helper()
	topic := talker.record.Follows[1]
	absentee := c.add("absentee", []string{c.world.survivor.Addr}, topic)
	reaches := func(seq uint64) func(*client) error {
		return func(cl *client) error {
			if at := cl.at[topic].Seq; at < seq {
				return fmt.Errorf("%s is at %d of %d", cl.record.User, at, seq)
			}
			return nil
		}
	}

	ctx, leave := context.WithCancel(c.online)
	var visit sync.WaitGroup
	visit.Go(func() { absentee.run(ctx) })
	c.await("a first entry", []*client{absentee}, reaches(1))
	leave()
	visit.Wait()

	c.await("the topic to move on", []*client{talker}, reaches(absentee.at[topic].Seq+retained+1))
	c.connect([]*client{absentee})
	c.awaitBegin([]*client{absentee}, protocol.BeginReason_TRIMMED)
}

func (c *crowd) awaitBegin(clients []*client, reason protocol.BeginReason) {
	c.t.Helper()
	c.await(fmt.Sprint("BEGIN ", reason), clients, func(cl *client) error {
		for _, conn := range cl.record.Conns {
			if slices.ContainsFunc(conn.Events, func(e check.Event) bool { return e.Reason == reason }) {
				return nil
			}
		}
		return fmt.Errorf("%s has had none", cl.record.User)
	})
}

// awaitDeliveries waits until every talker has had n more.
func (c *crowd) awaitDeliveries(n int) {
	c.t.Helper()
	events := func(cl *client) (sum int) {
		for _, conn := range cl.record.Conns {
			sum += len(conn.Events)
		}
		return sum
	}
	before := map[*client]int{}
	each(c.talkers, func(cl *client) { before[cl] = events(cl) })
	c.await("deliveries", c.talkers, func(cl *client) error {
		if got := events(cl) - before[cl]; got < n {
			return fmt.Errorf("%s has had %d of %d", cl.record.User, got, n)
		}
		return nil
	})
}
