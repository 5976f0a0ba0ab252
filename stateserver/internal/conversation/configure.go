package conversation

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// The most conversations of a user that have any setting, and that are pinned.
const (
	maxConfigured = 5000
	maxPinned     = 100
)

// Configure changes a user's settings of a conversation, as protocol.ConfigureCommand describes, and tells their devices. It
// ignores the command's conversation.
func (s *Store) Configure(ctx context.Context, ref Ref, c *protocol.ConfigureCommand) error {
	if c.GetBlocked() && ref.Peer() == "" {
		return status.Error(codes.InvalidArgument, "only another user can be blocked")
	}
	var group *view
	if ref.isGroup() {
		var err error
		if group, err = s.memberView(ctx, ref); err != nil {
			return err
		}
	}
	err := s.update(ctx, ref.inboxQuery(), func(v *view) (*protocol.Event, error) { return configure(ref, v, group, c) })
	if err != nil || group == nil || c.Muted == nil {
		return err
	}
	// The group has a copy of this setting, so that the offline hook need not look into each member's inbox.
	return s.raiseMember(ctx, group, ref.User, mark{}, c.Muted)
}

// configure applies a command to the view of an inbox. group is nil for a direct conversation.
func configure(ref Ref, inbox, group *view, c *protocol.ConfigureCommand) (*protocol.Event, error) {
	r, asOf := inbox.rows[ref.inboxField()], inbox.asOf
	before := r.flags
	if group != nil {
		before, asOf = r.groupFlags(group), group.asOf
	}
	after := before
	after.set(muted, c.Muted)
	after.set(pinned, c.Pinned)
	after.set(hidden, c.Hidden)
	after.set(blocked, c.Blocked)
	if after == before {
		return nil, nil
	}

	if group != nil {
		r.enterEpoch(asOf.GetEpoch())
		r.hiddenAt, r.activeAt = asOf.GetSeq(), group.rows[groupField].activeAt
	}
	r.flags = after
	switch totals := inbox.newTotals(); {
	case totals.pinned > maxPinned:
		return nil, status.Errorf(codes.FailedPrecondition, "%d conversations are pinned, which is the limit", maxPinned)
	case totals.configured > maxConfigured:
		return nil, status.Errorf(codes.FailedPrecondition,
			"%d conversations are muted, pinned, hidden or blocked, which is the limit", maxConfigured)
	}
	changed := &protocol.Settings{Muted: r.has(muted), Pinned: r.has(pinned), Blocked: r.has(blocked)}
	if r.has(hidden) {
		changed.HiddenAt = asOf
	}
	return &protocol.Event{Conversation: ref.Name, Change: &protocol.Event_Settings{Settings: changed}}, nil
}

// groupFlags returns the settings in an inbox's row for a group, which is no longer hidden if it has had a message since.
func (r *row) groupFlags(group *view) flags {
	// The time shows a message that has a seq again after the group has gone back in time.
	if g := group.rows[groupField]; r.groupEpoch != group.asOf.GetEpoch() || g.lastSeq() > r.hiddenAt || g.activeAt > r.activeAt {
		return r.flags &^ hidden
	}
	return r.flags
}
