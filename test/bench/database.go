//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// fromArchiveTables ends a query over the archive's tables.
const fromArchiveTables = ` FROM pg_class WHERE relkind = 'r' AND relname LIKE 'holdfast\_%'`

// statementLimit bounds a statement over 10 million rows.
const statementLimit = 15 * time.Minute

// tidyDatabase does now what PostgreSQL would do some minutes after a write: it vacuums the archive's tables, and
// writes their pages to the disk.
func (s *trialRun) tidyDatabase() {
	if s.archiveIsUp() {
		s.execute(fmt.Sprint("VACUUM ", s.database.Value("SELECT string_agg(relname, ', ')"+fromArchiveTables)), "CHECKPOINT")
	}
}

// databaseBytes returns the size of the archive's tables with their indexes, and of all write-ahead log so far.
func (s *trialRun) databaseBytes() (tables, wal float64) {
	if !s.archiveIsUp() {
		return 0, 0
	}
	return s.queryNumber("SELECT sum(pg_total_relation_size(oid))" + fromArchiveTables),
		s.queryNumber("SELECT pg_current_wal_lsn() - '0/0'")
}

func (s *trialRun) archivedEntries() float64 {
	return s.queryNumber("SELECT count(*) FROM holdfast_entries")
}

// multiplyRows writes the table of entries anew, so many times as long. Each row is followed by its copies, which
// belong to other streams and other peers. The indexes stay in place, so that they grow as they do in use.
func (s *trialRun) multiplyRows(factor int) {
	unchanged := s.database.Value(`
		SELECT string_agg(column_name, ', ') FROM information_schema.columns
		WHERE table_name = 'holdfast_entries' AND column_name NOT IN ('stream', 'party')`)
	s.execute(
		"CREATE TEMPORARY TABLE written AS SELECT ctid AS place, * FROM holdfast_entries",
		"TRUNCATE holdfast_entries",
		"ALTER TABLE holdfast_entries SET UNLOGGED", // It is quicker to fill, and is read in the same way.
		fmt.Sprintf(`
			INSERT INTO holdfast_entries (stream, party, %[1]s)
			SELECT stream || suffix, party || suffix, %[1]s FROM (
				SELECT *, unnest(ARRAY(SELECT coalesce('-' || nullif(n, 1), '') FROM generate_series(1, %[2]d) n)) AS suffix
				FROM (SELECT * FROM written ORDER BY place) in_order
			) multiplied`, unchanged, factor),
		"ANALYZE holdfast_entries",
	)
}

// execute runs statements in one session of the superuser. They may take longer than testenv allows.
func (s *trialRun) execute(statements ...string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), statementLimit)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.database.AdminURL)
	testenv.Check(s.t, err)
	defer func() { _ = conn.Close(ctx) }()
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			s.t.Fatalf("%s: %v", statement, err)
		}
	}
}

func (s *trialRun) queryNumber(query string) float64 {
	n, _ := s.database.Value("SELECT (" + query + ")::float8").(float64)
	return n
}
