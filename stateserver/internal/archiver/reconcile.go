package archiver

import (
	"cmp"
	"context"
	"errors"
	"sort"
	"strconv"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// A slot that is behind the archive either has nothing of its own, and is dropped and restored; or it has gone on differently. Clients
// have then seen its entries, so it replaces the archive's, but only after it has been given the lost changes of rights.
var (
	errDropped  = errors.New("the slot has been dropped, and is to be restored")
	errDiverged = errors.New("the slot has entries that the archive's does not continue to")
)

// comparisons is how many slots are compared with the archive at once.
const comparisons = 4

// probed is the reply of lua/probe.lua.
type probed struct {
	head         *protocol.Cursor
	floor        uint64
	groupVersion int64
	tag          string // at the seq that was asked for, as it is stored
}

func (a *Archiver) probe(ctx context.Context, name string, seq uint64) (probed, error) {
	r, err := a.scripts.probe.Run(ctx, a.keys(name), seq)
	if err == nil && len(r) == 0 {
		err = errAbsent
	}
	return probed{stream.DecodeCursor(name, r, 0), r.Uint(3), r.Int(4), r.Str(5)}, err
}

// dropIfCovered drops a slot that has nothing that the archive lacks. Its error says what has happened. The caller holds its lock.
func (a *Archiver) dropIfCovered(ctx context.Context, row archive.Stream) error {
	slot, err := a.probe(ctx, row.Name, 0)
	if err != nil {
		return err
	}
	if covered, err := a.covers(ctx, row, slot); err != nil {
		return err
	} else if !covered {
		return errDiverged
	}
	if dropped, err := a.drop(ctx, slot.head).Wait(); err != nil {
		return err
	} else if dropped.Int(0) == 0 {
		return errBehind
	}
	a.metrics.putBack.Inc()
	return errDropped
}

// drop starts lua/drop.lua.
func (a *Archiver) drop(ctx context.Context, head *protocol.Cursor, eviction ...any) *redisx.Call {
	keys := a.keys(head.GetStream(), []string{session.KeySessions}, copiedParts[1:], derivedParts)
	return a.scripts.drop.Start(ctx, keys, append(stream.Position(head), eviction...)...)
}

// covers reports whether the archive has a later state of a slot.
func (a *Archiver) covers(ctx context.Context, row archive.Stream, slot probed) (bool, error) {
	epoch := slot.head.GetEpoch()
	if epoch == row.Epoch {
		if slot.head.GetSeq() > row.Head {
			return false, nil
		}
		return a.hasTag(ctx, row, slot.head.GetSeq(), slot.head.GetTag())
	}
	if ended, err := a.archive.HasEnded(ctx, row.Name, epoch); ended || err != nil {
		return ended, err
	} else if slot.groupVersion == 0 {
		return epoch == "", nil
	}
	// A group's version follows the clock, through deletions too.
	archived, err := a.archivedFields(ctx, row.Name, redisx.KeyMeta)
	version, _ := strconv.ParseInt(archived[redisx.KeyMeta]["version"], 10, 64)
	return version >= slot.groupVersion, err
}

// hasTag reports whether the archive has a tag at a seq, or at least no other.
func (a *Archiver) hasTag(ctx context.Context, row archive.Stream, seq uint64, tag uint32) (bool, error) {
	if seq == row.Head {
		return tag == row.Tag, nil
	}
	rows, err := a.archive.Read(ctx, stream.Query{Stream: row.Name, Epoch: row.Epoch, Seqs: []uint64{seq}, Limit: 1, Bytes: 1})
	return len(rows) == 0 || stream.DecodeTag(rows[0].Entry) == tag, err
}

// lastCommon returns the newest seq up to which Redis and the archive agree. An entry's tag stands for all before it, so a binary
// search finds that.
func (a *Archiver) lastCommon(ctx context.Context, row archive.Stream, slot probed) (_ uint64, failure error) {
	high := min(row.Head, slot.head.GetSeq())
	low := min(slot.floor, high) // Redis trims only what has been archived.
	agreeing := sort.Search(int(high-low), func(i int) bool {
		seq := low + 1 + uint64(i)
		at, err := a.probe(ctx, row.Name, seq)
		same := at.tag == ""
		if err == nil && !same {
			same, err = a.hasTag(ctx, row, seq, stream.DecodeTag(at.tag))
		}
		failure = cmp.Or(failure, err)
		return !same
	})
	return low + uint64(agreeing), failure
}

// adoptRedis makes the archive follow a slot that has diverged from it. It has a transaction of its own, since applying rights may
// restore other streams. Until that is committed the slot stays behind, so after a crash all of this is done again.
func (a *Archiver) adoptRedis(ctx context.Context, name string) error {
	tx, err := a.archive.Begin(ctx, []string{name}, true)
	if err != nil {
		return err
	}
	defer tx.Close(ctx)
	if len(tx.Streams) == 0 {
		return errLocked
	}
	row, ctx := tx.Streams[0], archive.AsHolder(ctx)
	c := newChange(row)
	if a.readPage(ctx, []*change{c}, 1, nil); !errors.Is(c.err, errBehind) { // Another StateServer has been first.
		return cmp.Or[error](c.err, errLocked)
	} else if err := a.dropIfCovered(ctx, row); !errors.Is(err, errDiverged) {
		return errBehind
	}

	slot, err := a.probe(ctx, name, 0)
	common := uint64(0)
	if err == nil && slot.head.GetEpoch() == row.Epoch {
		common, err = a.lastCommon(ctx, row, slot)
	}
	if err == nil {
		err = tx.While(ctx, func() error { return a.reapplyRights(ctx, row, slot, common) })
	}
	if err == nil {
		// A saved message may have a text that was recalled since. A receipt may be of a change that has just been undone.
		_, err = a.scripts.forget.Run(ctx, a.stores.DB.Keys(name, stream.KeySaved, redisx.KeyReceipts))
	}
	if err != nil {
		return err
	}

	c = changeFrom(row, slot, common)
	if err := cmp.Or(a.read(ctx, tx, []*change{c}), c.err); err != nil {
		return err
	} else if err := a.commit(ctx, tx, []*change{c}); err != nil {
		return err
	}
	a.metrics.diverged.Inc()
	a.log.Warn("Redis went back in time and has gone on differently; the archive now follows it", "stream", name, "last_common_seq", common)
	return c.err
}

// changeFrom returns the change by which a slot replaces all that the archive has after the last seq that they share.
func changeFrom(row archive.Stream, slot probed, common uint64) *change {
	c := newChange(row)
	c.forced, c.whole = true, true
	if slot.head.GetEpoch() == row.Epoch && common < row.Head {
		c.Orphans, c.Branch = &common, c.Branch+1
		c.Head, c.Tag, c.Floor, c.Gap = common, 0, min(c.Floor, common), min(c.Gap, common)
	}
	return c
}
