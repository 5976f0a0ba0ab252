package gateway

import (
	"context"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/output"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/tls13"
	"github.com/holdfast-im/holdfast/internal/certificate"
)

const (
	// reloadInterval is how often the certificate's files are read.
	reloadInterval = time.Second
	// stalledAfter is how long a client may take over its TLS handshake while others need the room.
	stalledAfter = 500 * time.Millisecond
)

// tlsHandshake is a TLS handshake under way. Until it ends the connection's transport is plain, so its records pass
// through the input and the output like any other bytes.
type tlsHandshake struct {
	*tls13.Handshake
	waitingSince time.Duration // the end of its first step; clock.Never until then
}

// loadCertificate makes the client port speak TLS.
func (g *loopGroup) loadCertificate() (err error) {
	if g.certificate, err = certificate.Load(g.config.TLSCertFile, g.config.TLSKeyFile, g.config.Log, time.Now()); err != nil {
		return err
	}
	g.tls = tls13.NewServer(g.config.MaxTLSHandshakes)
	g.reloadCertificate()
	return nil
}

func (g *loopGroup) followCertificate(ctx context.Context) {
	for g.tls != nil && clock.Sleep(ctx, reloadInterval, nil) {
		g.reloadCertificate()
	}
}

func (g *loopGroup) reloadCertificate() {
	g.certificate.Reload(time.Now())
	g.tls.Configure(g.certificate.Status().Certificate, g.config.Keys, time.Now())
}

// feedTLS passes the input on to the TLS handshake, which it starts with the first whole record.
func (c *conn) feedTLS() {
	l := c.loop
	if c.tlsBusy() || !tls13.Ready(c.input.Unparsed()) {
		return
	}
	if l.handshakes[c] == nil {
		var h *tls13.Handshake
		if !c.client.OverLimit() || !l.group.tls.Crowded() { // It would only be told that it is refused.
			h = l.group.tls.Start(l.post, c.takeTLSStep)
		}
		if h == nil {
			l.group.metrics.countTLS(tls13.Overloaded)
			c.refuseTLS()
			return
		}
		l.handshakes[c] = &tlsHandshake{h, clock.Never}
	}
	l.handshakes[c].Feed(c.input.Unparsed())
}

// refuseTLS closes a client for whose handshake there is no room, or no processor.
func (c *conn) refuseTLS() {
	c.endTLSHandshake(tls13.Overloaded)
	c.queue(tls13.OverloadAlert)
	c.close(&closeCause{reason: reasonOverloaded})
}

// tlsBusy reports whether the client waits for a step of its TLS handshake. It is not read from meanwhile.
func (c *conn) tlsBusy() bool {
	h := c.loop.handshakes[c]
	return h != nil && h.Busy()
}

func (c *conn) takeTLSStep(step tls13.Step) {
	l := c.loop
	c.input.Skip(step.Used)
	c.queue(step.Output)
	switch h := l.handshakes[c]; {
	case step.Result == "":
		h.waitingSince = min(h.waitingSince, l.clock.Now)
		c.parse(nil)
	case step.Result == tls13.Overloaded:
		c.refuseTLS()
	case step.Err != nil:
		l.group.config.Log.Debug("a TLS handshake failed", "client", c.client.Addr(), "error", step.Err)
		c.endTLSHandshake(step.Result)
		c.close(&closeCause{reason: reasonTLS})
	default:
		c.endTLSHandshake(step.Result)
		c.switchToTLS(step.TLS)
	}
}

// switchToTLS replaces the plain transport. What is left in the input and the output is records, so it moves there.
func (c *conn) switchToTLS(saved *state.SavedTLS) {
	var left state.SavedConnection
	c.input.Retain(&c.loop.parser, false, 0)
	c.input.Save(&left)
	c.input.Discard(&c.loop.parser)
	c.output.Save(&left)
	c.output = output.Queue{}

	saved.Unread, saved.Unsent = left.GetUnparsed(), left.GetUnwritten()
	c.transport.Stream = c.loop.tlsStreams.Open(c.transport.Socket(), saved)
	c.client.EstablishTLS()
}

// endTLSHandshake stops and counts the connection's TLS handshake, if it has one.
func (c *conn) endTLSHandshake(result tls13.Result) {
	if h := c.loop.handshakes[c]; h != nil {
		h.End()
		delete(c.loop.handshakes, c)
		c.loop.group.metrics.countTLS(result)
	}
}

// shedStalledHandshakes makes room for new TLS handshakes before there is none. Refusing whoever comes next would let a
// few thousand silent clients shut everyone else out.
func (l *loop) shedStalledHandshakes() {
	if len(l.handshakes) == 0 || !l.group.tls.Crowded() {
		return
	}
	for c, h := range l.handshakes {
		if !h.Busy() && l.clock.Now-h.waitingSince > stalledAfter {
			c.close(&closeCause{reason: reasonOverloaded})
		}
	}
}
