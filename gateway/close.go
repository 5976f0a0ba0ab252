package gateway

import (
	"cmp"
	"time"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/link"
	"github.com/holdfast-im/holdfast/gateway/internal/output"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/plain"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/tls13"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

const (
	// closingLimit is how long a close waits for replies. It leaves time for the gateway's own error replies,
	// when no StateServer can be reached.
	closingLimit = link.RetryLimit + 5*time.Second
	// lingerLimit is how long a close then waits for the client to read and hang up.
	lingerLimit = 5 * time.Second
)

// reason is why a connection ended, as a metric's label.
type reason string

const (
	reasonClient     reason = "client" // it sent a close frame
	reasonLost       reason = "lost"   // it hung up without one
	reasonHandshake  reason = "handshake"
	reasonTLS        reason = "tls" // a failed TLS handshake, or a bad record
	reasonProtocol   reason = "protocol"
	reasonTooLarge   reason = "too_large"
	reasonDraining   reason = "draining"
	reasonOverloaded reason = "overloaded"
	reasonRefused    reason = "token_refused"
	reasonExpired    reason = "token_expired"
	reasonKicked     reason = "kicked"
	reasonReplaced   reason = "replaced"
	reasonTimeout    reason = "timeout"
	reasonOther      reason = "other"

	// reasonProbe ends a health check or a bare TCP probe. That was never a client, so it is not counted.
	reasonProbe reason = "probe"
)

var reasons = map[ws.StatusCode]reason{
	ws.StatusProtocolError:           reasonProtocol,
	ws.StatusUnsupportedData:         reasonProtocol,
	ws.StatusInvalidFramePayloadData: reasonProtocol,
	ws.StatusMessageTooBig:           reasonTooLarge,
	protocol.CloseDraining:           reasonDraining,
	protocol.CloseOverloaded:         reasonOverloaded,
	protocol.CloseTokenRefused:       reasonRefused,
	protocol.CloseTokenExpired:       reasonExpired,
	protocol.CloseKicked:             reasonKicked,
	protocol.CloseReplaced:           reasonReplaced,
	protocol.CloseTimeout:            reasonTimeout,
}

// closeCause is why a connection is being closed, and how the client is told.
type closeCause struct {
	reason   reason
	last     []byte        // a close frame, an HTTP response or nothing
	deadline time.Duration // of the phase closing, and then of lingering
}

func closeFrame(code ws.StatusCode, text string) *closeCause {
	return &closeCause{reason: cmp.Or(reasons[code], reasonOther), last: wire.CloseFrame(code, text)}
}

func httpRefusal(r reason, status int, text string) *closeCause {
	return &closeCause{reason: r, last: wire.Refusal(status, text)}
}

// close begins to close the connection, unless that has begun. The commands that it has taken are answered first.
func (c *conn) close(cause *closeCause) {
	if c.phase >= closing {
		return
	}
	c.phase, c.cause, cause.deadline = closing, cause, c.loop.clock.Now+closingLimit
	c.stopParts()
	c.MarkDirty()
}

// abort is close for a client that has no right to further replies. Its cause replaces an earlier one,
// because it may tell the client not to reconnect.
func (c *conn) abort(cause *closeCause) {
	if c.phase > closing {
		return
	}
	c.close(cause)
	c.cause.reason, c.cause.last = cause.reason, cause.last
	c.abandonRequest()
	c.MarkDirty()
}

// disconnect aborts the connection as a StateServer has ordered.
func (c *conn) disconnect(d *state.Disconnect) {
	c.abort(closeFrame(ws.StatusCode(d.GetCode()), d.GetReason()))
}

// stopParts ends a TLS handshake, the input, the deliveries and the renewals.
func (c *conn) stopParts() {
	c.endTLSHandshake(tls13.Abandoned)
	c.input.Discard(&c.loop.parser)
	c.subscriptions.Clear()
	c.session.Stop()
}

// linger queues the last bytes, after the last reply.
func (c *conn) linger() {
	if !c.client.InTLSHandshake() {
		c.queue(c.cause.last)
	}
	c.phase, c.cause.deadline = lingering, c.loop.clock.Now+lingerLimit
	c.loop.renewer.Release(&c.session)
	c.loop.group.policy.Release(&c.client)
}

// tickClose gives up waiting for the replies, or for the client to hang up, once the time for that is over.
func (c *conn) tickClose() {
	switch {
	case c.loop.clock.Now < c.cause.deadline:
	case c.phase == closing:
		c.abandonRequest()
	default:
		c.drop(reasonLost)
	}
}

// drop closes the socket now. It is counted under r, unless the connection was already being closed for a cause.
func (c *conn) drop(r reason) {
	if c.phase == gone {
		return
	}
	if c.cause != nil {
		r = c.cause.reason
	}
	if r != reasonProbe {
		c.loop.group.metrics.closes.WithLabelValues(string(r)).Inc()
	}
	if c.phase < lingering {
		c.loop.renewer.Release(&c.session)
	}
	c.detach().Close()
}

// detach takes the connection out of its loop, and returns its socket, which the caller then owns.
func (c *conn) detach() poll.Socket {
	l, socket := c.loop, c.transport.Socket()
	_ = l.poller.Remove(socket) // This fails only if the socket could not be added.
	c.timer.Stop()
	c.stopParts()
	c.abandonRequest()
	l.group.policy.Release(&c.client)
	c.phase, c.output = gone, output.Queue{}
	c.transport.Stream = plain.Open(-1, nil) // Its TLS keys may be another gateway's now, so they are put out of reach.
	delete(l.conns, c.session.ID())
	l.sockets.Add(-1)
	return socket
}
