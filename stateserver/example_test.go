package stateserver_test

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver"
)

// Each vote is published to a topic that clients have no right to publish to.
func ExampleHandle() {
	vote := func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
		cursor, err := r.Send(ctx, &protocol.MessageCommand{
			Uuid:             "vote",
			SenderId:         r.UserID(),
			ConversationType: protocol.ConversationTopic,
			ReceiverId:       "votes",
			Extra:            r.Data,
		})
		return stateserver.Reply{Cursor: cursor}, err
	}
	stateserver.Main(stateserver.Handle(1000, vote))
}

// Guests may read but not send.
func ExampleWrap() {
	noGuests := func(next stateserver.Handler) stateserver.Handler {
		return func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
			if strings.HasPrefix(r.UserID(), "guest-") {
				return stateserver.Reply{}, status.Error(codes.PermissionDenied, "guests cannot send")
			}
			return next(ctx, r)
		}
	}
	stateserver.Main(stateserver.Wrap(protocol.CommandType_MESSAGE, noGuests))
}
