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

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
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

	load, commit, list, index, order, read, amend, retain *redisx.Script
	member, marks, showHistory, owedAdd, owedClaim        *redisx.Script
}

// New returns the conversations of streams. It passes each entry that it appends to push.
func New(db *redisx.DB, streams *stream.Store, push func(stream.Update)) *Store {
	lua := streams.Lua.With("conversation", files, redisx.Settings{"FOLD_PAGE": foldPage, "SEQ_BYTES": seqBytes, "OWED_DELAY": owedDelay})
	const (
		base  = "int even_if_full stream checkpoint load age trim "
		holds = base + "entry tag discontinuity holds "
	)
	return &Store{
		db: db, streams: streams, push: push,
		load:   lua.Script("load", base+"create entry estimate filled page page_after range header get_all"),
		commit: lua.Durable("commit", holds+"header prolong push followers saved save trim_saved raise keep"),
		list:   lua.Script("list", "even_if_full stream checkpoint load header get_all keep"),
		index:  lua.Script("index", "checkpoint"),
		order:  lua.Script("order", "checkpoint"),
		read:   lua.Script("read", holds+"saved entry_or_saved"),
		amend: lua.Durable("amend",
			"int even_if_full stream checkpoint load age entry saved save entry_or_saved sender push followers"),
		retain:      lua.Script("retain", holds+"saved save trim_saved"),
		member:      lua.Durable("member", holds+"range raise"),
		marks:       lua.Script("marks", "checkpoint get_all"),
		showHistory: lua.Durable("show_history", "int checkpoint range"),
		owedAdd:     lua.Durable("owed_add", "int"),
		owedClaim:   lua.Script("owed_claim", "int"),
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

// Ref is a conversation as one user sees it.
type Ref struct {
	User string // empty for the application's view of a group
	Name string // as in the protocol

	kind protocol.StreamKind
	id   string // of the group or the peer; empty for the system
}

// NewRef returns a user's conversation, or why its name is malformed.
func NewRef(user, name string) (Ref, error) {
	kind, id, err := protocol.ParseConversation(name)
	if err != nil {
		return Ref{}, status.Error(codes.InvalidArgument, err.Error())
	}
	return Ref{User: user, Name: name, kind: kind, id: id}, nil
}

// Direct returns a user's conversation with a peer, who is empty for the system.
func Direct(user, peer string) Ref {
	name := protocol.SystemConversation
	if peer != "" {
		name = protocol.KindUser.Stream(peer)
	}
	return Ref{User: user, Name: name, kind: protocol.KindUser, id: peer}
}

// Group returns a user's conversation in a group.
func Group(user, group string) Ref {
	return Ref{User: user, Name: protocol.KindGroup.Stream(group), kind: protocol.KindGroup, id: group}
}

// GroupID returns the ID of the group, or "" if the conversation is direct.
func (r Ref) GroupID() string {
	if r.kind == protocol.KindGroup {
		return r.id
	}
	return ""
}

// Peer returns the other user of a direct conversation, or "" if there is none.
func (r Ref) Peer() string {
	if r.kind == protocol.KindUser && r.id != r.User {
		return r.id
	}
	return ""
}

func (r Ref) isGroup() bool { return r.kind == protocol.KindGroup }

func (r Ref) inbox() string { return protocol.KindUser.Stream(r.User) }

// stream returns the stream that has the conversation's messages.
func (r Ref) stream() string {
	if r.isGroup() {
		return r.Name
	}
	return r.inbox()
}

// field returns the field of the conversation's row in the checkpoint of its stream.
func (r Ref) field() string {
	if r.isGroup() {
		return groupField
	}
	return r.id
}

// inboxField returns the field of the row that has the user's settings. No ID has a control character, so a group's cannot
// be mistaken for a peer's.
func (r Ref) inboxField() string {
	if r.isGroup() {
		return "\n" + r.id
	}
	return r.id
}
