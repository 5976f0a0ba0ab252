package chaos

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// runs are the Redis topologies, and the two runs with an archive.
const runs = "single,sentinel,cluster,archive,archive-cluster"

var (
	duration    = flag.Duration("chaos.duration", 25*time.Second, "for how long to inject faults, in all runs together")
	seed        = flag.Uint64("chaos.seed", 1, "decides the faults, their order and their lengths")
	rate        = flag.Float64("chaos.rate", 200, "messages a second, from all clients together")
	historySize = flag.Uint64("chaos.history", 1500, "how many entries a stream keeps in a run without an archive")
	redisModes  = flag.String("chaos.redis", "", "the runs to make in turn, of "+runs+"; by default sentinel and archive side by side")
	sdks        = flag.String("chaos.sdks", "go", "the SDKs that take part, of go,js,java; the last two must have been built")
)

// runDuration is each run's share of the time.
func runDuration() time.Duration { return *duration / time.Duration(1+strings.Count(*redisModes, ",")) }

// long reports whether a run has time for faults that outlast leases and retries, and for waiting until idle links
// have been closed.
func long() bool { return runDuration() >= 2*time.Minute }

func TestMain(m *testing.M) { testenv.Main(m, 3) }

func TestGuaranteesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	for mode := range strings.SplitSeq(cmp.Or(*redisModes, "sentinel,archive"), ",") {
		t.Run(mode, func(t *testing.T) {
			if *redisModes == "" {
				t.Parallel()
			}
			if mode == "archive" || mode == "archive-cluster" {
				runArchiveFaults(t, mode == "archive-cluster")
			} else {
				runFaults(t, newStore(t, mode))
			}
		})
	}
}

func runFaults(t *testing.T, redis *store) {
	top := newTopology(t, *historySize, redis.flags...)
	awaitResourcesBack := top.watchStableProcesses(redis.extra)

	config := mainWorkload(*rate)
	config.messengers = 4
	work := newWorkload(top, *seed, config)
	stop := work.start()
	top.mixVersions()
	r := rand.New(rand.NewPCG(*seed, 0))
	injectFaults(top, r, work, []*layer{
		{faults: top.linkFaults(r, "client", &top.clientLinks)}, {faults: top.innerLinkFaults(r)}, {faults: top.linkFaults(r, "Redis", redis.links)},
		{faults: redis.faults}, {faults: top.serverFaults()}, {faults: top.gatewayFaults(r)},
	})
	top.retireReleased()
	if redis.cutOffReplica != nil {
		undoEchoes(top, redis, work)
	}
	stop()
	work.judgeConversations()
	work.requireCoverage(judge(t, work.finish()))
	awaitResourcesBack()
}

// mainWorkload is the size of a run at a rate.
func mainWorkload(rate float64) workloadConfig {
	// A connection's commands run one after another, so a higher rate takes more of them.
	senders := max(int(rate)/40, 4) * 8
	return workloadConfig{
		senders: senders, idleReaders: 100, groups: senders / 2, topics: senders/4 + 1, rate: rate, longestAbsence: runDuration() / 6,
		sdks: strings.Split(*sdks, ","),
	}
}

// requireCoverage fails a run whose faults have missed the clients.
func (w *workload) requireCoverage(report check.Report) {
	w.t.Helper()
	for _, c := range w.sdks {
		w.t.Logf("the %s SDK: %d messages acknowledged, %d commits", c.sdk, acknowledged(c), len(c.record.Conns[0].Events))
	}
	if halfway := w.topology.halfway; report.Resent == 0 || report.Recalled == 0 || halfway == 0 {
		w.t.Errorf("the run proves too little: %d resends, %d entries from history, %d handovers caught halfway", report.Resent, report.Recalled, halfway)
	}
}

// watchStableProcesses notes what the stable gateway and StateServer hold before any client has come. The function that
// it returns waits until they are back there. The StateServer may hold extra for its stores.
func (top *topology) watchStableProcesses(extra usage) (awaitBack func()) {
	top.rest()
	gatewayIsBack, serverIsBack := watchResources(top.t, "gateway", top.stable.Node), watchResources(top.t, "StateServer", top.stableServer.Node)
	return func() {
		top.rest()
		// A StateServer keeps its connection to a gateway, live or dead, for two minutes after the last push. A short run
		// allows for those, and a long one waits. What then remains is Redis's connection pool, and tables that have grown.
		slack, deadline := usage{goroutines: 40, descriptors: 14, heap: 8}, time.Now().Add(time.Minute)
		if long() {
			slack, deadline = usage{goroutines: 2, descriptors: 8, heap: 4}, deadline.Add(state.RenewTTL)
		}
		gatewayIsBack(slack, deadline)
		serverIsBack(slack.plus(extra), deadline)
	}
}

// injectFaults breaks things in rounds. A round injects faults in some of the layers, lets them last, and repairs them
// in the order given. The first rounds take one from every layer, until each fault of the last has come up.
func injectFaults(top *topology, r *rand.Rand, work *workload, layers []*layer) {
	fullRounds := len(layers[len(layers)-1].faults)

	counts, total, overlapped, began := map[string]int{}, 0, 0, time.Now()
	for round := 0; round < fullRounds || time.Since(began) < runDuration(); round++ {
		top.ensureStandby()
		hold, calm := between(r, 300*time.Millisecond, 1500*time.Millisecond), between(r, time.Second, 2*time.Second)
		if long() && round >= fullRounds {
			hold = []time.Duration{hold, hold, 2 * hold, 2 * hold, 4 * hold, 5 * hold}[r.IntN(6)]
			if r.IntN(40) == 0 {
				hold += state.LeaseTTL
			}
			calm += time.Second + hold/2
		}
		time.Sleep(calm)

		repairs, names := make([]func(), len(layers)), []string{}
		faulted := len(layers)
		if round >= fullRounds {
			faulted = []int{1, 1, 1, 2, 2, 3}[r.IntN(6)]
		}
		for place, i := range r.Perm(len(layers)) {
			if every := layers[i].every; place >= faulted && (every == 0 || round%every > 0) {
				continue
			}
			f := layers[i].next(r)
			time.Sleep(between(r, 0, tick))
			repairs[i], names = f.inject(hold), append(names, f.name)
			counts[f.name]++
		}
		top.t.Logf("%v, %d acknowledged: for %v, %s",
			time.Since(top.began).Round(time.Millisecond), acknowledged(work.senders...), hold.Round(time.Millisecond), strings.Join(names, "; "))
		if total += len(names); len(names) > 1 {
			overlapped += len(names)
		}
		time.Sleep(hold)
		for _, repair := range repairs {
			if repair != nil {
				repair()
			}
		}
	}

	top.t.Logf("seed %d: %d faults in %v, %d of them beside another; %d handovers were caught halfway",
		*seed, total, time.Since(began).Round(time.Second), overlapped, top.halfway)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		top.t.Logf("%5d %s", counts[name], name)
	}
}

// undoEchoes has Redis lose messages that the SDKs have been delivered as their senders. An SDK that takes its own
// message for an acknowledgement then reports one that is not stored.
func undoEchoes(top *topology, redis *store, work *workload) {
	each(work.sdks, func(c *client) { c.outbox.paused = true })
	work.await("the SDKs' sends to be settled", work.sdks, func(c *client) error {
		if n := len(c.outbox.unsettled); n > 0 {
			return fmt.Errorf("%s has %d", c.record.User, n)
		}
		return nil
	})
	failOver := redis.cutOffReplica()
	// Each SDK sends only to the topic that it follows. Without a replica a send hangs and holds up the later ones, so
	// the first must be one that its sender can see.
	each(work.sdks, func(c *client) {
		c.outbox.paused, c.outbox.only, c.outbox.awaitedEcho, c.outbox.echoed = false, c.record.Follows[1], len(c.record.Sends), false
	})
	defer each(work.sdks, func(c *client) { c.outbox.only = "" })

	// A message that the replica lacks is not pushed, but the replay after a cut shows it.
	end := top.excuse(check.Abrupt, top.proxiedAddrs...)
	for pause, echoed := tick, false; !echoed; pause *= 2 {
		if pause > settleLimit {
			top.t.Fatal("an SDK has not been delivered its own message")
		}
		for began := time.Now(); !echoed && time.Since(began) < pause; {
			time.Sleep(tick)
			echoed = true
			each(work.sdks, func(c *client) { echoed = echoed && c.outbox.echoed })
		}
		top.clientLinks.Cut()
	}
	end()
	top.t.Logf("%v: Redis fails over, and loses messages that the SDKs were delivered", time.Since(top.began).Round(time.Millisecond))
	failOver()
}

func judge(t *testing.T, h *check.History) check.Report {
	t.Helper()
	r := check.Check(h)
	t.Logf("%d messages acknowledged (%d after a resend), %d refused; %d membership changes", r.Acked, r.Resent, r.Refused, r.Changes)
	t.Logf("%d deliveries, %d entries from history; %d entries were delivered and then undone", r.Deliveries, r.Recalled, r.Undone)
	t.Logf("%d connections, closes by code %v; BEGINs by reason %v", r.Connections, r.Closes, r.Begins)
	if len(r.Violations) > 0 {
		t.Errorf("violations: %v\n%s", r.Violations, strings.Join(r.Examples, "\n"))
	}
	return r
}
