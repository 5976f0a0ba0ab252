package gateway

import (
	"time"

	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/command"
	"github.com/holdfast-im/holdfast/gateway/internal/delivery"
	"github.com/holdfast-im/holdfast/gateway/internal/edge"
	"github.com/holdfast-im/holdfast/gateway/internal/input"
	"github.com/holdfast-im/holdfast/gateway/internal/link"
	"github.com/holdfast-im/holdfast/gateway/internal/output"
	"github.com/holdfast-im/holdfast/gateway/internal/session"
	"github.com/holdfast-im/holdfast/gateway/internal/transport"
	"github.com/holdfast-im/holdfast/gateway/internal/wheel"
)

// phase is where a connection is in its life. It only moves forwards.
type phase uint8

const (
	handshaking phase = iota
	open
	closing   // no more input is taken, and the commands already taken are being answered
	lingering // our last bytes are queued, and we wait for the client to hang up
	gone      // the socket is closed, or has moved to another process
)

// conn is one client connection, made of its parts. Only its loop uses it.
type conn struct {
	transport     transport.Conn
	client        edge.Client
	input         input.Reader
	commands      command.Queue
	session       session.Session
	subscriptions delivery.Subscriptions
	codec         *codec.Codec
	output        output.Queue

	dirty bool // it is in loop.dirty
	phase phase
	loop  *loop
	timer wheel.Timer[*conn]
	call  *link.Call  // the request that commands has in flight
	cause *closeCause // from the phase closing on
}

// serve does whatever the state of the parts now calls for. The loop calls it once in each turn that changed them.
func (c *conn) serve() {
	l := c.loop
	if c.phase == gone { // Its descriptor may be another client's by now.
		return
	}
	l.writer.Flush(&c.output, c) // This comes first, as the room that it makes lets the rest go on.
	if c.input.HeldBack() && c.mayParse() {
		c.parse(nil)
	}
	if c.transport.Buffered() && c.mayRead() {
		c.read()
	}
	c.forward()
	if c.phase == closing && c.commands.Empty() {
		c.linger()
	}
	l.writer.Flush(&c.output, c)
	if c.phase == lingering && c.output.Empty() && c.transport.Shutdown() {
		c.drop(reasonLost)
	}
	if c.phase == gone {
		return
	}

	c.subscriptions.QueueReads()
	l.wheel.Set(&c.timer, c.nextDue())
	if c.transport.Watch(l.poller, c.session.ID(), c.mayRead(), c.output.Blocked()) != nil {
		c.drop(reasonOverloaded)
	}
}

// nextDue returns the time for the connection's one timer: the earliest at which a part has something to do.
func (c *conn) nextDue() time.Duration {
	now := c.loop.clock.Now
	if c.heartbeatWaits() || c.transport.Buffered() && c.mayRead() {
		return now
	} else if c.cause != nil {
		return c.cause.deadline
	}
	next := min(c.session.NextDue(&c.loop.timeouts, c.activity()), c.subscriptions.NextDue())
	if at := c.input.NextFrameAt(); c.phase == open && c.mayQueue() && (c.input.HeldBack() || at > now) {
		next = min(next, at)
	}
	return next
}

// The methods below are all that the parts may ask of a connection: delivery.Conn, output.Conn and session.Conn.

// MarkDirty has the connection served at the end of this turn.
func (c *conn) MarkDirty() {
	if !c.dirty {
		c.dirty = true
		c.loop.dirty = append(c.loop.dirty, c)
	}
}

func (c *conn) User() string        { return c.session.User() }
func (c *conn) SessionData() []byte { return c.session.Data() }
func (c *conn) HasRoom() bool       { return c.output.HasRoom() }
func (c *conn) Full() bool          { return c.output.Full() }

func (c *conn) StreamFailed() {
	c.session.RenewSoon(c.loop.clock.Now) // Failed streams are opened again with each renewal.
	c.MarkDirty()
}

func (c *conn) Send(head, tail []byte) {
	start, rest := c.codec.Frame(head, tail)
	c.queue(start)
	c.queue(rest)
}

func (c *conn) SendShared(command *codec.Shared) { c.queue(command.Frame(c.codec)) }

// queue adds bytes to the output, which is written at the end of this turn.
func (c *conn) queue(frame []byte) {
	c.output.Push(frame)
	c.MarkDirty()
}

func (c *conn) Write(chunk []byte) (int, error) {
	n, err := c.transport.Write(chunk)
	if err != nil {
		c.drop(reasonLost)
	}
	return n, err
}
