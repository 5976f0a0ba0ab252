package command

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
)

// inConversation makes a handler of a function that takes a command's data and the conversation that it names, and returns
// the reply's data or nil.
func inConversation[M any, P interface {
	*M
	proto.Message
	GetConversation() string
}](handle func(context.Context, *Command, conversation.Ref, P) (proto.Message, error)) Handler {
	return decoded(func(ctx context.Context, c *Command, request P) (Reply, error) {
		ref, err := conversation.NewRef(c.user, request.GetConversation())
		if err != nil {
			return Reply{}, err
		}
		return replyWith(handle(ctx, c, ref, request))
	})
}

func replyWith(data proto.Message, err error) (Reply, error) {
	if err != nil || data == nil {
		return Reply{}, err
	}
	encoded, err := proto.Marshal(data)
	return Reply{Data: encoded}, err
}

func (r *Router) conversations(ctx context.Context, c *Command, request *protocol.ConversationsCommand) (Reply, error) {
	return replyWith(r.Conversations.List(ctx, c.user, request))
}

func (r *Router) messages(ctx context.Context, _ *Command, ref conversation.Ref, request *protocol.MessagesCommand) (proto.Message, error) {
	page, err := r.Conversations.Messages(ctx, ref, request)
	reply := &protocol.HistoryReply{More: page.More, MoreNewer: page.MoreNewer}
	for _, e := range page.Entries {
		reply.Entries = append(reply.Entries, e.Delivery())
	}
	return reply, err
}

func (r *Router) mark(ctx context.Context, _ *Command, ref conversation.Ref, request *protocol.MarkCommand) (proto.Message, error) {
	return nil, r.Conversations.Mark(ctx, ref, request.GetReadSeq(), request.GetAt())
}

func (r *Router) amend(ctx context.Context, c *Command, ref conversation.Ref, request *protocol.AmendCommand) (proto.Message, error) {
	return nil, r.Messages.AmendFrom(ctx, c.client(), ref, request)
}

func (r *Router) confirm(ctx context.Context, c *Command, ref conversation.Ref, request *protocol.ConfirmCommand) (proto.Message, error) {
	return r.Messages.Confirm(ctx, c.client(), ref, request)
}

func (r *Router) configure(ctx context.Context, _ *Command, ref conversation.Ref, request *protocol.ConfigureCommand) (proto.Message, error) {
	return nil, r.Messages.Configure(ctx, ref, request)
}

func (r *Router) leave(ctx context.Context, _ *Command, ref conversation.Ref, _ *protocol.LeaveCommand) (proto.Message, error) {
	return nil, r.Messages.Leave(ctx, ref)
}

func (r *Router) members(ctx context.Context, _ *Command, ref conversation.Ref, request *protocol.MembersCommand) (proto.Message, error) {
	return r.Messages.Members(ctx, ref, request.GetLimit(), request.GetPageToken())
}
