// Package codec says how Commands are written in a client's WebSocket messages. Each codec is a package below
// this one. Codecs are safe for concurrent use.
package codec

import (
	"slices"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

// Codec translates between a client's messages and the protobuf Commands that the rest of Holdfast uses.
type Codec struct {
	// Subprotocol is the name by which a handshake asks for the codec. The default codec has none.
	Subprotocol string
	// OpCode is the type of its messages, in both directions: ws.OpBinary or ws.OpText.
	OpCode ws.OpCode
	// ExtraCost returns as how many further commands a message counts against its client's rate, for the work of
	// decoding it. It is nil if that is no work.
	ExtraCost func(message []byte) int
	// Decode turns a message, which it may keep, into a Command. An error closes the connection with 1007, unless
	// it is a RefusalError.
	Decode func(message []byte) (command []byte, err error)
	// Encode turns a Command into a message. Both come in two parts, so that a large tail that many clients
	// get can be passed on without a copy. It must not modify them, and rest must not be a part of head.
	Encode func(head, tail []byte) (start, rest []byte)
}

// RefusalError is an error of Decode after which the connection goes on.
type RefusalError struct {
	Reply []byte // the Command that answers the message, in protobuf
}

func (*RefusalError) Error() string { return "the message is not a valid Command" }

// Frame returns a Command as one WebSocket frame, in two parts.
func (c *Codec) Frame(head, tail []byte) (start, rest []byte) {
	start, rest = c.Encode(head, tail)
	return wire.FrameStart(c.OpCode, start, len(rest)), rest
}

// Choose returns the first of the codecs whose subprotocol a client has offered, or else the last, the default.
func Choose(codecs []*Codec, offered ...string) *Codec {
	for _, c := range codecs {
		if slices.Contains(offered, c.Subprotocol) {
			return c
		}
	}
	return codecs[len(codecs)-1]
}

// Shared is a Command for many clients. It is framed once for each codec among them, and their output queues
// share that frame. It is for one goroutine.
type Shared struct {
	Command []byte

	codec *Codec
	frame []byte
	next  *Shared // the same Command, for the other codecs
}

// Frame returns the Command as one frame of a codec. The result must not be modified.
func (s *Shared) Frame(c *Codec) []byte {
	for ; s.codec != c; s = s.next {
		if s.codec == nil {
			frame, rest := c.Frame(s.Command, nil)
			frame = append(frame, rest...)
			s.codec, s.frame = c, frame
			break
		} else if s.next == nil {
			s.next = &Shared{Command: s.Command}
		}
	}
	return s.frame
}
