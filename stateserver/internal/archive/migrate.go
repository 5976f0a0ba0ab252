package archive

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrations embed.FS

const (
	// schemaVersion is the number of the last migration.
	schemaVersion = 1
	// migrationLock is the key of the advisory lock: "holdfast" in ASCII.
	migrationLock = 0x686f6c6466617374
	// migrationTimeout is how long the migrations may take, with the wait for those of another StateServer.
	migrationTimeout = time.Minute
)

// migrate applies the migrations that the database lacks.
func (s *Store) migrate(ctx context.Context) error {
	if current, err := s.schemaIsCurrent(ctx); current || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, migrationTimeout)
	defer cancel()
	files, _ := fs.Sub(migrations, "migrations") // It fails only for a malformed name.
	db := stdlib.OpenDBFromPool(s.pool)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName("holdfast_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	// goose's own lock belongs to a session. This one is held by a transaction on a second connection.
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, int64(migrationLock)); err != nil {
			return err
		}
		applied, err := provider.Up(ctx)
		for _, migration := range applied {
			s.log.Info("migrated the archive", "version", migration.Source.Version)
		}
		return err
	})
}

// schemaIsCurrent reports whether the database has every migration, and refuses one that could not be given them.
func (s *Store) schemaIsCurrent(ctx context.Context) (current bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var exists bool
	var mayCreate *bool
	var encoding string
	err = s.pool.QueryRow(ctx, `SELECT to_regclass('holdfast_migrations') IS NOT NULL, has_schema_privilege(current_schema(), 'CREATE'),
		current_setting('server_encoding')`).Scan(&exists, &mayCreate, &encoding)
	switch {
	case err != nil:
	case encoding != "UTF8" && encoding != "SQL_ASCII": // Any other cannot hold every ID.
		err = refusalError("PostgreSQL's database has the encoding " + encoding + "; create it with UTF8")
	case exists:
		err = s.pool.QueryRow(ctx, `SELECT coalesce(max(version_id), 0) >= $1 FROM holdfast_migrations`, schemaVersion).Scan(&current)
	case mayCreate == nil:
		err = refusalError("PostgreSQL's user has no schema: none in its search_path exists, or it lacks a right, USAGE, on them")
	case !*mayCreate:
		err = refusalError("PostgreSQL's user lacks a right: permission denied to create Holdfast's tables; grant it CREATE on its default schema")
	}
	return current, err
}

// checkRow reads the archive's one row, and refuses a database that this StateServer must not write to.
func (s *Store) checkRow(ctx context.Context) (head Mark, _ error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var name *string
	var needs int
	// The update makes the first cluster the owner. Even when it changes nothing, it fails without the right to write.
	batch := &pgx.Batch{}
	batch.Queue(`UPDATE holdfast_archive SET name = $1 WHERE name IS NULL`, s.name)
	batch.Queue(`SELECT name, needs_version, feed_head, feed_salt FROM holdfast_archive`).QueryRow(func(row pgx.Row) error {
		return row.Scan(&name, &needs, &head.Position, &head.Salt)
	})
	switch err := s.pool.SendBatch(ctx, batch).Close(); {
	case err != nil:
		return Mark{}, err
	case needs > schemaVersion:
		return Mark{}, refusalError(fmt.Sprintf(
			"the archive's schema is from a later version of Holdfast: it needs schema version %d, and this StateServer knows %d; upgrade it",
			needs, schemaVersion))
	case *name != s.name:
		return Mark{}, refusalError(fmt.Sprintf(
			"the archive belongs to the cluster %q, and this one's --name is %q; give each a database of its own, "+
				"or hand it over with: UPDATE holdfast_archive SET name = NULL", *name, s.name))
	}
	return head, nil
}
