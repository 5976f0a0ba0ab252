package gateway

import (
	"errors"
	"io"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/tls13"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

// ready handles what epoll has found. It takes a client's bytes from the transport, through the input and
// the codec, to the command queue.
func (c *conn) ready(events poll.Events) {
	c.MarkDirty()
	if events&poll.Writable != 0 {
		c.output.Unblock()
		c.session.MarkAlive(c.loop.clock.Now) // A client that reads is alive, even while we do not read its pongs.
		if c.transport.Flush() != nil {
			c.drop(reasonLost)
			return
		}
	}
	switch {
	case events&poll.Readable != 0:
		c.read()
	case events&poll.Broken != 0:
		c.drop(c.hangUpReason())
	}
}

func (c *conn) read() {
	buf := c.loop.writer.Scratch
	switch n, err := c.transport.Read(buf); {
	case errors.Is(err, io.EOF):
		c.close(&closeCause{reason: c.hangUpReason()})
	case errors.Is(err, tls13.ErrBadRecord):
		c.drop(reasonTLS)
	case err != nil:
		c.drop(c.hangUpReason())
	case c.phase <= open:
		c.parse(buf[:n])
	}
}

// hangUpReason says what it means that the client has closed or reset the connection. One that never began a request
// was only testing the port.
func (c *conn) hangUpReason() reason {
	if c.phase == handshaking && !wire.Begun(c.input.Unparsed()) {
		return reasonProbe
	}
	return reasonLost
}

// parse takes in newly read bytes, which it only borrows, after any that were left over.
func (c *conn) parse(fresh []byte) {
	parser, seen := &c.loop.parser, len(c.input.Unparsed())
	c.input.Add(fresh)
	if c.phase == handshaking {
		c.handshake(seen)
	}
	for c.phase == open {
		frame, violation := c.input.Next(parser, c.codec.OpCode, c.mayQueue())
		if violation != nil {
			c.close(closeFrame(violation.Code, violation.Reason))
		}
		if frame.Kind == wire.Incomplete {
			break
		}
		c.receive(frame)
	}
	c.retainInput()
}

func (c *conn) retainInput() {
	if c.phase <= open {
		c.input.Retain(&c.loop.parser, c.commands.Full(), c.transport.Pending().InputBytes)
	}
}

// mayRead reports whether the client is read from. Not reading is all the backpressure there is: TCP passes it on.
func (c *conn) mayRead() bool {
	if c.phase == open {
		return !c.input.HeldBack() && c.mayParse()
	}
	return !c.tlsBusy()
}

// mayQueue reports whether there is room for another command and for its reply.
func (c *conn) mayQueue() bool { return !c.commands.Full() && !c.output.Backlogged() }

// mayParse reports whether the client's rate, too, allows another frame.
func (c *conn) mayParse() bool { return c.input.RateAllows(c.loop.clock.Now) && c.mayQueue() }

func (c *conn) receive(frame wire.Frame) {
	c.session.MarkAlive(c.loop.clock.Now)
	switch frame.Kind {
	case wire.Message:
		c.receiveMessage(frame.Payload)
	case wire.Ping:
		c.queue(wire.PongFrame(frame.Payload))
	case wire.Close:
		c.close(&closeCause{reason: reasonClient, last: wire.CloseFrame(frame.Code, "")})
	case wire.Incomplete, wire.Fragment, wire.Pong:
	}
}

func (c *conn) receiveMessage(message []byte) {
	if c.codec.ExtraCost != nil {
		c.input.Charge(&c.loop.parser, c.codec.ExtraCost(message))
	}
	command, err := c.codec.Decode(message)
	switch refusal, refused := errors.AsType[*codec.RefusalError](err); {
	case refused:
		c.commands.Refuse(refusal.Reply)
		c.sendRefusal()
	case err != nil:
		c.close(closeFrame(ws.StatusInvalidFramePayloadData, err.Error()))
	default:
		c.commands.Push(command)
	}
}

// sendRefusal answers a message that the codec has refused, once the commands before it have had their replies.
func (c *conn) sendRefusal() {
	if reply := c.commands.TakeRefusal(); reply != nil {
		c.Send(reply, nil)
	}
}
