// Package archive stores streams in PostgreSQL: their entries, a copy of what Redis has beside each log, and the feed. It knows
// nothing of Redis; package archiver decides what is copied, and when.
//
// It uses no state of a session, such as a named statement or a session's lock, so that it works through a pooler in transaction
// mode. A Store is safe for concurrent use. Its methods fail with [ErrUnavailable] unless they say otherwise, and the cause is
// logged and kept for [Store.Problem]. The schema is a released format; see docs/archive.md.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	// readTimeout is how long a client's read may take, its wait for a connection included.
	readTimeout = 3 * time.Second
	// workTimeout is how long a statement may take that no client waits for, or that writes.
	workTimeout = 30 * time.Second

	defaultConnections = 10
	// reservedConnections are kept from readers: for the checks, the sweep, the queue, and two copies that a caller waits for.
	reservedConnections = 6
)

// Config describes a Store.
type Config struct {
	URL     func() string // is asked for each new connection
	Name    string        // of the cluster
	Logger  *slog.Logger
	Metrics prometheus.Registerer // may be nil
}

// Store is the archive of one cluster.
type Store struct {
	name              string
	pool              *pgxpool.Pool
	readers, scanners *semaphore.Weighted

	log        *slog.Logger
	logFailure rate.Sometimes
	failures   prometheus.Counter

	migrated     atomic.Bool
	checked      chan struct{} // closed by the first check
	health       atomic.Pointer[health]
	writeProblem atomic.Pointer[string] // why the last copy failed, if it did
}

// Open returns a Store, without connecting. It serves once [Store.Check] has succeeded.
func Open(cfg Config) (*Store, error) {
	pool, err := parseURL(cfg.URL())
	if err != nil {
		return nil, err
	}
	pool.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		current, err := parseURL(cfg.URL())
		if err == nil {
			c.Config = current.ConnConfig.Config
		}
		return err
	}
	readers := int64(pool.MaxConns - reservedConnections)
	s := &Store{
		name: cfg.Name, readers: semaphore.NewWeighted(readers), scanners: semaphore.NewWeighted(max(1, readers/2)), checked: make(chan struct{}),
		log: cfg.Logger, logFailure: rate.Sometimes{Interval: 10 * time.Second},
		failures: promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "holdfast_stateserver_archive_errors_total", Help: "Calls to PostgreSQL that failed.",
		}),
	}
	s.pool, err = pgxpool.NewWithConfig(context.Background(), pool)
	return s, err
}

// Close ends the connections. It gives up on a server that does not answer.
func (s *Store) Close() {
	closed := make(chan struct{})
	go func() { s.pool.Close(); close(closed) }()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// parseURL reads a connection string. Its errors quote no part of it, since a password that was not percent-encoded may end up in
// any part.
func parseURL(url string) (*pgxpool.Config, error) {
	const advice = "write it as postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=MODE, and percent-encode the password"
	c, err := pgxpool.ParseConfig(strings.TrimSpace(url))
	switch file, unreadable := errors.AsType[*fs.PathError](err); {
	case unreadable:
		return nil, fmt.Errorf("the archive's URL names a file that cannot be read: %w", file)
	case err != nil && strings.Contains(err.Error(), "sslmode is invalid"):
		return nil, errors.New("the archive's URL has an sslmode that is not disable, allow, prefer, require, verify-ca or verify-full")
	case err != nil && strings.Contains(err.Error(), "failed to configure TLS"):
		return nil, errors.New("the archive's sslrootcert, sslcert or sslkey does not hold a certificate or key in PEM")
	case err != nil || strings.Contains(c.ConnConfig.Host+c.ConnConfig.Database, "@") || hasOtherScheme(c):
		return nil, errors.New("the archive's URL is malformed: " + advice)
	}

	if !strings.Contains(url, "pool_max_conns") {
		c.MaxConns = defaultConnections
	} else if c.MaxConns <= reservedConnections {
		return nil, fmt.Errorf("the archive's URL has a pool_max_conns below %d, which is the least that archiving needs", reservedConnections+1)
	}
	if c.ConnConfig.DescriptionCacheCapacity <= 0 {
		return nil, errors.New("the archive's URL has a description_cache_capacity below 1, with which no query would work")
	}
	// pgx would send these of libpq's options to the server, which does not know them. The checks find a dead connection anyway.
	maps.DeleteFunc(c.ConnConfig.RuntimeParams, func(option, _ string) bool { return strings.HasPrefix(option, "keepalives") || option == "gssencmode" })
	if c.ConnConfig.ConnectTimeout == 0 {
		c.ConnConfig.ConnectTimeout = readTimeout
	}
	if c.ConnConfig.RuntimeParams["application_name"] == "" {
		c.ConnConfig.RuntimeParams["application_name"] = "holdfast"
	}
	c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // It names no statement.
	return c, nil
}

// hasOtherScheme reports whether the string was a URL for something else, such as JDBC, which pgx reads as a keyword and a value.
func hasOtherScheme(c *pgxpool.Config) bool {
	for keyword := range c.ConnConfig.RuntimeParams {
		if strings.Contains(keyword, "://") {
			return true
		}
	}
	return false
}

type holderKey struct{}

// AsHolder returns the context for the reads of a caller that holds a [Tx]. They do not queue behind other readers, who may be waiting
// for its locks.
func AsHolder(ctx context.Context) context.Context { return context.WithValue(ctx, holderKey{}, true) }

// read runs a client's queries, within the connections that readers share.
func (s *Store) read(ctx context.Context, timeout time.Duration, do func(context.Context) error) error {
	return s.run(ctx, timeout, func(ctx context.Context) error {
		if ctx.Value(holderKey{}) != nil {
			return do(ctx)
		} else if s.readers.Acquire(ctx, 1) != nil {
			return refusalError("all of this StateServer's connections are in use; raise pool_max_conns in the URL")
		}
		defer s.readers.Release(1)
		return do(ctx)
	})
}

// work runs queries for which a connection is reserved.
func (s *Store) work(ctx context.Context, do func(context.Context) error) error {
	return s.run(ctx, workTimeout, do)
}

// run runs queries unless the archive is down, and gives them up as soon as a check finds that it is.
func (s *Store) run(ctx context.Context, timeout time.Duration, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case <-s.checked:
	case <-ctx.Done():
		return ErrUnavailable
	}
	up := s.health.Load().up
	if up == nil {
		return ErrUnavailable
	}
	defer context.AfterFunc(up, cancel)()
	return s.failure(do(ctx))
}

// scan is read for the backend's long queries. They get half of the readers' connections, so that logins still find one for a restore.
func (s *Store) scan(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if s.scanners.Acquire(ctx, 1) != nil {
		return ErrUnavailable
	}
	defer s.scanners.Release(1)
	return s.read(ctx, workTimeout, do)
}

// followIndexes has the statements after it, in the same batch, read their rows in the order of an index. The planner takes every stream
// to be of average length, so for a page of a long one it would read and sort the whole stream. Without jit off, it would compile
// whatever still has to sort.
const followIndexes = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('enable_incremental_sort', 'off', true), set_config('jit', 'off', true)`

// query runs a statement that is to follow an index, and gives read its rows.
func query(ctx context.Context, pool *pgxpool.Pool, read func(pgx.Rows) error, sql string, args ...any) error {
	batch := &pgx.Batch{}
	batch.Queue(followIndexes)
	batch.Queue(sql, args...).Query(read)
	return pool.SendBatch(ctx, batch).Close()
}

// collect is query that returns the rows as structs, whose fields are in the order of the columns.
func collect[T any](ctx context.Context, pool *pgxpool.Pool, sql string, args ...any) (all []T, err error) {
	err = query(ctx, pool, func(rows pgx.Rows) (err error) {
		all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	}, sql, args...)
	return all, err
}
