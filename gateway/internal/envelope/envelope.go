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
