package gateway

import (
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/handover"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
)

// Save takes connections out for a handover. Those that are closing finish here, and so do those that the other
// gateway would misread.
func (g *loopGroup) Save(batch *handover.Batch, all bool) (remain bool) {
	g.each(func(l *loop) { remain = l.save(batch, all) || remain })
	return remain
}

func (l *loop) save(batch *handover.Batch, all bool) (remain bool) {
	l.toVersion1 = batch.Version1
	for _, c := range l.conns {
		switch {
		case c.phase > open, !c.canCross():
		case batch.Full():
			return true
		case !all && (c.commands.InFlight() || l.handshakes[c] != nil):
			remain = true
		case l.handshakes[c] != nil: // Its state is inside crypto/tls.
			c.close(&closeCause{reason: reasonDraining})
		default:
			saved := c.save()
			batch.Add(c.detach(), saved)
		}
	}
	return remain
}

// canCross reports whether the version of the handover can describe the connection.
func (c *conn) canCross() bool {
	return !c.loop.toVersion1 || !c.client.UsesTLS() && c.codec.Subprotocol == ""
}

func (c *conn) save() *state.SavedConnection {
	saved := &state.SavedConnection{Upgraded: c.phase == open, Subprotocol: c.codec.Subprotocol}
	c.transport.Save(saved)
	c.client.Save(saved)
	c.input.Save(saved)
	c.commands.Save(saved)
	c.session.Save(saved, c.loop.clock.Now, c.activity())
	c.subscriptions.Save(saved)
	c.output.Save(saved)
	return saved
}

// Restore puts saved connections in the next loop. They are another process's, or our own that it has refused.
func (g *loopGroup) Restore(batch handover.Batch) {
	l := g.next()
	if !l.do(func() {
		for i, socket := range batch.Sockets {
			l.restore(socket, batch.Saved[i])
		}
	}) {
		batch.Close()
	}
}

func (l *loop) restore(socket poll.Socket, saved *state.SavedConnection) *conn {
	c := l.newConn(socket, saved)
	c.client = l.group.policy.Restore(saved)
	c.commands.Restore(saved)
	c.input.Restore(saved, l.clock.Now)
	c.retainInput()
	c.session.Restore(saved, l.clock.Now)
	c.output.Restore(saved)
	if saved.GetUpgraded() {
		c.phase = open
	}
	if c.phase == open && c.User() != "" {
		c.subscriptions.Restore(saved)
	}
	l.add(c)
	return c
}

func (g *loopGroup) HoldRequests(hold bool) {
	g.broadcast(func(l *loop) {
		l.holdRequests = hold
		for _, c := range l.conns {
			c.MarkDirty()
		}
	})
}

func (g *loopGroup) PendingReads() (n int) {
	g.each(func(l *loop) { n += l.streams.PendingReads() })
	return n
}
