// Package stream stores streams: the ordered logs of inboxes, groups and topics, with their dedupe records, the routes
// of the gateways that follow them, and a topic's snapshot.
//
// Within an epoch a stream's seqs have no gap, and each entry names the tag of the one before. Every method is safe to
// repeat and to call concurrently, and fails as package redisx describes. Callers have validated every ID. The keys and
// their contents are a released format; see docs/storage.md.
package stream

import (
	"embed"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/usage"
)

//go:embed lua
var files embed.FS

const (
	// DedupeWindow is for how long a repeated message is known as such.
	DedupeWindow = 10 * time.Minute
	// DedupePeriod is for how long a record must be kept so that it lasts the window by every process's clock.
	DedupePeriod = DedupeWindow + redisx.ClockSkew
	// MaxReferredBytes is the largest message that an amendment's event is given when it is read.
	MaxReferredBytes = 4 << 10
	// backlogEntries is how many entries beyond its history's size a stream may have waiting for the archive.
	backlogEntries = 10_000
	// idleTTL is how much longer than its entries an unused stream keeps its epoch and head.
	idleTTL = 90 * 24 * time.Hour
)

// The last parts of keys. Deleting a group deletes all of its slot's.
const (
	KeyLog         = "log"
	KeyDedupe      = "dedupe"
	KeyDedupeOlder = "dedupe-older"
	KeySnapshot    = "snapshot"

	// Package group writes these.
	KeyRanges = "ranges"
	KeyGroups = "groups"

	// Package conversation writes these.
	KeyRows    = "rows"
	KeyOrder   = "order"
	KeyIndex   = "index"
	KeySaved   = "saved"
	KeyMarks   = "marks"
	KeyAmended = "amended"
	// KeyRewritten has the messages that have been amended since they were last archived.
	KeyRewritten = "rewritten"
)

// The errors for a stream that a user may not use.
var (
	ErrNoGroup  = status.Error(codes.NotFound, "the group does not exist")
	ErrNoMember = status.Error(codes.PermissionDenied, "not a member of the group")
	ErrBlocked  = status.Error(codes.PermissionDenied, "blocked by the other user")
)

// ErrBacklog refuses a write to a stream that has as many entries waiting for the archive as it may.
var ErrBacklog = status.Error(codes.ResourceExhausted, "the archive is too far behind for the stream to take more; try again later")

// Limits bound what is kept of a stream.
type Limits struct {
	HistorySize  int           // in entries
	HistoryBytes int64         // The newest entry stays whatever its size.
	HistoryTTL   time.Duration // of an entry

	// An inbox or a group may pass the first two limits by this much, while entries wait to be folded into the
	// conversation list.
	SpareSize  int
	SpareBytes int64
}

// FoldStep is how many entries before trimming would reach an unfolded one a fold is due. An older StateServer trims
// without asking, so this is also how many appends in a row it may make.
func (l Limits) FoldStep() int { return max(1, l.HistorySize/16, min(l.HistorySize/2, 500)) }

// MetaTTL is for how long an unused stream keeps its epoch and head.
func (l Limits) MetaTTL() time.Duration { return l.HistoryTTL + idleTTL }

// Store holds the streams.
type Store struct {
	Limits
	Lua redisx.Lua // for other packages whose scripts write to a stream

	db               *redisx.DB
	archive          Archive
	backlogged       sync.Map // the inboxes that a forced append has found full, as keys
	unwrittenTopics  *usage.Counter
	snapshotWarnings *snapshotWarnings

	append, audience, open, resume, fetch, follow, head  *redisx.Script
	historyRange, historyPage, snapshotPut, snapshotRead *redisx.Script
	backlog                                              *redisx.Script
}

// New returns the streams in db. archive has the older entries of the streams that db's backing backs, and is otherwise nil.
func New(db *redisx.DB, limits Limits, archive Archive) *Store {
	// Redis takes a quoted number as it is, where it might write a large one with an exponent.
	quoted := func(d time.Duration) string { return fmt.Sprintf("'%d'", d.Milliseconds()) }
	entryTTL := quoted(limits.HistoryTTL + DedupePeriod)
	lua := db.Lua().Backed(true).With("stream", files, redisx.Settings{
		"MAX_COUNT": limits.HistorySize, "MAX_BYTES": limits.HistoryBytes, "MAX_AGE": limits.HistoryTTL,
		"SPARE_COUNT": limits.SpareSize, "SPARE_BYTES": limits.SpareBytes, "FOLD_STEP": limits.FoldStep(),
		"MAX_REFERRED": MaxReferredBytes, "MAX_BACKLOG": limits.HistorySize + backlogEntries,
		"DEDUPE_PERIOD": DedupePeriod, "RENEW_TTL": state.RenewTTL, "NO_TAG": `'\000\000\000\000'`,
		"SMALL_REPLY": SmallReplyBytes, "SNAPSHOT_LIMIT": protocol.MaxSnapshotBytes, "SNAPSHOT_STEP": snapshotStep(limits),
		// The log's TTL is set only once a period, so it must last a period longer than an entry.
		// One that may have entries waiting for the archive lasts as long as the stream.
		"LOG_TTL": fmt.Sprintf("(BACKED and %s or %s)", quoted(limits.MetaTTL()), entryTTL), "ENTRY_TTL": entryTTL,
		"META_TTL": quoted(limits.MetaTTL()), "LONG_TTL": quoted(state.LongRenewTTL),
	})
	return &Store{
		Limits: limits, Lua: lua, db: db, archive: archive,
		unwrittenTopics:  usage.NewCounter(db, "unwritten", state.RenewTTL),
		snapshotWarnings: newSnapshotWarnings(db.Config),

		append: lua.Bare().Durable("append", "stream push sender",
			lua.Join("append_rest", "int even_if_full create followers load prolong age trim")),
		resume: lua.Script("resume", "stream age route"),
		open: lua.Script("open", "int even_if_full stream load create prolong unwritten age trim "+
			"entry tag discontinuity estimate filled page page_after route range replay_floor"),
		fetch:        lua.Script("fetch", "int stream load age entry tag discontinuity estimate filled page page_after route replay_floor"),
		follow:       lua.Script("follow", "stream unwritten route"),
		head:         lua.Script("head", "stream"),
		audience:     lua.Script("audience", "stream sender followers"),
		historyRange: lua.Script("history_range", "int even_if_full stream load create prolong age trim estimate range history_floor"),
		historyPage:  lua.Script("history_page", "int even_if_full stream load age trim entry tag discontinuity filled page"),
		snapshotPut:  lua.Durable("snapshot_put", "int journal stream load age trim entry tag discontinuity replay_floor"),
		snapshotRead: lua.Script("snapshot_read", "int even_if_full stream load age trim entry tag filled page replay_floor"),
		backlog:      lua.Script("backlog", "stream load backlog"),
	}
}

// Now returns the time by the clock that the scripts are given.
func (s *Store) Now() time.Time { return s.db.Now() }

// Keys returns the three keys that lua/lib/stream.lua expects, and then more of the same slot.
func (s *Store) Keys(stream string, more ...string) []string {
	return s.db.Keys(stream, append(append(make([]string, 0, 8), redisx.KeyMeta, KeyLog, "routes"), more...)...)
}

// keysWithRanges is [Store.Keys] that ends with the ranges if the stream is a group's.
func (s *Store) keysWithRanges(stream string) []string {
	if kindOf(stream) == protocol.KindGroup {
		return s.Keys(stream, KeyRanges)
	}
	return s.Keys(stream)
}

// Refusal passes on a script's outcome, with the replies 'no group', 'no member', 'blocked' and 'backlog' turned into their errors.
func Refusal(r redisx.Reply, err error) (redisx.Reply, error) {
	switch r.Str(0) {
	case "no group":
		return nil, ErrNoGroup
	case "no member":
		return nil, ErrNoMember
	case "blocked":
		return nil, ErrBlocked
	case "backlog":
		backlogRefusals.Add(1)
		return nil, ErrBacklog
	}
	return r, err
}

// BlockField returns the field of an inbox's meta that is set while its user blocks another. No user is "".
func BlockField(user string) string { return "blocked:" + user }

// SenderArg returns the argument by which scripts check a sender to a stream, as lua/append.lua describes it.
func SenderArg(stream, sender string) string {
	if sender != "" && kindOf(stream) == protocol.KindUser {
		return BlockField(sender)
	}
	return sender
}
