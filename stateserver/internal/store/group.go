package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// A group's own slot is the truth about its members. Each user's list of groups
// is an index in another slot, and is written second. So these methods may fail
// halfway, and repeating them completes both writes. They pass each change to
// tell as it is made, whatever follows.

// AddMembers creates the group if need be. If one of the users is in too many
// groups, it adds none.
func (s *Store) AddMembers(ctx context.Context, group string, users []string, tell func(News)) error {
	holder := rand.Text()
	err := s.reservePlaces(ctx, group, users, holder)
	if err == nil {
		err = s.changeMembers(ctx, group, users, kindAdded, tell)
	}
	if err != nil && !errors.Is(err, ErrUnavailable) {
		// Nobody was added. A place that is not given back lapses.
		_, _ = runEach(users, func(user string) *call {
			return s.start(ctx, s.scripts.indexRelease, s.userSlot(user).keys(keyReserved), group, holder)
		})
	}
	return err
}

// reservePlaces keeps concurrent additions from taking a user past the limit.
func (s *Store) reservePlaces(ctx context.Context, group string, users []string, holder string) error {
	replies, err := runEach(users, func(user string) *call {
		return s.start(ctx, s.scripts.indexReserve, s.userSlot(user).keys(keyGroups, keyReserved), group, holder, protocol.MaxGroups)
	})
	if err != nil {
		return err
	}
	for i, r := range replies {
		if r.str(0) == "ok" {
			continue
		}
		// Whom the group lists is a member already, and their index must follow.
		_, err := s.Audience(ctx, protocol.KindGroup.Stream(group), users[i])
		if errors.Is(err, ErrNoGroup) || errors.Is(err, ErrNoMember) {
			return status.Errorf(codes.FailedPrecondition, "user %q is in %d groups, which is the limit", users[i], protocol.MaxGroups)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// RemoveMembers ignores users who are not members.
func (s *Store) RemoveMembers(ctx context.Context, group string, users []string, tell func(News)) error {
	return s.changeMembers(ctx, group, users, kindRemoved, tell)
}

func (s *Store) changeMembers(ctx context.Context, group string, users []string, kind byte, tell func(News)) error {
	stream := protocol.KindGroup.Stream(group)
	users = slices.Compact(slices.Sorted(slices.Values(users)))
	args := []any{newEpoch(), newTag(), newRecord(s.now(), kind, nil), kind == kindAdded}
	for _, user := range users {
		args = append(args, user)
	}
	r, err := s.run(ctx, s.scripts.membersChange, s.slot(stream).stream(keyRanges, keyMembers, keyFormer), args...)
	switch {
	case err != nil:
		return err
	case r.str(0) == "deleting":
		return status.Error(codes.FailedPrecondition, "the group is being deleted; repeat DeleteGroup to finish that")
	case r.str(0) == "no group":
		// This may repeat a removal so old that the deletion no longer knew of it.
		return cmp.Or(s.updateIndexes(ctx, group, kind, atVersion(users, r.int(1)), tell), ErrNoGroup)
	}
	tell(newsOf(stream, r))

	updates := make([]indexUpdate, len(users))
	for i, user := range users {
		updates[i] = indexUpdate{user, r.list(6).int(i)}
	}
	return s.updateIndexes(ctx, group, kind, updates, tell)
}

type indexUpdate struct {
	user    string
	version int64
}

func atVersion(users []string, version int64) []indexUpdate {
	updates := make([]indexUpdate, len(users))
	for i, user := range users {
		updates[i] = indexUpdate{user, version}
	}
	return updates
}

func (s *Store) updateIndexes(ctx context.Context, group string, kind byte, updates []indexUpdate, tell func(News)) error {
	record := newRecord(s.now(), kind, []byte(group))
	replies, err := runEach(updates, func(u indexUpdate) *call {
		return s.start(ctx, s.scripts.indexUpdate, s.userSlot(u.user).stream(keyGroups, keyLeft, keyReserved),
			newEpoch(), newTag(), record, kind == kindAdded, group, u.version)
	})
	for i, r := range replies {
		tell(newsOf(protocol.KindUser.Stream(updates[i].user), r))
	}
	return err
}

// newsOf reads a reply that starts {verdict, epoch, seq, entry, gateways, tag}.
func newsOf(stream string, r reply) News {
	if r.str(0) != "ok" {
		return News{}
	}
	if r.str(3) == "" {
		// An earlier attempt made the change, and may have told nobody.
		return News{Head: &protocol.Cursor{Stream: stream, Epoch: r.str(1), Seq: r.seq(2), Tag: r.tag(5)}, Gateways: r.strings(4)}
	}
	return News{Entry: decodeEntry(stream, r.str(1), r.seq(2), r.str(3)), Gateways: r.strings(4)}
}

// DeleteGroup ends a group's stream, passes its followers to ended, and then
// tells each member in their inbox. A group that does not exist is no error.
func (s *Store) DeleteGroup(ctx context.Context, group string, ended func(gateways []string), tell func(News)) error {
	keys := s.slot(protocol.KindGroup.Stream(group)).stream(keyRanges, keyMembers, keyFormer, keyDedupe, keyDedupeOlder)
	args := []any{0}
	for first := true; ; first = false {
		r, err := s.run(ctx, s.scripts.groupDelete, keys, args...)
		if err != nil {
			return err
		}
		if first {
			ended(r.strings(1))
		}
		version, users := r.int(0), r.strings(2)
		if len(users) == 0 {
			return nil
		}
		args = []any{version}
		for _, user := range users {
			args = append(args, user)
		}
		if err := s.updateIndexes(ctx, group, kindRemoved, atVersion(users, version), tell); err != nil {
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

// Members reads up to limit members after a user (empty: from the first). If
// seq is not 0, it leaves out those who joined after it.
func (s *Store) Members(ctx context.Context, group, after string, limit int, seq uint64) (Members, error) {
	r, err := refusal(s.run(ctx, s.scripts.membersList,
		s.slot(protocol.KindGroup.Stream(group)).stream(keyRanges, keyMembers), after, limit, seq))
	return Members{Total: int(r.int(1)), Next: r.str(2), Users: r.strings(3)}, err
}

func (s *Store) userSlot(user string) slot { return s.slot(protocol.KindUser.Stream(user)) }
