package messaging

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

var errCannotConfirm = status.Error(codes.OutOfRange, "history no longer reaches back to the attempt, so the message may or may not have been stored")

// Confirm says whether a client's message was stored, as protocol.ConfirmCommand describes. It ignores the command's conversation.
func (s *Service) Confirm(ctx context.Context, from Client, ref conversation.Ref, c *protocol.ConfirmCommand) (*protocol.ConfirmReply, error) {
	if err := protocol.CheckID("uuid", c.GetUuid()); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	} else if ref.Name == protocol.SystemConversation {
		return nil, status.Error(codes.InvalidArgument, "nobody can send to the conversation system")
	}
	own, err := s.Conversations.FindSent(ctx, ref, from.User, c.GetUuid())
	if err != nil {
		return nil, err
	} else if own.Entry != nil {
		return &protocol.ConfirmReply{Stored: true, Cursor: own.Entry.Cursor}, s.repeatIfRecent(ctx, ref, own.Entry)
	}

	// A direct message is stored for its receiver first, so only that inbox can show that it never was.
	first := own
	if peer := ref.Peer(); peer != "" {
		if !from.MaySendTo(peer) {
			return nil, errNoRightToSend
		}
		if first, err = s.Conversations.FindSent(ctx, conversation.Direct(peer, from.User), from.User, c.GetUuid()); err != nil {
			return nil, err
		}
	}
	complete := s.Streams.Now().Sub(first.CompleteSince)
	switch {
	case first.Entry == nil && (complete < 0 || c.GetAgeMs() > uint64(complete.Milliseconds())):
		return nil, errCannotConfirm
	case first.Entry == nil:
		return &protocol.ConfirmReply{}, nil
	case !first.Entry.Time.After(own.CompleteSince): // The sender may have had a copy, which was trimmed.
		return &protocol.ConfirmReply{Stored: true}, nil
	}
	var second *protocol.Cursor
	err = s.Conversations.CompleteSend(ctx, first.Entry, func() (err error) {
		second, err = s.storeSendersCopy(ctx, from.User, stream.Message{
			Digest: stream.NewDigest(from.User, ref.Name, c.GetUuid()), Data: first.Entry.Data, Time: s.Streams.Now(),
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return &protocol.ConfirmReply{Stored: true, Cursor: second}, s.repeatIfRecent(ctx, ref, first.Entry)
}

// repeatIfRecent does for a message within the dedupe window what sending it again would. Above all that waits for Redis's
// replicas, without which the answer would be no acknowledgement.
func (s *Service) repeatIfRecent(ctx context.Context, ref conversation.Ref, e *stream.Entry) error {
	if s.Streams.Now().Sub(e.Time) > stream.DedupeWindow-time.Minute {
		return nil
	}
	_, _, err := s.store(ctx, outgoing{e.Message(), ref.Name, ""}, stream.OnlyRepeat)
	if errors.Is(err, stream.ErrNoRepeat) { // Only the sender's copy is recent.
		return nil
	}
	return err
}
