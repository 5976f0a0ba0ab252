package archive

import (
	"slices"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// Stream is how far a stream is archived. The columns of holdfast_streams describe its fields.
type Stream struct {
	Name, Epoch string
	Branch      int32
	Head        uint64
	Tag         uint32
	Floor, Gap  uint64
	Version     int64 // 0 if nothing has been copied
}

const streamColumns = `stream, epoch, branch, head, tag, floor, gap, version`

// Field is a field of a hash in a stream's slot, a member of a sorted set with its score, or a string without a name.
type Field struct {
	Part        string
	Name, Value []byte // Value is nil if the field has been deleted
}

// Row is an entry with its key.
type Row struct {
	Stream, Epoch string
	Seq           uint64
	Branch        int32
	Orphan        bool
	Entry         []byte
}

// Decode returns the row's entry.
func (r Row) Decode() *stream.Entry {
	return stream.DecodeEntry(r.Stream, r.Epoch, r.Seq, string(r.Entry))
}

const rowColumns = `stream, epoch, seq, branch, orphan, entry`

// keys is the primary keys of some entries, as the arrays for unnest.
type keys struct {
	streams  []string
	seqs     []int64
	branches []int32
}

func (k *keys) add(name string, seq uint64, branch int32) {
	k.streams, k.seqs, k.branches = append(k.streams, name), append(k.seqs, int64(seq)), append(k.branches, branch)
}

// entryColumns is some entries as arrays, one for each column. One statement for all costs PostgreSQL far less than one for each.
type entryColumns struct {
	keys
	epochs    []string
	times     []time.Time
	revisions []int32
	recalled  []bool
	parties   []*string
	digests   [][]byte
	reactors  []*string // one on each line, as unnest cannot give arrays
	entries   [][]byte
}

// unnestEntries is the table u that the arguments from [entryColumns.args] make.
const unnestEntries = `unnest($1::text[], $2::bigint[], $3::integer[], $4::text[], $5::timestamptz[], $6::integer[], $7::boolean[],
		$8::text[], $9::bytea[], $10::text[], $11::bytea[])
	AS u(stream, seq, branch, epoch, stored_at, revision, recalled, party, digest, reactors, entry)`

func (c *entryColumns) args() []any {
	return []any{c.streams, c.seqs, c.branches, c.epochs, c.times, c.revisions, c.recalled, c.parties, c.digests, c.reactors, c.entries}
}

// addEntry adds an entry with the columns that are derived from it.
func (c *entryColumns) addEntry(name, epoch string, branch int32, stored stream.Stored) {
	e := stream.DecodeEntry(name, epoch, stored.Seq, stored.Entry)
	m := e.Message()
	var party, reactors *string
	var digest []byte
	if m != nil {
		sum := stream.DigestOf(name, m)
		party, digest = new(stream.PartyOf(name, m)), sum[:]
	}
	var users []string
	for _, reaction := range m.GetReactions() {
		users = append(users, reaction.GetUserIds()...)
	}
	if slices.Sort(users); len(users) > 0 {
		reactors = new(strings.Join(slices.Compact(users), "\n"))
	}

	c.add(name, stored.Seq, branch)
	c.epochs, c.times, c.entries = append(c.epochs, epoch), append(c.times, e.Time), append(c.entries, []byte(stored.Entry))
	c.revisions, c.recalled = append(c.revisions, int32(m.GetRevision())), append(c.recalled, m.GetRecalled())
	c.parties, c.digests, c.reactors = append(c.parties, party), append(c.digests, digest), append(c.reactors, reactors)
}
