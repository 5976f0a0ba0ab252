package messaging

import (
	"cmp"
	"context"
	"encoding/base64"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

var errNotGroup = status.Error(codes.InvalidArgument, `conversation must be a group: "group:ID"`)

// Publisher returns the function that is to be given each change to a stream.
func (s *Service) Publisher(ctx context.Context) func(stream.Update) {
	return func(u stream.Update) { s.Conversations.Publish(ctx, u) }
}

// Leave removes a user from a group. One who has left already gets no error, for as long as the group remembers them.
func (s *Service) Leave(ctx context.Context, ref conversation.Ref) error {
	if ref.GroupID() == "" {
		return errNotGroup
	}
	if _, err := s.Streams.Peek(ctx, ref.User, ref.Name); err != nil {
		return err
	}
	return s.RemoveMembers(ctx, ref.GroupID(), []string{ref.User})
}

// ConfirmIf makes a change. If that changes a right, it succeeds only once it is archived.
func (s *Service) ConfirmIf(ctx context.Context, changesRight bool, change func(context.Context) error) error {
	if changesRight {
		return s.Archiver.Confirm(ctx, change)
	}
	return change(ctx)
}

// RemoveMembers removes users from a group.
func (s *Service) RemoveMembers(ctx context.Context, group string, users []string) error {
	return s.Archiver.Confirm(ctx, func(ctx context.Context) error { return s.Groups.RemoveMembers(ctx, group, users, s.Publisher(ctx)) })
}

// DeleteGroup deletes a group.
func (s *Service) DeleteGroup(ctx context.Context, group string) error {
	_ = s.Archiver.Flush(ctx, protocol.KindGroup.Stream(group)) // The feed should have its last entries, but that must not hold up the deletion.
	return s.Archiver.Confirm(ctx, func(ctx context.Context) error { return s.Groups.Delete(ctx, group, s.Publisher(ctx)) })
}

// Members reads a page of a group's members, with how far each has read. The conversation's user, unless empty, must be one.
func (s *Service) Members(ctx context.Context, ref conversation.Ref, limit uint32, pageToken string) (*protocol.MembersReply, error) {
	after, err := base64.RawURLEncoding.DecodeString(pageToken)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, "page_token is not one that a page of members gave")
	} else if ref.GroupID() == "" {
		return nil, errNotGroup
	}
	page, err := s.Groups.Members(ctx, ref.GroupID(), string(after), int(min(cmp.Or(limit, backend.MaxBatch), backend.MaxBatch)), 0)
	if err != nil {
		return nil, err
	}
	readers, err := s.Conversations.Readers(ctx, ref.User, ref.GroupID(), page.Users)
	if err != nil {
		return nil, err
	}
	reply := &protocol.MembersReply{NextPageToken: base64.RawURLEncoding.EncodeToString([]byte(page.Next)), Total: uint32(page.Total)}
	for i, user := range page.Users {
		reply.Members = append(reply.Members, &protocol.Member{UserId: user, ReadSeq: readers[i].ReadSeq})
	}
	return reply, nil
}

// Configure changes a user's settings of a conversation. A block also ends the peer's watching of the user.
func (s *Service) Configure(ctx context.Context, ref conversation.Ref, c *protocol.ConfigureCommand) error {
	return s.ConfirmIf(ctx, c.Blocked != nil, func(ctx context.Context) error {
		if err := s.Conversations.Configure(ctx, ref, c); err != nil || !c.GetBlocked() {
			return err
		}
		return s.Presence.Recheck(ctx, ref.User)
	})
}
