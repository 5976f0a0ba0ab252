package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The messengers' groups. All stay in the first, and half of them keep leaving and joining the second.
var messengerGroups = []string{"family", "club"}

// logInterval is how often the messengers' streams are copied. It is far less than it takes them to be trimmed.
const logInterval = time.Second

// The short run of the main test has one Redis topology. This gives the other two each of their faults once, beside a
// StateServer's and under little other traffic.
func TestListsHoldOnOtherRedisTopologies(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"single", "cluster"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			redis := newStore(t, mode)
			top := newTopology(t, *historySize, redis.flags...)
			work := newWorkload(top, *seed, workloadConfig{senders: 8, groups: 4, topics: 1, messengers: 4, rate: 10})
			stop := work.start()
			top.mixVersions()
			servers, r := &layer{faults: top.serverFaults()}, rand.New(rand.NewPCG(*seed, 0))
			for _, f := range redis.faults {
				const hold = 500 * time.Millisecond
				work.awaitWrites(6)
				repairRedis, repairServer := f.inject(hold), servers.next(r).inject(hold)
				time.Sleep(hold)
				repairRedis()
				repairServer()
			}
			work.awaitWrites(6)
			top.retireReleased()
			stop()
			work.judgeConversations()
			judge(t, work.finish())
		})
	}
}

// addMessengers adds users with two devices each, who talk only to one another.
func (w *workload) addMessengers(n int) {
	var users, groups []string
	for i := range n {
		users = append(users, fmt.Sprint(messengerPrefix, i))
	}
	for _, group := range messengerGroups {
		groups = append(groups, protocol.KindGroup.Stream(group))
	}
	w.logs = map[string]*check.Log{}
	for i, user := range users {
		for j, group := range messengerGroups {
			w.memberships = append(w.memberships, &membership{group: group, user: user, fixed: j == 0 || i%2 == 0})
		}
		conversations := slices.Clone(groups)
		for _, peer := range slices.Concat(users[:i], users[i+1:]) {
			conversations = append(conversations, protocol.KindUser.Stream(peer))
		}
		for _, conversation := range conversations {
			w.logs[conversation] = new(check.Log) // A direct conversation has the name of the peer's inbox.
		}
		for _, addrs := range [][]string{{w.topology.stable.Addr}, w.topology.proxiedAddrs} {
			c := w.add(w.gen, user, addrs, news)
			c.outbox.sends, c.outbox.groups, c.messenger = true, groups, &messenger{conversations: conversations, paused: true}
			w.messengers = append(w.messengers, c)
		}
	}
}

// startMessengers opens the messengers' live lists, lets them act, and keeps copying their streams. stop waits for
// their last replies.
func (w *workload) startMessengers() (stop func()) {
	for _, c := range w.messengers {
		w.liveLists = append(w.liveLists, w.openLiveList(c))
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	var copier sync.WaitGroup
	copier.Go(func() {
		for testenv.Sleep(ctx, logInterval) {
			_ = w.extendLogs(ctx) // Faults make it fail. A failure that lasts is reported at the end.
		}
	})
	w.t.Cleanup(copier.Wait)
	each(w.messengers, func(c *client) { c.messenger.paused = false })

	return func() {
		w.t.Helper()
		each(w.messengers, func(c *client) { c.messenger.paused = true })
		w.awaitMessengers()
		cancel()
		copier.Wait()
	}
}

// extendLogs reads through the stable StateServer, since a released one lacks ReadStream.
func (w *workload) extendLogs(ctx context.Context) error {
	for stream, log := range w.logs {
		if err := extendLog(ctx, w.topology.stableServer.API, stream, log); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) awaitMessengers() {
	w.t.Helper()
	w.await("the messengers' commands to be settled", w.messengers, func(c *client) error {
		if p := c.messenger.pending; p != nil {
			return fmt.Errorf("%s has %v {%v}", c.record.User, p.kind, p.data)
		}
		return nil
	})
}

// awaitWrites waits until every messenger's device has begun n more.
func (w *workload) awaitWrites(n int) {
	w.t.Helper()
	before := map[*client]int{}
	each(w.messengers, func(c *client) { before[c] = len(c.messenger.writes) })
	w.await("the messengers to write", w.messengers, func(c *client) error {
		if got := len(c.messenger.writes) - before[c]; got < n {
			return fmt.Errorf("%s has begun %d of %d", c.record.User, got, n)
		}
		return nil
	})
}

// judgeConversations checks all that the messengers did and saw, once they have stopped. A live list may still be
// catching up, and a server finishing a write whose caller has gone. So it looks at the end state again for as long as
// that is wrong, up to settleLimit.
func (w *workload) judgeConversations() {
	w.t.Helper()
	w.joinAll()
	run := check.Conversations{Logs: w.logs, Retained: w.topology.retained}
	each(w.messengers, func(c *client) {
		m := c.messenger
		run.Writes, run.Lists = append(run.Writes, m.writes...), append(run.Lists, m.lists...)
		run.Sightings = append(run.Sightings, m.sightings...)
	})

	end := run
	for deadline := time.Now().Add(settleLimit); ; time.Sleep(tick) {
		end.Lists = w.quietLists()
		testenv.Eventually(w.t, "the messengers' streams to be read", func() (err error) {
			end.Stored = map[string][]*backend.HistoryEntry{}
			for stream := range w.logs {
				if end.Stored[stream], err = readStored(w.t.Context(), w.topology.stableServer.API, stream); err != nil {
					return err
				}
			}
			return w.extendLogs(w.t.Context())
		})
		if len(check.JudgeConversations(&end).Violations) == 0 || time.Now().After(deadline) {
			break
		}
	}
	for _, l := range w.liveLists {
		l.client.Close()
	}
	run.Lists, run.Stored = append(run.Lists, end.Lists...), end.Stored

	r := check.JudgeConversations(&run)
	w.t.Logf("%d writes by messengers; %d rows of %d lists and %d marks recounted, %d rows skipped as undone",
		len(run.Writes), r.Rows, len(run.Lists), r.Marks, r.Skipped)
	w.t.Logf("%d direct messages compared in both copies, %d recalls; a released StateServer was started %d times",
		r.Pairs, r.Recalls, w.topology.releasedStarts)
	if len(r.Violations) > 0 {
		w.t.Errorf("violations: %v\n%s", r.Violations, strings.Join(r.Examples, "\n"))
	}
	if r.Rows <= r.Skipped || r.Marks == 0 || r.Pairs == 0 || r.Recalls == 0 {
		w.t.Error("the run proves too little about conversations")
	}
}

// quietLists has each device ask for its list in both ways, and adds the live lists.
func (w *workload) quietLists() (lists []check.List) {
	w.t.Helper()
	for _, byName := range []bool{false, true} {
		each(w.messengers, func(c *client) { c.messenger.lists, c.messenger.pending = nil, c.list(byName) })
		w.awaitMessengers()
		each(w.messengers, func(c *client) { lists = append(lists, c.messenger.lists...) })
	}
	for _, l := range w.liveLists {
		lists = append(lists, l.state(time.Since(w.topology.began)))
	}
	for i := range lists {
		lists[i].Quiet = true
	}
	return lists
}
