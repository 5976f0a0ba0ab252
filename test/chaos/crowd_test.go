package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// news is a quiet topic that the bystanders follow.
const news = "topic:news"

// settleLimit is how long a client may stand still once nothing is broken.
// It is the bound on a lost push, and as much again for a busy machine.
const settleLimit = 2 * lostPushBound

// casting is the size of a crowd.
type casting struct {
	talkers, bystanders int
	groups, topics      int
	rate                float64       // of all talkers together
	nap                 time.Duration // of the one reader who keeps leaving
	sdks                []string      // each plays one of the talkers
}

// crowd is the clients of a run, and the backend that moves them in and out of groups.
type crowd struct {
	t       testing.TB
	world   *world
	rand    *rand.Rand
	clients []*client
	talkers []*client
	sdks    []*client // those of the talkers that an SDK plays
	seats   []*seat
	changes []check.Change
	since   time.Time // when the talking began

	online  context.Context
	leave   func()
	running sync.WaitGroup
}

// seat is a user's place in a group. Those that are not fixed are given and taken all through a run.
type seat struct {
	group, user  string
	fixed, taken bool
}

// newCrowd connects the clients. Half of the talkers stay with one gateway, and
// the others go through a proxy to either. The bystanders fill the mortal
// gateway, so that a handover takes several batches.
func newCrowd(w *world, seed uint64, cast casting) *crowd {
	c := &crowd{t: w.t, world: w, rand: rand.New(rand.NewPCG(seed, 1))}
	var cancel context.CancelFunc
	c.online, cancel = context.WithCancel(w.t.Context())
	c.leave = func() { cancel(); c.running.Wait() }
	w.t.Cleanup(c.leave)

	talker := func(i int) string { return fmt.Sprint("talker", i%cast.talkers) }
	topic := func(i int) string { return protocol.KindTopic.Stream(fmt.Sprint("topic", i%cast.topics)) }
	for i := range cast.talkers {
		addrs := [][]string{{w.survivor.Addr}, {w.mortal.Addr}, w.doors, w.doors}[i%4]
		t := c.add(talker(i), addrs, topic(i))
		t.outbox = outbox{rate: cast.rate / float64(cast.talkers), careful: i%3 == 0, streams: []string{topic(i)}}
		peers := []int{1, 2, 3, 5}
		if i%4 == 3 && len(c.sdks) < len(cast.sdks) {
			// One peer, as an SDK orders each conversation and not the sender's whole inbox.
			t.sdk, t.addrs, t.outbox.careful, peers = cast.sdks[len(c.sdks)], w.doors[1:], false, peers[:1]
			c.sdks = append(c.sdks, t)
		}
		for _, offset := range peers {
			t.outbox.streams = append(t.outbox.streams, protocol.KindUser.Stream(talker(i+offset)))
		}
		// Neighbours are on different gateways. One's own group is for good, and the next is not.
		for j := range min(cast.groups, 2) {
			s := &seat{group: fmt.Sprint("group", (i*cast.groups/cast.talkers+j)%cast.groups), user: talker(i), fixed: j == 0}
			stream := protocol.KindGroup.Stream(s.group)
			c.seats, t.outbox.streams, t.outbox.groups = append(c.seats, s), append(t.outbox.streams, stream), append(t.outbox.groups, stream)
		}
		c.talkers = append(c.talkers, t)
	}
	for i := range cast.bystanders {
		c.add(fmt.Sprint("bystander", i), []string{w.mortal.Addr}, news)
	}
	c.add("listener", []string{w.survivor.Addr}, news)
	c.add("sleeper", []string{w.survivor.Addr}, topic(0)).nap = cast.nap

	c.fillSeats()
	c.connect(c.clients)
	c.await("every client to log in", c.clients, func(cl *client) error {
		if len(cl.at) < len(cl.record.Follows) {
			return fmt.Errorf("%s has not", cl.record.User)
		}
		return nil
	})
	return c
}

func (c *crowd) add(user string, addrs []string, follows ...string) *client {
	cl := &client{
		token: c.world.cluster.Token(user), device: fmt.Sprint("device", len(c.clients)), addrs: addrs,
		began: c.world.began, phase: tick / 2 * time.Duration(len(c.clients)/4%2),
		rand:   rand.New(rand.NewPCG(c.rand.Uint64(), 0)),
		record: check.Client{User: user, Follows: append([]string{protocol.KindUser.Stream(user)}, follows...)},
		at:     map[string]check.Position{}, live: map[string]check.Position{},
	}
	c.clients = append(c.clients, cl)
	return cl
}

func (c *crowd) connect(clients []*client) {
	for _, cl := range clients {
		if cl.sdk != "" {
			d := startDriver(c.t, cl)
			c.running.Go(func() { d.run(c.online) })
		} else {
			c.running.Go(func() { cl.run(c.online) })
		}
	}
}

// each calls do with the client locked.
func each(clients []*client, do func(*client)) {
	for _, cl := range clients {
		cl.mu.Lock()
		do(cl)
		cl.mu.Unlock()
	}
}

// await waits until ready returns nil for every client. A starved machine is slow
// and not stuck, so it gives up only when the error has stayed the same for
// settleLimit, or after five times that. The test then fails but goes on, so that
// the checker has its say.
func (c *crowd) await(what string, clients []*client, ready func(*client) error) {
	c.t.Helper()
	began := time.Now()
	for last, changed := "", began; ; time.Sleep(tick / 2) {
		var err error
		each(clients, func(cl *client) {
			if err == nil {
				err = ready(cl)
			}
		})
		if err == nil {
			return
		}
		if err.Error() != last {
			last, changed = err.Error(), time.Now()
		}
		if time.Since(changed) > settleLimit || time.Since(began) > 5*settleLimit {
			c.t.Errorf("gave up after %v waiting for %s: %v", time.Since(began).Round(time.Second), what, err)
			return
		}
	}
}

// talk starts the traffic, and returns the function that stops it.
func (c *crowd) talk() (stop func()) {
	c.since = time.Now()
	each(c.talkers, func(t *client) { t.outbox.since = c.since })
	ctx, cancel := context.WithCancel(c.online)
	done := make(chan struct{})
	c.running.Go(func() {
		defer close(done)
		loose := slices.DeleteFunc(slices.Clone(c.seats), func(s *seat) bool { return s.fixed })
		for len(loose) > 0 && sleep(ctx, tick) {
			s := loose[c.rand.IntN(len(loose))]
			if s.taken && c.rand.IntN(2) == 0 {
				continue // so that two seats in three are taken
			}
			for c.change(s, !s.taken) != nil && sleep(c.online, tick) {
			}
		}
	})
	return func() {
		each(c.talkers, func(t *client) { t.outbox.since = time.Time{} })
		cancel()
		select {
		case <-done:
		case <-time.After(settleLimit):
			c.t.Fatalf("a membership change still fails after %v", settleLimit)
		}
	}
}

// change makes one attempt, on any StateServer.
func (c *crowd) change(s *seat, take bool) (err error) {
	ctx, cancel := context.WithTimeout(c.online, 5*time.Second)
	defer cancel()
	users, api := []string{s.user}, c.world.anyAPI()
	change := check.Change{Stream: protocol.KindGroup.Stream(s.group)}
	if take {
		change.Added = users
		_, err = api.AddMembers(ctx, &backend.AddMembersRequest{GroupId: s.group, UserIds: users})
	} else {
		change.Removed = users
		_, err = api.RemoveMembers(ctx, &backend.RemoveMembersRequest{GroupId: s.group, UserIds: users})
	}
	if err == nil && s.taken != take {
		s.taken, c.changes = take, append(c.changes, change)
	}
	return err
}

func (c *crowd) fillSeats() {
	for _, s := range c.seats {
		testenv.Eventually(c.t, "a user to join", func() error { return c.change(s, true) })
	}
}

// acknowledged counts the messages that have been, so far.
func acknowledged(talkers ...*client) (n int) {
	each(talkers, func(t *client) {
		for _, send := range t.record.Sends {
			if send.Acked > 0 {
				n++
			}
		}
	})
	return n
}

// settle has talkers say nothing new, and waits for their last replies.
func (c *crowd) settle(talkers []*client) {
	each(talkers, func(t *client) { t.outbox.since = time.Time{} })
	c.await("every send to be settled", talkers, func(t *client) error {
		if n := len(t.outbox.unsettled); n > 0 {
			return fmt.Errorf("%s has %d", t.record.User, n)
		}
		return nil
	})
}

// finish waits for the last replies and deliveries, disconnects everybody and
// returns what they saw. To learn where the streams end, a new device of each
// talker reads all that the store has kept.
func (c *crowd) finish() *check.History {
	c.settle(c.talkers)
	c.fillSeats()
	each(c.clients, func(cl *client) { cl.nap = 0 })

	regulars, groups := len(c.clients), map[string][]string{}
	for _, t := range c.talkers {
		groups[t.record.User] = t.outbox.groups
		c.add(t.record.User, []string{c.world.survivor.Addr}, t.record.Follows[1], news)
	}
	auditors, heads := c.clients[regulars:], map[string]check.Position{}
	streams := func(cl *client) []string { return slices.Concat(cl.record.Follows, groups[cl.record.User]) }
	c.connect(auditors)
	c.await("new devices to read everything", auditors, func(a *client) error {
		for _, stream := range streams(a) {
			if _, live := a.live[stream]; !live {
				return fmt.Errorf("%s is at %s %v", a.record.User, stream, a.at[stream])
			}
			heads[stream] = a.at[stream]
		}
		return nil
	})
	c.await("every client to catch up", c.clients, func(cl *client) error {
		for _, stream := range streams(cl) {
			if head, known := heads[stream]; known && cl.at[stream] != head {
				return fmt.Errorf("%s is at %s %v, which ends at %v", cl.record.User, stream, cl.at[stream], head)
			}
		}
		return nil
	})
	c.leave()

	h := &check.History{Changes: c.changes, Heads: heads, Excuses: c.world.excuses, Retained: c.world.retained}
	for _, cl := range c.clients {
		h.Clients = append(h.Clients, &cl.record)
	}
	return h
}
