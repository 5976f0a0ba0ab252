package archive

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// Key is a place among the entries. The zero value is before all of them.
type Key struct {
	Stream string
	Seq    uint64
	Branch int32
}

// Key returns the row's place.
func (r Row) Key() Key { return Key{r.Stream, r.Seq, r.Branch} }

// Involvement is a way in which a user is part of a message, as a condition on $1.
type Involvement string

// The involvements.
const (
	// Party is for the messages that the user wrote, and those that others have of a direct conversation with them.
	Party Involvement = `party = $1`
	// Author is for the messages that the user wrote in groups and topics.
	Author Involvement = `party = $1 AND stream < 'user:'`
	// Reactor is for the messages that have a reaction of the user's.
	Reactor Involvement = `reactors @> ARRAY[$1::text]`
)

// Involving returns up to limit messages after a key in which a user is involved, orphans and those of ended epochs included.
func (s *Store) Involving(ctx context.Context, user string, how Involvement, after Key, limit int) (rows []Row, err error) {
	const order = `stream, seq, branch`
	found := `SELECT ` + rowColumns + ` FROM holdfast_entries WHERE ` + string(how) + ` AND (stream, seq) >= ($2, $3) AND (` + order + `) > ($2, $3, $4)`
	if how == Reactor { // Its index has no order. Planned apart from the order, it is not passed over for the primary key.
		found += ` OFFSET 0`
	}
	err = s.scan(ctx, func(ctx context.Context) error {
		result, _ := s.pool.Query(ctx, within(`SELECT * FROM (`+found+`) AS found ORDER BY `+order+` LIMIT $5`, order, `0`, `$6`),
			user, after.Stream, after.Seq, after.Branch, limit, stream.MaxPageBytes) // The result has the error too.
		rows, err = pgx.CollectRows(result, pgx.RowToStructByPos[Row])
		return err
	})
	return rows, err
}

// Replace stores messages in place of those with their keys, unless those have reached the same revision by now. It is for what an
// amendment in Redis cannot reach: orphans, and the entries of ended epochs.
func (s *Store) Replace(ctx context.Context, rows []Row) error {
	var c entryColumns
	for _, row := range rows {
		c.addEntry(row.Stream, row.Epoch, row.Branch, stream.Stored{Seq: row.Seq, Entry: string(row.Entry)})
	}
	return s.scan(ctx, func(ctx context.Context) error {
		_, err := s.pool.Exec(ctx, replaceMessages+` AND e.branch = u.branch AND u.revision > e.revision`, c.args()...)
		return err
	})
}
