package stream

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
)

// Archive has the entries that Redis has trimmed. Scripts decide what a user may read and where it is, and this file continues
// their reads in the archive.
type Archive interface {
	// Read returns the entries that a query asks for, in its order. It fails with an error that has code Unavailable.
	Read(ctx context.Context, q Query) ([]Stored, error)
}

// Stored is an entry as it is stored.
type Stored struct {
	Seq   uint64
	Entry string
}

// Query asks the archive for entries of one epoch of a stream.
type Query struct {
	Stream, Epoch string
	After, Last   uint64   // the range of seqs
	Seqs          []uint64 // if not nil, only these, in this order

	Messages bool    // only messages
	Party    *string // if not nil, only those of which [PartyOf] says this
	Digest   []byte  // if not nil, only those with this one

	Backwards bool
	Limit     int
	// Bytes ends the page after the entry that takes it to this size, with [Overhead]. If it is 0, only seqs are returned.
	Bytes int
	Fill  bool // as lua/lib/filled.lua does
}

// PartyOf returns the user under whom a message is indexed: in an inbox the peer, and elsewhere the sender.
func PartyOf(stream string, m *protocol.MessageCommand) string {
	if owner, inbox := strings.CutPrefix(stream, string(protocol.KindUser)+":"); inbox && m.GetSenderId() == owner {
		return m.GetReceiverId()
	}
	return m.GetSenderId()
}

// DigestOf returns the digest with which a message was appended to a stream.
func DigestOf(stream string, m *protocol.MessageCommand) Digest {
	return NewDigest(m.GetSenderId(), kindOf(stream).Stream(m.GetReceiverId()), m.GetUuid())
}

var backlogRefusals atomic.Uint64

// BacklogRefusals returns how often this process has refused a write with [ErrBacklog].
func BacklogRefusals() uint64 { return backlogRefusals.Load() }

// Archived reports whether a stream is one of those that are archived.
func (s *Store) Archived(stream string) bool { return s.db.Backs(stream) }

// ReadArchive reads and decodes entries, within the budget for reads.
func (s *Store) ReadArchive(ctx context.Context, q Query) ([]*Entry, error) {
	return budget.Read(ctx, nil, q.Bytes, func() (entries []*Entry, size int, _ error) {
		rows, err := s.archive.Read(ctx, q)
		for _, row := range rows {
			entries, size = append(entries, DecodeEntry(q.Stream, q.Epoch, row.Seq, row.Entry)), size+len(row.Entry)
		}
		return entries, size, err
	})
}

// ArchivedSeqs returns the seqs of the entries that a query without bytes finds.
func (s *Store) ArchivedSeqs(ctx context.Context, q Query) (seqs []uint64, _ error) {
	rows, err := s.archive.Read(ctx, q)
	for _, row := range rows {
		seqs = append(seqs, row.Seq)
	}
	return seqs, err
}

// FillFromArchive replaces the nil entries, which are those at some seqs, with the archive's where it has them. It drops the last
// ones if they do not fit in so many bytes, but never the first.
func (s *Store) FillFromArchive(ctx context.Context, in *protocol.Cursor, seqs []uint64, entries []*Entry, bytes int) ([]*Entry, error) {
	q := Query{Stream: in.GetStream(), Epoch: in.GetEpoch(), Last: math.MaxInt64, Limit: len(entries), Bytes: bytes}
	for i, e := range entries {
		if e == nil {
			q.Seqs = append(q.Seqs, seqs[i])
		}
	}
	archived, err := s.ReadArchive(ctx, q)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		if entries[i] == nil && len(archived) > 0 && archived[0].Cursor.GetSeq() == seqs[i] {
			entries[i], archived = archived[0], archived[1:]
		}
		// An entry that the archive left out for its size comes only after the bytes are used up.
		if bytes <= 0 {
			return entries[:i], nil
		} else if entries[i] != nil {
			bytes -= entryHeader + len(entries[i].Data) + Overhead(q.Stream)
		}
	}
	return entries, nil
}

// archivedEntry returns the archive's entry at a seq, in the stream and epoch of a cursor, or nil.
func (s *Store) archivedEntry(ctx context.Context, in *protocol.Cursor, seq uint64) (*Entry, error) {
	entries, err := s.FillFromArchive(ctx, in, []uint64{seq}, []*Entry{nil}, SmallReplyBytes)
	if err != nil {
		return nil, err
	}
	return entries[0], nil
}

// consecutive returns the first entries, up to any gap between them.
func consecutive(entries []*Entry) []*Entry {
	for i := 1; i < len(entries); i++ {
		if entries[i].Cursor.GetSeq() != entries[i-1].Cursor.GetSeq()+1 {
			return entries[:i]
		}
	}
	return entries
}

// replay reads the archive's first consecutive entries after one seq and up to another, for a gateway.
func (s *Store) replay(ctx context.Context, read pageRead, epoch string, after, last uint64) (page []*state.Entry, _ error) {
	const smallestEntry = 64 // with its overhead
	entries, err := s.ReadArchive(ctx, Query{
		Stream: read.stream, Epoch: epoch, After: after, Last: last, Limit: 1 + int(read.maxBytes)/smallestEntry/4, Bytes: int(read.maxBytes), Fill: true,
	})
	room := int(read.maxBytes)
	for _, e := range consecutive(entries) {
		if room -= entryHeader + len(e.Data) + Overhead(read.stream); room < 0 && len(page) > 0 {
			break
		}
		page = append(page, e.Proto())
	}
	return page, err
}

// openInArchive completes an open whose page is in the archive. If the archive does not continue the cursor, it has open.lua decide
// again.
func (s *Store) openInArchive(ctx context.Context, user string, read pageRead, o Opened) (Opened, error) {
	for o.ArchivedTo > 0 {
		at := o.Cursor
		page, err := s.replay(ctx, read, at.GetEpoch(), at.GetSeq(), o.ArchivedTo)
		resumes := o.Begin.GetReason() == protocol.BeginReason_RESUMED && at.GetSeq() == read.seq
		switch {
		case err != nil:
			return Opened{}, err
		case len(page) == 0:
			read.lacking = o.ArchivedTo
		case page[0].GetSeq() > at.GetSeq()+1:
			read.lacking = page[0].GetSeq() - 1
		case resumes && read.tag != 0 && read.tag != page[0].GetPreviousTag():
			read.seq = math.MaxUint64 // A cursor beyond the head gets DIVERGED.
		default:
			o.Cursor = &protocol.Cursor{Stream: at.GetStream(), Epoch: at.GetEpoch(), Seq: at.GetSeq(), Tag: page[0].GetPreviousTag()}
			o.Page, o.ArchivedTo = &state.Page{HeadSeq: o.Page.GetHeadSeq(), Entries: page}, 0
			return o, nil
		}
		if o, err = s.openInRedis(ctx, user, read, false); err != nil {
			return Opened{}, err
		}
	}
	return o, nil
}

// fetchFromArchive completes a fetch whose page begins after a seq below the log.
func (s *Store) fetchFromArchive(ctx context.Context, read pageRead, after, head, logFloor uint64) (*state.Page, error) {
	page, err := s.replay(ctx, read, read.epoch, after, logFloor)
	switch {
	case err != nil:
		return nil, err
	case len(page) == 0 || page[0].GetSeq() != after+1, after == read.seq && read.tag != 0 && read.tag != page[0].GetPreviousTag():
		return &state.Page{Broken: true}, nil
	default:
		return &state.Page{HeadSeq: head, Entries: page}, nil
	}
}

// addOlder continues a page of history that has reached the oldest entry in Redis, up to count entries. It began at the seq newest.
func (s *Store) addOlder(ctx context.Context, visible Range, page HistoryPage, newest uint64, count int) (HistoryPage, error) {
	entries, bytes := page.Entries, MaxPageBytes
	for _, e := range entries {
		bytes -= len(e.Data) + Overhead(e.Cursor.GetStream())
	}
	last := newest - uint64(len(entries))
	if last <= visible.floor || len(entries) == count || bytes <= 0 {
		return newHistoryPage(entries, last > visible.floor), nil
	}
	wanted := count - len(entries)
	older, err := s.ReadArchive(ctx, Query{
		Stream: visible.Head.GetStream(), Epoch: visible.Head.GetEpoch(), After: visible.floor, Last: last,
		Backwards: true, Limit: wanted, Bytes: bytes, Fill: true,
	})
	more := len(older) > 0 && older[len(older)-1].Cursor.GetSeq() > visible.floor+1
	return newHistoryPage(slices.Concat(entries, older), more), err
}

// putOlderFirst completes a forward read of which Redis has given the page, or was not asked, with what comes before that.
func (s *Store) putOlderFirst(ctx context.Context, visible Range, page HistoryPage, read historyRead) (HistoryPage, error) {
	after, last := max(read.floor, visible.floor), visible.logFloor
	if len(page.Entries) > 0 {
		last = page.Entries[0].Cursor.GetSeq() - 1
	} else if !page.More {
		last = read.newest
	}
	if last <= after {
		return page, nil
	}
	older, err := s.ReadArchive(ctx, Query{
		Stream: visible.Head.GetStream(), Epoch: visible.Head.GetEpoch(), After: after, Last: last, Limit: int(read.count), Bytes: MaxPageBytes, Fill: true,
	})
	switch {
	case err != nil:
		return HistoryPage{}, err
	case len(older) == 0 && len(page.Entries) == 0 && page.More: // The archive has dropped them.
		return s.readHistory(ctx, read, MaxPageBytes)
	}
	entries := consecutive(slices.Concat(older, page.Entries))
	entries = entries[:min(len(entries), int(read.count))]
	return newHistoryPage(entries, len(entries) > 0 && entries[len(entries)-1].Cursor.GetSeq() < read.newest), nil
}
