package archiver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// The shortest and the longest pause between sweeps that nobody has asked for.
	minSweepPause, maxSweepPause = time.Second, time.Hour
	// sweepRest is how many times as long as a sweep took the sweeper rests before such a one. Before any other it rests as long.
	sweepRest = 4
	// expiryTurn is for how long retention may keep the sweeper from its other work, and maxExpiryPause how long it waits at most.
	expiryTurn, maxExpiryPause = 10 * time.Second, time.Minute
)

// sweeper does the work that one StateServer does for all.
type sweeper struct {
	*Archiver
	sweptAt, nextExpiry time.Time
	took                time.Duration // the last sweep
}

// sweepGoal says what a sweep does beyond archiving what is new.
type sweepGoal struct{ whole, evict bool }

func (s *sweeper) step(ctx context.Context) {
	v, up := s.peers.view(), s.archive.Up()
	if !v.sweeper {
		return
	}
	if s.sweepDue(v, up, time.Since(s.sweptAt)) {
		s.sweepFor(ctx, v, up)
	}
	if up && s.policy.EvictAfter == 0 && !v.allInRedis() && s.restoreAll(ctx) == nil {
		s.peers.set(didReturn, v.returnToken())
	}
	if up && time.Now().After(s.nextExpiry) && s.expire(ctx) {
		s.nextExpiry = time.Now().Add(min(max(cmp.Or(s.policy.TTL/10, maxExpiryPause), minSweepPause), maxExpiryPause))
	}
}

func (s *sweeper) sweepDue(v view, up bool, rested time.Duration) bool {
	pause := min(max(cmp.Or(s.policy.EvictAfter/4, maxSweepPause), minSweepPause), maxSweepPause)
	if v.mixed { // A StateServer that does not archive tells nobody what it writes.
		pause = minSweepPause
	}
	switch {
	case !up:
		return rested > s.took && v.shared[needSweep] != v.shared[didScan]
	case v.shared[needSweep] != v.shared[didSweep] || v.wholeOwed():
		return rested > s.took
	default:
		return rested > max(pause, sweepRest*s.took)
	}
}

// sweepFor makes the sweep that a view asks for, and tells the others.
func (s *sweeper) sweepFor(ctx context.Context, v view, up bool) {
	goal, started := sweepGoal{whole: up && v.wholeOwed(), evict: up && s.policy.EvictAfter > 0}, time.Now()
	err := s.sweep(ctx, goal)
	s.sweptAt, s.took = time.Now(), time.Since(started)
	if err == nil || errors.Is(err, archive.ErrUnavailable) {
		s.peers.set(didScan, v.shared[needSweep])
	}
	if err == nil && up {
		s.peers.set(didSweep, v.shared[needSweep])
		if goal.whole {
			s.peers.set(didWhole, v.shared[needWhole])
		}
	}
	problem := ""
	if err != nil && !errors.Is(err, redisx.ErrUnavailable) { // An outage is logged where it is found.
		problem = "Redis cannot be swept: " + status.Convert(err).Message()
	}
	if before := s.sweepProblem.Swap(problem); problem != "" && before != problem {
		s.log.Error("the archive needs attention", "problem", problem)
	}
}

// sweep looks at every archived stream that Redis has, and copies or queues those that differ from the archive's. Without the archive
// it still goes through them all, so that the lag is known, and then fails.
func (a *Archiver) sweep(ctx context.Context, goal sweepGoal) (failure error) {
	for position := ""; ; {
		// A user can have bans and groups without an inbox.
		slots, next, err := a.stores.DB.Scan(ctx, position, redisx.KeyMeta, session.KeyKicks, stream.KeyGroups)
		if err != nil {
			return err
		}
		for names := range slices.Chunk(slices.DeleteFunc(slots, func(slot string) bool { return !a.Backs(slot) }), batchStreams) {
			if err := a.sweepBatch(ctx, names, goal); errors.Is(err, archive.ErrUnavailable) {
				failure = err
			} else if err != nil {
				return err
			}
		}
		if position = next; next == "" {
			return failure
		}
	}
}

func (a *Archiver) sweepBatch(ctx context.Context, names []string, goal sweepGoal) error {
	idleFor := time.Duration(0)
	if goal.evict && a.mayEvict() {
		idleFor = max(a.policy.EvictAfter, time.Millisecond)
	}
	replies, err := redisx.RunEach(names, func(_ int, name string) *redisx.Call {
		return a.scripts.inspect.Start(ctx, a.keys(name, []string{session.KeySessions}, checkpointParts),
			goal.whole, idleFor.Milliseconds(), stream.RouteTTL(name))
	})
	if err != nil && !errors.Is(err, redisx.ErrScript) { // A damaged slot must not keep the others from being swept.
		return err
	}
	versions, failure := a.archive.Versions(ctx, names)

	var differing []string
	idle := map[string]bool{}
	for i, r := range replies {
		name, version, since := names[i], r.Int(1), r.Int(2)
		switch {
		case r.Str(0) == "absent" && failure == nil:
			if _, known := versions[name]; !known {
				failure = a.Restore(ctx, name)
			}
		case r.Str(0) == "ok" && (since > 0 || failure == nil && version != versions[name]):
			// The queue makes the lag known. An idle stream stays out of it, or a second copy could keep it from being evicted.
			if differing, idle[name] = append(differing, name), r.Int(3) == 1; since > 0 && !idle[name] {
				a.queue.add(name, time.UnixMilli(since))
			}
		}
	}
	if failure != nil || len(differing) == 0 {
		return failure
	}
	copied, _ := a.copy(ctx, differing, false) // What fails is in the queue.
	// A slot of which the archive keeps nothing would not get its epoch back. It soon expires by itself.
	a.evict(ctx, slices.DeleteFunc(copied, func(c *change) bool { return !idle[c.Name] || !c.worthKeeping() }), idleFor)
	return nil
}

// mayEvict reports whether every StateServer would restore an evicted stream.
func (a *Archiver) mayEvict() bool {
	v := a.peers.view()
	return v.settled && !v.mixed
}

// evict takes streams out of Redis that have just been copied, unless they have been used since.
func (a *Archiver) evict(ctx context.Context, idle []*change, idleFor time.Duration) {
	if !a.mayEvict() {
		return
	}
	replies, _ := redisx.RunEach(idle, func(_ int, c *change) *redisx.Call { // The next sweep makes up for a failure.
		return a.drop(ctx, c.head(), c.Version, idleFor.Milliseconds(), stream.RouteTTL(c.Name))
	})
	for _, r := range replies {
		a.metrics.evictions.Add(float64(r.Int(0)))
	}
}

// restoreAll brings every archived stream into Redis.
func (s *sweeper) restoreAll(ctx context.Context) error {
	for after := ""; ; {
		names, err := s.archive.Names(ctx, after, batchStreams)
		if len(names) == 0 {
			return err
		}
		var calls errgroup.Group
		calls.SetLimit(comparisons)
		for _, name := range names {
			if after = name; s.Backs(name) {
				calls.Go(func() error { return s.Restore(ctx, name) })
			}
		}
		if err := calls.Wait(); err != nil {
			return err
		}
	}
}

// expire deletes what the archive is not to keep, for one turn, and reports whether it has finished.
func (s *sweeper) expire(ctx context.Context) (finished bool) {
	for end := time.Now().Add(expiryTurn); time.Now().Before(end); {
		var names []string
		var expired bool
		purged, err := s.archive.Purge(ctx)
		if err == nil && s.policy.TTL > 0 {
			names, expired, err = s.archive.Expire(ctx, s.stores.DB.Now().Add(-s.policy.TTL))
		}
		for batch := range slices.Chunk(slices.DeleteFunc(names, func(name string) bool { return !s.Backs(name) }), batchStreams) {
			_, _ = s.copy(ctx, batch, false) // This tells Redis of their floors. What fails is in the queue.
		}
		if err != nil || !purged && !expired {
			return true
		}
	}
	return false
}
