package stream

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

const (
	// MaxPageBytes is the most that a page of entries has.
	MaxPageBytes = 512 << 10
	// SmallReplyBytes is the most that a read may return in the pipeline that all other calls use. A script that would
	// return more says how much instead, and is run again in the pipeline for large reads.
	SmallReplyBytes = 8 << 10
)

// Following a topic that nobody has written makes Redis hold its epoch and routes, until state.RenewTTL after its last
// follower. These limit how many such topics a user may start within that time.
const (
	maxUnwrittenTopics = 2 * protocol.MaxStreams
	// Beyond this many, a user may start one only while Redis has half of its memory left for messages.
	unwrittenTopicsAlwaysAllowed = 100
)

var errUnwrittenTopics = status.Error(codes.ResourceExhausted,
	"the user has lately subscribed to too many topics that have no messages; try again in 2 minutes")

// RouteTTL returns for how many ms a route lasts. A topic's is short, because any client can name a topic.
func RouteTTL(stream string) int64 {
	if kindOf(stream) == protocol.KindTopic {
		return state.RenewTTL.Milliseconds()
	}
	return state.LongRenewTTL.Milliseconds()
}

// Read asks for a page on behalf of a gateway, whose route it registers.
type Read struct {
	Gateway    string
	Cursor     *protocol.Cursor
	LatestOnly bool   // ignored but for topics
	MaxBytes   uint32 // 0: as many as a page may have
	OnlySmall  bool   // Open fails with budget.ErrBusy rather than wait its turn for a large read
}

// position is a cursor as a value, which can be part of a map key.
type position struct {
	stream, epoch string
	seq           uint64
	tag           uint32
}

func positionOf(c *protocol.Cursor) position {
	return position{c.GetStream(), c.GetEpoch(), c.GetSeq(), c.GetTag()}
}

// pageRead is a Read as a value. It is the key under which identical reads share one result.
type pageRead struct {
	script        *redisx.Script
	gateway, user string
	position
	latestOnly bool
	maxBytes   uint32
	lacking    uint64 // the seq up to which the archive has turned out to lack entries
}

func newPageRead(sc *redisx.Script, r Read) pageRead {
	return pageRead{
		script: sc, gateway: r.Gateway, position: positionOf(r.Cursor),
		latestOnly: r.LatestOnly && kindOf(r.Cursor.GetStream()) == protocol.KindTopic,
		maxBytes:   min(cmp.Or(r.MaxBytes, MaxPageBytes), MaxPageBytes),
	}
}

// args returns a script's first arguments, and then those that open.lua and fetch.lua have in common.
func (read pageRead) args(first ...any) []any {
	return append(first, read.gateway, RouteTTL(read.stream), read.epoch, encodeSeq(read.seq), encodeTag(read.tag), read.latestOnly, read.maxBytes, Overhead(read.stream))
}

// Opened is the start of a subscription. Identical opens share it, so it must not be modified.
type Opened struct {
	Begin      *protocol.Begin
	BeginData  []byte // Begin, encoded
	Cursor     *protocol.Cursor
	Page       *state.Page
	CheckedSeq uint64   // as in state.OpenResponse
	Groups     []string // of an inbox's user

	// ArchivedTo is 0 once [Store.Open] returns. Until then it says up to which seq the page, and with it the cursor's tag, are to be read
	// from the archive.
	ArchivedTo uint64
}

// Open decides where a user follows a stream from. It enforces a group's membership; the rights to inboxes and topics
// are the caller's to check.
func (s *Store) Open(ctx context.Context, user string, request Read) (Opened, error) {
	if epoch, ok := strings.CutPrefix(request.Cursor.GetEpoch(), headPrefix); ok && !strings.HasPrefix(epoch, headPrefix) {
		return s.openFromHead(ctx, user, request, epoch)
	}
	read := newPageRead(s.open, request)
	if kindOf(read.stream) != protocol.KindTopic && read.epoch != "" {
		if opened, ok, err := s.tryResume(ctx, user, read); ok || err != nil {
			return opened, err
		}
	}
	opened, err := s.openInRedis(ctx, user, read, request.OnlySmall)
	switch {
	case err != nil || opened.ArchivedTo == 0:
		return opened, err
	case request.OnlySmall:
		return Opened{}, budget.ErrBusy
	default:
		return s.openInArchive(ctx, user, read, opened)
	}
}

func (s *Store) openInRedis(ctx context.Context, user string, read pageRead, onlySmall bool) (Opened, error) {
	kind, extra := kindOf(read.stream), KeyGroups
	switch kind {
	case protocol.KindGroup:
		extra, read.user = KeyRanges, user
	case protocol.KindTopic:
		extra = KeySnapshot
	case protocol.KindUser:
	}
	keys := s.Keys(read.stream, extra)
	args := func(small bool, createTopic string) []any {
		return append(read.args(small, NewEpoch(), createTopic, string(kind), read.user), read.lacking)
	}

	r, err := ReadSmall(ctx, s.open, keys, args(true, ""))
	if r.Str(0) == "unwritten" {
		var createTopic string
		if createTopic, err = s.mayCreateTopic(ctx, user); err == nil {
			r, err = ReadSmall(ctx, s.open, keys, args(true, createTopic))
		}
	}
	switch {
	case err != nil:
		return Opened{}, err
	case r.Str(0) == "large" && onlySmall:
		return Opened{}, budget.ErrBusy
	case r.Str(0) == "large":
		return ReadLarge(ctx, read, int(r.Int(1)), s.open, keys, args(false, "always"), read.opened)
	default:
		return read.opened(r)
	}
}

// mayCreateTopic counts an unwritten topic against a user, and returns open.lua's permission to create it.
func (s *Store) mayCreateTopic(ctx context.Context, user string) (string, error) {
	switch started, err := s.unwrittenTopics.Charge(ctx, user, 1); {
	case err != nil:
		return "", err
	case started.Amount > maxUnwrittenTopics:
		return "", errUnwrittenTopics
	case started.Amount > unwrittenTopicsAlwaysAllowed:
		return "if room", nil
	default:
		return "always", nil
	}
}

// opened decodes the reply of open.lua.
func (read pageRead) opened(r redisx.Reply) (Opened, error) {
	r, err := Refusal(r, nil)
	if err != nil {
		return Opened{}, err
	} else if r.Str(0) == "no room" {
		return Opened{}, errUnwrittenTopics
	}
	o := Opened{
		Begin:      &protocol.Begin{Reason: protocol.BeginReason(protocol.BeginReason_value[r.Str(1)])},
		Cursor:     DecodeCursor(read.stream, r, 2),
		Page:       &state.Page{HeadSeq: r.Uint(5), Entries: decodePage(read.stream, r.Str(2), r.Uint(3), r.List(7))},
		CheckedSeq: r.Uint(6), ArchivedTo: r.Uint(9),
	}
	if kindOf(read.stream) == protocol.KindUser {
		o.Groups = r.Strings(8)
	} else if snapshot := r.List(8); len(snapshot) > 0 {
		o.Begin.Snapshot = append([]byte{}, snapshot.Str(0)...) // present even if empty
	}
	continues := o.Begin.GetReason() == protocol.BeginReason_RESUMED && o.Cursor.GetSeq() == read.seq
	o.Begin.Truncated = !continues && o.Cursor.GetSeq() > 0 && o.Begin.Snapshot == nil
	o.BeginData, err = o.Begin.MarshalVT()
	return o, err
}

// Fetch reads the page after a cursor. It checks no rights. Identical fetches share the page, so it must not be
// modified.
func (s *Store) Fetch(ctx context.Context, request Read) (*state.Page, error) {
	read := newPageRead(s.fetch, request)
	keys := s.Keys(read.stream)
	switch r, err := ReadSmall(ctx, s.fetch, keys, read.args(true)); {
	case err != nil:
		return nil, err
	case r.Str(0) == "archived":
		return s.fetchFromArchive(ctx, read, r.Uint(1), r.Uint(2), r.Uint(3))
	case r.Str(0) == "large":
		return ReadLarge(ctx, read, int(r.Int(1)), s.fetch, keys, read.args(false), read.fetched)
	default:
		return read.fetched(r)
	}
}

// fetched decodes the reply of fetch.lua.
func (read pageRead) fetched(r redisx.Reply) (*state.Page, error) {
	if r.Str(0) != "ok" { // The page may also have moved to the archive since the first try.
		return &state.Page{Broken: true}, nil
	}
	return &state.Page{HeadSeq: r.Uint(2), Entries: decodePage(read.stream, read.epoch, r.Uint(1), r.List(3))}, nil
}

// Follow renews a gateway's routes and returns the streams' heads, in the same order. A stream that does not exist gets
// a head without an epoch. So does one whose script fails, which makes its followers open it again and get the error.
// If Redis cannot serve some streams, Follow returns an error and the heads of the rest.
func (s *Store) Follow(ctx context.Context, gateway string, streams []string) ([]*protocol.Cursor, error) {
	replies, err := redisx.RunEach(streams, func(_ int, stream string) *redisx.Call {
		return s.follow.Start(ctx, s.Keys(stream), gateway, RouteTTL(stream))
	})
	if errors.Is(err, redisx.ErrScript) {
		err = nil
	}
	heads := make([]*protocol.Cursor, 0, len(streams))
	var withSnapshot []string
	for i, r := range replies {
		if r != nil || err == nil {
			heads = append(heads, DecodeCursor(streams[i], r, 0))
		}
		if r.Int(3) == 1 {
			withSnapshot = append(withSnapshot, streams[i])
		}
	}
	s.CheckSnapshot(ctx, withSnapshot...) // A snapshot also ages while nobody writes.
	return heads, err
}

// ReadSmall runs a script whose reply is small, within the budget.
func ReadSmall(ctx context.Context, script *redisx.Script, keys []string, args []any) (redisx.Reply, error) {
	return budget.Read(ctx, nil, SmallReplyBytes, func() (redisx.Reply, int, error) {
		r, err := script.Run(ctx, keys, args...)
		return r, r.Size(), err
	})
}

// ReadLarge runs a script whose reply has about the expected size, within the budget. Callers with the same shareKey,
// unless that is nil, share the decoded value, and must not modify it.
func ReadLarge[V any](ctx context.Context, shareKey any, expected int, script *redisx.Script, keys []string, args []any,
	decode func(redisx.Reply) (V, error)) (V, error) {
	return budget.Read(ctx, shareKey, expected, func() (value V, size int, err error) {
		r, err := script.RunLarge(ctx, expected, keys, args...)
		if err == nil {
			value, err = decode(r)
		}
		return value, r.Size(), err
	})
}
