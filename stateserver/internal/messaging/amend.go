package messaging

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
)

// A message's reactions are limited, since each amendment delivers all of them.
const (
	maxReactionKeys   = 32
	maxReactionsBytes = 16 << 10
)

// Amend makes an amendment of the application's, which needs no rights. The conversation's user is who reacts.
func (s *Service) Amend(ctx context.Context, ref conversation.Ref, c *protocol.AmendCommand) error {
	target, err := s.findTarget(ctx, ref, c)
	if err != nil {
		return err
	}
	_, err = s.amend(ctx, target, s.amendment("", ref.User, c, nil), c.GetRecall())
	return err
}

func (s *Service) amend(ctx context.Context, target conversation.Target, a conversation.Amendment, recall bool) (made bool, err error) {
	err = s.ConfirmIf(ctx, recall, func(ctx context.Context) (err error) {
		made, err = s.Conversations.Amend(ctx, target, a)
		return err
	})
	return made, err
}

// AmendFrom makes a client's amendment.
func (s *Service) AmendFrom(ctx context.Context, from Client, ref conversation.Ref, c *protocol.AmendCommand) error {
	target, err := s.findTarget(ctx, ref, c)
	if err != nil {
		return err
	}
	messageType, refusal := s.admitAmendment(ctx, from, ref, target.Message(), c)
	if status.Code(refusal) == codes.Unavailable {
		return refusal
	}

	a := s.amendment(from.User, from.User, c, messageType)
	if !c.GetRecall() || ref.GroupID() != "" { // A block does not stop anyone from taking back what they wrote.
		a.Sender = from.User
	}
	if refusal != nil {
		// The amendment is refused only if it is new. If an earlier attempt made it, the sender must be told so.
		a.Change = func(m *protocol.MessageCommand) error {
			if c.GetRecall() && m.GetRecalled() && m.GetSenderId() == from.User {
				return nil
			}
			return refusal
		}
	}
	made, err := s.amend(ctx, target, a, c.GetRecall())
	if made && s.Quota != nil && !c.GetRecall() {
		s.Quota.Add(ctx, from.User, amendmentCost(target.Message(), c))
	}
	return err
}

// amendmentCost is what the quota charges. A reaction delivers the whole message again, so it costs as much.
func amendmentCost(m *protocol.MessageCommand, c *protocol.AmendCommand) int64 {
	if c.GetReact() != nil {
		return int64(m.SizeVT()) + messageOverhead
	}
	return int64(proto.Size(c)) + messageOverhead
}

func (s *Service) findTarget(ctx context.Context, ref conversation.Ref, c *protocol.AmendCommand) (conversation.Target, error) {
	var err error
	switch {
	case c.GetReact() != nil:
		err = protocol.CheckReactionKey(c.GetReact().GetKey())
	case c.GetEdit() == nil && !c.GetRecall():
		return conversation.Target{}, status.Error(codes.InvalidArgument, "give one of edit, recall and react")
	}
	if err == nil && c.GetUuid() != "" {
		err = protocol.CheckID("uuid", c.GetUuid())
	}
	if err != nil {
		return conversation.Target{}, status.Error(codes.InvalidArgument, err.Error())
	}
	return s.Conversations.Find(ctx, ref, c.GetSeq(), c.GetAt())
}

// admitAmendment applies the checks that come before the store. The before-send hook may rewrite an edit, in place, and may
// change the message's type, which this then returns.
func (s *Service) admitAmendment(ctx context.Context, from Client, ref conversation.Ref, m *protocol.MessageCommand,
	c *protocol.AmendCommand) (messageType *int32, refusal error) {
	if c.GetReact() == nil {
		if m.GetSenderId() != from.User {
			return nil, status.Error(codes.PermissionDenied, "only its author may edit or recall a message")
		} else if s.AmendWindow > 0 && s.Streams.Now().Sub(time.UnixMilli(m.GetSentAt())) > s.AmendWindow {
			return nil, status.Errorf(codes.FailedPrecondition, "a message can be edited or recalled only for %v after it is sent", s.AmendWindow)
		} else if c.GetRecall() {
			return nil, nil
		}
	}
	if peer := ref.Peer(); peer != "" {
		if !from.MaySendTo(peer) {
			return nil, errNoRightToSend
		}
		// The store checks for a block too, but only in the inbox that has the receiver's copy.
		if _, err := s.Streams.Audience(ctx, protocol.KindUser.Stream(peer), from.User); err != nil {
			return nil, err
		}
	}
	if s.Quota != nil {
		if err := s.Quota.Check(ctx, from.User, amendmentCost(m, c)); err != nil {
			return nil, err
		}
	}
	if c.GetEdit() == nil || s.BeforeSend == nil {
		return nil, nil
	}

	edited := proto.CloneOf(m)
	if err := edit(edited, c.GetEdit(), s.Streams.Now()); err != nil {
		return nil, err
	}
	edited.Revision, edited.EditedAt = m.GetRevision()+1, s.Streams.Now().UnixMilli()
	refusal = s.BeforeSend.Review(ctx, edited, from.Device, from.Address)
	c.GetEdit().Content, c.GetEdit().Extra = edited.GetContent(), edited.GetExtra()
	return &edited.Type, refusal
}

// amendment returns the change that a command asks for. by is the client, or empty for the application.
func (s *Service) amendment(by, reactor string, c *protocol.AmendCommand, messageType *int32) conversation.Amendment {
	var a conversation.Amendment
	if c.GetUuid() != "" {
		// What kind of change it is goes into the ID, so that a client that uses one uuid for several loses none silently.
		a.ID = fmt.Sprintf("%q %q %q %t %q %t", by, reactor, c.GetUuid(), c.GetRecall(), c.GetReact().GetKey(), c.GetReact().GetRemove())
	}
	a.Change = func(m *protocol.MessageCommand) error {
		switch {
		case c.GetRecall():
			conversation.Recall(m)
			return nil
		case c.GetReact() != nil:
			return react(m, reactor, c.GetReact())
		case messageType != nil:
			m.Type = *messageType
		}
		return edit(m, c.GetEdit(), s.Streams.Now())
	}
	return a
}

var errRecalled = status.Error(codes.FailedPrecondition, "the message has been recalled")

// Erase takes out of a message whatever a user has written of it.
func Erase(m *protocol.MessageCommand, user string) {
	if m.GetSenderId() == user {
		conversation.Recall(m)
	}
	for _, reaction := range slices.Clone(m.GetReactions()) {
		_ = react(m, user, &protocol.React{Key: reaction.GetKey(), Remove: true}) // A removal passes no limit.
	}
}

func edit(m *protocol.MessageCommand, e *protocol.Edit, now time.Time) error {
	if m.GetRecalled() {
		return errRecalled
	} else if m.GetContent() == e.GetContent() && slices.Equal(m.GetExtra(), e.GetExtra()) {
		return nil
	}
	m.Content, m.Extra, m.EditedAt = e.GetContent(), e.GetExtra(), now.UnixMilli()
	// The limit is that for a new message, as its sender would write it.
	written := protocol.MessageCommand{
		Uuid: m.GetUuid(), Type: m.GetType(), Content: m.GetContent(), ReceiverId: m.GetReceiverId(),
		ConversationType: m.GetConversationType(), Extra: m.GetExtra(), ReplyTo: m.GetReplyTo(),
	}
	return checkSize(&written)
}

func react(m *protocol.MessageCommand, user string, r *protocol.React) error {
	if m.GetRecalled() && !r.GetRemove() {
		return errRecalled
	}
	i := slices.IndexFunc(m.GetReactions(), func(other *protocol.Reaction) bool { return other.GetKey() == r.GetKey() })
	if i < 0 {
		i, m.Reactions = len(m.GetReactions()), append(m.Reactions, &protocol.Reaction{Key: r.GetKey()})
	}
	reaction := m.GetReactions()[i]
	if r.GetRemove() {
		reaction.UserIds = slices.DeleteFunc(reaction.UserIds, func(other string) bool { return other == user })
	} else if !slices.Contains(reaction.GetUserIds(), user) {
		reaction.UserIds = append(reaction.UserIds, user)
	}
	if reaction.Count = uint32(len(reaction.GetUserIds())); reaction.GetCount() == 0 {
		m.Reactions = slices.Delete(m.Reactions, i, i+1)
	}

	switch {
	case len(m.GetReactions()) > maxReactionKeys:
		return status.Errorf(codes.FailedPrecondition, "the message has reactions with %d keys, which is the limit", maxReactionKeys)
	case (&protocol.MessageCommand{Reactions: m.GetReactions()}).SizeVT() > maxReactionsBytes:
		return status.Errorf(codes.FailedPrecondition, "the message's reactions would pass the limit of %d bytes", maxReactionsBytes)
	}
	return nil
}
