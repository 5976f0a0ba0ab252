package archive

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// purgeDelay is for how long the entries of a deleted stream stay, so that readers of the feed who are behind still get them.
const purgeDelay = 24 * time.Hour

// orphanTimeout is how long a transaction's statements may take once it makes orphans, since those can be millions.
const orphanTimeout = 15 * time.Minute

// Change is what one transaction archives of a stream.
type Change struct {
	Stream // as it is afterwards

	Entries   []stream.Stored // new ones, ascending
	Rewritten []stream.Stored // messages that have been amended
	Fields    []Field
	Whole     bool // the fields are all that the stream has

	// At most one of these is set.
	Deleted  string  // the epoch of a stream that has been deleted
	Replaced string  // an epoch that gives way to another. Its entries are kept as orphans.
	Orphans  *uint64 // the entries after this seq become orphans, since Redis has reused their seqs
}

// Tx is a transaction that holds the locks of some streams. It must be committed or closed.
//
// Redis is read only while the lock is held, and a restore waits for the lock. So no copy can be older than the one before it, or
// land after its stream has been restored without it.
type Tx struct {
	Streams []Stream // those that it holds

	store   *Store
	conn    *pgxpool.Conn
	timeout time.Duration // of each step
	feed    feedRow
}

// Begin locks streams, in a fixed order. Unless wait is true it leaves out those that another transaction holds.
func (s *Store) Begin(ctx context.Context, names []string, wait bool) (*Tx, error) {
	tx := &Tx{store: s, timeout: workTimeout}
	lock := `SELECT ` + streamColumns + ` FROM holdfast_streams WHERE stream = ANY($1) ORDER BY stream FOR NO KEY UPDATE`
	if !wait {
		lock += ` SKIP LOCKED`
	}
	begin := func(ctx context.Context, batch *pgx.Batch) error {
		batch.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
		// A StateServer that freezes must not keep the locks. Every statement finds its rows by key, however small the planner takes a
		// table to be, and would take longer to compile than to run.
		batch.Queue(`SELECT set_config('idle_in_transaction_session_timeout', '10s', true), set_config('lock_timeout', '15s', true),
			set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)`)
		batch.Queue(lock, names).Query(func(rows pgx.Rows) (err error) {
			tx.Streams, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Stream])
			return err
		})
		return tx.conn.SendBatch(ctx, batch).Close()
	}
	err := tx.do(ctx, func(ctx context.Context) (err error) {
		if tx.conn, err = s.pool.Acquire(ctx); err != nil {
			return err
		} else if err = begin(ctx, &pgx.Batch{}); err != nil || len(tx.Streams) == len(names) {
			return err
		}
		// A new stream's row is committed first, so that a restore sees it and waits. It has nothing that a crash could lose.
		batch := &pgx.Batch{}
		batch.Queue(`ROLLBACK`)
		batch.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
		batch.Queue(`SET LOCAL synchronous_commit = off`)
		batch.Queue(`INSERT INTO holdfast_streams (stream) SELECT name FROM unnest($1::text[]) AS name
			WHERE NOT EXISTS (SELECT FROM holdfast_streams WHERE stream = name) ORDER BY name COLLATE "C" ON CONFLICT DO NOTHING`, names)
		batch.Queue(`COMMIT`)
		return begin(ctx, batch)
	})
	if err != nil {
		tx.Close(ctx)
		return nil, err
	}
	return tx, nil
}

// do runs a step of the transaction, and remembers why it failed.
func (tx *Tx) do(ctx context.Context, step func(context.Context) error) error {
	return tx.store.run(ctx, tx.timeout, func(ctx context.Context) error {
		err := step(ctx)
		if e, answered := errors.AsType[*pgconn.PgError](err); answered && e.Code != lockNotAvailable {
			problem, _ := describe(err)
			tx.store.writeProblem.Store(&problem)
		}
		return err
	})
}

const lockNotAvailable = "55P03"

// Close gives up the locks, and whatever has not been committed. It may be called again.
func (tx *Tx) Close(ctx context.Context) {
	if tx.conn == nil {
		return
	}
	if tx.conn.Conn().PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		_, _ = tx.conn.Exec(ctx, `ROLLBACK`) // If this fails, the pool closes the connection.
	}
	tx.conn.Release()
	tx.conn = nil
}

// While runs a function that does not use the transaction, and keeps PostgreSQL from taking that for abandoned meanwhile.
func (tx *Tx) While(ctx context.Context, do func() error) error {
	done := make(chan error, 1)
	go func() { done <- do() }()
	for tick := time.Tick(time.Second); ; {
		select {
		case err := <-done:
			return err
		case <-tick:
			_ = tx.do(ctx, tx.conn.Ping) // The commit then fails too.
		}
	}
}

// EndStalled ends the transactions of StateServers that have frozen, or been cut off, in the middle of sending a batch. PostgreSQL's own
// timeout covers only the time between two.
func (s *Store) EndStalled(ctx context.Context) error {
	return s.work(ctx, func(ctx context.Context) error {
		_, err := s.pool.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE datname = current_database() AND usename = current_user AND application_name = current_setting('application_name')
				AND state = 'active' AND wait_event_type = 'Client' AND state_change < now() - interval '10s' AND backend_xid IS NOT NULL
				AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'holdfast_streams'::regclass AND mode = 'RowShareLock')`)
		return err
	})
}

// Write writes what some changes have so far, and takes that out of them. That bounds the memory for a long backlog. Each of them must
// then be committed, or the transaction closed.
func (tx *Tx) Write(ctx context.Context, changes []*Change) error {
	batch := &pgx.Batch{}
	tx.queueContents(batch, changes)
	return tx.do(ctx, func(ctx context.Context) error { return tx.conn.SendBatch(ctx, batch).Close() })
}

func (tx *Tx) queueContents(batch *pgx.Batch, changes []*Change) {
	tx.queueEntries(batch, changes)
	queueRewrites(batch, changes)
	queueFields(batch, changes)
	for _, c := range changes {
		*c = Change{Stream: c.Stream}
	}
}

// Commit writes changes and ends the transaction. If it fails, they may have been committed all the same.
func (tx *Tx) Commit(ctx context.Context, changes []*Change) error {
	defer tx.Close(ctx)
	batch := &pgx.Batch{}
	if len(changes) > 0 {
		tx.queueContents(batch, changes)
		queueStreams(batch, changes)
	}
	// Anyone can name a stream, so one that turns out to have nothing keeps no row.
	if slices.ContainsFunc(tx.Streams, func(s Stream) bool { return s.Version == 0 }) {
		batch.Queue(`DELETE FROM holdfast_streams WHERE stream = ANY($1) AND version = 0`, column(tx.Streams, func(s Stream) string { return s.Name }))
	}
	if len(changes) > 0 {
		tx.queueFeed(batch, changes)
	}
	batch.Queue(`COMMIT`)
	err := tx.do(ctx, func(ctx context.Context) error { return tx.conn.SendBatch(ctx, batch).Close() })
	if err == nil && len(changes) > 0 {
		tx.store.writeProblem.Store(nil)
	}
	return err
}

func column[T, V any](rows []T, of func(T) V) []V {
	values := make([]V, len(rows))
	for i, row := range rows {
		values[i] = of(row)
	}
	return values
}

func (tx *Tx) queueEntries(batch *pgx.Batch, changes []*Change) {
	var c entryColumns
	for _, change := range changes {
		tx.queueEnding(batch, change)
		for _, e := range change.Entries {
			c.addEntry(change.Name, change.Epoch, change.Branch, e)
			tx.feed.add(change.Name, change.Branch, e.Seq, c.times[len(c.times)-1])
		}
	}
	if len(c.seqs) > 0 {
		batch.Queue(`INSERT INTO holdfast_entries (stream, seq, branch, epoch, stored_at, revision, recalled, party, digest, reactors, entry)
			SELECT stream, seq, branch, epoch, stored_at, revision, recalled, party, digest, string_to_array(reactors, E'\n'), entry
			FROM `+unnestEntries, c.args()...)
	}
}

// queueEnding ends an epoch or a branch, before any entry of the next is written.
func (tx *Tx) queueEnding(batch *pgx.Batch, c *Change) {
	const (
		end    = `INSERT INTO holdfast_ended (stream, epoch, purge_at) VALUES ($1, $2, now() + $3::interval) ON CONFLICT DO NOTHING`
		orphan = `UPDATE holdfast_entries SET orphan = true WHERE stream = $1 AND epoch = $2 AND seq > $3 AND NOT orphan`
	)
	switch {
	case c.Deleted != "":
		batch.Queue(end, c.Name, c.Deleted, purgeDelay)
		tx.feed.DeletedStreams, tx.feed.DeletedEpochs = append(tx.feed.DeletedStreams, c.Name), append(tx.feed.DeletedEpochs, c.Deleted)
	case c.Replaced != "":
		batch.Queue(end, c.Name, c.Replaced, nil)
		batch.Queue(orphan, c.Name, c.Replaced, 0)
		tx.timeout = orphanTimeout
	case c.Orphans != nil:
		batch.Queue(orphan, c.Name, c.Epoch, *c.Orphans)
		tx.timeout = orphanTimeout
	}
}

// replaceMessages updates the entries e from the table u. Further conditions may follow.
const replaceMessages = `UPDATE holdfast_entries e
	SET entry = u.entry, revision = u.revision, recalled = u.recalled, reactors = string_to_array(u.reactors, E'\n')
	FROM ` + unnestEntries + ` WHERE e.stream = u.stream AND e.seq = u.seq AND e.epoch = u.epoch AND NOT e.recalled`

func queueRewrites(batch *pgx.Batch, changes []*Change) {
	var c entryColumns
	for _, change := range changes {
		for _, e := range change.Rewritten {
			c.addEntry(change.Name, change.Epoch, change.Branch, e)
		}
	}
	if len(c.seqs) == 0 {
		return
	}
	// A Redis that has gone back in time may offer an older revision, and must never undo a recall.
	batch.Queue(replaceMessages+` AND NOT e.orphan AND (u.revision >= e.revision OR u.recalled)`, c.args()...)
	if slices.Contains(c.recalled, true) {
		// The feed still shows orphans, and one may be the same message: its other copy, or a send before it was repeated.
		batch.Queue(`UPDATE holdfast_entries e
			SET entry = overlay(u.entry PLACING substring(e.entry FOR 15) FROM 1), revision = u.revision, recalled = true, reactors = NULL
			FROM `+unnestEntries+` WHERE u.recalled AND e.orphan AND e.digest = u.digest AND NOT e.recalled`, c.args()...)
	}
}

func queueFields(batch *pgx.Batch, changes []*Change) {
	type columns struct {
		streams, parts []string
		names, values  [][]byte
	}
	var set, deleted columns
	var whole []string
	for _, change := range changes {
		if change.Whole {
			whole = append(whole, change.Name)
		}
		for _, f := range change.Fields {
			c := &set
			if f.Value == nil {
				c = &deleted
			}
			c.streams, c.parts, c.names, c.values = append(c.streams, change.Name), append(c.parts, f.Part), append(c.names, f.Name), append(c.values, f.Value)
		}
	}
	const u = `unnest($1::text[], $2::text[], $3::bytea[]) AS u(stream, part, field)`
	const same = `f.stream = u.stream AND f.part = u.part AND f.field = u.field`
	if len(whole) > 0 {
		batch.Queue(`DELETE FROM holdfast_fields f WHERE f.stream = ANY($4) AND NOT EXISTS (SELECT FROM `+u+` WHERE `+same+`)`,
			set.streams, set.parts, set.names, whole)
	}
	if len(deleted.names) > 0 {
		batch.Queue(`DELETE FROM holdfast_fields f USING `+u+` WHERE `+same, deleted.streams, deleted.parts, deleted.names)
	}
	if len(set.names) > 0 {
		batch.Queue(`INSERT INTO holdfast_fields AS f (stream, part, field, value) SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[], $4::bytea[])
			ON CONFLICT (stream, part, field) DO UPDATE SET value = excluded.value WHERE f.value <> excluded.value`,
			set.streams, set.parts, set.names, set.values)
	}
}

func queueStreams(batch *pgx.Batch, changes []*Change) {
	batch.Queue(`UPDATE holdfast_streams s
		SET epoch = u.epoch, branch = u.branch, head = u.head, tag = u.tag, floor = u.floor, gap = u.gap, version = u.version
		FROM unnest($1::text[], $2::text[], $3::integer[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[]) AS u(`+streamColumns+`)
		WHERE s.stream = u.stream AND s.stream = ANY($1)`,
		column(changes, func(c *Change) string { return c.Name }), column(changes, func(c *Change) string { return c.Epoch }),
		column(changes, func(c *Change) int32 { return c.Branch }), column(changes, func(c *Change) int64 { return int64(c.Head) }),
		column(changes, func(c *Change) int64 { return int64(c.Tag) }), column(changes, func(c *Change) int64 { return int64(c.Floor) }),
		column(changes, func(c *Change) int64 { return int64(c.Gap) }), column(changes, func(c *Change) int64 { return c.Version }))
}

// queueFeed takes the feed's next position. The row that has it stays locked until the commit, so positions become visible in their
// order and a reader skips none. That is why this is the last statement, and is sent together with the commit.
func (tx *Tx) queueFeed(batch *pgx.Batch, changes []*Change) {
	f := &tx.feed
	listed := map[string]bool{}
	for _, name := range f.Streams {
		listed[name] = true
	}
	for _, c := range changes {
		if !listed[c.Name] {
			f.addRange(c.Name, c.Branch, c.Head, c.Head)
		}
	}
	if f.Newest.IsZero() {
		f.Newest = time.Now()
	}
	batch.Queue(`WITH head AS (UPDATE holdfast_archive SET feed_head = feed_head + 1, feed_salt = $1 RETURNING feed_head)
		INSERT INTO holdfast_feed (`+feedColumns+`) SELECT feed_head, $1, $2, $3, $4, $5, $6, coalesce($7, '{}'::text[]), coalesce($8, '{}'::text[]) FROM head`,
		rand.Int64(), f.Newest, f.Streams, f.Branches, f.Afters, f.Lasts, f.DeletedStreams, f.DeletedEpochs)
}
