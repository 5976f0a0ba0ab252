package conversation

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// concurrency is how many groups or members one call works on at once.
const concurrency = 16

// memberView returns the current view of a group for one of its members, with their record.
func (s *Store) memberView(ctx context.Context, ref Ref) (*view, error) {
	v, err := s.current(ctx, ref.query())
	switch {
	case err != nil:
		return nil, err
	case v.removed > 0:
		return nil, stream.ErrNoMember
	case v.record.start >= v.joined:
		return v, nil
	}
	// The joining left the log before it was folded.
	x, err := s.indexOf(ctx, v, groupField, func(x index) bool { return x.reaches(v.joined) })
	if err != nil {
		return nil, err
	}
	joining := x.markAt(v.joined)
	joining.read, v.record = 0, mark{}
	return v, s.raiseMember(ctx, v, ref.User, joining, nil)
}

// raiseMember raises a member's record, in the store and in the view, and changes whether they mute the group unless mute
// is nil.
func (s *Store) raiseMember(ctx context.Context, v *view, user string, to mark, mute *bool) error {
	var muteArg any = ""
	if mute != nil {
		muteArg = *mute
	}
	r, err := stream.Refusal(s.member.Run(ctx, s.keys(v.name), append(stream.Position(v.asOf), user, v.joined, to.encode(), muteArg)...))
	if r.Str(0) != "ok" {
		return cmp.Or[error](err, stream.ErrReplaced)
	}
	v.record = v.record.raise(to)
	return nil
}

// Reader is how a user stands in a conversation.
type Reader struct {
	ReadSeq     uint64
	UnreadAfter uint64
	Muted       bool
	Left        bool // they are not in the group
}

// Readers returns how each of some members stands in a group. If asker is not empty, they must be a member.
func (s *Store) Readers(ctx context.Context, asker, group string, users []string) ([]Reader, error) {
	v, err := s.current(ctx, Group(asker, group).query())
	if err != nil {
		return nil, err
	} else if v.removed > 0 {
		return nil, stream.ErrNoMember
	}
	r, err := s.marks.Run(ctx, s.keys(v.name), arguments(users)...)
	readers := make([]Reader, len(users))
	for i := range readers {
		m := decodeMark(r.List(0).Str(i))
		readers[i] = Reader{ReadSeq: m.read, UnreadAfter: m.start, Muted: r.List(1).Str(i) != "", Left: r.List(2).Int(i) == 0}
	}
	return readers, err
}

// DirectReader returns how a user stands in a direct conversation. Only Muted is exact unless fold is true.
func (s *Store) DirectReader(ctx context.Context, ref Ref, fold bool) (Reader, error) {
	load := s.peek
	if fold {
		load = s.current
	}
	v, err := load(ctx, ref.query())
	if err != nil {
		return Reader{}, err
	}
	r := v.rows[ref.field()]
	return Reader{ReadSeq: r.mark.read, UnreadAfter: r.mark.start, Muted: r.has(muted)}, nil
}

// FirstStranger returns the index of the first of some peers who has never written to a user, or -1.
func (s *Store) FirstStranger(ctx context.Context, user string, peers []string) (int, error) {
	if len(peers) == 0 {
		return -1, nil
	}
	v, err := s.current(ctx, query{stream: protocol.KindUser.Stream(user), fields: peers})
	if err != nil {
		return -1, err
	}
	for i, peer := range peers {
		if !v.rows[peer].has(peerWrote) {
			return i, nil
		}
	}
	return -1, nil
}

// ShowHistory lets members of a group read from before they joined, and tells their devices.
func (s *Store) ShowHistory(ctx context.Context, group string, users []string) error {
	// Each member's record must have their joining before the group forgets it, or all that is shown would count as unread.
	err := each(users, func(i int) error {
		_, err := s.memberView(ctx, Group(users[i], group))
		if errors.Is(err, stream.ErrNoMember) {
			return status.Errorf(codes.FailedPrecondition, "user %q is not a member of the group", users[i])
		}
		return err
	})
	if err != nil {
		return err
	}
	name := protocol.KindGroup.Stream(group)
	if _, err := stream.Refusal(s.showHistory.Run(ctx, s.keys(name), arguments(users)...)); errors.Is(err, stream.ErrNoMember) {
		return status.Error(codes.FailedPrecondition, "one of the users has just left the group")
	} else if err != nil {
		return err
	}
	return each(users, func(i int) error {
		return s.update(ctx, query{stream: protocol.KindUser.Stream(users[i]), create: true}, func(*view) (*protocol.Event, error) {
			return &protocol.Event{Conversation: name, Change: &protocol.Event_HistoryShown{HistoryShown: &protocol.HistoryShown{}}}, nil
		})
	})
}

// each calls do with each index of items, several at a time, and returns the first error.
func each[T any](items []T, do func(i int) error) error {
	var calls errgroup.Group
	calls.SetLimit(concurrency)
	for i := range items {
		calls.Go(func() error { return do(i) })
	}
	return calls.Wait()
}

// arguments returns values as arguments of a script.
func arguments[T any](values []T) []any {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = value
	}
	return args
}
