// Package envelope reads and writes protocol.Command, the envelope of every command, reply and delivery.
// Inside a gateway a Command is always in protobuf, whichever codec its client uses.
package envelope

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Read decodes a Command. It returns nil if the bytes are not one.
func Read(encoded []byte) *protocol.Command {
	command := new(protocol.Command)
	if proto.Unmarshal(encoded, command) != nil {
		return nil
	}
	return command
}

// Code returns the status code of an encoded reply.
func Code(reply []byte) codes.Code { return codes.Code(Read(reply).GetCode()) }

// Marshal encodes a Command. That cannot fail, as each of its strings has come through protobuf or is a constant.
func Marshal(command *protocol.Command) []byte {
	encoded, _ := proto.Marshal(command)
	return encoded
}

// Error returns the reply with which the gateway itself fails an encoded command.
func Error(encoded []byte, code codes.Code, msg string) []byte {
	command := Read(encoded)
	if command == nil {
		code, msg = codes.InvalidArgument, "the message is not a protobuf Command"
	}
	return Marshal(&protocol.Command{Type: command.GetType(), RequestId: command.GetRequestId(), Code: int32(code), Msg: msg})
}

// Framer turns an encoded Command, given in two parts, into the two parts of a WebSocket frame.
type Framer interface {
	Frame(head, tail []byte) (start, rest []byte)
}

// Shared is a Command for many clients. It is framed once for each Framer among them, and their output queues
// share that frame. It is for one goroutine.
type Shared struct {
	Command []byte

	framer Framer
	frame  []byte
	next   *Shared // the same Command, for the other Framers
}

// Frame returns the Command as f frames it. The result must not be modified.
func (s *Shared) Frame(f Framer) []byte {
	for s.framer != f {
		if s.framer == nil {
			start, rest := f.Frame(s.Command, nil)
			s.framer, s.frame = f, append(start, rest...)
			break
		}
		if s.next == nil {
			s.next = &Shared{Command: s.Command}
		}
		s = s.next
	}
	return s.frame
}
