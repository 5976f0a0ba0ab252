package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"strings"

	_ "modernc.org/sqlite" // The database/sql driver.

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
)

var errRaced = errors.New("another process has moved the token; run one follower for each database")

// A row is one stored copy of a message, so a direct message has two. The triggers keep the full-text table in step.
const schema = `
	CREATE TABLE IF NOT EXISTS feed AS SELECT '' AS token;
	CREATE TABLE IF NOT EXISTS messages (
		id INTEGER PRIMARY KEY, stream TEXT, epoch TEXT, seq INTEGER,
		sender TEXT, receiver TEXT, uuid TEXT, sent_at INTEGER, content TEXT,
		UNIQUE (stream, epoch, seq));
	CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (content, content = messages, content_rowid = id);
	CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON messages BEGIN
		INSERT INTO words (rowid, content) VALUES (new.id, new.content);
	END;
	CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON messages BEGIN
		INSERT INTO words (words, rowid, content) VALUES ('delete', old.id, old.content);
	END`

// index is the search index. Whenever the process dies, the file holds exactly the pages before the token in it.
type index struct{ db *sql.DB }

func openIndex(ctx context.Context, path string) (*index, error) {
	// An immediate transaction takes the write lock before it reads the token.
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &index{db}, nil
}

// token returns where to go on reading. It is empty in a new index.
func (x *index) token(ctx context.Context) (token string, err error) {
	err = x.db.QueryRowContext(ctx, `SELECT token FROM feed`).Scan(&token)
	return token, err
}

// apply stores a page that was read with the given token, and the page's next token, in one transaction.
func (x *index) apply(ctx context.Context, token string, page *backend.ReadFeedResponse) error {
	tx, err := x.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after Commit.

	err = tx.QueryRowContext(ctx, `UPDATE feed SET token = ? WHERE token = ? RETURNING 1`, page.GetNextPageToken(), token).Scan(new(int))
	if errors.Is(err, sql.ErrNoRows) {
		return errRaced
	} else if err != nil {
		return err
	}
	for _, entry := range page.GetEntries() {
		if err := applyEntry(ctx, tx, entry); err != nil {
			return err
		}
	}
	for _, deleted := range page.GetDeleted() {
		if err := forget(ctx, tx, deleted); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func applyEntry(ctx context.Context, tx *sql.Tx, entry *backend.HistoryEntry) error {
	// Every entry replaces what the index has at its seq, because seqs are used again if Redis goes back in time.
	at := entry.GetCursor()
	if err := put(ctx, tx, at, at.GetSeq(), entry.GetMessage()); err != nil {
		return err
	}
	// An edit, a recall or a reaction brings the whole message as it stands now, so all three are handled alike.
	if a := entry.GetEvent().GetAmendment(); a.GetMessage() != nil || a.GetRecall() {
		return put(ctx, tx, at, a.GetSeq(), a.GetMessage())
	}
	return nil
}

// put replaces the message at a seq of a stream. One that is nil or recalled leaves nothing there.
func put(ctx context.Context, tx *sql.Tx, in *protocol.Cursor, seq uint64, m *protocol.MessageCommand) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM messages WHERE stream = ? AND epoch = ? AND seq = ?`, in.GetStream(), in.GetEpoch(), seq)
	if err != nil || m == nil || m.GetRecalled() {
		return err
	}
	receiver := in.GetStream()
	if m.GetConversationType() <= protocol.ConversationDirect {
		receiver = protocol.KindUser.Stream(m.GetReceiverId()) // This may be the sender's copy.
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)`,
		in.GetStream(), in.GetEpoch(), seq, m.GetSenderId(), receiver, m.GetUuid(), m.GetSentAt(), m.GetContent())
	return err
}

// forget removes a deleted group, or an erased user's inbox. A later stream of the same name has another epoch, and stays.
func forget(ctx context.Context, tx *sql.Tx, deleted *protocol.Cursor) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM messages WHERE stream = ? AND epoch = ?`, deleted.GetStream(), deleted.GetEpoch())
	if user, erased := strings.CutPrefix(deleted.GetStream(), "user:"); erased && err == nil {
		// The feed has a recall for each of the user's messages, except in topics.
		_, err = tx.ExecContext(ctx, `DELETE FROM messages WHERE stream GLOB 'topic:*' AND sender = ?`, user)
	}
	return err
}

// hit is a message that a search has found.
type hit struct {
	sender, receiver, content string
	sentAt                    int64 // in Unix ms
}

// search returns the newest 50 messages that have all of the words. It gives a direct message's two copies as one.
func (x *index) search(ctx context.Context, words []string) (hits []hit, err error) {
	var query strings.Builder
	for _, word := range words {
		query.WriteString(`"` + strings.ReplaceAll(word, `"`, `""`) + `" `) // In quotes, no word is an operator.
	}
	rows, err := x.db.QueryContext(ctx, `
		SELECT sender, receiver, content, min(sent_at) AS sent FROM messages
		WHERE id IN (SELECT rowid FROM words WHERE words MATCH ?)
		GROUP BY sender, receiver, uuid, content ORDER BY sent DESC LIMIT 50`, query.String())
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var h hit
		if err := rows.Scan(&h.sender, &h.receiver, &h.content, &h.sentAt); err != nil {
			return nil, err
		}
		hits = append(hits, h)
	}
	return hits, rows.Err()
}
