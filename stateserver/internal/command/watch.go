package command

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/envelope"
	"github.com/holdfast-im/holdfast/stateserver/internal/presence"
)

// watch serves WATCH. A user who is both removed and added is watched.
func (r *Router) watch(ctx context.Context, c *Command, request *protocol.WatchCommand) (Reply, error) {
	remove, err := distinctUsers("remove", request.GetRemove())
	if err != nil {
		return Reply{}, err
	}
	add, err := distinctUsers("add", request.GetAdd())
	if err != nil {
		return Reply{}, err
	}
	if _, err := r.Presence.Read(ctx, presence.Watcher{User: c.user, Rights: c.session.Watch}, "", add); err != nil {
		return Reply{}, err
	}
	for i, user := range slices.Concat(remove, add) {
		cursor := &protocol.Cursor{Stream: protocol.KindPresence.Stream(user)}
		c.changes = append(c.changes, &state.SubscriptionChange{Cursor: cursor, Stop: i < len(remove)})
	}
	return Reply{}, nil
}

func distinctUsers(field string, users []string) (distinct []string, err error) {
	if len(users) > protocol.MaxWatchBatch {
		return nil, invalid(fmt.Errorf("%s has %d users, and the limit is %d", field, len(users), protocol.MaxWatchBatch))
	}
	for i, user := range users {
		if err := protocol.CheckID(fmt.Sprintf("%s[%d]", field, i), user); err != nil {
			return nil, invalid(err)
		} else if !slices.Contains(distinct, user) {
			distinct = append(distinct, user)
		}
	}
	return distinct, nil
}

// openWatch serves the OpenRequest for a watch, whose cursor is the presence that the client was last told of.
func (r *Router) openWatch(ctx context.Context, gateway, watched string, request *state.OpenRequest) (*state.OpenResponse, error) {
	watcher := presence.Watcher{User: request.GetUid(), Rights: decodeSession(request.GetSession()).Watch}
	all, err := r.Presence.Read(ctx, watcher, gateway, []string{watched})
	if err != nil {
		return refuseOpen(request.GetCursor().GetStream(), err)
	}
	now := &protocol.Presence{UserId: watched, Online: all[0].Online}
	if !now.GetOnline() {
		now.LastSeen = all[0].LastSeen
	}
	data, err := proto.Marshal(now)
	head := presence.Head(watched, all[0])
	return &state.OpenResponse{
		Begin:  envelope.Marshal(&protocol.Command{Type: protocol.CommandType_PRESENCE, Data: data}),
		Cursor: head, Resumed: head.GetEpoch() == request.GetCursor().GetEpoch(), Page: &state.Page{},
	}, err
}
