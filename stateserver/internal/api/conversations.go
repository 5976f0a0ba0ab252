package api

import (
	"cmp"
	"context"

	"connectrpc.com/connect"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
)

// conversationRequest is a request about one user's conversation.
type conversationRequest interface {
	GetUserId() string
	GetConversation() string
}

// refOf returns the conversation that a request names. If groupAlone is true, a group needs no user.
func refOf(r conversationRequest, groupAlone bool) (conversation.Ref, error) {
	ref, err := conversation.NewRef(r.GetUserId(), r.GetConversation())
	if err != nil || groupAlone && ref.GroupID() != "" && ref.User == "" {
		return ref, err
	}
	return ref, checkID("user_id", ref.User)
}

func (s backendServer) ListConversations(ctx context.Context, r *connect.Request[backend.ListConversationsRequest]) (*connect.Response[backend.ListConversationsResponse], error) {
	if err := checkID("user_id", r.Msg.GetUserId()); err != nil {
		return nil, err
	}
	list, err := s.Conversations.List(ctx, r.Msg.GetUserId(), &protocol.ConversationsCommand{
		Limit: r.Msg.GetLimit(), PageToken: r.Msg.GetPageToken(), Only: r.Msg.GetOnly(), Hidden: r.Msg.GetHidden(),
	})
	if err = cmp.Or(err, addLastMessages(list.GetConversations())); err != nil {
		return nil, err
	}
	return connect.NewResponse(&backend.ListConversationsResponse{
		Conversations: list.GetConversations(), NextPageToken: list.GetNextPageToken(), TotalUnread: list.GetTotalUnread(),
	}), nil
}

// addLastMessages gives rows their last messages in decoded form.
func addLastMessages(rows []*protocol.Conversation) error {
	for _, c := range rows {
		if c.GetLast() != nil {
			last, err := historyEntry(c.GetLast())
			if err != nil {
				return err
			}
			c.LastMessage = last.GetMessage()
		}
	}
	return nil
}

func (s backendServer) GetMessages(ctx context.Context, r *connect.Request[backend.GetMessagesRequest]) (*connect.Response[backend.GetMessagesResponse], error) {
	ref, err := refOf(r.Msg, true)
	if err != nil {
		return nil, err
	}
	page, err := s.Conversations.Messages(ctx, ref, &protocol.MessagesCommand{
		BeforeSeq: r.Msg.GetBeforeSeq(), Limit: r.Msg.GetLimit(), AfterSeq: r.Msg.AfterSeq, Around: r.Msg.GetAround(),
	})
	if err != nil {
		return nil, err
	}
	entries, err := historyEntries(page.Entries)
	return connect.NewResponse(&backend.GetMessagesResponse{Entries: entries, More: page.More, MoreNewer: page.MoreNewer}), err
}

func (s backendServer) Amend(ctx context.Context, r *connect.Request[backend.AmendRequest]) (*connect.Response[backend.AmendResponse], error) {
	ref, err := refOf(r.Msg, r.Msg.GetReact() == nil)
	if err != nil {
		return nil, err
	}
	c := &protocol.AmendCommand{Uuid: r.Msg.GetUuid(), Seq: r.Msg.GetSeq(), At: r.Msg.GetAt()}
	switch change := r.Msg.GetChange().(type) {
	case *backend.AmendRequest_Edit:
		c.Change = &protocol.AmendCommand_Edit{Edit: change.Edit}
	case *backend.AmendRequest_Recall:
		c.Change = &protocol.AmendCommand_Recall{Recall: change.Recall}
	case *backend.AmendRequest_React:
		c.Change = &protocol.AmendCommand_React{React: change.React}
	}
	if ref.GroupID() != "" && c.GetReact() == nil { // Moderation must not depend on who is still a member.
		ref = conversation.Group("", ref.GroupID())
	}
	return connect.NewResponse(&backend.AmendResponse{}), s.Messages.Amend(ctx, ref, c)
}

func (s backendServer) MarkRead(ctx context.Context, r *connect.Request[backend.MarkReadRequest]) (*connect.Response[backend.MarkReadResponse], error) {
	ref, err := refOf(r.Msg, false)
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(&backend.MarkReadResponse{}), s.Conversations.Mark(ctx, ref, r.Msg.GetReadSeq(), r.Msg.GetAt())
}

func (s backendServer) Configure(ctx context.Context, r *connect.Request[backend.ConfigureRequest]) (*connect.Response[backend.ConfigureResponse], error) {
	ref, err := refOf(r.Msg, false)
	if err != nil {
		return nil, err
	}
	c := &protocol.ConfigureCommand{Muted: r.Msg.Muted, Pinned: r.Msg.Pinned, Hidden: r.Msg.Hidden, Blocked: r.Msg.Blocked}
	return connect.NewResponse(&backend.ConfigureResponse{}), s.Messages.Configure(ctx, ref, c)
}
