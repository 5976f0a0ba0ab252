package stream

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

const (
	defaultHistory    = 50
	maxHistoryEntries = 500
)

// ErrReplaced means that the stream was lost, deleted or rewound between finding its range and reading the page.
var ErrReplaced = redisx.UnavailableError("the stream was replaced while it was being read")

// Range is the part of a stream that a user may read.
type Range struct {
	Head    *protocol.Cursor
	Removal uint64 // the seq at which the user was removed from the group, or 0

	floor      uint64 // the seq before the oldest entry
	logFloor   uint64 // the seq before the oldest that Redis has
	entryBytes int    // on average
}

// Peek finds what a user may read of a stream, without creating the stream.
func (s *Store) Peek(ctx context.Context, user, stream string) (Range, error) {
	return s.findRange(ctx, "", user, stream)
}

func (s *Store) findRange(ctx context.Context, newEpoch, user, stream string) (Range, error) {
	r, err := Refusal(s.historyRange.Run(ctx, s.keysWithRanges(stream), newEpoch, user, Overhead(stream)))
	if err != nil {
		return Range{}, err
	}
	return Range{
		Head: DecodeCursor(stream, r, 1), Removal: r.Uint(4), floor: r.Uint(5), entryBytes: int(r.Int(6)), logFloor: r.Uint(7),
	}, nil
}

// History is a page of past entries.
type History struct {
	Range
	HistoryPage
}

// HistoryPage is what identical reads of history share. It must not be modified.
type HistoryPage struct {
	Entries []*Entry // newest first, unless they were read forwards
	More    bool
	// Reply returns the page as an encoded HistoryReply, which it makes once.
	Reply func() ([]byte, error)
}

func newHistoryPage(entries []*Entry, more bool) HistoryPage {
	return HistoryPage{Entries: entries, More: more, Reply: sync.OnceValues(func() ([]byte, error) {
		reply := &protocol.HistoryReply{More: more}
		for _, e := range entries {
			reply.Entries = append(reply.Entries, e.Delivery())
		}
		return proto.Marshal(reply)
	})}
}

// History reads up to limit entries (0: a default) below a seq (0: from the head). In a group, a user that is not empty
// gets only what they may see.
//
// An empty user is the application. Only its read creates a missing stream, since it may need the head as a snapshot's
// watermark. A user gets a head without an epoch instead.
func (s *Store) History(ctx context.Context, user, stream string, before uint64, limit uint32) (History, error) {
	newEpoch := ""
	if user == "" {
		newEpoch = NewEpoch()
	}
	visible, err := s.findRange(ctx, newEpoch, user, stream)
	if err != nil {
		return History{}, err
	}
	// For a removed member, the group ends at their removal.
	newest := cmp.Or(visible.Removal, visible.Head.GetSeq())
	if before > newest+1 {
		return History{}, status.Errorf(codes.OutOfRange, "before_seq %d is in the future: the stream ends at seq %d", before, newest)
	} else if before > 0 {
		newest = before - 1
	}
	if newest <= visible.floor {
		return History{visible, newHistoryPage(nil, false)}, nil
	}

	count := min(PageSize(limit), newest-visible.floor)
	read := historyRead{
		anchor: positionOf(visible.Head), newest: newest, count: count,
		// The floor is one entry below the page, which is enough to show that there are more. It ignores how far back
		// this user may read, so that members who joined at different times share the read.
		floor: newest - min(count+1, newest-visible.floor),
	}
	page, err := s.readHistory(ctx, read, 2*visible.entryBytes*int(count))
	if err == nil && !page.More && s.Archived(stream) {
		page, err = s.addOlder(ctx, visible, page, newest, int(count))
	}
	return History{visible, page}, err
}

// After reads up to limit entries (0: a default) above a seq, oldest first, for the application.
func (s *Store) After(ctx context.Context, stream string, after uint64, limit uint32) (History, error) {
	visible, err := s.Peek(ctx, "", stream)
	head := visible.Head.GetSeq()
	switch {
	case err != nil:
		return History{}, err
	case after > head:
		return History{}, status.Errorf(codes.OutOfRange, "after_seq %d is in the future: the stream ends at seq %d", after, head)
	case max(after, visible.floor) == head:
		return History{visible, newHistoryPage(nil, false)}, nil
	}
	count := min(PageSize(limit), head-max(after, visible.floor))
	read := historyRead{anchor: positionOf(visible.Head), newest: head, floor: after, count: count, forwards: true}
	page := newHistoryPage(nil, true)
	if after+count > visible.logFloor || !s.Archived(stream) || visible.floor == visible.logFloor {
		page, err = s.readHistory(ctx, read, 2*visible.entryBytes*int(count))
	}
	if err == nil && s.Archived(stream) {
		page, err = s.putOlderFirst(ctx, visible, page, read)
	}
	return History{visible, page}, err
}

// PageSize returns how many entries to give a reader who asks for limit.
func PageSize(limit uint32) uint64 {
	return min(uint64(cmp.Or(limit, defaultHistory)), maxHistoryEntries)
}

// EntryAt returns the entry at a cursor, or nil if the stream no longer has it.
func (s *Store) EntryAt(ctx context.Context, c *protocol.Cursor) (*Entry, error) {
	page, err := s.readHistory(ctx, historyRead{anchor: positionOf(c), newest: c.GetSeq(), count: 1}, 0)
	if len(page.Entries) > 0 {
		return page.Entries[0], nil
	} else if errors.Is(err, ErrReplaced) {
		return nil, nil
	} else if err != nil || !s.Archived(c.GetStream()) {
		return nil, err
	}
	return s.archivedEntry(ctx, c, c.GetSeq())
}

// historyRead is the arguments of history_page.lua, and the key under which the read is shared.
type historyRead struct {
	anchor               position
	newest, floor, count uint64
	bytes                int
	strict               bool // no entry may pass bytes, not even the first
	forwards             bool
}

// readHistory reads a page within the expected bytes, and again with the full allowance if its entries turn out to be
// larger.
func (s *Store) readHistory(ctx context.Context, read historyRead, expected int) (HistoryPage, error) {
	if expected < MaxPageBytes {
		read.bytes, read.strict = max(expected, SmallReplyBytes), true
		page, err := s.readHistoryPage(ctx, read)
		if err != nil || !page.More || uint64(len(page.Entries)) == read.count {
			return page, err
		}
	}
	read.bytes, read.strict = MaxPageBytes, false
	return s.readHistoryPage(ctx, read)
}

func (s *Store) readHistoryPage(ctx context.Context, read historyRead) (HistoryPage, error) {
	at := read.anchor
	args := []any{
		at.epoch, encodeSeq(at.seq), encodeTag(at.tag), read.newest, read.floor, read.count, read.bytes, Overhead(at.stream), read.strict,
		read.forwards,
	}
	return ReadLarge(ctx, read, read.bytes, s.historyPage, s.Keys(at.stream), args, func(r redisx.Reply) (HistoryPage, error) {
		if r.Str(0) != "ok" {
			return HistoryPage{}, ErrReplaced
		}
		var entries []*Entry
		for i, stored := range r.Strings(2) {
			seq := r.Uint(3) - uint64(i)
			if read.forwards {
				seq = r.Uint(3) + uint64(i)
			}
			entries = append(entries, DecodeEntry(at.stream, at.epoch, seq, stored))
		}
		return newHistoryPage(entries, r.Int(1) == 1), nil
	})
}
