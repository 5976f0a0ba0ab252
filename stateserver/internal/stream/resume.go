package stream

import (
	"context"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// resumeEntries is how far behind resume.lua lets a cursor be. It reads the entries before it knows their size.
const resumeEntries = 4

// checkTimeout is how long AtHead waits, so that the groups on a frozen shard do not hold up the others.
const checkTimeout = time.Second

var (
	resumed        = &protocol.Begin{Reason: protocol.BeginReason_RESUMED}
	resumedData, _ = resumed.MarshalVT()
)

// startResume queues resume.lua, for an inbox or a group.
func (s *Store) startResume(ctx context.Context, user, gateway string, at position, entries, bytes int) *redisx.Call {
	extra, args := KeyGroups, []any{gateway, at.epoch, encodeSeq(at.seq), encodeTag(at.tag), entries, bytes, user}
	if kindOf(at.stream) == protocol.KindGroup {
		extra = KeyRanges
	} else {
		args = args[:len(args)-1]
	}
	return s.resume.Start(ctx, s.Keys(at.stream, extra), args...)
}

// tryResume opens an inbox or a group if the cursor holds and is near the head, and reports whether it did.
func (s *Store) tryResume(ctx context.Context, user string, read pageRead) (_ Opened, ok bool, _ error) {
	bytes := min(SmallReplyBytes, int(read.maxBytes)) - resumeEntries*Overhead(read.stream)
	r, err := budget.Read(ctx, nil, SmallReplyBytes, func() (redisx.Reply, int, error) {
		r, err := s.startResume(ctx, user, read.gateway, read.position, resumeEntries, bytes).Wait()
		return r, r.Size(), err
	})
	if r.Str(0) != "ok" {
		return Opened{}, false, err
	}
	entries := decodePage(read.stream, read.epoch, read.seq, r.List(1))
	head := read.seq + uint64(len(entries))
	return Opened{
		Begin: resumed, BeginData: resumedData,
		Cursor: &protocol.Cursor{Stream: read.stream, Epoch: read.epoch, Seq: read.seq, Tag: read.tag},
		Page:   &state.Page{HeadSeq: head, Entries: entries}, CheckedSeq: head, Groups: r.Strings(2),
	}, true, nil
}

// AtHead reports for each cursor whether it is the head of a group that the user is a member of. For those it registers
// the gateway's route. A group that cannot be read now counts as false.
func (s *Store) AtHead(ctx context.Context, user, gateway string, cursors []*protocol.Cursor) []bool {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	calls := make([]*redisx.Call, len(cursors))
	for i, c := range cursors {
		if kind, _, _ := protocol.ParseStream(c.GetStream()); kind == protocol.KindGroup && !strings.HasPrefix(c.GetEpoch(), headPrefix) {
			calls[i] = s.startResume(ctx, user, gateway, positionOf(c), 0, 0)
		}
	}
	atHead := make([]bool, len(cursors))
	for i, call := range calls {
		if call != nil {
			r, _ := call.Wait()
			atHead[i] = r.Str(0) == "ok"
		}
	}
	return atHead
}
