// Package conversation stores what a messenger's screens show: each user's list of conversations, read marks and
// settings, and amendments of messages.
//
// All of it is a view of the log. An inbox or a group has a checkpoint, which is a row for each of its conversations and
// the position up to which the log has been folded into them. Sending does not touch it. Whoever reads first folds what is
// new, and stores the result by compare-and-set; an append reports when a fold is due, so that trimming never overtakes it.
// A mark, a receipt or a setting is written to its row in the same step as its event, so the fold passes over those.
//
// row.go, index.go, order.go and fold.go decide, and do no I/O. Every method is safe to repeat and to call concurrently, and
// fails as package redisx describes, or with a gRPC status error in words fit for a client. Callers have validated
// every ID. The keys and their contents are a released format; see docs/storage.md.
package conversation

import (
	"context"
	"embed"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

//go:embed lua
var files embed.FS

const (
	// foldPage is the most entries that are folded in one step.
	foldPage = 1000
	// maxConflicts is how often a compare-and-set may be lost before the call is given up.
	maxConflicts = 20
	// lockTimeout is how long a call waits for its turn at a stream.
	lockTimeout = 5 * time.Second
	// owedDelay is how long an amendment's own StateServer has to change both copies, before any other does.
	owedDelay = 10 * time.Second
)

var errConflicts = redisx.UnavailableError("the conversation is being changed by too many at once")

// Store holds the conversations.
type Store struct {
	db      *redisx.DB
	streams *stream.Store
	push    func(stream.Update)
	locks   locks
	sentTo  streamSet

	load, commit, commitEvent, repeat, list, index, order, read   *redisx.Script
	amend, retain, member, marks, showHistory, owedAdd, owedClaim *redisx.Script
}

// New returns the conversations of streams. It passes each entry that it appends to push.
func New(db *redisx.DB, streams *stream.Store, push func(stream.Update)) *Store {
	lua := streams.Lua.With("conversation", files, redisx.Settings{"FOLD_PAGE": foldPage, "SEQ_BYTES": seqBytes, "OWED_DELAY": owedDelay})
	const (
		base   = "int even_if_full stream checkpoint load age trim "
		holds  = base + "entry tag discontinuity holds "
		commit = holds + "journal header prolong push followers saved save trim_saved raise keep backlog"
	)
	return &Store{
		db: db, streams: streams, push: push,
		load:        lua.Script("load", base+"create entry estimate filled page page_after range header get_all history_floor"),
		commit:      lua.Script("commit", commit),
		commitEvent: lua.Durable("commit", commit),
		repeat:      lua.Durable("repeat", "stream load followers"),
		list:        lua.Script("list", "even_if_full stream checkpoint load header get_all keep"),
		index:       lua.Script("index", "checkpoint"),
		order:       lua.Script("order", "checkpoint"),
		read:        lua.Script("read", holds+"saved entry_or_saved history_floor"),
		amend: lua.Durable("amend",
			"int even_if_full journal stream checkpoint load age entry saved save entry_or_saved sender push followers backlog"),
		retain:      lua.Script("retain", holds+"saved save trim_saved"),
		member:      lua.Durable("member", holds+"journal range raise"),
		marks:       lua.Script("marks", "checkpoint get_all"),
		showHistory: lua.Durable("show_history", "int journal checkpoint range"),
		owedAdd:     lua.Backed(false).Durable("owed_add", "int"),
		owedClaim:   lua.Backed(false).Script("owed_claim", "int"),
	}
}

// keys returns the keys that lua/lib/checkpoint.lua expects, and then more of the same slot.
func (s *Store) keys(name string, more ...string) []string {
	last := stream.KeyRanges
	if isInbox(name) {
		last = stream.KeyGroups
	}
	parts := []string{stream.KeyRows, stream.KeyOrder, stream.KeyIndex, stream.KeySaved, stream.KeyMarks, last}
	return s.streams.Keys(name, append(parts, more...)...)
}

// Publish pushes a change of a stream to gateways, and then makes the fold that it may have reported as due.
func (s *Store) Publish(ctx context.Context, u stream.Update) {
	s.push(u)
	if u.FoldDue {
		s.prepareTrimming(ctx, u.Entry.Cursor.GetStream())
	}
}

// confirmRepeat ends a change that finds nothing left to do.
func (s *Store) confirmRepeat(ctx context.Context, name string) (stream.Update, error) {
	r, err := s.repeat.Run(ctx, s.streams.Keys(name))
	if err != nil {
		return stream.Update{}, err
	}
	return stream.DecodeUpdate(name, r), nil
}
