package gateway

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/command"
	"github.com/holdfast-im/holdfast/gateway/internal/envelope"
	"github.com/holdfast-im/holdfast/gateway/internal/session"
)

// forward sends the queued commands to a StateServer, as one request.
func (c *conn) forward() {
	switch l := c.loop; {
	case c.commands.Empty(), c.commands.Waiting(), c.output.Backlogged(), l.holdRequests, c.heartbeatWaits():
	case c.User() == "" && c.commands.HasLogin():
		l.logins.Add(&c.commands, l.clock.Now, c.sendRequest)
	default:
		c.sendRequest()
	}
}

// heartbeatWaits reports whether a quiet client's heartbeat is left until the wheel's next step. The heartbeats of
// all clients then leave in one batch, and each costs a tenth of what a batch of its own would.
func (c *conn) heartbeatWaits() bool {
	return c.phase == open && c.User() != "" && !c.loop.stepped && c.commands.OnlyHeartbeat(c.loop.clock.Now)
}

func (c *conn) sendRequest() {
	request := &state.ReceiveMessageRequest{
		Uid:           c.User(),
		Payload:       c.commands.Send(c.loop.clock.Now),
		GatewayId:     c.loop.group.id,
		ConnectionId:  c.session.ID(),
		Session:       c.SessionData(),
		ClientAddress: c.client.Addr().String(),
		ReceivedAt:    time.Now().UnixMilli(),
	}
	c.call = c.loop.submit(&state.Call{Request: &state.Call_Receive{Receive: request}}, func(answer *state.Answer) {
		c.answered(len(request.GetPayload()), answer)
	})
}

// abandonRequest drops the commands, and stops the request in flight from being repeated.
func (c *conn) abandonRequest() {
	if c.call != nil {
		c.call.Abandon()
	}
	c.commands.Clear()
}

// answered gives each part its share of the answer to a request for the first sent commands.
func (c *conn) answered(sent int, answer *state.Answer) {
	l, now, response := c.loop, c.loop.clock.Now, answer.GetReceive()
	c.call = nil
	c.session.Update(now, response)
	anonymous := c.User() == "" && c.phase == open
	heldLogin := anonymous && c.commands.HasLogin()
	replies := c.commands.Answered(make([]command.Reply, 0, 2), sent, answer)
	if len(replies) == 0 { // The request was abandoned.
		l.renewer.ReleaseAgain(&c.session)
		return
	}

	waited := now - c.commands.WaitingSince()
	l.group.metrics.commandSeconds.Observe(waited.Seconds())
	if len(response.GetResponsePayload()) == 0 {
		l.group.metrics.unavailable.Add(float64(sent))
	}
	c.session.MarkAlive(now)
	for _, reply := range replies {
		c.reply(reply)
	}
	if response.GetRecheck() {
		c.subscriptions.ReopenAll()
	}
	if d := response.GetDisconnect(); d != nil {
		c.disconnect(d)
	} else if anonymous && !c.session.ResumeLogin(now, &l.timeouts, waited, heldLogin, slices.ContainsFunc(replies, isUnavailable)) {
		c.handle(session.LoginTimeout)
	}
}

func isUnavailable(reply command.Reply) bool { return envelope.Code(reply.Head) == codes.Unavailable }

func (c *conn) reply(reply command.Reply) {
	if refusal := c.subscriptions.StreamLimitError(reply.Command, reply.Changes); refusal != nil {
		reply = command.Reply{Command: reply.Command, Head: refusal}
	}
	c.Send(reply.Head, reply.Tail)
	if c.phase == open {
		c.subscriptions.Apply(reply.Command, reply.Head, reply.Changes)
	}
}
