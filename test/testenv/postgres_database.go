package testenv

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
)

// PostgresUser is the role in a Database's URL, and PostgresPassword is its password. The role owns the database and
// has no other rights, so every test that gives that URL to a StateServer also shows that this is enough.
const (
	PostgresUser     = "holdfast"
	PostgresPassword = "pg-sesame"
)

// Database is one database of a [PostgresServer].
type Database struct {
	Name     string
	URL      string // for PostgresUser, without TLS
	AdminURL string // for the superuser

	t testing.TB
}

// NewDatabase makes an empty database, which lasts as long as the server. Parallel tests that share a server may call
// it, each with its own t.
func (p *PostgresServer) NewDatabase(t testing.TB) *Database {
	t.Helper()
	d := p.database(t, fmt.Sprint("holdfast", p.databases.Add(1)))
	p.maintenance(t).Exec("CREATE DATABASE " + d.Name + " TEMPLATE template0 OWNER " + PostgresUser)
	return d
}

// maintenance returns the database that every server has.
func (p *PostgresServer) maintenance(t testing.TB) *Database { return p.database(t, "postgres") }

func (p *PostgresServer) database(t testing.TB, name string) *Database {
	where := "@" + p.Addr + "/" + name + "?sslmode=disable"
	return &Database{
		Name: name, URL: "postgres://" + PostgresUser + ":" + PostgresPassword + where, AdminURL: "postgres://postgres" + where, t: t,
	}
}

// URLVia is URL with another host:port, such as a proxy's.
func (d *Database) URLVia(addr string) string {
	return "postgres://" + PostgresUser + ":" + PostgresPassword + "@" + addr + "/" + d.Name + "?sslmode=disable"
}

// Exec runs statements as the superuser. An error fails the test.
func (d *Database) Exec(sql string, args ...any) {
	d.t.Helper()
	err := d.connected(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
	if err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
}

// Value runs a query as the superuser, and returns the first value of its first row, such as an int64 for a count. An
// error, or no row, fails the test.
func (d *Database) Value(sql string, args ...any) any {
	d.t.Helper()
	value, err := d.query(sql, args...)
	if err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
	return value
}

func (d *Database) query(sql string, args ...any) (value any, err error) {
	err = d.connected(func(ctx context.Context, conn *pgx.Conn) error { return conn.QueryRow(ctx, sql, args...).Scan(&value) })
	return value, err
}

// connected uses a connection of its own, so that none lingers to be counted or found broken after a restart.
func (d *Database) connected(use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit) // Clean-ups run after t.Context has ended.
	defer cancel()
	conn, err := pgx.Connect(ctx, d.AdminURL)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return use(ctx, conn)
}
