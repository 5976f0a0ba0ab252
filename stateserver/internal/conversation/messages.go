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

// Page is some of a conversation's messages. Its fields are as in protocol.HistoryReply.
type Page struct {
	Entries         []*stream.Entry
	More, MoreNewer bool
}

// Messages reads a page of a conversation, as protocol.MessagesCommand describes. It ignores the command's conversation.
func (s *Store) Messages(ctx context.Context, ref Ref, c *protocol.MessagesCommand) (Page, error) {
	forwards := c.AfterSeq != nil
	if forwards && c.GetBeforeSeq() > 0 || c.GetAround() != nil && (forwards || c.GetBeforeSeq() > 0) {
		return Page{}, status.Error(codes.InvalidArgument, "give at most one of before_seq, after_seq and around")
	}
	v, err := s.current(ctx, ref.query())
	if err != nil {
		return Page{}, err
	}
	if err := checkSeq(v, "after_seq", c.GetAfterSeq()); err != nil {
		return Page{}, err
	}
	if before := c.GetBeforeSeq(); before > v.end()+1 {
		return Page{}, checkSeq(v, "before_seq", before)
	}

	// The page is taken from the messages after oldest and up to newest, around the seq from.
	oldest, newest := max(v.joined, 1)-1, v.end()
	from, limit := newest, int(stream.PageSize(c.GetLimit()))
	switch {
	case forwards:
		from = c.GetAfterSeq()
	case c.GetAround() != nil:
		if from, err = s.seqOf(ctx, v, ref, c.GetAround(), oldest, newest); err != nil {
			return Page{}, err
		}
	case c.GetBeforeSeq() > 0:
		from = min(c.GetBeforeSeq()-1, newest)
	}
	x, err := s.indexOf(ctx, v, ref.field(), func(x index) bool {
		return x.reaches(max(oldest, v.floor)) || x.upTo(from) > limit || forwards && x.reaches(from)
	})
	if err != nil {
		return Page{}, err
	}
	older, newer := readable(x, v.floor, oldest, from, newest)
	if v.continuesInArchive(x, oldest) {
		// Each side needs one more than the page, which shows that there are more. The index may have given the last message,
		// though it is below the log.
		if !forwards && len(older) <= limit {
			below := slices.Min(append(slices.Clone(older), from+1)) - 1
			more, err := s.archivedSeqs(ctx, v, ref, stream.Query{After: oldest, Last: below, Backwards: true, Limit: limit + 1 - len(older)})
			if older = append(older, more...); err != nil {
				return Page{}, err
			}
		}
		if forwards || c.GetAround() != nil {
			below := slices.Min(append(slices.Clone(newer), newest+1)) - 1
			more, err := s.archivedSeqs(ctx, v, ref, stream.Query{After: max(from, oldest), Last: below, Limit: limit + 1})
			if newer = append(more, newer...); err != nil {
				return Page{}, err
			}
		}
	}
	return s.readPage(ctx, v, older, newer, limit, c)
}

// readable returns the seqs of the messages after oldest and up to newest that can still be read: those up to from, newest
// first, and those after it, oldest first.
func readable(x index, floor, oldest, from, newest uint64) (older, newer []uint64) {
	for i, it := range x.items {
		switch last := i == len(x.items)-1; { // The last may have been saved from trimming.
		case it.seq <= oldest || it.seq > newest || it.seq <= floor && !last:
		case it.seq <= from:
			older = append(older, it.seq)
		default:
			newer = append(newer, it.seq)
		}
	}
	slices.Reverse(older)
	return older, newer
}

func (s *Store) seqOf(ctx context.Context, v *view, ref Ref, wanted *protocol.MessageRef, oldest, newest uint64) (uint64, error) {
	m, err := s.find(ctx, v, searchByUUID(ref, wanted.GetSenderId(), wanted.GetUuid(), oldest, newest))
	if m == nil {
		return 0, cmp.Or(err, status.Error(codes.NotFound, "the message in around is not in the conversation's history"))
	}
	return m.Cursor.GetSeq(), nil
}

// readPage reads as many messages as the limit and the bytes allow, from the side or sides that the command asks for.
func (s *Store) readPage(ctx context.Context, v *view, older, newer []uint64, limit int, c *protocol.MessagesCommand) (Page, error) {
	// The seqs are read from the middle outwards, so that a page that is cut short has no hole, and has the message asked for.
	var seqs []uint64
	switch {
	case c.AfterSeq != nil:
		seqs, older = newer, nil
	case c.GetAround() == nil:
		seqs, newer = older, nil
	default:
		for i := range min(limit, max(len(older), len(newer))) {
			if i < len(older) {
				seqs = append(seqs, older[i])
			}
			if i < len(newer) {
				seqs = append(seqs, newer[i])
			}
		}
	}
	seqs = seqs[:min(limit, len(seqs))]

	average := v.bytes/int(max(1, v.head.GetSeq()-v.floor)) + stream.Overhead(v.name)
	bytes := min(max(2*average*len(seqs), stream.SmallReplyBytes), stream.MaxPageBytes)
	found, err := s.readEntries(ctx, v.asOf, seqs, bytes, nil)
	if err == nil && len(found.entries) < len(seqs) && bytes < stream.MaxPageBytes {
		found, err = s.readEntries(ctx, v.asOf, seqs, stream.MaxPageBytes, nil)
	}
	if err != nil {
		return Page{}, err
	}

	read := seqs[:len(found.entries)]
	continues := func(side []uint64) bool { return len(side) > 0 && !slices.Contains(read, side[len(side)-1]) }
	page := Page{Entries: slices.DeleteFunc(found.entries, func(e *stream.Entry) bool { return e == nil })}
	if c.AfterSeq != nil {
		page.More = continues(newer)
		return page, nil
	}
	page.More, page.MoreNewer = continues(older), continues(newer)
	slices.SortFunc(page.Entries, func(a, b *stream.Entry) int { return cmp.Compare(b.Cursor.GetSeq(), a.Cursor.GetSeq()) })
	return page, nil
}
