package conversation

import (
	"context"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// A conversation's index serves for the messages that Redis has. This file finds the older ones, by the archive's own index.

// continuesInArchive reports whether the archive may have messages of a conversation, above a seq, that Redis lacks. x must reach
// the log's floor, or be all that is kept. A conversation that has begun in Redis can so be read while the archive is down.
func (v *view) continuesInArchive(x index, after uint64) bool {
	return max(v.oldest, after) < v.floor && (v.forgot || x.earlier > 0 || x.upTo(v.floor) > x.upTo(max(v.oldest, after)))
}

// archivedSeqs returns up to limit seqs of a conversation's messages that Redis lacks, after one seq and up to another.
func (s *Store) archivedSeqs(ctx context.Context, v *view, ref Ref, q stream.Query) ([]uint64, error) {
	if q.Last, q.Messages = min(q.Last, v.floor), true; q.Last <= q.After {
		return nil, nil
	}
	if q.Party == nil && !ref.isGroup() {
		q.Party = &ref.id
	}
	return s.streams.ArchivedSeqs(ctx, v.archiveQuery(q))
}

// findInArchive is [Store.find] for the messages that Redis lacks.
func (s *Store) findInArchive(ctx context.Context, v *view, q search) (*stored, error) {
	query := stream.Query{After: q.after, Last: q.last, Backwards: true, Limit: 1}
	receiver := v.name
	if q.ref.isGroup() {
		query.Party = &q.sender
	} else if q.sender == q.ref.User {
		receiver = protocol.KindUser.Stream(q.ref.id)
	}
	digest := stream.NewDigest(q.sender, receiver, q.uuid)
	query.Digest = digest[:]

	for { // There is a second candidate only if the uuid was used again after the dedupe window.
		seqs, err := s.archivedSeqs(ctx, v, q.ref, query)
		if len(seqs) == 0 {
			return nil, err
		}
		e, err := s.readEntry(ctx, v.asOf, seqs[0])
		if m := asMessage(e); err != nil || q.finds(m) {
			return m, err
		}
		query.Last = seqs[0] - 1
	}
}
