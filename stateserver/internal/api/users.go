package api

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
)

// maxBan is the longest ban. It is as good as permanent, and keeps sums of times far from overflow.
const maxBan = 100 * 365 * 24 * time.Hour

func checkID(field, id string) error {
	if err := protocol.CheckID(field, id); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func checkUsers(users []string) error {
	if err := checkBatch("user_ids", len(users)); err != nil {
		return err
	}
	for i, user := range users {
		if err := checkID("user_ids["+strconv.Itoa(i)+"]", user); err != nil {
			return err
		}
	}
	return nil
}

// checkDevice checks a user and their optional device.
func checkDevice(user, device string) error {
	if err := checkID("user_id", user); err != nil || device == "" {
		return err
	}
	return checkID("device_id", device)
}

func (s backendServer) AddMembers(ctx context.Context, r *connect.Request[backend.AddMembersRequest]) (*connect.Response[backend.AddMembersResponse], error) {
	group, users := r.Msg.GetGroupId(), r.Msg.GetUserIds()
	if err := cmp.Or(checkID("group_id", group), checkUsers(users)); err != nil {
		return nil, err
	}
	return connect.NewResponse(&backend.AddMembersResponse{}), s.Groups.AddMembers(ctx, group, users, s.Messages.Publisher(ctx))
}

func (s backendServer) RemoveMembers(ctx context.Context, r *connect.Request[backend.RemoveMembersRequest]) (*connect.Response[backend.RemoveMembersResponse], error) {
	group, users := r.Msg.GetGroupId(), r.Msg.GetUserIds()
	if err := cmp.Or(checkID("group_id", group), checkUsers(users)); err != nil {
		return nil, err
	}
	return connect.NewResponse(&backend.RemoveMembersResponse{}), s.Messages.RemoveMembers(ctx, group, users)
}

func (s backendServer) ListMembers(ctx context.Context, r *connect.Request[backend.ListMembersRequest]) (*connect.Response[backend.ListMembersResponse], error) {
	if err := checkID("group_id", r.Msg.GetGroupId()); err != nil {
		return nil, err
	}
	page, err := s.Messages.Members(ctx, conversation.Group("", r.Msg.GetGroupId()), r.Msg.GetLimit(), r.Msg.GetPageToken())
	response := &backend.ListMembersResponse{Members: page.GetMembers(), NextPageToken: page.GetNextPageToken(), Total: page.GetTotal()}
	for _, member := range page.GetMembers() {
		response.UserIds = append(response.UserIds, member.GetUserId())
	}
	return connect.NewResponse(response), err
}

func (s backendServer) ShowHistory(ctx context.Context, r *connect.Request[backend.ShowHistoryRequest]) (*connect.Response[backend.ShowHistoryResponse], error) {
	group, users := r.Msg.GetGroupId(), r.Msg.GetUserIds()
	if err := cmp.Or(checkID("group_id", group), checkUsers(users)); err != nil {
		return nil, err
	}
	return connect.NewResponse(&backend.ShowHistoryResponse{}), s.Conversations.ShowHistory(ctx, group, users)
}

func (s backendServer) DeleteGroup(ctx context.Context, r *connect.Request[backend.DeleteGroupRequest]) (*connect.Response[backend.DeleteGroupResponse], error) {
	if err := checkID("group_id", r.Msg.GetGroupId()); err != nil {
		return nil, err
	}
	return connect.NewResponse(&backend.DeleteGroupResponse{}), s.Messages.DeleteGroup(ctx, r.Msg.GetGroupId())
}

func (s backendServer) GetPresence(ctx context.Context, r *connect.Request[backend.GetPresenceRequest]) (*connect.Response[backend.GetPresenceResponse], error) {
	users := r.Msg.GetUserIds()
	if err := checkUsers(users); err != nil {
		return nil, err
	}
	all, err := s.Sessions.Presence(ctx, users, "", "")
	response := &backend.GetPresenceResponse{}
	for i, p := range all {
		user := &backend.Presence{UserId: users[i], Online: len(p.Devices) > 0, Devices: p.Devices}
		if !user.GetOnline() {
			user.LastSeen = p.LastSeen
		}
		response.Users = append(response.Users, user)
	}
	return connect.NewResponse(response), err
}

func (s backendServer) Kick(ctx context.Context, r *connect.Request[backend.KickRequest]) (*connect.Response[backend.KickResponse], error) {
	user, device, ban := r.Msg.GetUserId(), r.Msg.GetDeviceId(), r.Msg.GetBan().AsDuration()
	if err := checkDevice(user, device); err != nil {
		return nil, err
	}
	if ban < 0 {
		return nil, invalid("ban is negative")
	}
	kick := func(ctx context.Context) error {
		evictions, err := s.Sessions.Kick(ctx, user, device, min(ban, maxBan))
		s.Hub.Evict(evictions)
		return err
	}
	return connect.NewResponse(&backend.KickResponse{}), s.Messages.ConfirmIf(ctx, ban > 0, kick)
}

func (s backendServer) Unban(ctx context.Context, r *connect.Request[backend.UnbanRequest]) (*connect.Response[backend.UnbanResponse], error) {
	user, device := r.Msg.GetUserId(), r.Msg.GetDeviceId()
	if err := checkDevice(user, device); err != nil {
		return nil, err
	}
	unban := func(ctx context.Context) error { return s.Sessions.Unban(ctx, user, device) }
	return connect.NewResponse(&backend.UnbanResponse{}), s.Messages.Archiver.Confirm(ctx, unban)
}
