package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/url"

	_ "modernc.org/sqlite" // The database/sql driver.

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

var errRaced = errors.New("another process has moved the cursor; run one consumer for each database")

// ledger is a holdfast.BatchStore. Whenever the process dies, the totals in the file are exactly those at the cursor in
// the file.
type ledger struct{ db *sql.DB }

func openLedger(ctx context.Context, path string) (*ledger, error) {
	// An immediate transaction takes the write lock before it reads the cursor.
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, `
		CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, quantity INTEGER NOT NULL);
		CREATE TABLE IF NOT EXISTS cursors (stream TEXT PRIMARY KEY, epoch TEXT NOT NULL, seq INTEGER NOT NULL, tag INTEGER NOT NULL)`)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &ledger{db}, nil
}

func (l *ledger) Cursors(ctx context.Context) ([]holdfast.Cursor, error) {
	rows, err := l.db.QueryContext(ctx, `SELECT stream, epoch, seq, tag FROM cursors`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var cursors []holdfast.Cursor
	for rows.Next() {
		var c holdfast.Cursor
		if err := rows.Scan(&c.Stream, &c.Epoch, &c.Seq, &c.Tag); err != nil {
			return nil, err
		}
		cursors = append(cursors, c)
	}
	return cursors, rows.Err()
}

// Commit applies an update and saves its cursor in one transaction.
func (l *ledger) Commit(ctx context.Context, u holdfast.Update) error {
	return l.CommitBatch(ctx, []holdfast.Update{u})
}

// CommitBatch applies several updates of one stream and saves the last cursor in one transaction, so that a backlog
// does not wait for the disk once for each change.
func (l *ledger) CommitBatch(ctx context.Context, updates []holdfast.Update) error {
	tx, err := l.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after Commit.

	if err := advance(ctx, tx, updates[0].Previous, updates[len(updates)-1].Cursor); err != nil {
		return err
	}
	for _, u := range updates {
		switch {
		case u.Cursor.Stream != holdfast.Topic(topic): // The user's inbox, say. Only its cursor matters here.
		case u.Begin != nil:
			err = startOver(ctx, tx, u)
		case u.Message != nil:
			err = applyChange(ctx, tx, u)
		}
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

// advance moves a cursor, provided that it is where this process left it.
func advance(ctx context.Context, tx *sql.Tx, from, to holdfast.Cursor) error {
	var found holdfast.Cursor
	err := tx.QueryRowContext(ctx, `SELECT stream, epoch, seq, tag FROM cursors WHERE stream = ?`, to.Stream).
		Scan(&found.Stream, &found.Epoch, &found.Seq, &found.Tag)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if found != from {
		return holdfast.Permanent(errRaced)
	}
	_, err = tx.ExecContext(ctx, `REPLACE INTO cursors VALUES (?, ?, ?, ?)`, to.Stream, to.Epoch, to.Seq, to.Tag)
	return err
}

// startOver replaces the totals with those at the point where the topic begins.
func startOver(ctx context.Context, tx *sql.Tx, u holdfast.Update) error {
	var stock totals
	switch {
	case u.Begin.Snapshot != nil:
		if err := json.Unmarshal(u.Begin.Snapshot, &stock); err != nil {
			return fmt.Errorf("read the snapshot: %w", err)
		}
	case u.Begin.Truncated:
		// Keep the old totals rather than add up wrong ones. The client asks again until there is a snapshot.
		return errors.New("earlier changes are gone, and no snapshot covers them")
	}
	if _, err := tx.ExecContext(ctx, `DELETE FROM stock`); err != nil {
		return err
	}
	for item, quantity := range stock {
		if err := add(ctx, tx, change{item, quantity}); err != nil {
			return err
		}
	}
	return nil
}

func applyChange(ctx context.Context, tx *sql.Tx, u holdfast.Update) error {
	var c change
	if err := json.Unmarshal([]byte(u.Message.Content), &c); err == nil && c.Item != "" {
		return add(ctx, tx, c)
	}
	// Skip a message that is not a change. Returning an error would have it delivered again, for ever.
	log.Printf("skipping #%d, which is no change of stock", u.Cursor.Seq)
	return nil
}

func add(ctx context.Context, tx *sql.Tx, c change) error {
	_, err := tx.ExecContext(ctx,
		`INSERT INTO stock VALUES (?, ?) ON CONFLICT (item) DO UPDATE SET quantity = quantity + excluded.quantity`, c.Item, c.Delta)
	return err
}

// read returns the totals and the seq that they reflect. It uses one query, so that no commit comes between them.
func (l *ledger) read(ctx context.Context) (seq uint64, stock totals, err error) {
	var text []byte
	err = l.db.QueryRowContext(ctx, `
		SELECT coalesce((SELECT seq FROM cursors WHERE stream = ?), 0), (SELECT json_group_object(item, quantity) FROM stock)`,
		holdfast.Topic(topic)).Scan(&seq, &text)
	if err == nil {
		err = json.Unmarshal(text, &stock)
	}
	return seq, stock, err
}
