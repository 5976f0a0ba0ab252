package archive

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// deleteRows is the most entries that one statement deletes. Short statements hold no lock for long, and let vacuum free the space
// for new entries as they go.
const deleteRows = 2000

// Expire deletes the entries of the oldest transactions, if all of them are from before a time. It returns the streams whose floors
// have risen, and whether it should be called again. The feed serves as its index by time, which saves one on the entries.
func (s *Store) Expire(ctx context.Context, before time.Time) (names []string, more bool, err error) {
	var rows []feedRow
	err = s.work(ctx, func(ctx context.Context) (err error) {
		rows, err = collect[feedRow](ctx, s.pool, `SELECT `+feedColumns+` FROM holdfast_feed ORDER BY position LIMIT $1`, feedRows)
		if young := slices.IndexFunc(rows, func(row feedRow) bool { return !row.Newest.Before(before) }); young >= 0 {
			rows = rows[:young]
		}
		if len(rows) > 0 {
			_, err = s.pool.Exec(ctx, `UPDATE holdfast_archive SET feed_dropped = $1 WHERE feed_dropped < $1`, rows[len(rows)-1].Position)
		}
		return err
	})
	if err != nil || len(rows) == 0 {
		return nil, false, err
	}

	var k keys
	for i, row := range rows {
		for done := int64(0); ; {
			had := len(k.seqs)
			row.addKeys(&k, done, deleteRows)
			done += int64(len(k.seqs) - had)
			if len(k.seqs) == deleteRows || i == len(rows)-1 {
				if err := s.deleteKeys(ctx, k); err != nil {
					return nil, false, err
				}
				names, k = append(names, slices.Compact(k.streams)...), keys{}
			}
			if done == row.size() {
				break
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), true, s.work(ctx, func(ctx context.Context) error {
		_, err := s.pool.Exec(ctx, `DELETE FROM holdfast_feed WHERE position <= $1`, rows[len(rows)-1].Position)
		return err
	})
}

// deleteKeys deletes entries, and raises the floors of their streams.
func (s *Store) deleteKeys(ctx context.Context, k keys) error {
	return s.work(ctx, func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			// The streams are locked in the order in which copies lock them, and before any entry.
			batch := &pgx.Batch{}
			batch.Queue(`SET LOCAL idle_in_transaction_session_timeout = '10s'`)
			batch.Queue(`SELECT FROM holdfast_streams WHERE stream = ANY($1) ORDER BY stream FOR NO KEY UPDATE`, k.streams)
			batch.Queue(`WITH gone AS (
					DELETE FROM holdfast_entries e USING unnest($1::text[], $2::bigint[], $3::integer[]) AS u(stream, seq, branch)
					WHERE e.stream = u.stream AND e.seq = u.seq AND e.branch = u.branch RETURNING e.stream, e.epoch, e.seq, e.orphan
				)
				UPDATE holdfast_streams s SET floor = greatest(s.floor, newest.seq), gap = greatest(s.gap, newest.seq)
				FROM (SELECT stream, epoch, max(seq) AS seq FROM gone WHERE NOT orphan GROUP BY stream, epoch) AS newest
				WHERE s.stream = newest.stream AND s.epoch = newest.epoch`, k.streams, k.seqs, k.branches)
			return tx.SendBatch(ctx, batch).Close()
		})
	})
}

// Purge deletes some entries of a stream that was deleted a day ago, and reports whether it should be called again.
func (s *Store) Purge(ctx context.Context) (more bool, err error) {
	type ended struct{ Stream, Epoch string }
	err = s.work(ctx, func(ctx context.Context) error {
		due, err := collect[ended](ctx, s.pool, `SELECT stream, epoch FROM holdfast_ended WHERE purge_at < now() LIMIT 1`)
		if more = len(due) > 0; !more {
			return err
		}
		if left, err := s.deleteSome(ctx, `epoch = $2`, due[0].Stream, due[0].Epoch); left || err != nil {
			return err
		}
		_, err = s.pool.Exec(ctx, `UPDATE holdfast_ended SET purge_at = NULL WHERE stream = $1 AND epoch = $2`, due[0].Stream, due[0].Epoch)
		return err
	})
	return more, err
}

// PurgeEnded deletes some entries of a stream's ended epochs at once, and reports whether it should be called again.
func (s *Store) PurgeEnded(ctx context.Context, name string) (more bool, err error) {
	err = s.scan(ctx, func(ctx context.Context) error {
		rows, _ := s.pool.Query(ctx, `SELECT epoch FROM holdfast_ended WHERE stream = $1`, name) // The rows have the error too.
		epochs, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if len(epochs) > 0 {
			more, err = s.deleteSome(ctx, `epoch = ANY($2)`, name, epochs)
		}
		return err
	})
	return more, err
}

// deleteSome deletes the first of a stream's entries that meet a condition on $2, and reports whether there may be more.
func (s *Store) deleteSome(ctx context.Context, condition, name string, value any) (more bool, _ error) {
	which := `holdfast_entries WHERE stream = $1 AND ` + condition
	seqs, err := collect[struct{ Seq int64 }](ctx, s.pool, `SELECT seq FROM `+which+` ORDER BY seq LIMIT $3`, name, value, deleteRows)
	if len(seqs) > 0 {
		_, err = s.pool.Exec(ctx, `DELETE FROM `+which+` AND seq <= $3`, name, value, seqs[len(seqs)-1].Seq)
	}
	return len(seqs) == deleteRows, err
}
