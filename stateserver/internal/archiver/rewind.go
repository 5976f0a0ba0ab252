package archiver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// Each master of Redis has a marker: its incarnation, and a position in the feed up to which it has all that was archived. A dump or a
// replica has the marker of its own time, under another incarnation. The feed after that position then lists the streams to repair.

type marker struct {
	incarnation string
	archive.Mark
}

func (m marker) String() string { return fmt.Sprint(m.Position, m.Salt, " ", m.incarnation) }

func parseMarker(text string) (m marker) {
	_, _ = fmt.Sscan(text, &m.Position, &m.Salt, &m.incarnation) // String wrote it. The incarnation may be empty.
	return m
}

// rewindWatch keeps the markers, and repairs the masters that have gone back in time.
type rewindWatch struct {
	*Archiver
	positions map[string]int64  // the last that each master's marker was seen to have, by its slot
	repaired  map[string]marker // how far a repair had come when it failed, likewise
}

func newRewindWatch(a *Archiver) *rewindWatch {
	return &rewindWatch{a, map[string]int64{}, map[string]marker{}}
}

func (w *rewindWatch) check(ctx context.Context) {
	// The others must know of this StateServer before it writes, or they would not notice its death.
	if !w.peers.view().checkedIn {
		return
	}
	// The feed's head is taken first. A master that is still the same afterwards has everything up to there.
	head := w.feedHead.Load()
	masters, _ := w.stores.DB.Masters(ctx) // One that does not answer stays as it is.
	w.gate.expect(masters, time.Now())
	for _, m := range masters {
		key := w.stores.DB.Keys(m.Slot, "marker")
		r, err := w.scripts.marker.Run(ctx, key)
		if err != nil {
			continue
		}
		next, err := w.advance(ctx, m, r.Str(0), head)
		if err == nil || !w.archive.Up() {
			w.gate.open(m)
		}
		if err == nil && next.String() != r.Str(0) {
			// If the master has been replaced meanwhile, it has another marker than was read, and keeps that.
			_, _ = w.scripts.marker.Run(ctx, key, r.Str(0), next.String())
		}
	}
}

// advance repairs a master if need be, and returns its next marker. head may be nil.
func (w *rewindWatch) advance(ctx context.Context, m redisx.Master, stored string, head *archive.Mark) (marker, error) {
	at := parseMarker(stored)
	unchanged := stored != "" && at.incarnation == m.Incarnation && at.Position >= w.positions[m.Slot]
	if unchanged {
		w.gate.open(m)
	}
	holds, err := w.archive.Holds(ctx, at.Mark)
	switch {
	case err != nil:
		return marker{}, err
	case stored == "":
		// Redis is new or emptied, or its data is from before the archive. In the first cases this sweep takes no time.
		w.peers.request(needWhole)
		w.peers.request(seenEvicting)
		err = w.compareAll(ctx, head)
	case !holds: // The archive has gone back in time, so the feed is no guide.
		w.peers.request(needSweep)
		w.peers.request(seenEvicting)
		if !unchanged {
			err = w.compareAll(ctx, head)
		}
	case !unchanged:
		w.peers.request(needSweep)    // for what Redis had yet to archive at that time
		w.peers.request(seenEvicting) // It lacks the streams that are newer.
		err = w.repairAfter(ctx, m, at.Position)
	}
	if err != nil {
		return marker{}, err
	}
	if head != nil && (head.Position > at.Position || !holds) {
		at.Mark = *head
	}
	at.incarnation, w.positions[m.Slot] = m.Incarnation, min(at.Position, parseMarker(stored).Position)
	return at, nil
}

// compareAll repairs as many streams as it can find in a short time. The sweep that has been requested finds the rest.
func (w *rewindWatch) compareAll(ctx context.Context, head *archive.Mark) error {
	if head != nil && head.Position == 0 { // Nothing has been archived.
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if err := w.sweep(limited, sweepGoal{}); limited.Err() == nil {
		return err
	}
	return ctx.Err()
}

// repairAfter compares Redis with the archive, in each of a master's streams that was archived after a position.
func (w *rewindWatch) repairAfter(ctx context.Context, m redisx.Master, position int64) error {
	if earlier := w.repaired[m.Slot]; earlier.incarnation == m.Incarnation {
		position = max(position, earlier.Position)
	}
	// What is archived later than now was read from Redis as it is now, or its copy notices that it was not.
	goal, err := w.archive.FeedHead(ctx)
	for err == nil && position < goal {
		var names []string
		if names, position, err = w.archive.ChangedAfter(ctx, position); len(names) == 0 {
			break
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !w.Backs(name) || !w.stores.DB.Serves(ctx, m, name) })
		for batch := range slices.Chunk(names, batchStreams) {
			// A stream that fails for a reason of its own stays in the queue.
			if _, err := w.copy(ctx, batch, true); errors.Is(err, redisx.ErrUnavailable) {
				return err
			}
		}
		w.repaired[m.Slot] = marker{m.Incarnation, archive.Mark{Position: position}}
	}
	if err == nil {
		delete(w.repaired, m.Slot)
	}
	return err
}
