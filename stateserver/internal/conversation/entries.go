package conversation

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// readEntries reads the entries at some seqs, for as long as they fit in so many bytes. One that is gone is nil. The stream
// must still have the position anchor.
func (s *Store) readEntries(ctx context.Context, anchor *protocol.Cursor, seqs []uint64, bytes int) ([]*stream.Entry, error) {
	entries, _, err := s.readWithDigest(ctx, anchor, seqs, bytes, nil)
	return entries, err
}

// readWithDigest is readEntries that also reports whether the amendment with a digest has been made.
func (s *Store) readWithDigest(ctx context.Context, anchor *protocol.Cursor, seqs []uint64, bytes int, digest []byte) (
	entries []*stream.Entry, made bool, err error) {
	if len(seqs) == 0 {
		return nil, false, nil
	}
	name := anchor.GetStream()
	args := slices.Concat(stream.Position(anchor), []any{bytes, stream.Overhead(name), digest}, arguments(seqs))
	r, err := runRead(ctx, bytes, s.read, s.keys(name, stream.KeyAmended), args)
	if r.Str(0) != "ok" {
		return nil, false, cmp.Or[error](err, stream.ErrReplaced)
	}
	entries = make([]*stream.Entry, len(r.List(1)))
	for i, stored := range r.Strings(1) {
		if stored != "" {
			entries[i] = stream.DecodeEntry(name, anchor.GetEpoch(), seqs[i], stored)
		}
	}
	return entries, r.Int(2) == 1, nil
}

// readEntry reads one entry, which is nil if it is gone, as readWithDigest does. It first tries a small read.
func (s *Store) readEntry(ctx context.Context, anchor *protocol.Cursor, seq uint64, digest []byte) (e *stream.Entry, made bool, err error) {
	for _, bytes := range []int{stream.SmallReplyBytes, stream.MaxPageBytes} {
		var entries []*stream.Entry
		if entries, made, err = s.readWithDigest(ctx, anchor, []uint64{seq}, bytes, digest); len(entries) > 0 {
			return entries[0], made, nil
		} else if err != nil {
			break
		}
	}
	return nil, made, err
}

// stored is one copy of a message.
type stored struct {
	*stream.Entry
	message *protocol.MessageCommand
}

// asMessage returns nil unless the entry, which may be nil, is a message.
func asMessage(e *stream.Entry) *stored {
	m := &protocol.MessageCommand{}
	if e == nil || e.Type != protocol.CommandType_MESSAGE || m.UnmarshalVT(e.Data) != nil {
		return nil
	}
	return &stored{e, m}
}

// find returns the newest message after the seq above, of those whose item and then whose content match, or nil.
func (s *Store) find(ctx context.Context, v *view, field string, above uint64, candidate func(item) bool,
	matches func(*protocol.MessageCommand) bool) (*stored, error) {
	last := v.rows[field].lastSeq() // It may have been saved from trimming.
	for below := last + 1; ; {
		wanted := func(it item) bool {
			return above < it.seq && it.seq < below && (it.seq > v.floor || it.seq == last) && candidate(it)
		}
		x, err := s.indexOf(ctx, v, field, func(x index) bool { return x.has(wanted) || x.reaches(max(above, v.floor)) })
		it, found := x.newest(wanted)
		if !found {
			return nil, err
		}
		e, _, err := s.readEntry(ctx, v.asOf, it.seq, nil)
		if m := asMessage(e); err != nil || m != nil && matches(m.message) {
			return m, err
		}
		below = it.seq
	}
}

// checkAt fails unless the view's stream still has the entry at a client's cursor, which may be nil.
func (s *Store) checkAt(ctx context.Context, v *view, at *protocol.Cursor) error {
	holds := func(c *protocol.Cursor) bool {
		return c.GetEpoch() == at.GetEpoch() && c.GetSeq() == at.GetSeq() && (at.GetTag() == 0 || c.GetTag() == at.GetTag())
	}
	switch {
	case at == nil:
		return nil
	case at.GetStream() != "" && at.GetStream() != v.name:
		return status.Error(codes.InvalidArgument, "at is a cursor of another stream than the one that has the conversation")
	case holds(v.asOf):
		return nil
	case at.GetEpoch() == v.asOf.GetEpoch() && at.GetSeq() < v.asOf.GetSeq() && at.GetSeq() > 0:
		if e, _, err := s.readEntry(ctx, v.asOf, at.GetSeq(), nil); err != nil || e != nil && holds(e.Cursor) {
			return err
		}
	}
	return status.Error(codes.FailedPrecondition, "the stream no longer has the entry at the cursor at: it has been trimmed, or was lost")
}

// checkSeq fails if a client's seq is one that the view's stream has not reached.
func checkSeq(v *view, field string, seq uint64) error {
	if head := v.asOf.GetSeq(); seq > head {
		return status.Errorf(codes.OutOfRange, "%s %d is in the future: the stream ends at seq %d", field, seq, head)
	}
	return nil
}

func notInConversation(seq uint64) error {
	return status.Errorf(codes.NotFound, "the conversation has no message at seq %d", seq)
}
