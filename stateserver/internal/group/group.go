// Package group stores who is in each group, and each user's index of their groups.
//
// The group's own slot says who its members are. A user's index is in another slot, and is written second. So a change
// may fail halfway, and repeating it completes both writes. Methods pass each update of a stream to publish as soon as
// it is stored, even if they fail later. A Store is safe for concurrent use, and fails as package redisx describes.
package group

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

//go:embed lua
var files embed.FS

// TombstoneTTL is for how long the version of a removal or a deletion is kept, to outrank a delayed addition.
const TombstoneTTL = 24 * time.Hour

// The last parts of keys. The scripts describe their contents.
const (
	KeyMembers  = "members"
	KeyFormer   = "former"
	KeyLeft     = "left"
	keyReserved = "reserved"
)

// Store holds the groups.
type Store struct {
	db      *redisx.DB
	streams *stream.Store

	membersChange, membersList, delete, indexUpdate, indexReserve, indexRelease *redisx.Script
}

// New returns the groups in db, whose changes are entries in streams.
func New(db *redisx.DB, streams *stream.Store) *Store {
	lua := streams.Lua.With("group", files, redisx.Settings{"TOMBSTONE_TTL": TombstoneTTL})
	return &Store{
		db: db, streams: streams,
		membersChange: lua.Durable("members_change", "int even_if_full journal stream load create push age trim range followers backlog history_floor"),
		membersList:   lua.Script("members_list", "stream load range"),
		delete:        lua.Durable("delete", "int even_if_full journal stream load followers end_epoch"),
		indexUpdate:   lua.Durable("index_update", "int even_if_full journal stream load create prolong push followers"),
		indexReserve:  lua.Script("index_reserve", "int even_if_full"),
		indexRelease:  lua.Backed(false).Script("index_release", ""),
	}
}

// AddMembers adds users to a group, which it creates if need be. If one of them is in too many groups, it adds none.
func (s *Store) AddMembers(ctx context.Context, group string, users []string, publish func(stream.Update)) error {
	holder := rand.Text()
	err := s.reservePlaces(ctx, group, users, holder)
	if err == nil {
		err = s.changeMembers(ctx, group, users, stream.KindAdded, publish)
	}
	if err != nil && !errors.Is(err, redisx.ErrUnavailable) {
		// Nobody was added, so cancel the reservations. One that cannot be cancelled expires.
		_, _ = redisx.RunEach(users, func(_ int, user string) *redisx.Call {
			return s.indexRelease.Start(ctx, s.db.Keys(protocol.KindUser.Stream(user), keyReserved), group, holder)
		})
	}
	return err
}

// reservePlaces reserves a place in each user's index, so that concurrent additions cannot take them past the limit.
func (s *Store) reservePlaces(ctx context.Context, group string, users []string, holder string) error {
	replies, err := redisx.RunEach(users, func(_ int, user string) *redisx.Call {
		return s.indexReserve.Start(ctx, s.db.Keys(protocol.KindUser.Stream(user), stream.KeyGroups, keyReserved), group, holder, protocol.MaxGroups)
	})
	if err != nil {
		return err
	}
	for i, r := range replies {
		if r.Str(0) == "ok" {
			continue
		}
		// The index is full. If an earlier attempt has made the user a member, it is updated beyond its limit.
		_, err := s.streams.Audience(ctx, protocol.KindGroup.Stream(group), users[i])
		if errors.Is(err, stream.ErrNoGroup) || errors.Is(err, stream.ErrNoMember) {
			return status.Errorf(codes.FailedPrecondition, "user %q is in %d groups, which is the limit", users[i], protocol.MaxGroups)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// RemoveMembers removes users from a group, and ignores those who are not members.
func (s *Store) RemoveMembers(ctx context.Context, group string, users []string, publish func(stream.Update)) error {
	return s.changeMembers(ctx, group, users, stream.KindRemoved, publish)
}

func (s *Store) changeMembers(ctx context.Context, group string, users []string, kind byte, publish func(stream.Update)) error {
	name := protocol.KindGroup.Stream(group)
	users = slices.Compact(slices.Sorted(slices.Values(users)))
	args := []any{stream.NewEpoch(), stream.NewTag(), stream.NewRecord(s.db.Now(), kind, nil), kind == stream.KindAdded}
	for _, user := range users {
		args = append(args, user)
	}
	r, err := s.membersChange.Run(ctx, s.streams.Keys(name, stream.KeyRanges, KeyMembers, KeyFormer), args...)
	switch {
	case err != nil:
		return err
	case r.Str(0) == "backlog":
		_, err = stream.Refusal(r, nil)
		return err
	case r.Str(0) == "deleting":
		return status.Error(codes.FailedPrecondition, "the group is being deleted; repeat DeleteGroup to finish that")
	case r.Str(0) == "no group":
		// Correct the indexes all the same. This may repeat a half-made removal that the group had forgotten when it
		// was deleted.
		return cmp.Or(s.updateIndexes(ctx, group, kind, users, func(int) int64 { return r.Int(1) }, publish), stream.ErrNoGroup)
	}
	publish(stream.DecodeUpdate(name, r))

	return s.updateIndexes(ctx, group, kind, users, r.List(7).Int, publish)
}

// updateIndexes brings the indexes of users up to the version that each is given.
func (s *Store) updateIndexes(ctx context.Context, group string, kind byte, users []string, version func(i int) int64, publish func(stream.Update)) error {
	record := stream.NewRecord(s.db.Now(), kind, []byte(group))
	replies, err := redisx.RunEach(users, func(i int, user string) *redisx.Call {
		return s.indexUpdate.Start(ctx, s.streams.Keys(protocol.KindUser.Stream(user), stream.KeyGroups, KeyLeft, keyReserved),
			stream.NewEpoch(), stream.NewTag(), record, kind == stream.KindAdded, group, version(i))
	})
	for i, r := range replies {
		if r.Str(0) == "ok" {
			publish(stream.DecodeUpdate(protocol.KindUser.Stream(users[i]), r))
		}
	}
	return err
}

// MendIndex brings a user's index of groups up to a version of one group, after Redis has lost that change.
func (s *Store) MendIndex(ctx context.Context, user, group string, member bool, version int64, publish func(stream.Update)) error {
	kind := byte(stream.KindRemoved)
	if member {
		kind = stream.KindAdded
	}
	return s.updateIndexes(ctx, group, kind, []string{user}, func(int) int64 { return version }, publish)
}

// Delete ends a group's stream, publishes a head without an epoch to its followers, and then records the removal in
// each member's inbox. A group that does not exist is no error.
func (s *Store) Delete(ctx context.Context, group string, publish func(stream.Update)) error {
	name := protocol.KindGroup.Stream(group)
	keys := s.streams.Keys(name, stream.KeyRanges, KeyMembers, KeyFormer, stream.KeyDedupe, stream.KeyDedupeOlder,
		stream.KeyRows, stream.KeyIndex, stream.KeySaved, stream.KeyMarks, stream.KeyAmended, stream.KeyRewritten)
	args := []any{0}
	for first := true; ; first = false {
		r, err := s.delete.Run(ctx, keys, args...)
		if err != nil {
			return err
		}
		if first {
			publish(stream.Update{Head: &protocol.Cursor{Stream: name}, Gateways: r.Strings(1)})
		}
		version, users := r.Int(0), r.Strings(2)
		if len(users) == 0 {
			return nil
		}
		args = []any{version}
		for _, user := range users {
			args = append(args, user)
		}
		if err := s.updateIndexes(ctx, group, stream.KindRemoved, users, func(int) int64 { return version }, publish); err != nil {
			return err
		}
	}
}

// Members is a page of a group's members.
type Members struct {
	Users []string // sorted bytewise
	Next  string   // the user after whom the next page starts; empty on the last
	Total int
}

// Members reads up to limit members after a user (empty: from the first). If seq is not 0, it leaves out those who
// joined after it.
func (s *Store) Members(ctx context.Context, group, after string, limit int, seq uint64) (Members, error) {
	r, err := stream.Refusal(s.membersList.Run(ctx,
		s.streams.Keys(protocol.KindGroup.Stream(group), stream.KeyRanges, KeyMembers), after, limit, seq))
	return Members{Total: int(r.Int(1)), Next: r.Str(2), Users: r.Strings(3)}, err
}
