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
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	// news is a quiet topic that the idle readers follow. One message in newsOneIn goes there.
	news, newsOneIn = "topic:news", 2000

	// settleLimit is how long a client may make no progress once nothing is broken. It is the bound on a lost push, and
	// as much again for a busy machine.
	settleLimit = 2 * lostPushBound

	// longestSleep is for how long a sleeper may stay offline. It stays for at least half of that.
	longestSleep = 10 * time.Second
)

// workloadConfig is the size of a workload.
type workloadConfig struct {
	senders, idleReaders int
	groups, topics       int
	messengers           int           // users, with two devices each
	sleepers             int           // further senders, who are mostly offline
	rate                 float64       // of all senders together
	longestAbsence       time.Duration // of the one reader who keeps leaving
	sdks                 []string      // each plays one of the senders
}

// A workload is the clients of a run, and the backend that moves them in and out of groups. The load generator connects
// the clients and paces their messages. Deliveries are left to package check, since a fault may undo or repeat one in
// ways that only the whole history can justify.
type workload struct {
	t        testing.TB
	topology *topology
	rand     *rand.Rand
	gen      *load.Generator
	rate     float64

	clients, senders []*client
	sdks             []*client      // those of the senders that an SDK plays
	flows            [][]*load.Flow // by sender; the first is to news
	memberships      []*membership
	changes          []check.Change
	// decide repeats a change of membership until it is acknowledged, or ctx ends.
	decide func(ctx context.Context, right check.Right, grants bool, attempt func(context.Context) error)

	messengers []*client             // devices
	liveLists  []*liveList           // one for each
	logs       map[string]*check.Log // of the messengers' streams
}

// A membership is a user's place in a group. Those that are not fixed are added and removed all through a run.
type membership struct {
	group, user   string
	fixed, joined bool
}

// newWorkload connects the clients. Half of the senders stay with one gateway, and the others go through a proxy to
// either. The idle readers fill the active gateway, so that a handover takes several batches.
func newWorkload(top *topology, seed uint64, config workloadConfig) *workload {
	w := &workload{t: top.t, topology: top, rand: rand.New(rand.NewPCG(seed, 1)), rate: config.rate}
	w.gen = w.newGenerator()
	w.decide = func(ctx context.Context, _ check.Right, _ bool, attempt func(context.Context) error) {
		for attempt(ctx) != nil && testenv.Sleep(ctx, tick) {
		}
	}
	stable, active := []string{top.stable.Addr}, []string{top.active.Addr}

	sender := func(i int) string { return fmt.Sprint("sender", i%config.senders) }
	topic := func(i int) string { return protocol.KindTopic.Stream(fmt.Sprint("topic", i%config.topics)) }
	for i := range config.senders {
		c := w.add(w.gen, sender(i), [][]string{stable, active, top.proxiedAddrs, top.proxiedAddrs}[i%4], topic(i))
		c.outbox.sends, c.outbox.oneAtATime = true, i%3 == 0
		streams, peers := []string{news, topic(i)}, []int{1, 2, 3, 5}
		if i%4 == 3 && len(w.sdks) < len(config.sdks) {
			// One peer, as an SDK orders each conversation and not the sender's whole inbox.
			c.sdk, c.addrs, c.outbox.oneAtATime, peers = config.sdks[len(w.sdks)], top.proxiedAddrs[1:], false, peers[:1]
			w.sdks = append(w.sdks, c)
		}
		for _, offset := range peers {
			streams = append(streams, protocol.KindUser.Stream(sender(i+offset)))
		}
		// Each sender stays in one group, and keeps leaving and joining the next. Neighbours are on different gateways.
		for j := range min(config.groups, 2) {
			m := &membership{group: fmt.Sprint("group", (i*config.groups/config.senders+j)%config.groups), user: sender(i), fixed: j == 0}
			w.memberships, c.outbox.groups = append(w.memberships, m), append(c.outbox.groups, protocol.KindGroup.Stream(m.group))
		}
		w.addSender(c, append(streams, c.outbox.groups...)...)
	}
	// Nobody else uses a sleeper's inbox or topic, so both are idle while it is offline.
	for i := range config.sleepers {
		own := protocol.KindTopic.Stream(fmt.Sprint("topic-of-sleeper", i))
		c := w.add(w.gen, fmt.Sprint("sleeper", i), stable, own)
		c.outbox.sends, c.longestAbsence = true, longestSleep
		w.addSender(c, news, own, protocol.KindUser.Stream(sender(i)))
	}
	for i := range config.idleReaders {
		w.add(w.gen, fmt.Sprint("idle", i), active, news)
	}
	w.add(w.gen, "idle", stable, news)
	w.add(w.gen, "intermittent", stable, topic(0)).longestAbsence = config.longestAbsence
	w.addMessengers(config.messengers)

	w.joinAll()
	for _, c := range w.sdks {
		c.run = startDriver(w.t, c).run
	}
	w.connect(w.gen)
	return w
}

// addSender has a client send to the given streams, of which the first is news.
func (w *workload) addSender(c *client, streams ...string) {
	var flows []*load.Flow
	for _, stream := range streams {
		kind, id, _ := protocol.ParseStream(stream)
		flows = append(flows, w.gen.AddFlow(c.user, int32(slices.Index(streamKinds, kind)), id))
	}
	w.senders, w.flows = append(w.senders, c), append(w.flows, flows)
}

func (w *workload) newGenerator() *load.Generator {
	gen := load.New(load.Config{MessageBytes: load.MinSize, Timeout: settleLimit})
	w.t.Cleanup(gen.Close)
	return gen
}

// add adds a device that follows its user's inbox and the given streams.
func (w *workload) add(gen *load.Generator, user string, addrs []string, follows ...string) *client {
	c := &client{
		user: gen.AddUser(user), token: w.topology.cluster.Token(user), device: fmt.Sprint("device", len(w.clients)), addrs: addrs,
		began: w.topology.began, phase: tick / 2 * time.Duration(len(w.clients)/4%2),
		rand:   rand.New(rand.NewPCG(w.rand.Uint64(), 0)),
		record: check.Client{User: user, Follows: append([]string{protocol.KindUser.Stream(user)}, follows...)},
		at:     map[string]check.Position{}, live: map[string]check.Position{},
	}
	c.user.Client, c.run, w.clients = c, c.stayConnected, append(w.clients, c)
	return c
}

// connect fails the test if a client cannot log in, but lets it go on to the checker.
func (w *workload) connect(gen *load.Generator) {
	w.t.Helper()
	if _, err := gen.Connect(w.t.Context()); err != nil {
		w.t.Error(err)
	}
}

// each calls do with the client locked.
func each(clients []*client, do func(*client)) {
	for _, c := range clients {
		c.mu.Lock()
		do(c)
		c.mu.Unlock()
	}
}

// await waits until ready returns nil for every client. A starved machine is slow and not stuck, so it gives up only
// when the error has stayed the same for settleLimit, or after five times that. The test then fails but goes on, so
// that the checker can say what went wrong.
func (w *workload) await(what string, clients []*client, ready func(*client) error) {
	w.t.Helper()
	began := time.Now()
	for last, changed := "", began; ; time.Sleep(tick / 2) {
		var err error
		each(clients, func(c *client) {
			if err == nil {
				err = ready(c)
			}
		})
		if err == nil {
			return
		}
		if err.Error() != last {
			last, changed = err.Error(), time.Now()
		}
		if time.Since(changed) > settleLimit || time.Since(began) > 5*settleLimit {
			w.t.Errorf("gave up after %v waiting for %s: %v", time.Since(began).Round(time.Second), what, err)
			return
		}
	}
}

// start begins the messages, the messengers and the membership changes. stop ends them, and waits for their last
// replies.
func (w *workload) start() (stop func()) {
	ctx, cancel := context.WithCancelCause(w.t.Context())
	picks, changes := rand.New(rand.NewPCG(w.rand.Uint64(), 0)), rand.New(rand.NewPCG(w.rand.Uint64(), 0))
	stopSending := w.gen.Start(ctx, load.Plan{Rate: w.rate, Pick: func(n int) *load.Flow {
		flows := w.flows[n%len(w.flows)]
		if picks.IntN(newsOneIn) == 0 {
			return flows[0]
		}
		return flows[1+picks.IntN(len(flows)-1)]
	}})

	stopMessengers := w.startMessengers()

	changing, stopChanging := context.WithCancel(ctx)
	var changer sync.WaitGroup
	changer.Go(func() {
		loose := slices.DeleteFunc(slices.Clone(w.memberships), func(m *membership) bool { return m.fixed })
		for len(loose) > 0 && testenv.Sleep(changing, tick) {
			m := loose[changes.IntN(len(loose))]
			if m.joined && changes.IntN(2) == 0 {
				continue // so that two in three are joined
			}
			right, join := check.Right{Kind: check.Removal, User: m.user, Object: protocol.KindGroup.Stream(m.group)}, !m.joined
			w.decide(ctx, right, join, func(ctx context.Context) error { return w.change(ctx, m, join) })
		}
	})
	w.t.Cleanup(func() { // for a test that fails before stop; ctx has ended by then
		changer.Wait()
		_, _ = stopSending()
	})

	return func() {
		w.t.Helper()
		stopChanging()
		giveUp := time.AfterFunc(settleLimit, func() { cancel(load.ErrStalled) })
		changer.Wait()
		if !giveUp.Reset(5 * settleLimit) {
			w.t.Fatalf("a membership change still fails after %v", settleLimit)
		}
		defer giveUp.Stop()
		if _, err := stopSending(); err != nil {
			w.t.Errorf("gave up waiting for every send to be settled: %v", err)
		}
		stopMessengers()
	}
}

// change makes one attempt, on any StateServer.
func (w *workload) change(ctx context.Context, m *membership, join bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	users, api := []string{m.user}, w.topology.anyAPI()
	change := check.Change{Stream: protocol.KindGroup.Stream(m.group)}
	if join {
		change.Added = users
		_, err = api.AddMembers(ctx, &backend.AddMembersRequest{GroupId: m.group, UserIds: users})
	} else {
		change.Removed = users
		_, err = api.RemoveMembers(ctx, &backend.RemoveMembersRequest{GroupId: m.group, UserIds: users})
	}
	if err == nil && m.joined != join {
		m.joined, w.changes = join, append(w.changes, change)
	}
	return err
}

func (w *workload) joinAll() {
	for _, m := range w.memberships {
		testenv.Eventually(w.t, "a user to join", func() error { return w.change(w.t.Context(), m, true) })
	}
}

// acknowledged counts the messages that have been acknowledged so far.
func acknowledged(senders ...*client) (n int) {
	each(senders, func(c *client) {
		for _, send := range c.record.Sends {
			if send.Acked > 0 {
				n++
			}
		}
	})
	return n
}

// finish waits for the last deliveries, disconnects everybody and returns what they saw. To learn where the streams
// end, a new device of each sender reads all that the store has kept.
func (w *workload) finish() *check.History {
	w.joinAll()
	each(w.clients, func(c *client) { c.longestAbsence = 0 })

	gen, groups, heads := w.newGenerator(), map[string][]string{}, map[string]check.Position{}
	var newDevices []*client
	for _, c := range slices.Concat(w.senders, w.messengers) {
		if _, added := groups[c.record.User]; added {
			continue
		}
		groups[c.record.User] = c.outbox.groups
		topics := slices.Compact([]string{c.record.Follows[1], news})
		newDevices = append(newDevices, w.add(gen, c.record.User, []string{w.topology.stable.Addr}, topics...))
	}
	streams := func(c *client) []string { return slices.Concat(c.record.Follows, groups[c.record.User]) }
	w.connect(gen)
	w.await("new devices to read everything", newDevices, func(c *client) error {
		for _, stream := range streams(c) {
			if _, live := c.live[stream]; !live {
				return fmt.Errorf("%s is at %s %v", c.record.User, stream, c.at[stream])
			}
			heads[stream] = c.at[stream]
		}
		return nil
	})
	w.await("every client to catch up", w.clients, func(c *client) error {
		for _, stream := range streams(c) {
			if head, known := heads[stream]; known && c.at[stream] != head {
				return fmt.Errorf("%s is at %s %v, which ends at %v", c.record.User, stream, c.at[stream], head)
			}
		}
		return nil
	})

	h := &check.History{Changes: w.changes, Heads: heads, Excuses: w.topology.excuses, Retained: w.topology.retained}
	for _, c := range w.clients {
		c.Close()
		h.Clients = append(h.Clients, &c.record)
	}
	return h
}
