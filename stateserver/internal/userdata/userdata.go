// Package userdata exports and erases all that is stored of one user, with an archive or without.
//
// Both take many steps, and each call makes a few. An export keeps its progress in its page token, and an erasure in Redis. Redis has
// no index by author, so both go through all of its keys, and through every log that is not archived. A Service is safe for concurrent
// use, and fails with gRPC status errors in words fit for a client. Callers have validated every ID.
package userdata

import (
	"context"
	"embed"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

//go:embed lua
var files embed.FS

// callTime is after how long a call begins no further step.
const callTime = 3 * time.Second

// Deps is what a Service works on. The last two are nil without an archive.
type Deps struct {
	DB            *redisx.DB
	Streams       *stream.Store
	Groups        *group.Store
	Conversations *conversation.Store
	Sessions      *session.Store
	Evict         func([]session.Eviction)

	Archive  *archive.Store
	Archiver *archiver.Archiver
}

// Service exports and erases users.
type Service struct {
	Deps
	mentions, erasure, deleteInbox *redisx.Script
}

// New returns a Service.
func New(deps Deps) *Service {
	lua := deps.Streams.Lua.With("userdata", files, redisx.Settings{"TURN_TTL": turnTTL, "ERASURE_TTL": erasureTTL})
	return &Service{
		Deps:        deps,
		mentions:    lua.Backed(false).Script("mentions", "int even_if_full stream load age trim entry filled page"),
		erasure:     lua.Backed(false).Script("erasure", "int even_if_full"),
		deleteInbox: lua.Durable("delete_inbox", "journal stream end_epoch"),
	}
}

// walk is how far a search of Redis for a user's messages has come. It is stored as JSON.
type walk struct {
	Whole    bool     `json:"whole,omitempty"` // it also reads the entries that are archived
	Begun    bool     `json:"begun,omitempty"`
	Position string   `json:"position,omitempty"` // of the scan
	Streams  []string `json:"streams,omitempty"`  // that the scan has found, and are yet to be read
	Epoch    string   `json:"epoch,omitempty"`    // of the first of those
	After    uint64   `json:"after,omitempty"`

	flush bool // the scan has each stream archived that is ahead of the archive
}

func (w *walk) finished() bool { return w.Begun && w.Position == "" && len(w.Streams) == 0 }

// next takes a step, and returns messages of one stream in which the user may be involved. It looks only in streams of some kinds.
func (s *Service) next(ctx context.Context, user string, w *walk, kinds ...protocol.StreamKind) (entries []*stream.Entry, _ error) {
	if len(w.Streams) == 0 {
		return nil, s.scan(ctx, user, w, kinds)
	}
	name := w.Streams[0]
	r, err := s.startMentions(ctx, user, name, *w, stream.MaxPageBytes).Wait()
	if err != nil {
		return nil, err
	}
	for i := range r.List(2) {
		found := r.List(2).List(i)
		entries = append(entries, stream.DecodeEntry(name, r.Str(0), found.Uint(0), found.Str(1)))
	}
	if w.Epoch, w.After = r.Str(0), r.Uint(1); w.After == 0 {
		w.Streams, w.Epoch = w.Streams[1:], ""
	}
	return entries, nil
}

// scan finds further streams. It reads the beginning of all at once, which shows that most need no closer look.
func (s *Service) scan(ctx context.Context, user string, w *walk, kinds []protocol.StreamKind) error {
	names, position, err := s.DB.Scan(ctx, w.Position, redisx.KeyMeta)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		kind, _, _ := protocol.ParseStream(name)
		return !slices.Contains(kinds, kind)
	})
	var candidates, ahead []string
	for batch := range slices.Chunk(names, 64) { // Other calls get their turns in between.
		replies, err := redisx.RunEach(batch, func(_ int, name string) *redisx.Call {
			return s.startMentions(ctx, user, name, walk{Whole: w.Whole}, stream.SmallReplyBytes)
		})
		if err != nil {
			return err
		}
		for i, r := range replies {
			if r.Uint(1) > 0 || len(r.List(2)) > 0 {
				candidates = append(candidates, batch[i])
			}
			if w.flush && r.Int(3) == 1 {
				ahead = append(ahead, batch[i])
			}
		}
	}
	if err := s.Archiver.Flush(ctx, ahead...); err != nil {
		return err
	}
	*w = walk{Whole: w.Whole, Begun: true, Position: position, Streams: candidates}
	return nil
}

func (s *Service) startMentions(ctx context.Context, user, name string, at walk, budget int) *redisx.Call {
	keys := s.Streams.Keys(name, stream.KeySaved, stream.KeyRewritten)
	return s.mentions.Start(ctx, keys, user, at.Epoch, at.After, budget, s.Streams.Archived(name), at.Whole)
}
