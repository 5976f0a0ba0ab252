package archiver

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestQueueKeepsAWriteThatCameDuringItsCopy(t *testing.T) {
	var q queue
	q.add("early", time.Now().Add(-time.Hour))
	q.add("both", time.Now().Add(-time.Hour))
	began := q.now()
	q.add("both", time.Time{})
	q.copied("early", began)
	q.copied("both", began)
	equal(t, "streams", q.all(), []string{"both"})
	if lag := q.lag(); lag >= time.Hour {
		t.Errorf("the lag is %v, which is that of what has been copied", lag)
	}
}

func TestQueueGivesTheHotTheOldAndAFewMore(t *testing.T) {
	var q queue
	now := time.Now().Add(-time.Hour)
	for i := range 2 * eagerStreams {
		q.add(strconv.Itoa(i), now.Add(time.Duration(i-2*eagerStreams)*queueInterval))
	}
	for range hotWrites {
		q.add("hot", time.Time{})
	}
	q.failed("0")
	equal(t, "the first", q.due(now)[:3], []string{"hot", "1", "2"})
	equal(t, "how many, at once and later", []int{len(q.due(now)), len(q.due(now.Add(copyDelay)))}, []int{eagerStreams, 2 * eagerStreams})
}

func TestQueueSpreadsABurstEvenlyOverTheDelay(t *testing.T) {
	const looks, share = int(copyDelay/queueInterval) + 1, 10 * eagerStreams
	var q queue
	now := time.Now().Add(-time.Hour)
	for i := range looks * share {
		q.add(strconv.Itoa(i), now)
	}
	for range looks {
		due := q.due(now)
		equal(t, "streams at a look", len(due), share)
		for _, name := range due {
			q.copied(name, q.now())
		}
		now = now.Add(queueInterval)
	}
	equal(t, "streams left", q.size(), 0)
}

func TestFullQueueAsksForASweepOnceThereIsRoom(t *testing.T) {
	var q queue
	for i := range maxQueued + 1 {
		q.add(strconv.Itoa(i), time.Time{})
	}
	equal(t, "while full", []any{q.size(), q.overflowed(), q.takeOverflow()}, []any{maxQueued, true, false})
	for _, name := range q.all() {
		q.copied(name, q.now())
	}
	equal(t, "afterwards", []bool{q.takeOverflow(), q.takeOverflow()}, []bool{true, false})
}

func TestGateOpensInTimeForAMasterThatAppearsDuringARepair(t *testing.T) {
	g, start := newGate(), time.Now()
	isOpen := func(incarnation string, after time.Duration) bool {
		_, open := g.look(incarnation, start.Add(after))
		return open
	}
	equal(t, "before any is listed", []bool{isOpen("first", -gateTimeout), isOpen("first", 0)}, []bool{false, false})
	g.expect([]redisx.Master{{Incarnation: "first"}}, start)
	equal(t, "the first", []bool{isOpen("first", 0), isOpen("first", gateTimeout)}, []bool{false, true})
	equal(t, "the second", []bool{isOpen("second", gateTimeout), isOpen("second", 2*gateTimeout)}, []bool{false, true})
	g.expect([]redisx.Master{{Incarnation: "second"}}, start.Add(2*gateTimeout))
	equal(t, "the second, once it is listed", isOpen("second", 2*gateTimeout), true)
}

// cluster stands for the hashes in Redis, and makes the check-ins of the StateServer "self".
type cluster struct {
	peers
	archivers, shared, servers map[string]string
}

// checkIn checks in n times. So do the StateServers that are alive.
func (c *cluster) checkIn(n int, alive ...string) {
	for range n {
		for _, id := range alive {
			for _, hash := range []map[string]string{c.archivers, c.servers} {
				if hash[id] != "" {
					hash[id] += "."
				}
			}
		}
		dead, changes := c.outgoing()
		maps.DeleteFunc(c.archivers, func(id, _ string) bool { return slices.Contains(dead, id) })
		maps.Copy(c.shared, changes)
		c.observe("self", report{archivers: maps.Clone(c.archivers), shared: maps.Clone(c.shared), servers: maps.Clone(c.servers), sent: changes})
	}
}

func (c *cluster) state() string {
	v := c.view()
	return fmt.Sprintf("unsure=%t sweep=%t whole=%t mixed=%t", v.unsure(), v.shared[needSweep] != "", v.wholeOwed(), v.mixed)
}

func TestPeers(t *testing.T) {
	const peer = "peer" + IDSuffix
	with := func(archivers, servers map[string]string) *cluster {
		return &cluster{archivers: archivers, shared: map[string]string{}, servers: servers}
	}
	t.Run("the first to start copies everything", func(t *testing.T) {
		c := with(map[string]string{}, nil)
		c.checkIn(1)
		equal(t, "state", c.state(), "unsure=true sweep=true whole=true mixed=false")
	})
	t.Run("so does one that finds only the dead", func(t *testing.T) {
		c := with(map[string]string{peer: "."}, nil)
		c.checkIn(deadAfter)
		equal(t, "at first", c.state(), "unsure=true sweep=false whole=false mixed=false")
		c.checkIn(2)
		equal(t, "later", []any{c.state(), len(c.archivers)}, []any{"unsure=true sweep=true whole=true mixed=false", 0})
	})
	t.Run("a rollout needs no sweep, and a death one", func(t *testing.T) {
		c := with(map[string]string{peer: "."}, map[string]string{peer: "."})
		c.checkIn(2*deadAfter, peer)
		equal(t, "while it lives", c.state(), "unsure=false sweep=false whole=false mixed=false")
		c.checkIn(deadAfter)
		equal(t, "after its death", c.state(), "unsure=true sweep=true whole=false mixed=false")
	})
	t.Run("everything is copied after mixed versions", func(t *testing.T) {
		c := with(map[string]string{peer: "."}, map[string]string{"plain": "."})
		c.checkIn(2*goneAfter, peer, "plain")
		equal(t, "while mixed", c.state(), "unsure=false sweep=false whole=false mixed=true")
		c.checkIn(goneAfter+mixedFor+1, peer)
		equal(t, "afterwards", c.state(), "unsure=false sweep=false whole=true mixed=false")
	})
}

func TestLostRights(t *testing.T) {
	remove, add := lostMembers(
		branch{
			members: map[string]bool{"removed": false, "added": true, "both": true, "decided": false},
			removed: map[string]bool{"removed": true, "both": true, "decided": true},
		},
		branch{members: map[string]bool{"decided": true}})
	equal(t, "members", [][]string{remove, add}, [][]string{{"both", "removed"}, {"added", "both"}})

	equal(t, "recalls", lostRecalls(
		branch{recalls: map[uint64]bool{1: true, 2: true, 6: true}, tombstones: map[stream.Digest]bool{{1}: true}},
		branch{recalls: map[uint64]bool{2: true}, texts: map[stream.Digest]uint64{{2}: 6, {1}: 7}}, 5,
	), []uint64{1, 7})

	equal(t, "blocks", lostBlocks(
		branch{fields: fields{"meta": {"pinned": "1", "blocked:lost": "1", "blocked:both": "1"}}, configured: map[string]bool{"user:lifted": true}},
		branch{fields: fields{"meta": {"blocked:both": "1", "blocked:lifted": "1", "blocked:new": "1"}}},
	), map[string]bool{"lost": true, "lifted": false})

	lift, impose := lostBans(
		branch{fields: fields{"kicks": {"lost": "10 900", "both": "10 900", "lifted": "10 0", "new": "10 0", "over": "10 50"}}},
		branch{fields: fields{"kicks": {"both": "10 900", "lifted": "10 900", "new": "20 900"}}}, time.UnixMilli(100))
	equal(t, "bans", []any{lift, impose}, []any{[]string{"lifted"}, map[string]time.Duration{"lost": 800 * time.Millisecond}})
}
