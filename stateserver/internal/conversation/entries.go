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

// reading is the outcome of a read of some entries.
type reading struct {
	entries []*stream.Entry // nil for one that is gone
	made    bool            // the amendment with the read's digest has been made
	// copy is set if an entry came from the archive. It is the number of the archive's last copy before that.
	copy string
}

// entry returns the first entry, or nil.
func (r reading) entry() *stream.Entry {
	if len(r.entries) == 0 {
		return nil
	}
	return r.entries[0]
}

// readEntries reads the entries at some seqs, for as long as they fit in so many bytes. The stream must still have the position
// anchor. digest may be nil.
func (s *Store) readEntries(ctx context.Context, anchor *protocol.Cursor, seqs []uint64, bytes int, digest []byte) (reading, error) {
	if len(seqs) == 0 {
		return reading{}, nil
	}
	name := anchor.GetStream()
	args := slices.Concat(stream.Position(anchor), []any{bytes, stream.Overhead(name), digest}, arguments(seqs))
	r, err := runRead(ctx, bytes, s.read, s.keys(name, stream.KeyAmended, stream.KeyRewritten), args)
	if r.Str(0) != "ok" {
		return reading{}, cmp.Or[error](err, stream.ErrReplaced)
	}
	read := reading{entries: make([]*stream.Entry, len(r.List(1))), made: r.Int(2) == 1}
	for i, stored := range r.Strings(1) {
		if stored != "" {
			read.entries[i] = stream.DecodeEntry(name, anchor.GetEpoch(), seqs[i], stored)
		}
	}
	if r.Str(3) != "" && slices.Contains(read.entries, nil) {
		read.copy = r.Str(3)
		read.entries, err = s.streams.FillFromArchive(ctx, anchor, seqs, read.entries, bytes)
	}
	return read, err
}

// readOne is readEntries for one entry. It first tries a small read.
func (s *Store) readOne(ctx context.Context, anchor *protocol.Cursor, seq uint64, digest []byte) (reading, error) {
	read, err := s.readEntries(ctx, anchor, []uint64{seq}, stream.SmallReplyBytes, digest)
	if err == nil && len(read.entries) == 0 {
		return s.readEntries(ctx, anchor, []uint64{seq}, stream.MaxPageBytes, digest)
	}
	return read, err
}

// readEntry returns one entry, or nil if it is gone.
func (s *Store) readEntry(ctx context.Context, anchor *protocol.Cursor, seq uint64) (*stream.Entry, error) {
	read, err := s.readOne(ctx, anchor, seq, nil)
	return read.entry(), err
}

// stored is one copy of a message.
type stored struct {
	*stream.Entry
	message *protocol.MessageCommand
}

// asMessage returns nil unless the entry, which may be nil, is a message.
func asMessage(e *stream.Entry) *stored {
	if m := e.Message(); m != nil {
		return &stored{e, m}
	}
	return nil
}

// search is how to find a message in a conversation.
type search struct {
	ref          Ref
	sender, uuid string
	after, last  uint64 // the range of seqs
	candidate    func(item) bool
	matches      func(*protocol.MessageCommand) bool // of those with the sender and uuid
	candidates   int                                 // the most that are read
}

// searchByUUID is the search for a message whose time is not known.
func searchByUUID(ref Ref, sender, uuid string, after, last uint64) search {
	wanted := refFingerprint(sender, uuid)
	return search{
		ref: ref, sender: sender, uuid: uuid, after: after, last: last,
		candidate:  func(it item) bool { return it.withoutTime() == wanted },
		candidates: 16, // There are more only if someone has chosen uuids that collide.
	}
}

// errTooManyCandidates means that a search was given up, so that the message may still be there.
var errTooManyCandidates = status.Error(codes.NotFound, "the message cannot be found among those with a similar uuid")

// find returns the newest message that a search matches, or nil.
func (s *Store) find(ctx context.Context, v *view, q search) (*stored, error) {
	last := v.rows[q.ref.field()].lastSeq() // It may have been saved from trimming.
	below := min(last, q.last) + 1
	wanted := func(it item) bool {
		return q.after < it.seq && it.seq < below && (it.seq > v.floor || it.seq == last) && q.candidate(it)
	}
	// The first candidate is nearly always the message, so the whole index is loaded only if it is not.
	for _, whole := range []bool{false, true} {
		x, err := s.indexOf(ctx, v, q.ref.field(), func(x index) bool { return x.reaches(v.floor) || !whole && x.has(wanted) })
		if err != nil {
			return nil, err
		}
		for _, it := range slices.Backward(x.items) {
			if !wanted(it) {
				continue
			}
			e, err := s.readEntry(ctx, v.asOf, it.seq)
			if m := asMessage(e); err != nil || q.finds(m) {
				return m, err
			}
			if below, q.candidates = it.seq, q.candidates-1; q.candidates == 0 {
				return nil, errTooManyCandidates
			}
		}
		if v.continuesInArchive(x, q.after) && (whole || x.reaches(v.floor)) {
			return s.findInArchive(ctx, v, q)
		} else if x.reaches(v.floor) {
			break
		}
	}
	return nil, nil
}

// finds reports whether a message, which may be nil, is the one that is searched for.
func (q search) finds(m *stored) bool {
	return m != nil && m.message.GetSenderId() == q.sender && m.message.GetUuid() == q.uuid && (q.matches == nil || q.matches(m.message))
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
		if e, err := s.readEntry(ctx, v.asOf, at.GetSeq()); err != nil || e != nil && holds(e.Cursor) {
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
