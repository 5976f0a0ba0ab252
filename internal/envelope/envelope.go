// Package envelope reads and writes protocol.Command, the envelope of every command, reply and delivery.
// Inside the servers a Command is always in protobuf, whichever codec its client uses.
package envelope

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Read decodes a whole Command. It returns nil if the bytes are not one.
func Read(encoded []byte) *protocol.Command {
	command := new(protocol.Command)
	if proto.Unmarshal(encoded, command) != nil {
		return nil
	}
	return command
}

// Code returns the status code of an encoded reply.
func Code(reply []byte) codes.Code {
	h, _, _ := scan(reply)
	return h.Code
}

// Type returns the type of an encoded Command.
func Type(encoded []byte) protocol.CommandType {
	h, _ := Peek(encoded)
	return h.Type
}

// IsProtobuf reports whether the bytes are a valid message of a type that has only numbers for fields.
func IsProtobuf(encoded []byte) bool {
	_, _, ok := scan(encoded)
	return ok
}

// Marshal encodes a Command. That cannot fail.
func Marshal(command *protocol.Command) []byte {
	encoded, _ := command.MarshalVT()
	return encoded
}

// Error returns the reply with which a gateway itself fails an encoded command.
func Error(encoded []byte, code codes.Code, msg string) []byte {
	command, ok := Peek(encoded)
	if !ok {
		code, msg = codes.InvalidArgument, "the message is not a protobuf Command"
	}
	return Marshal(&protocol.Command{Type: command.Type, RequestId: command.RequestID, Code: int32(code), Msg: msg})
}
