package messaging

import (
	"cmp"
	"context"
	"encoding/base64"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// maxMembersPage is the most members in a page.
const maxMembersPage = 1000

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
	return s.Groups.RemoveMembers(ctx, ref.GroupID(), []string{ref.User}, s.Publisher(ctx))
}

// Members reads a page of a group's members, with how far each has read. The conversation's user, unless empty, must be one.
func (s *Service) Members(ctx context.Context, ref conversation.Ref, limit uint32, pageToken string) (*protocol.MembersReply, error) {
	after, err := base64.RawURLEncoding.DecodeString(pageToken)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, "page_token is not one that a page of members gave")
	} else if ref.GroupID() == "" {
		return nil, errNotGroup
	}
	page, err := s.Groups.Members(ctx, ref.GroupID(), string(after), int(min(cmp.Or(limit, maxMembersPage), maxMembersPage)), 0)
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
	if err := s.Conversations.Configure(ctx, ref, c); err != nil || !c.GetBlocked() {
		return err
	}
	return s.Presence.Recheck(ctx, ref.User)
}
