// Package protobuf is the default codec: each binary message is one Command, as the StateServers take and give it.
package protobuf

import (
	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/gateway/internal/codec"
)

// Codec passes messages on unread. It is for a StateServer to say that one is not a Command.
var Codec = &codec.Codec{
	OpCode: ws.OpBinary,
	Decode: func(message []byte) ([]byte, error) { return message, nil },
	Encode: func(head, tail []byte) ([]byte, []byte) { return head, tail },
}
