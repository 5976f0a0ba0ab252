package command

import (
	"context"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
)

func (c *Command) client() messaging.Client {
	return messaging.Client{User: c.user, Device: c.session.device, Address: c.ClientAddress(), Rights: c.session.Rights}
}

// message serves MESSAGE. Its reply has the cursor of the sender's own copy.
func (r *Router) message(ctx context.Context, c *Command, m *protocol.MessageCommand) (Reply, error) {
	sent, err := r.Messages.SendFrom(ctx, c.client(), m)
	return Reply{Cursor: sent.Sender}, err
}

// history serves HISTORY.
func (r *Router) history(ctx context.Context, c *Command, request *protocol.HistoryCommand) (Reply, error) {
	if _, err := mayRead(c.user, c.session, request.GetStream()); err != nil {
		return Reply{}, err
	}
	h, err := r.Streams.History(ctx, c.user, request.GetStream(), request.GetBeforeSeq(), request.GetLimit())
	if err != nil {
		return Reply{}, err
	}
	data, err := h.Reply()
	return Reply{Data: data}, err
}
