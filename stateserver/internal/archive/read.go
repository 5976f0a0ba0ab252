package archive

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// Read implements [stream.Archive].
func (s *Store) Read(ctx context.Context, q stream.Query) (entries []stream.Stored, err error) {
	err = s.read(ctx, readTimeout, func(ctx context.Context) error {
		sql, args := selectEntries(q)
		rows, err := collect[Row](ctx, s.pool, sql, args...)
		if err == nil && q.Fill {
			rows, err = s.fill(ctx, rows, stream.Referred, stream.MaxReferredBytes, q.Bytes)
		}
		for _, row := range rows {
			entries = append(entries, stream.Stored{Seq: row.Seq, Entry: string(row.Entry)})
		}
		return err
	})
	return entries, err
}

// selectEntries returns the statement for a query. Every value is an argument.
func selectEntries(q stream.Query) (sql string, args []any) {
	arg := func(value any) string {
		args = append(args, value)
		return fmt.Sprint("$", len(args))
	}
	where := `stream = ` + arg(q.Stream) + ` AND epoch = ` + arg(q.Epoch) + ` AND NOT orphan`
	direction := ` ASC`
	if q.Backwards {
		direction = ` DESC`
	}
	order, thenBy := `seq`+direction, ``
	if q.Party != nil {
		// The order is the same with the digest, but only the index by party has it. The planner would otherwise filter the whole
		// stream for a peer who is common elsewhere.
		where, thenBy = where+` AND party = `+arg(*q.Party), `, digest`+direction
	} else if q.Messages {
		where += ` AND digest IS NOT NULL`
	}
	if q.Digest != nil {
		digest := arg(q.Digest)
		where += ` AND digest BETWEEN ` + digest + ` AND ` + digest // With =, the planner would leave it out of the order.
	}

	var from string
	if q.Seqs == nil {
		from = `holdfast_entries WHERE ` + where + ` AND seq > ` + arg(q.After) + ` AND seq <= ` + arg(q.Last)
	} else {
		// Each is looked up by itself. For seq = ANY, the planner would filter the whole stream.
		seqs := arg(column(q.Seqs, func(seq uint64) int64 { return int64(min(seq, math.MaxInt64)) }))
		order, from = `n`+direction, `unnest(`+seqs+`::bigint[]) WITH ORDINALITY AS u(wanted, n),
			LATERAL (SELECT * FROM holdfast_entries WHERE `+where+` AND seq = wanted LIMIT 1) AS found`
	}
	from = ` FROM ` + from + ` ORDER BY ` + order + thenBy + ` LIMIT ` + arg(q.Limit)
	if q.Bytes == 0 {
		return `SELECT stream, epoch, seq, branch, orphan, NULL::bytea` + from, args
	}
	return within(`SELECT *`+from, order, arg(stream.Overhead(q.Stream)), arg(q.Bytes)), args
}

// within ends the rows of a statement after the one that takes their size to a limit, so that a page has a bound in bytes before it
// is sent. PostgreSQL knows an entry's size without reading it.
func within(rows, order, overhead, limit string) string {
	return `SELECT ` + rowColumns + ` FROM (
			SELECT *, sum(octet_length(entry) + ` + overhead + `) OVER (ORDER BY ` + order + ` ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS before
			FROM (` + rows + `) AS page
		) AS sized WHERE coalesce(before, 0) < ` + limit + ` ORDER BY ` + order
}

// fill appends to each amendment's event the message that it refers to, unless that is larger than largest. It ends the rows early if
// the messages would add more than about so many bytes.
func (s *Store) fill(ctx context.Context, rows []Row, refersTo func(stored string) uint64, largest, bytes int) ([]Row, error) {
	var wanted keys
	var events []int
	for i, row := range rows {
		if seq := refersTo(string(row.Entry)); seq > 0 {
			wanted.add(row.Stream, seq, row.Branch)
			events = append(events, i)
		}
	}
	if len(events) == 0 {
		return rows, nil
	}
	// An event's message is the one of the latest branch up to its own. One that is missing or too large gives an empty entry.
	messages, err := collect[Row](ctx, s.pool, within(`
		SELECT DISTINCT ON (n) n, u.stream, coalesce(e.epoch, '') AS epoch, u.seq, u.branch, false AS orphan,
			CASE WHEN octet_length(e.entry) <= $4 THEN e.entry ELSE '' END AS entry
		FROM unnest($1::text[], $2::bigint[], $3::integer[]) WITH ORDINALITY AS u(stream, seq, branch, n)
		LEFT JOIN holdfast_entries e ON e.stream = u.stream AND e.seq = u.seq AND e.branch <= u.branch
		ORDER BY n, e.branch DESC`, `n`, `0`, `$5`), wanted.streams, wanted.seqs, wanted.branches, largest, bytes)
	if err != nil {
		return nil, err
	}
	for i, at := range events {
		if i == len(messages) {
			return rows[:at], nil
		} else if messages[i].Epoch == rows[at].Epoch {
			rows[at].Entry = slices.Concat(rows[at].Entry, messages[i].Entry)
		}
	}
	return rows, nil
}
