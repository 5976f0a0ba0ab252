//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// archiveTrials measure what the archive adds to the cost of a message, whether it keeps up, and what grows with it.
var archiveTrials = []trial{
	{name: "direct", run: archiveSaturated, archive: true, variants: []product{withoutArchive}},
	{name: "paced", run: archivePaced, archive: true, variants: []product{withoutArchive, archiveDown}},
	{name: "outage", run: outage, archive: true, once: true},
	{name: "pages", run: oldPages, archive: true, once: true, api: true, history: 100},
	{name: "memory", run: idleMemory, archive: true, once: true, api: true, archiveFlags: []string{"--archive-evict-after", evictAfter}},
}

const (
	// lagTarget is the lag in seconds under which the archive counts as keeping up.
	lagTarget = 2.0
	// lagInterval is the time between two readings of the lag.
	lagInterval = 100 * time.Millisecond
	// catchUpLimit is how long the load goes on after an outage, if the archive does not catch up.
	catchUpLimit = 2 * time.Minute
	// drainLimit bounds the wait for a backlog once the load has ended.
	drainLimit = 3 * time.Minute
	// copies is how many entries a direct message makes: one in each inbox.
	copies = 2
)

// archiveSaturated has the load of the trial direct in the other suites.
func archiveSaturated(s *trialRun) { archiveTraffic(s, load.Plan{InFlight: s.count(1000)}, 2, 5) }

func archivePaced(s *trialRun) { archiveTraffic(s, s.pacedPlan(), 2, 12) }

func (s *trialRun) pacedPlan() load.Plan { return load.Plan{Rate: float64(s.count(5000))} }

// archiveTraffic is traffic for direct messages, which also charges them with the work that they leave for later.
func archiveTraffic(s *trialRun, plan load.Plan, warmup, window float64) {
	gen, sent := s.warmDirect(plan, warmup)
	s.tidyDatabase()
	if s.product == archiveDown {
		s.database.Stop()
	}

	var measured float64
	tables, wal := s.databaseBytes()
	plan.Duration = s.seconds(window)
	s.cpu("message", plan.Duration, func() float64 {
		stop := s.watchLag()
		result := s.send(gen, plan)
		s.recordTraffic(result)
		measured = float64(result.Sent)
		s.awaitArchived()
		s.figures["archive.lag"] = s.number(stop())
		return measured
	})
	if !s.archiveIsUp() {
		delete(s.figures, "archive.lag")
		return
	}

	before := s.readCPU()
	s.tidyDatabase()
	s.figures["message.tidying"] = s.readCPU().minus(before)[rolePostgres] / (measured / 1e6)
	s.figures["message."+rolePostgres] += s.figures["message.tidying"]
	s.figures["message"] += s.figures["message.tidying"]

	tablesAfter, walAfter := s.databaseBytes()
	s.figures["disk"], s.figures["wal"] = (tablesAfter-tables)/(copies*measured), (walAfter-wal)/(copies*measured)
	s.checkArchived(copies * (sent + measured))
}

// warmDirect connects the pairs of the other suites' trial direct, and sends by a plan for so many seconds. It returns
// how many messages that was, once they are archived.
func (s *trialRun) warmDirect(plan load.Plan, seconds float64) (_ *load.Generator, sent float64) {
	gen := s.generator(load.Direct, s.count(1000))
	s.connect(gen)
	plan.Duration = s.seconds(seconds)
	sent = float64(s.send(gen, plan).Sent)
	s.awaitArchived()
	return gen, sent
}

// outage stops PostgreSQL for a minute. The load goes on throughout, and until the archive has caught up.
func outage(s *trialRun) {
	gen, sent := s.warmDirect(s.pacedPlan(), 2)
	stop := gen.Start(s.t.Context(), s.pacedPlan())
	s.t.Cleanup(func() { _, _ = stop() })
	s.pause(s.seconds(1))
	before := s.redisBytes()
	s.database.Stop()
	s.pause(s.seconds(60))
	s.figures["redis"] = s.redisBytes() - before
	s.database.Start()
	s.saveLog(rolePostgres+"2", s.database.Process())

	began := time.Now()
	s.figures["archive.lag"] = s.archiveStatus().LagSeconds
	for status := s.archiveStatus(); status.Problem != "" || status.LagSeconds >= lagTarget; status = s.archiveStatus() {
		if time.Since(began) > catchUpLimit {
			break // The table shows that as a miss.
		}
		s.pause(lagInterval)
	}
	s.figures["catchup"] = time.Since(began).Seconds()

	result := s.result(stop())
	s.recordTraffic(result)
	s.awaitArchived()
	s.checkArchived(copies * (sent + float64(result.Sent)))
}

// watchLag reads the archive's lag until stop is called, which returns the greatest. A StateServer without an archive
// is asked too, so that it has the same work.
func (s *trialRun) watchLag() (stop func() (float64, error)) {
	ctx, cancel := context.WithCancel(s.t.Context())
	s.t.Cleanup(cancel)
	var greatest float64
	var readings errgroup.Group
	readings.Go(func() error {
		for testenv.Sleep(ctx, lagInterval) {
			status, err := s.server.ArchiveStatus()
			if err != nil && !errors.Is(err, rig.ErrNoArchive) {
				return err
			}
			greatest = max(greatest, status.LagSeconds)
		}
		return nil
	})
	return func() (float64, error) {
		cancel()
		err := readings.Wait()
		return greatest, err
	}
}

func (s *trialRun) archiveIsUp() bool { return s.database != nil && !s.database.Process().Exited() }

func (s *trialRun) archiveStatus() rig.ArchiveStatus {
	status, err := s.server.ArchiveStatus()
	testenv.Check(s.t, err)
	return status
}

// awaitArchived waits until the archive, if one is up, has everything.
func (s *trialRun) awaitArchived() {
	if !s.archiveIsUp() {
		return
	}
	testenv.EventuallyWithin(s.t, drainLimit, "the lag to be 0", func() error {
		if lag := s.archiveStatus().LagSeconds; lag > 0 {
			return fmt.Errorf("it is %.1f s", lag)
		}
		return nil
	})
	s.cluster.AwaitArchived()
}

// checkArchived ends the trial unless the archive has so many entries, since work that was left undone costs nothing.
func (s *trialRun) checkArchived(want float64) {
	if got := s.archivedEntries(); got != want {
		s.t.Fatalf("the archive has %.0f entries, not %.0f", got, want)
	}
}
