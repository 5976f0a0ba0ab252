package archive

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// This file has what the archiver reads in order to restore a stream, or to compare it with Redis.

// Stream returns a stream's row, which has version 0 if nothing is archived. It waits for a copy that is under way, until ctx ends. It
// does so without a connection, since that copy may be long.
func (s *Store) Stream(ctx context.Context, name string) (Stream, error) {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		var exists bool
		var rows []Stream
		err := s.read(ctx, readTimeout, func(ctx context.Context) (err error) {
			if err = s.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM holdfast_streams WHERE stream = $1)`, name).Scan(&exists); exists {
				rows, err = collect[Stream](ctx, s.pool, `SELECT `+streamColumns+` FROM holdfast_streams WHERE stream = $1 FOR SHARE SKIP LOCKED`, name)
			}
			return err
		})
		if err != nil || !exists {
			return Stream{Name: name}, err
		} else if len(rows) > 0 {
			return rows[0], nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return Stream{}, ErrUnavailable
		}
	}
}

// Versions returns the versions of those of some streams that are archived.
func (s *Store) Versions(ctx context.Context, names []string) (versions map[string]int64, err error) {
	versions = map[string]int64{}
	err = s.work(ctx, func(ctx context.Context) error {
		rows, err := collect[Stream](ctx, s.pool, `SELECT `+streamColumns+` FROM holdfast_streams WHERE stream = ANY($1)`, names)
		for _, row := range rows {
			versions[row.Name] = row.Version
		}
		return err
	})
	return versions, err
}

// Names returns up to limit archived streams, in order, after one.
func (s *Store) Names(ctx context.Context, after string, limit int) (names []string, err error) {
	err = s.work(ctx, func(ctx context.Context) error {
		rows, _ := s.pool.Query(ctx, `SELECT stream FROM holdfast_streams WHERE stream > $1 ORDER BY stream LIMIT $2`, after, limit)
		names, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return names, err
}

// Fields calls visit with each field of some parts of a stream.
func (s *Store) Fields(ctx context.Context, name string, parts []string, visit func(Field) error) error {
	var f Field
	return s.each(ctx, []any{&f.Part, &f.Name, &f.Value}, func() error { return visit(f) },
		`SELECT part, field, value FROM holdfast_fields WHERE stream = $1 AND part = ANY($2)`, name, parts)
}

// Sent is a message's dedupe record.
type Sent struct {
	Digest, Tag []byte
	Seq         uint64
}

// SentSince calls visit for each message that has been stored in a stream since a time.
func (s *Store) SentSince(ctx context.Context, of Stream, since time.Time, visit func(Sent) error) error {
	// Times rise with seqs, except that a sender's copy may be stored up to a dedupe period late. So the search goes back from the
	// head until it meets an entry that is older still.
	const live = `stream = $1 AND epoch = $2 AND NOT orphan`
	var m Sent
	return s.each(ctx, []any{&m.Digest, &m.Tag, &m.Seq}, func() error { return visit(m) },
		`SELECT digest, substring(entry FOR 4), seq FROM holdfast_entries WHERE `+live+` AND digest IS NOT NULL AND stored_at >= $3
			AND seq > coalesce((SELECT seq FROM holdfast_entries WHERE `+live+` AND stored_at < $4 ORDER BY seq DESC LIMIT 1), 0)
		ORDER BY seq`, of.Name, of.Epoch, since, since.Add(-stream.DedupePeriod))
}

// each scans the rows of a query one at a time, so that they need not fit in memory. An error of visit is returned as it is.
func (s *Store) each(ctx context.Context, into []any, visit func() error, sql string, args ...any) error {
	var visitErr error
	err := s.read(ctx, workTimeout, func(ctx context.Context) error {
		err := query(ctx, s.pool, func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, into, func() error { visitErr = visit(); return visitErr })
			return err
		}, sql, args...)
		if visitErr != nil {
			return nil
		}
		return err
	})
	return cmp.Or(visitErr, err)
}

// Amended calls visit with each message of a stream, after one seq and up to another, that has been amended.
func (s *Store) Amended(ctx context.Context, of Stream, after, last uint64, visit func(*stream.Entry) error) error {
	const page = 50 // of up to 80 KiB each
	for {
		var rows []Row
		err := s.read(ctx, workTimeout, func(ctx context.Context) (err error) {
			rows, err = collect[Row](ctx, s.pool, `SELECT `+rowColumns+` FROM holdfast_entries
				WHERE stream = $1 AND epoch = $2 AND NOT orphan AND revision > 0 AND seq > $3 AND seq <= $4 ORDER BY seq LIMIT $5`,
				of.Name, of.Epoch, after, last, page)
			return err
		})
		for _, row := range rows {
			if after, err = row.Seq, visit(row.Decode()); err != nil {
				return err
			}
		}
		if len(rows) < page {
			return err
		}
	}
}

// HasEnded reports whether an epoch of a stream has been deleted or replaced.
func (s *Store) HasEnded(ctx context.Context, name, epoch string) (ended bool, err error) {
	err = s.read(ctx, readTimeout, func(ctx context.Context) error {
		return s.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM holdfast_ended WHERE stream = $1 AND epoch = $2)`, name, epoch).Scan(&ended)
	})
	return ended, err
}
