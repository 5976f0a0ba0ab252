package conversation

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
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

// search is how to find a message in a conversation.
type search struct {
	field      string
	candidate  func(item) bool
	matches    func(*protocol.MessageCommand) bool
	candidates int // the most that are read
}

// find returns the newest message that a search matches, or nil.
func (s *Store) find(ctx context.Context, v *view, q search) (*stored, error) {
	last := v.rows[q.field].lastSeq() // It may have been saved from trimming.
	below := last + 1
	wanted := func(it item) bool { return it.seq < below && (it.seq > v.floor || it.seq == last) && q.candidate(it) }
	// The first candidate is nearly always the message, so the whole index is loaded only if it is not.
	for _, whole := range []bool{false, true} {
		x, err := s.indexOf(ctx, v, q.field, func(x index) bool { return x.reaches(v.floor) || !whole && x.has(wanted) })
		if err != nil {
			return nil, err
		}
		for _, it := range slices.Backward(x.items) {
			if !wanted(it) {
				continue
			}
			e, _, err := s.readEntry(ctx, v.asOf, it.seq, nil)
			if m := asMessage(e); err != nil || m != nil && q.matches(m.message) {
				return m, err
			}
			if below, q.candidates = it.seq, q.candidates-1; q.candidates == 0 {
				return nil, nil
			}
		}
		if x.reaches(v.floor) {
			break
		}
	}
	return nil, nil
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
	if head := v.end(); seq > head {
		return status.Errorf(codes.OutOfRange, "%s %d is in the future: the stream ends at seq %d", field, seq, head)
	}
	return nil
}

func notInConversation(seq uint64) error {
	return status.Errorf(codes.NotFound, "the conversation has no message at seq %d", seq)
}

// indexOf loads a conversation's index from its newest end, until there is enough of it or no more is kept.
func (s *Store) indexOf(ctx context.Context, v *view, field string, enough func(index) bool) (index, error) {
	r := v.rows[field]
	x := index{items: slices.Concat(v.chunks[field], r.recent)}
	x.earlier = r.count - uint64(len(x.items))
	for chunks := 4; x.earlier > 0 && !enough(x); chunks = min(4*chunks, maxChunksRead) {
		from, to := chunksUpTo(field, x.items[0].seq-1)
		reply, err := runRead(ctx, chunks*chunkBytes, s.index, s.keys(v.name), []any{from, to, chunks})
		if err != nil {
			return index{}, err
		}
		var older []item
		for _, member := range slices.Backward(reply.Strings(0)) {
			older = append(older, decodeChunk(field, member)...)
		}
		x = index{append(older, x.items...), x.earlier - min(x.earlier, uint64(len(older)))}
		if len(reply.List(0)) < chunks {
			break
		}
	}
	return x, nil
}

const (
	chunkBytes    = 256 // about
	maxChunksRead = stream.MaxPageBytes / chunkBytes / 2
)

// runRead runs a script within the budget for reads, in the pipeline that suits the expected size of its reply.
func runRead(ctx context.Context, expected int, script *redisx.Script, keys []string, args []any) (redisx.Reply, error) {
	if expected <= stream.SmallReplyBytes {
		return stream.ReadSmall(ctx, script, keys, args)
	}
	return stream.ReadLarge(ctx, nil, expected, script, keys, args, func(r redisx.Reply) (redisx.Reply, error) { return r, nil })
}
