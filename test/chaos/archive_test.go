package chaos

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	// archiveHistory is how many entries of a stream Redis keeps. Nearly every replay then starts in the archive.
	archiveHistory = 20
	// evictAfter is well below the time for which a sleeper is away.
	evictAfter = 2 * time.Second
	// archiveRateShare is the part of the rate that a run with an archive sends at. Each loss has readers replay their
	// streams from the first entry, and all of that is recorded.
	archiveRateShare = 0.25
)

// runArchiveFaults is the run in which PostgreSQL fails too, and Redis loses data.
func runArchiveFaults(t *testing.T, onCluster bool) {
	stores := newArchiveStores(t, onCluster)
	top := newTopology(t, archiveHistory, stores.flags...)
	record := &archiveRecord{top: top}
	stores.record, record.BusyMachine = record, !long()
	awaitResourcesBack := top.watchStableProcesses(stores.extra)

	config := mainWorkload(*rate * archiveRateShare)
	config.sleepers = 4
	work, trials := newWorkload(top, *seed, config), newProber(record)
	work.decide = trials.decide
	// A topic without entries is not archived, and has no lasting epoch at which its readers could end.
	first := &backend.SendRequest{Message: newMessage(trialPrefix, news)}
	testenv.Eventually(t, "the first news", func() error { return call(trials, backend.BackendClient.Send, first)(t.Context()) })
	top.cluster.AwaitArchived() // The senders' groups must outlive every loss.
	feed := followFeed(record)
	stopSending, stopTrials := work.start(), trials.start()

	loseWhileArchiveWorks(stores, trials)
	r := rand.New(rand.NewPCG(*seed, 0))
	injectFaults(top, r, work, stores.layers(r))
	rewindWhileArchiveIsDown(stores, trials, work)

	each(work.clients, func(c *client) { c.longestAbsence = 0 })
	stopTrials()
	stopSending()
	top.cluster.AwaitArchived()
	// The last loss is not recorded, so it excuses nothing. What is probed and read after it comes from the archive alone.
	trials.probeAll(trials.all(), true)
	top.cluster.AwaitArchived()
	for _, shard := range stores.shards {
		shard.Do("FLUSHALL")
	}
	trials.probeAll(trials.all(), true)

	history := work.finish()
	feed.finish(slices.Collect(maps.Keys(history.Heads)))
	history.Archive = &record.Archive
	report := judge(t, history)
	work.requireCoverage(report)
	reportArchive(top, report.Archive)
	awaitResourcesBack()
}

// loseWhileArchiveWorks rewinds Redis to before a decision of each kind, and then empties it. Nothing else is broken,
// so no decision may be undone even for a moment.
func loseWhileArchiveWorks(stores *archiveStores, p *prober) {
	trials := p.decideEachKind(stores.dump)
	stores.t.Logf("%v: Redis rewound", p.top.now().Round(time.Millisecond))
	stores.rewind(stores.shards...)
	p.probeAll(trials, false)
	stores.t.Logf("%v: Redis emptied", p.top.now().Round(time.Millisecond))
	redump := stores.empty(stores.shards...)
	p.probeAll(trials, false)
	redump()
}

// rewindWhileArchiveIsDown rewinds Redis to before two decisions of each kind, while PostgreSQL is dead. The streams of
// one are then written, which reuses their seqs, and those of the other are left alone. It returns once the checker
// excuses nothing any more.
func rewindWhileArchiveIsDown(stores *archiveStores, p *prober, work *workload) {
	var used []*trial
	p.decideEachKind(func() { used = p.decideEachKind(stores.dump) })
	stores.t.Logf("%v: PostgreSQL killed; Redis rewound", p.top.now().Round(time.Millisecond))
	restart := stores.killPostgres().inject(0)
	stores.rewind(stores.shards...)

	before := acknowledged(work.senders...)
	testenv.Eventually(stores.t, "chat to go on without the archive", func() error {
		if n := acknowledged(work.senders...) - before; n < len(work.senders) {
			return fmt.Errorf("%d messages have been acknowledged", n)
		}
		return nil
	})
	var probes sync.WaitGroup
	for _, trial := range used {
		probes.Go(func() { p.probeOnce(stores.t.Context(), trial, trial.uses[0]) }) // It fails if it needs the archive.
	}
	probes.Wait()
	restart()
	time.Sleep(p.settled() - p.top.now())
}

// reportArchive logs what the verdict rests on, and fails a run that has left a rule untried.
func reportArchive(top *topology, r *check.ArchiveReport) {
	t := top.t
	t.Helper()
	t.Logf("Redis was emptied %d times and rewound %d times; %d rewinds met a fault of PostgreSQL, and excuse for %v in all",
		r.Emptied, r.Rewound, r.Unchecked, r.UncheckedFor.Round(time.Second))
	t.Logf("%d entries in the feed, %d of them orphans; %d read at the end; %d archived cursors resumed", r.Fed, r.Orphans, r.Stored, r.Resumed)
	t.Logf("the feed was late for %v in all", r.LateFor.Round(time.Second))
	for _, name := range []string{"removal", "deletion", "block", "unblock", "ban", "unban", "recall"} {
		t.Logf("%5d acknowledged, %6d probes judged: %s", r.Decisions[name], r.Probes[name], name)
		if r.Probes[name] == 0 {
			t.Errorf("the run proves too little: no probe followed an acknowledged %s", name)
		}
	}
	t.Logf("%5d decisions were refused, and are not judged", r.GivenUp)
	for _, reason := range slices.Sorted(maps.Keys(r.Excused)) {
		t.Logf("%5d excused: %s", r.Excused[reason], reason)
	}
	if r.Orphans == 0 || r.Resumed == 0 {
		t.Error("the run proves too little: no seq was reused, or no archived cursor resumed")
	}

	// The checker does not see these. Whichever StateServer sweeps evicts, and the counts of those that died are gone.
	count := func(name string, labels ...string) float64 {
		return top.stableServer.Metric(rig.ArchiveMetric+name, labels...) + top.activeServer.Metric(rig.ArchiveMetric+name, labels...)
	}
	t.Logf("the StateServers that still run count %.0f evictions, %.0f restores, %.0f streams put back and %.0f diverged",
		count("evictions_total"), count("restores_total"), count("rewinds_total", `outcome="put_back"`), count("rewinds_total", `outcome="diverged"`))
	testenv.Eventually(t, "a stream to have been evicted", func() error {
		if count("evictions_total") == 0 {
			return errors.New("none has")
		}
		return nil
	})
}
