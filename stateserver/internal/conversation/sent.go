package conversation

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// Sent is what one copy of a conversation says of a message that may have been sent.
type Sent struct {
	Entry *stream.Entry // nil if it is not there
	// CompleteSince is a time after which the stream still has all that was stored in it, whichever server's clock says so.
	// It is set only without an Entry.
	CompleteSince time.Time
}

// FindSent looks for a sender's message in all the history of a conversation, even from before the user last joined it.
func (s *Store) FindSent(ctx context.Context, ref Ref, sender, uuid string) (Sent, error) {
	v, err := s.current(ctx, ref.query())
	if err != nil {
		return Sent{}, err
	}
	m, err := s.find(ctx, v, searchByUUID(ref, sender, uuid, 0, v.end()))
	switch {
	case m != nil:
		return Sent{Entry: m.Entry}, nil
	case errors.Is(err, errTooManyCandidates), err == nil && sender != ref.User && v.rows[ref.field()].has(blocked):
		return Sent{CompleteSince: s.db.Now().Add(time.Hour)}, nil // Nothing is known, or the sender may learn nothing.
	case err != nil:
		return Sent{}, err
	}
	since, err := s.completeSince(ctx, v) // This comes second, so that it notices any trimming during the search.
	since = since.Add(redisx.ClockSkew)
	if sender != ref.User { // The exact time would show the sender when others have written to the user.
		since = since.Truncate(stream.DedupeWindow).Add(stream.DedupeWindow)
	}
	return Sent{CompleteSince: since}, err
}

// CompleteSend has store add the sender's copy of a direct message, given the receiver's. An amendment that is made meanwhile
// finds no second copy, so this then brings that copy up to date.
func (s *Store) CompleteSend(ctx context.Context, first *stream.Entry, store func() error) error {
	owed := newOwedRecord(first.Cursor)
	if _, err := s.owedAdd.Run(ctx, s.owedKeys(), owed); err != nil {
		return err
	}
	if err := store(); err != nil {
		return err
	}
	err := s.finishOwed(ctx, owed)
	if err == nil {
		_, _ = s.owedClaim.Run(ctx, s.owedKeys(), 0, owed) // A record that stays only costs another look.
	}
	return err
}

func (s *Store) completeSince(ctx context.Context, v *view) (time.Time, error) {
	now := s.db.Now()
	switch {
	case v.asOf.GetSeq() == 0: // An earlier run of the stream, if there was one, expired whole.
		return now.Add(-s.streams.MetaTTL()), nil
	case v.oldest == v.head.GetSeq() && !s.db.Backs(v.name): // Only age empties a log.
		return now.Add(-s.streams.HistoryTTL), nil
	}
	switch first, err := s.readEntry(ctx, v.asOf, v.oldest+1); {
	case first == nil:
		return now, err
	case v.oldest == 0 && now.Sub(first.Time) < s.streams.MetaTTL():
		return now.Add(-s.streams.MetaTTL()), nil
	default:
		return first.Time, nil
	}
}
