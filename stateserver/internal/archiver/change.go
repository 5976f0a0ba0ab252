package archiver

import (
	"errors"
	"strconv"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// The ways in which a copy can end early.
var (
	errAbsent = errors.New("the slot is absent")
	errBehind = errors.New("the slot is behind the archive")
	errLocked = redisx.UnavailableError("the stream is being archived by another StateServer")
)

// change is the copy of one stream, as the replies of lua/copy.lua build it up. It does no I/O.
type change struct {
	archive.Change
	before archive.Stream // the row as it was locked
	forced bool           // as in lua/copy.lua

	pages    int
	whole    bool // all fields are needed
	complete bool
	written  bool // some of it is in the transaction already
	err      error

	added, missed uint64
	// unjournaled has by seq the last amendment of each message, but for the messages that the journal or the same page has given.
	// Any that is left was made by a StateServer that keeps none.
	unjournaled map[uint64]*protocol.Amendment
}

func newChange(row archive.Stream) *change {
	return &change{Change: archive.Change{Stream: row}, before: row, unjournaled: map[uint64]*protocol.Amendment{}}
}

// head returns the position that the change has reached.
func (c *change) head() *protocol.Cursor {
	return &protocol.Cursor{Stream: c.Name, Epoch: c.Epoch, Seq: c.Head, Tag: c.Tag}
}

// args returns the arguments of lua/copy.lua for the next page.
func (c *change) args(budget int) []any {
	return append(stream.Position(c.head()), c.before.Version, budget, c.whole, c.forced)
}

// add takes the outcome of lua/copy.lua, and returns its size.
func (c *change) add(r redisx.Reply, err error) (bytes int) {
	switch outcome, epoch := r.Str(0), r.Str(1); {
	case err != nil:
		c.err = err
	case outcome == "absent":
		c.err = errAbsent
	case outcome == "behind":
		c.err = errBehind
	case epoch != c.Epoch && c.pages > 0:
		c.err = stream.ErrReplaced
	case epoch != c.Epoch:
		c.beginEpoch(epoch)
	}
	if c.err != nil {
		return 0
	}
	c.pages, c.whole = c.pages+1, r.Int(4) == 1
	c.skipTo(r.Uint(2))
	before := c.Head // A message in the same page as its amendment has been read with it.
	for _, stored := range r.Strings(3) {
		c.Head, c.Tag, c.added = c.Head+1, stream.DecodeTag(stored), c.added+1
		c.Entries = append(c.Entries, stream.Stored{Seq: c.Head, Entry: stored})
		if amendment := stream.AmendmentOf(stored); amendment != nil && amendment.GetSeq() <= before {
			c.unjournaled[amendment.GetSeq()] = amendment
		}
	}
	if c.complete = r.Str(0) == "ok"; c.complete {
		c.Tag, c.Version, c.Whole = stream.DecodeTag(r.Str(5)), r.Int(6), c.whole
		c.addFields(r.List(7))
	}
	return r.Size()
}

// beginEpoch ends the archive's epoch, if it has one. A slot that is not behind can only have lost that by a deletion.
func (c *change) beginEpoch(epoch string) {
	if c.forced && epoch != "" {
		c.Replaced = c.Epoch
	} else {
		c.Deleted = c.Epoch
	}
	c.Stream = archive.Stream{Name: c.Name, Epoch: epoch, Branch: c.Branch + 1, Version: c.Version}
}

// skipTo passes over the entries up to a seq, which Redis no longer has.
func (c *change) skipTo(seq uint64) {
	if seq <= c.Head {
		return
	}
	if c.Head > 0 {
		c.missed += seq - c.Head
	}
	if c.Floor == c.Head { // The archive has no earlier entry.
		c.Floor = seq
	}
	c.Head, c.Tag, c.Gap = seq, 0, seq
}

func (c *change) addFields(fields redisx.Reply) {
	for i := range fields {
		f := fields.List(i)
		part, name, deleted := f.Str(0), f.Str(1), len(f) < 3
		switch {
		case part == stream.KeyRewritten:
			if seq, _ := strconv.ParseUint(name, 10, 64); !deleted {
				c.Rewritten = append(c.Rewritten, stream.Stored{Seq: seq, Entry: f.Str(2)})
				delete(c.unjournaled, seq)
			}
		case part == redisx.KeyMeta && !isMirroredMeta(name):
		case deleted:
			c.Fields = append(c.Fields, archive.Field{Part: part, Name: []byte(name)})
		default:
			c.Fields = append(c.Fields, archive.Field{Part: part, Name: []byte(name), Value: []byte(f.Str(2))})
		}
	}
}

// worthKeeping reports whether a complete change has anything for the archive. A topic that has only been subscribed to has not.
func (c *change) worthKeeping() bool {
	nothing := c.Head == 0 && len(c.Fields) == 0 && (c.Epoch == "" || isTopic(c.Name))
	return c.written || c.Version != c.before.Version && (c.before.Version > 0 || !nothing)
}
