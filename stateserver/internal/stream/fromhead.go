package stream

import (
	"context"
	"slices"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// headPrefix starts the epoch of a cursor that [Store.Heads] has made for a client that had none. Gateways pass such a
// cursor back unread, so those of any version can open a stream at its head. No real epoch has the character.
const headPrefix = "@"

// Heads returns the heads of a user's inbox and groups, as cursors from which [Store.Open] begins with FRESH. It leaves out
// the streams for which has is true, and those that do not exist.
//
// The heads are read now, and not when each stream is opened, so that nothing stored after the login is passed over.
func (s *Store) Heads(ctx context.Context, user string, has func(stream string) bool) ([]*protocol.Cursor, error) {
	inbox := protocol.KindUser.Stream(user)
	r, err := s.head.Run(ctx, s.Keys(inbox, KeyGroups))
	if err != nil {
		return nil, err
	}
	var groups []string
	for _, id := range r.Strings(3) {
		if name := protocol.KindGroup.Stream(id); !has(name) {
			groups = append(groups, name)
		}
	}
	replies, err := redisx.RunEach(groups, func(_ int, name string) *redisx.Call { return s.head.Start(ctx, s.Keys(name)) })
	if err != nil {
		return nil, err
	}

	heads := []*protocol.Cursor{DecodeCursor(inbox, r, 0)}
	for i, name := range groups {
		heads = append(heads, DecodeCursor(name, replies[i], 0))
	}
	heads = slices.DeleteFunc(heads, func(head *protocol.Cursor) bool { return head.GetEpoch() == "" || has(head.GetStream()) })
	for _, head := range heads {
		head.Epoch = headPrefix + head.GetEpoch()
	}
	return heads, nil
}

// GroupsOf returns the IDs in a user's index of groups.
func (s *Store) GroupsOf(ctx context.Context, user string) ([]string, error) {
	r, err := s.head.Run(ctx, s.Keys(protocol.KindUser.Stream(user), KeyGroups))
	return r.Strings(3), err
}

// openFromHead opens a stream at a cursor from [Store.Heads], whose real epoch is given.
func (s *Store) openFromHead(ctx context.Context, user string, request Read, epoch string) (Opened, error) {
	head := request.Cursor
	request.Cursor = &protocol.Cursor{Stream: head.GetStream(), Epoch: epoch, Seq: head.GetSeq(), Tag: head.GetTag()}
	o, err := s.Open(ctx, user, request)
	if err != nil {
		return Opened{}, err
	}
	snapshot := o.Begin.GetSnapshot()
	o.Begin = &protocol.Begin{Reason: protocol.BeginReason_FRESH, Snapshot: snapshot, Truncated: o.Cursor.GetSeq() > 0 && snapshot == nil}
	o.BeginData, err = o.Begin.MarshalVT()
	return o, err
}
