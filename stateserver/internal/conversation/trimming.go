package conversation

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// maxRows is how many direct conversations an inbox keeps in its list, once their messages have been trimmed.
const maxRows = 10_000

// prepareTrimming folds a stream, saves the last messages that trimming will soon reach, and lets it go on. A failure is
// left to the next append, which reports that a fold is still due; redisx has logged it.
func (s *Store) prepareTrimming(ctx context.Context, name string) {
	unlock, _ := s.locks.try("trimming " + name)
	if unlock == nil {
		return
	}
	defer unlock()
	v, err := s.current(ctx, query{stream: name, fields: []string{groupField}, redisOnly: true})
	if errors.Is(err, errArchived) { // A send must not wait for the archive, which will also have whatever is trimmed.
		s.sentTo.add(name)
		if v, err = s.peek(ctx, query{stream: name}); err == nil {
			_, _ = s.retain.Run(ctx, s.keys(name), append(stream.Position(v.head), v.head.GetSeq())...)
		}
		return
	} else if err != nil {
		return
	}
	lasts := map[uint64]string{v.rows[groupField].lastSeq(): ""}
	if v.owner != "" {
		if lasts, err = s.lastSeqs(ctx, v); err != nil {
			return
		}
	}

	safe := safeSeq(s.streams.Limits, v.asOf.GetSeq(), v.bytes)
	args := append(stream.Position(v.asOf), safe)
	for seq, member := range lasts {
		if v.safe < seq && seq <= safe {
			args = append(args, seq, member)
		}
	}
	_, _ = s.retain.Run(ctx, s.keys(name), args...)
}

// safeSeq returns up to where a log that is folded up to a seq should be prepared for trimming. That is no further than need
// be, since most last messages are replaced before they are trimmed. With room for 10,000 entries and a step of 625, a
// log at seq 9,376 is prepared up to 626, and is due again at 10,002.
func safeSeq(limits stream.Limits, folded uint64, bytes int) uint64 {
	if int64(bytes) > limits.HistoryBytes/2 {
		return folded
	}
	return folded - min(folded, uint64(max(0, limits.HistorySize-2*limits.FoldStep())))
}

// lastSeqs returns each direct conversation's member of the order, by its last seq. It also drops the rows beyond maxRows.
func (s *Store) lastSeqs(ctx context.Context, v *view) (map[uint64]string, error) {
	r, err := runRead(ctx, stream.MaxPageBytes, s.order, s.keys(v.name), nil)
	if err != nil {
		return nil, err
	}
	lasts := map[uint64]string{}
	oldest := map[string]uint64{} // last seqs, by field
	for i, member := range r.Strings(0) {
		field, seq := parseMember(member)
		if lasts[seq] = member; i >= maxRows && seq <= v.floor && len(oldest) < foldPage {
			oldest[field] = seq
		}
	}
	if len(oldest) == 0 {
		return lasts, nil
	}

	q := query{stream: v.name, fields: slices.Collect(maps.Keys(oldest)), redisOnly: true}
	_, err = s.catchUp(ctx, q, false, func(v *view) error {
		for field, seq := range oldest {
			if v.rows[field].lastSeq() == seq {
				v.forget(field)
				v.unsaved = true
			}
		}
		return s.save(ctx, v, nil)
	})
	return lasts, err
}
