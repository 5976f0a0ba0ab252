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
	// maxReferredBytes is the largest message that an amendment's event is given when it is read.
	maxReferredBytes = 4 << 10
	// idleTTL is how much longer than its entries an unused stream keeps its epoch and head.
	idleTTL = 90 * 24 * time.Hour
)

// The last parts of keys beside those of [Store.Keys]. Deleting a group deletes all of its slot's.
const (
	KeyDedupe      = "dedupe"
	KeyDedupeOlder = "dedupe-older"
	keySnapshot    = "snapshot"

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
)

// The errors for a stream that a user may not use.
var (
	ErrNoGroup  = status.Error(codes.NotFound, "the group does not exist")
	ErrNoMember = status.Error(codes.PermissionDenied, "not a member of the group")
	ErrBlocked  = status.Error(codes.PermissionDenied, "blocked by the other user")
)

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

// Store holds the streams.
type Store struct {
	Limits
	Lua redisx.Lua // for other packages whose scripts write to a stream

	db               *redisx.DB
	unwrittenTopics  *usage.Counter
	snapshotWarnings *snapshotWarnings

	append, audience, open, resume, fetch, follow, head  *redisx.Script
	historyRange, historyPage, snapshotPut, snapshotRead *redisx.Script
}

// New returns the streams in db.
func New(db *redisx.DB, limits Limits) *Store {
	// Redis takes a quoted number as it is, where it might write a large one with an exponent.
	quoted := func(d time.Duration) string { return fmt.Sprintf("'%d'", d.Milliseconds()) }
	lua := db.Lua().With("stream", files, redisx.Settings{
		"MAX_COUNT": limits.HistorySize, "MAX_BYTES": limits.HistoryBytes, "MAX_AGE": limits.HistoryTTL,
		"SPARE_COUNT": limits.SpareSize, "SPARE_BYTES": limits.SpareBytes, "FOLD_STEP": limits.FoldStep(),
		"MAX_REFERRED":  maxReferredBytes,
		"DEDUPE_PERIOD": DedupePeriod, "RENEW_TTL": state.RenewTTL, "NO_TAG": `'\000\000\000\000'`,
		"SMALL_REPLY": SmallReplyBytes, "SNAPSHOT_LIMIT": protocol.MaxSnapshotBytes, "SNAPSHOT_STEP": snapshotStep(limits),
		// The log's TTL is set only once a period, so it must last a period longer than an entry.
		"LOG_TTL": quoted(limits.HistoryTTL + DedupePeriod), "META_TTL": quoted(limits.HistoryTTL + idleTTL),
		"LONG_TTL": quoted(state.LongRenewTTL),
	})
	return &Store{
		Limits: limits, Lua: lua, db: db,
		unwrittenTopics:  usage.NewCounter(db, "unwritten", state.RenewTTL),
		snapshotWarnings: newSnapshotWarnings(db.Config),

		append: lua.Durable("append", "stream push sender",
			lua.Join("append_rest", "int even_if_full create followers load prolong age trim")),
		resume: lua.Script("resume", "stream age route"),
		open: lua.Script("open", "int even_if_full stream load create prolong unwritten age trim "+
			"entry tag discontinuity estimate filled page page_after route range"),
		fetch:        lua.Script("fetch", "int stream load age entry tag discontinuity estimate filled page page_after route"),
		follow:       lua.Script("follow", "stream unwritten route"),
		head:         lua.Script("head", "stream"),
		audience:     lua.Script("audience", "stream sender followers"),
		historyRange: lua.Script("history_range", "int even_if_full stream load create prolong age trim estimate range"),
		historyPage:  lua.Script("history_page", "int even_if_full stream load age trim entry tag discontinuity filled page"),
		snapshotPut:  lua.Durable("snapshot_put", "int stream load age trim entry tag discontinuity"),
		snapshotRead: lua.Script("snapshot_read", "int even_if_full stream load age trim entry tag filled page"),
	}
}

// Now returns the time by the clock that the scripts are given.
func (s *Store) Now() time.Time { return s.db.Now() }

// Keys returns the three keys that lua/lib/stream.lua expects, and then more of the same slot.
func (s *Store) Keys(stream string, more ...string) []string {
	return s.db.Keys(stream, append(append(make([]string, 0, 8), "meta", "log", "routes"), more...)...)
}

// keysWithRanges is [Store.Keys] that ends with the ranges if the stream is a group's.
func (s *Store) keysWithRanges(stream string) []string {
	if kindOf(stream) == protocol.KindGroup {
		return s.Keys(stream, KeyRanges)
	}
	return s.Keys(stream)
}

// Refusal passes on a script's outcome, with the replies 'no group', 'no member' and 'blocked' turned into their errors.
func Refusal(r redisx.Reply, err error) (redisx.Reply, error) {
	switch r.Str(0) {
	case "no group":
		return nil, ErrNoGroup
	case "no member":
		return nil, ErrNoMember
	case "blocked":
		return nil, ErrBlocked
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
