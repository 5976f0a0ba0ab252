package gateway

import (
	"net/http"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/session"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

// tick acts on whatever has come due when the connection's timer fires.
func (c *conn) tick() {
	l, now := c.loop, c.loop.clock.Now
	c.MarkDirty()
	if c.cause != nil {
		c.tickClose()
		return
	}
	if c.session.RenewalDue(now) {
		c.subscriptions.ReopenFailed()
		// Routes renewed within RetryAfter are skipped. With a longer time, a retry would skip those that failed,
		// except in lease mode, which a failure ends.
		maxAge := session.RetryAfter
		if l.renewer.LeaseMode {
			maxAge = state.LongRenewInterval
		}
		l.renewer.Renew(&c.session, c, c.subscriptions.ClaimRoutes(maxAge, session.RetryAfter))
	}
	c.handle(c.session.Tick(now, &l.timeouts, c.activity()))
}

func (c *conn) activity() session.Activity {
	return session.Activity{Waiting: c.commands.Waiting(), WaitingSince: c.commands.WaitingSince(), Blocked: c.output.Blocked()}
}

func (c *conn) handle(event session.Event) {
	switch event {
	case session.None:
	case session.Ping:
		c.queue(wire.PingFrame)
	case session.HandshakeTimeout:
		c.abort(httpRefusal(reasonTimeout, http.StatusRequestTimeout, "The handshake was not completed in time."))
	case session.LoginTimeout:
		c.abort(closeFrame(protocol.CloseTimeout, "login timeout"+c.input.StallDetail()))
	case session.IdleTimeout:
		c.abort(closeFrame(protocol.CloseTimeout, "idle timeout"+c.input.StallDetail()))
	case session.TokenExpired:
		c.abort(closeFrame(protocol.CloseTokenExpired, "token expired"))
	}
}

// renewAll has every session and route renewed soon, because pushes or the store's records may have been lost.
func (l *loop) renewAll() {
	l.streams.ExpireRoutes()
	n := l.group.Count()
	for _, c := range l.conns {
		c.session.RenewSpreadOut(l.clock.Now, n)
		c.MarkDirty()
	}
}

// setLeaseMode tells the loops that lease mode has begun or ended.
func (g *loopGroup) setLeaseMode(on bool) {
	g.interest.SetLeaseMode(on)
	g.broadcast(func(l *loop) {
		if l.renewer.LeaseMode = on; on {
			return
		}
		l.streams.ExpireRoutes()
		for _, c := range l.conns {
			c.session.LeaveLeaseMode(l.clock.Now)
			c.MarkDirty()
		}
	})
}
