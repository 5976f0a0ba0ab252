package archiver

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// restoreWait is how long a call waits for a restore, and restoreTimeout how long that goes on without it.
	restoreWait, restoreTimeout = 3 * time.Second, time.Minute
	// A restore brings back at most this much of the log, unless Redis is to hold every stream. Readers find the rest in the archive.
	restoredEntries, restoredBytes = 1000, 1 << 20
	// restoreStepBytes is about how much one script writes, but for the last, which has the log.
	restoreStepBytes = 256 << 10
	// emptyTTL is for how long Redis remembers that the archive has nothing of a stream.
	emptyTTL = 2 * time.Minute
)

// errOvertaken means that another restore has finished first, or that the slot has been lost again.
var errOvertaken = errors.New("the restore has been overtaken")

// Restore implements [redisx.Backing].
func (a *Archiver) Restore(ctx context.Context, name string) error {
	outcome := a.restores.DoChan(name, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), restoreTimeout) // Other calls may be waiting for it too.
		defer cancel()
		if err := a.restore(ctx, name); !errors.Is(err, errOvertaken) {
			return nil, err
		}
		return nil, nil
	})
	select {
	case result := <-outcome:
		return result.Err
	case <-time.After(restoreWait):
	case <-ctx.Done():
	}
	return archive.ErrUnavailable
}

func (a *Archiver) restore(ctx context.Context, name string) error {
	r, err := a.scripts.restoreBegin.Run(ctx, a.keys(name), rand.Text())
	if r.Str(0) == "" {
		return err
	}
	w := &slotWriter{Archiver: a, name: name, token: r.Str(0)}
	// Nothing is copied from a slot that is absent. So once any earlier copy has ended, the archive's stays as it is.
	row, err := a.archive.Stream(ctx, name)
	if err != nil {
		return err
	} else if row.Version == 0 {
		return w.finishEmpty(ctx)
	}

	now := a.stores.DB.Now()
	meta, err := w.writeFields(ctx, now)
	if err == nil {
		err = a.archive.SentSince(ctx, row, now.Add(-stream.DedupePeriod), func(m archive.Sent) error {
			return w.write(ctx, "HSET", stream.KeyDedupe, string(m.Digest), string(m.Tag)+strconv.FormatUint(m.Seq, 10))
		})
	}
	if err != nil {
		return err
	}
	log, err := a.newestEntries(ctx, row)
	if err != nil {
		return err
	}
	w.addLogAndMeta(row, log, meta, now)
	if _, err = w.send(ctx, false); err == nil {
		a.metrics.restores.Inc()
	}
	return err
}

// newestEntries returns the end of a stream's log, oldest first.
func (a *Archiver) newestEntries(ctx context.Context, row archive.Stream) (log []string, _ error) {
	limits := a.stores.Streams.Limits
	count, bytes := limits.HistorySize, int(limits.HistoryBytes)
	if a.policy.EvictAfter > 0 {
		count, bytes = min(count, restoredEntries), min(bytes, restoredBytes)
	}
	rows, err := a.archive.Read(ctx, stream.Query{
		Stream: row.Name, Epoch: row.Epoch, After: row.Gap, Last: row.Head, Backwards: true, Limit: count, Bytes: bytes,
	})
	for i, e := range rows {
		if e.Seq != row.Head-uint64(i) {
			break
		}
		log = append(log, e.Entry)
	}
	slices.Reverse(log)
	return log, err
}

// slotWriter gathers the commands of lua/restore_write.lua.
type slotWriter struct {
	*Archiver
	name, token string
	commands    []any
	bytes       int

	kicksTTL time.Duration
}

func (w *slotWriter) add(command, part string, args ...any) {
	w.commands = append(append(w.commands, command, part, len(args)), args...)
	w.bytes += 16 + redisx.Reply(args).Size()
}

// write is add for a command that need not be in the last step.
func (w *slotWriter) write(ctx context.Context, command, part string, args ...any) (err error) {
	if w.add(command, part, args...); w.bytes >= restoreStepBytes {
		_, err = w.send(ctx, false)
	}
	return err
}

func (w *slotWriter) send(ctx context.Context, evenIfFull bool) (redisx.Reply, error) {
	keys := w.keys(w.name, mirroredParts[1:], []string{stream.KeyDedupe})
	r, err := w.scripts.restoreWrite.Run(ctx, keys, append([]any{w.token, evenIfFull}, w.commands...)...)
	if w.commands, w.bytes = nil, 0; r.Str(0) == "overtaken" {
		return nil, errOvertaken
	}
	return r, err
}

// finishEmpty makes a slot present of which the archive has nothing.
func (w *slotWriter) finishEmpty(ctx context.Context) error {
	w.add("HSET", redisx.KeyMeta, "copy_done", 0)
	w.add("HDEL", redisx.KeyMeta, "restoring")
	w.add("PEXPIRE", redisx.KeyMeta, emptyTTL.Milliseconds())
	r, err := w.send(ctx, true)
	if r.Int(1) == 1 { // A user can have bans and groups without an inbox, from before the archive.
		w.Written(w.name)
	}
	return err
}

// writeFields writes the archive's fields, except those of meta, which it returns.
func (w *slotWriter) writeFields(ctx context.Context, now time.Time) (meta map[string]string, _ error) {
	meta = map[string]string{}
	return meta, w.archive.Fields(ctx, w.name, mirroredParts, func(f archive.Field) error {
		name, value := string(f.Name), string(f.Value)
		if f.Part == session.KeyKicks {
			w.kicksTTL = max(w.kicksTTL, time.Second, session.ParseKicked(value).NeededUntil().Sub(now))
		}
		switch {
		case f.Part == redisx.KeyMeta:
			meta[name] = value
			return nil
		case f.Part == stream.KeySnapshot:
			return w.write(ctx, "SET", f.Part, value)
		case slices.Contains(sortedSetParts, f.Part):
			return w.write(ctx, "ZADD", f.Part, value, name)
		default:
			return w.write(ctx, "HSET", f.Part, name, value)
		}
	})
}

// addLogAndMeta adds the last step, after which the slot is as stream/lua/lib/stream.lua and lua/lib/slot.lua describe it.
func (w *slotWriter) addLogAndMeta(row archive.Stream, log []string, meta map[string]string, now time.Time) {
	expire := func(part string, ttl time.Duration) { w.add("PEXPIRE", part, ttl.Milliseconds()) }
	bytes := 0
	w.add("UNLINK", stream.KeyLog)
	for _, entry := range log {
		w.add("RPUSH", stream.KeyLog, entry)
		bytes += len(entry)
	}
	for name, value := range meta {
		w.add("HSET", redisx.KeyMeta, name, value)
	}
	w.add("HSET", redisx.KeyMeta, "copy_started", row.Version, "copy_done", row.Version, "used", now.UnixMilli())
	w.add("HDEL", redisx.KeyMeta, "restoring")
	if row.Epoch != "" {
		position := stream.Position(newChange(row).head())
		w.add("HSET", redisx.KeyMeta, "epoch", position[0], "head", position[1], "tag", position[2], "bytes", bytes,
			"turned", strconv.FormatInt(now.UnixMilli(), 10)+".0", "safe", row.Head-uint64(len(log)),
			"archived", row.Head, "archive_floor", row.Floor, "archive_gap", row.Gap)
	}

	ttl := w.stores.Streams.MetaTTL()
	expire(stream.KeyLog, ttl)
	expire(stream.KeyDedupe, 2*stream.DedupePeriod)
	expire(group.KeyLeft, group.TombstoneTTL)
	if w.kicksTTL != 0 {
		expire(session.KeyKicks, w.kicksTTL)
	}
	for _, part := range append([]string{redisx.KeyMeta}, checkpointParts...) {
		if meta["pinned"]+meta["deleting"] != "" {
			w.add("PERSIST", part)
		} else {
			expire(part, ttl)
		}
	}
}
