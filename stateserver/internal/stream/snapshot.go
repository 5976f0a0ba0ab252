package stream

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// expiringAt is the [Snapshot.HistoryUsed] from which a snapshot counts as about to leave history.
const expiringAt = 0.75

// snapshotStep is after how many appends a snapshot is checked: often enough that the largest messages fill at most a
// sixteenth of the history in between.
func snapshotStep(limits Limits) int64 {
	return max(1, min(int64(limits.HistorySize), limits.HistoryBytes/protocol.MaxMessageBytes)/16)
}

// PutSnapshot replaces a topic's snapshot with one that covers it up to a watermark.
func (s *Store) PutSnapshot(ctx context.Context, watermark *protocol.Cursor, data []byte) error {
	seq := watermark.GetSeq()
	put := func(confirmed bool) (redisx.Reply, error) {
		return s.snapshotPut.Run(ctx, s.Keys(watermark.GetStream(), KeySnapshot), append(Position(watermark), data, confirmed)...)
	}
	r, err := put(false)
	if r.Str(0) == "archived" {
		var next *Entry
		switch next, err = s.archivedEntry(ctx, watermark, seq+1); {
		case err != nil:
			return err
		case next == nil:
			r = redisx.Reply{"TRIMMED", int64(seq + 1)}
		case watermark.GetTag() != 0 && watermark.GetTag() != next.PreviousTag:
			r = redisx.Reply{"DIVERGED"}
		default:
			r, err = put(true)
		}
	}
	switch r.Str(0) {
	case "future":
		return status.Errorf(codes.OutOfRange, "the watermark %d is in the future: the topic ends at seq %d", seq, r.Uint(1))
	case "TRIMMED":
		return status.Errorf(codes.OutOfRange, "the watermark %d has left history, which starts after seq %d", seq, r.Uint(1))
	case "backwards":
		return status.Errorf(codes.FailedPrecondition, "the watermark %d is before the stored one, %d", seq, r.Uint(1))
	case "NEW_EPOCH":
		return status.Error(codes.FailedPrecondition, "the watermark is not in the topic's current epoch")
	case "DIVERGED":
		return status.Errorf(codes.FailedPrecondition, "the watermark's tag is not that of the entry at seq %d", seq)
	}
	return err
}

// Snapshot is a topic's snapshot and its place in history. The fields are as in backend.GetSnapshotResponse.
type Snapshot struct {
	Watermark, Head *protocol.Cursor
	Data            []byte
	Usable          bool
	HistoryUsed     float64

	archived bool // the entries after the watermark begin in the archive
}

// GetSnapshot reads a topic's snapshot, with or without its data.
func (s *Store) GetSnapshot(ctx context.Context, topic string, withData bool) (Snapshot, error) {
	expected := SmallReplyBytes
	if withData {
		expected = protocol.MaxSnapshotBytes
	}
	snapshot, err := ReadLarge(ctx, nil, expected, s.snapshotRead, s.Keys(topic, KeySnapshot), []any{withData}, func(r redisx.Reply) (Snapshot, error) {
		if r.Str(0) != "ok" {
			return Snapshot{}, status.Error(codes.NotFound, "the topic has no snapshot")
		}
		return decodeSnapshot(topic, r), nil
	})
	if err != nil || !snapshot.archived {
		return snapshot, err
	}
	next, err := s.archivedEntry(ctx, snapshot.Watermark, snapshot.Watermark.GetSeq()+1)
	if snapshot.Usable = next != nil; next != nil {
		snapshot.Watermark.Tag = next.PreviousTag
	}
	return snapshot, err
}

// CheckSnapshot counts and logs those of the topics' snapshots that are about to leave history, or have left it.
func (s *Store) CheckSnapshot(ctx context.Context, topics ...string) {
	// redisx logs a failure, and the next check makes up for it.
	replies, _ := redisx.RunEach(topics, func(_ int, topic string) *redisx.Call {
		return s.snapshotRead.Start(ctx, s.Keys(topic, KeySnapshot), false)
	})
	for i, r := range replies {
		// An archived topic's snapshot does not expire when Redis trims the entries after it.
		if snapshot := decodeSnapshot(topics[i], r); r.Str(0) == "ok" && (!snapshot.Usable || !s.Archived(topics[i])) {
			s.snapshotWarnings.observe(snapshot)
		}
	}
}

func decodeSnapshot(topic string, r redisx.Reply) Snapshot {
	return Snapshot{
		Head:      DecodeCursor(topic, r, 1),
		Watermark: &protocol.Cursor{Stream: topic, Epoch: r.Str(1), Seq: r.Uint(4), Tag: DecodeTag(r.Str(6))},
		Usable:    r.Int(5) > 0, archived: r.Int(5) == 2,
		HistoryUsed: float64(r.Int(7)) / 1e6,
		Data:        []byte(r.Str(8)),
	}
}

// snapshotWarnings counts and logs the snapshots that need replacing. Only the log names the topic, since a metric's
// labels must be bounded.
type snapshotWarnings struct {
	log               *slog.Logger
	logEvery          rate.Sometimes
	expiring, expired prometheus.Counter
}

func newSnapshotWarnings(cfg redisx.Config) *snapshotWarnings {
	counters := promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_stateserver_snapshot_warnings_total",
		Help: "Checks that found a topic's snapshot about to leave history (expiring), or no longer given to clients (expired).",
	}, []string{"state"})
	return &snapshotWarnings{
		log: cfg.Logger, logEvery: rate.Sometimes{Interval: 10 * time.Second},
		expiring: counters.WithLabelValues("expiring"), expired: counters.WithLabelValues("expired"),
	}
}

func (w *snapshotWarnings) observe(s Snapshot) {
	switch {
	case !s.Usable:
		w.expired.Inc()
	case s.HistoryUsed >= expiringAt:
		w.expiring.Inc()
	default:
		return
	}
	w.logEvery.Do(func() {
		w.log.Warn("a topic needs a new snapshot", "stream", s.Head.GetStream(), "usable", s.Usable, "history_used", s.HistoryUsed)
	})
}
