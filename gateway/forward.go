package gateway

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/command"
	"github.com/holdfast-im/holdfast/gateway/internal/session"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

// forward sends the queued commands to a StateServer, as one request.
func (c *conn) forward() {
	switch l := c.loop; {
	case c.commands.Empty(), c.commands.Waiting(), c.output.Backlogged(), l.holdRequests && c.canCross():
	case c.answerHeartbeat(), c.heartbeatWaits():
	case c.User() == "" && c.commands.HasLogin():
		l.logins.Add(&c.commands, l.clock.Now, c.sendRequest)
	default:
		c.sendRequest()
	}
}

// answerHeartbeat answers a quiet client's heartbeat in lease mode, and reports whether it did. A StateServer would do
// nothing with it, and has been heard from within seconds.
func (c *conn) answerHeartbeat() bool {
	l := c.loop
	if !l.renewer.LeaseMode || c.User() == "" || !c.commands.OnlyHeartbeat(l.clock.Now) || l.group.pool.WantsHeartbeats() {
		return false
	}
	reply := c.commands.AnswerHeartbeat()
	if reply != nil {
		c.Send(reply, nil)
	}
	return reply != nil
}

// heartbeatWaits reports whether a quiet client's heartbeat is left until the wheel's next step. The heartbeats of
// all clients then leave in one batch, and each costs a tenth of what a batch of its own would.
func (c *conn) heartbeatWaits() bool {
	return c.phase == open && c.User() != "" && !c.loop.stepped && c.commands.OnlyHeartbeat(c.loop.clock.Now)
}

func (c *conn) sendRequest() {
	l := c.loop
	request := &state.ReceiveMessageRequest{
		Uid:           c.User(),
		Payload:       c.commands.Send(l.clock.Now),
		GatewayId:     l.group.id,
		ConnectionId:  c.session.ID(),
		Session:       c.SessionData(),
		ClientAddress: c.client.Addr().String(),
		ReceivedAt:    time.Now().UnixMilli(),
	}
	if c.User() == "" {
		request.LeaseMode, request.MaxBytes = l.renewer.LeaseMode, l.streams.PageBytes()
	}
	sentAt := l.clock.Now
	c.call = l.submit(&state.Call{Request: &state.Call_Receive{Receive: request}}, func(answer *state.Answer) {
		c.answered(request, sentAt, answer)
	})
}

// abandonRequest drops the commands, and stops the request in flight from being repeated.
func (c *conn) abandonRequest() {
	if c.call != nil {
		c.call.Abandon()
	}
	c.commands.Clear()
}

// answered gives each part its share of the answer to a request.
func (c *conn) answered(request *state.ReceiveMessageRequest, sentAt time.Duration, answer *state.Answer) {
	l, now, response, sent := c.loop, c.loop.clock.Now, answer.GetReceive(), len(request.GetPayload())
	c.call = nil
	c.session.Update(now, response)
	if request.GetLeaseMode() && l.renewer.LeaseMode && c.User() != "" {
		c.session.EnterLeaseMode()
	}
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
		c.reply(reply, sentAt)
	}
	c.sendRefusal()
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

func (c *conn) reply(reply command.Reply, sentAt time.Duration) {
	if refusal := c.subscriptions.StreamLimitError(reply.Command, reply.Changes); refusal != nil {
		reply = command.Reply{Command: reply.Command, Head: refusal}
	}
	c.Send(reply.Head, reply.Tail)
	if c.phase == open {
		c.subscriptions.Apply(reply.Command, reply.Head, reply.Changes, sentAt)
	}
}
