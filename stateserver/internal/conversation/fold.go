package conversation

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// markableEntries is for how many entries before the log's oldest the index is kept, so that a mark on a trimmed message
// still leaves the exact count.
const markableEntries = 100_000

func isInbox(name string) bool { return strings.HasPrefix(name, string(protocol.KindUser)) }

func isTopic(name string) bool { return strings.HasPrefix(name, string(protocol.KindTopic)) }

// totals are sums over the rows of an inbox.
type totals struct {
	unread     uint64 // without the muted
	configured uint64 // rows with any setting
	pinned     uint64
}

// add adds a row's part. A sign of -1 takes it away.
func (t *totals) add(r *row, sign int) {
	t.unread += uint64(sign) * r.badge()
	if r.has(settings) {
		t.configured += uint64(sign)
	}
	if r.has(pinned) {
		t.pinned += uint64(sign)
	}
}

// header is the part of a checkpoint that is not a row.
type header struct {
	asOf *protocol.Cursor
	totals
}

// encode returns the stored form. It ends in a random number, so that no two commits write the same header.
func (h header) encode() string {
	return fmt.Sprint(h.asOf.GetEpoch(), " ", h.asOf.GetSeq(), h.asOf.GetTag(), h.unread, h.configured, h.pinned, rand.Uint32())
}

// decodeHeader reads a stored header. Without one it is that of an empty checkpoint in the given epoch.
func decodeHeader(name, epoch, stored string) header {
	h := header{asOf: &protocol.Cursor{Stream: name, Epoch: epoch}}
	if stored != "" {
		_, _ = fmt.Sscan(stored, &h.asOf.Epoch, &h.asOf.Seq, &h.asOf.Tag, &h.unread, &h.configured, &h.pinned) // encode wrote it.
	}
	return h
}

// checkpoint is a stream's checkpoint as it was loaded, with some of its rows, and the changes that have been made since.
type checkpoint struct {
	header
	owner  string // the user of an inbox; empty for a group
	floor  uint64 // the seq before the log's oldest entry
	rows   map[string]*row
	stored map[string]string // the rows as they were loaded

	chunks  map[string][]item // by field, the items that have left their row and are yet to be stored
	members map[string]mark   // of a group, to raise
	left    map[string]bool   // members whose records are deleted first
	writes  []any             // for lua/commit.lua, which come before all others
}

func newCheckpoint(h header, floor uint64) checkpoint {
	c := checkpoint{header: h, floor: floor, rows: map[string]*row{}, stored: map[string]string{}}
	if name := h.asOf.GetStream(); isInbox(name) {
		_, c.owner, _ = strings.Cut(name, ":")
	}
	c.clearChanges()
	return c
}

func (c *checkpoint) clearChanges() {
	c.writes, c.chunks, c.members, c.left = nil, map[string][]item{}, map[string]mark{}, map[string]bool{}
}

func (c *checkpoint) addRow(field, stored string) {
	c.rows[field], c.stored[field] = decodeRow(stored), stored
}

// step is what an entry does to a checkpoint, once the row with the given field is loaded.
type step struct {
	field string
	apply func(*row)
}

// stepOf reads an entry. The step has no function if the entry changes nothing.
func (c *checkpoint) stepOf(e *stream.Entry) step {
	seq := e.Cursor.GetSeq()
	switch m, change, event := e.Message(), e.Membership(), e.Event(); {
	case m != nil:
		field := c.fieldOf(m)
		return step{field, func(r *row) { c.addMessage(field, r, seq, m) }}
	case change != nil && c.owner == "":
		return step{groupField, func(r *row) { c.changeMembers(r, seq, change) }}
	case len(change.GetRemoved()) > 0:
		return step{Group(c.owner, change.GetGroupId()).inboxField(), func(r *row) { *r = row{} }}
	case event.GetAmendment().GetRecall():
		// A message counts even if it was recalled before it was read here, and stops counting at the recall's own entry. So a
		// row is exact at any position, and a client that folds on from there subtracts the message once.
		if ref, err := NewRef(c.owner, event.GetConversation()); err == nil {
			return step{ref.field(), func(r *row) { r.recall(event.GetAmendment().GetSeq()) }}
		}
	}
	return step{}
}

func (c *checkpoint) fieldOf(m *protocol.MessageCommand) string {
	if c.owner == "" {
		return groupField
	}
	return stream.PartyOf(c.asOf.GetStream(), m)
}

func (c *checkpoint) addMessage(field string, r *row, seq uint64, m *protocol.MessageCommand) {
	sender := m.GetSenderId()
	own := c.owner != "" && sender == c.owner
	r.count, r.activeAt, r.flags = r.count+1, uint64(max(m.GetSentAt(), 0)), r.flags&^hidden
	if r.recent = append(r.recent, item{seq, own, fingerprintOf(m)}); len(r.recent) > chunkItems {
		c.chunks[field] = append(c.chunks[field], r.recent[:chunkItems]...)
		r.recent = slices.Clone(r.recent[chunkItems:])
	}

	switch sent := (mark{read: seq, start: seq, count: r.count}); {
	case own:
		r.lastOwn = seq
		r.moveMark(sent)
	case c.owner != "":
		// The peer's own copy was stored after this one, and after their copies of all that the user sent before it. So sending
		// has moved the peer's mark past those.
		r.peerRead, r.flags = r.lastOwn, r.flags|peerWrote
	case sender != "":
		c.members[sender] = sent
	}
}

func (c *checkpoint) changeMembers(r *row, seq uint64, m *protocol.Membership) {
	for _, user := range m.GetAdded() { // They start anew, even if their removal has expired unfolded.
		c.members[user], c.left[user] = mark{start: seq, count: r.count}, true
	}
	for _, user := range m.GetRemoved() {
		delete(c.members, user)
		c.left[user] = true
	}
}

func (c *checkpoint) write(name string, a, b any) { c.writes = append(c.writes, name, a, b) }

// addsPeer reports whether a loaded conversation is a direct one that has no stored row.
func (c *checkpoint) addsPeer(ref Ref) bool {
	return !ref.isGroup() && c.stored[ref.field()] == "" && c.rows[ref.field()].count == 0
}

// forget empties a row but for its settings.
func (c *checkpoint) forget(field string) {
	*c.rows[field] = row{flags: c.rows[field].flags & settings}
	from, to := chunksUpTo(field, math.MaxUint64)
	c.write("unindex", from, to)
	c.write("meta", "forgot", "1")
}

// newTotals returns the totals with the changes to the rows.
func (c *checkpoint) newTotals() totals {
	t := c.totals
	if c.owner != "" {
		for field, r := range c.rows {
			t.add(decodeRow(c.stored[field]), -1)
			t.add(r, 1)
		}
	}
	return t
}

// takeWrites returns what lua/commit.lua must write, and makes the checkpoint as it will be once that is stored.
func (c *checkpoint) takeWrites() []any {
	c.totals = c.newTotals()
	for field, r := range c.rows {
		if encoded := r.encode(); encoded != c.stored[field] {
			c.writeRow(field, decodeRow(c.stored[field]), r)
			c.write("row", field, encoded)
			c.stored[field] = encoded
		}
	}
	for field, items := range c.chunks {
		for chunk := range slices.Chunk(items, chunkItems) {
			c.write("index", encodeChunk(field, chunk), "")
		}
		from, to := chunksUpTo(field, c.unneeded(c.rows[field]))
		c.write("unindex", from, to)
	}
	for user := range c.left {
		c.write("unmember", user, "")
	}
	for user, m := range c.members {
		c.write("member", user, m.encode())
	}
	writes := c.writes
	c.clearChanges()
	return writes
}

// writeRow adds the writes that follow from a row's change.
func (c *checkpoint) writeRow(field string, before, after *row) {
	if last := before.lastSeq(); last != after.lastSeq() && last > 0 {
		c.write("unsave", last, "")
	}
	if c.owner == "" {
		return
	}
	if old, next := placeOf(field, before), placeOf(field, after); old != next {
		if old != (place{}) {
			c.write("order", old.member, "")
		}
		if next != (place{}) {
			c.write("order", next.member, next.score)
		}
	}
	if after.has(blocked) && !before.has(blocked) {
		c.write("meta", stream.BlockField(field), "1")
	} else if before.has(blocked) && !after.has(blocked) {
		c.write("meta", stream.BlockField(field), "")
	}
}

// unneeded returns the seq up to which a conversation's index may be dropped: its messages have been trimmed, and either
// no mark or receipt can land on them any more, or they are very old.
func (c *checkpoint) unneeded(r *row) uint64 {
	seq := min(c.floor, r.mark.start)
	if r.peerRead < r.lastOwn {
		seq = min(seq, r.peerRead)
	}
	return max(seq, c.floor-min(c.floor, markableEntries))
}

// encode returns a member's record.
func (m mark) encode() string { return fmt.Sprint(m.read, m.start, m.count) }

func decodeMark(record string) (m mark) {
	if record != "" {
		_, _ = fmt.Sscan(record, &m.read, &m.start, &m.count) // encode wrote it.
	}
	return m
}
