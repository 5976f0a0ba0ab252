package command

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

const (
	maxReplyData    = protocol.MaxSnapshotBytes
	maxReceiveBytes = maxReplyData + 4<<10 // with the envelope
	maxMsgBytes     = 1 << 10

	// tailBytes is the size from which a message's data is shared and not copied.
	tailBytes = 16 << 10
)

var dataField = fieldNumber(&protocol.Command{}, "data")

func fieldNumber(m proto.Message, name string) protowire.Number {
	return m.ProtoReflect().Descriptor().Fields().ByTextName(name).Number()
}

// encodeWithTail encodes an envelope with data. Large data is not copied, but is the tail: the message is head and tail
// together, with data as its last field.
func encodeWithTail(command *protocol.Command, data []byte) (head, tail []byte) {
	if len(data) < tailBytes {
		command.Data = data
		return envelope.Marshal(command), nil
	}
	head = protowire.AppendTag(envelope.Marshal(command), dataField, protowire.BytesType)
	return protowire.AppendVarint(head, uint64(len(data))), data
}

// encodeReply encodes the outcome of a command that dispatch has checked.
func encodeReply(to envelope.Header, reply Reply, err error) (head, tail []byte) {
	command := &protocol.Command{Type: to.Type, RequestId: to.RequestID, Cursor: reply.Cursor}
	if len(reply.Data) > 0 && to.RequestID == 0 {
		command.Cursor = nil // A client takes a frame with data and a cursor but no request ID for a delivery.
	}
	setError(command, err)
	return encodeWithTail(command, reply.Data)
}

func setError(command *protocol.Command, err error) {
	if err != nil {
		s := status.Convert(err)
		msg := s.Message()
		command.Code, command.Msg = int32(s.Code()), strings.ToValidUTF8(msg[:min(len(msg), maxMsgBytes)], "")
	}
}

// decode reads a command's data.
func decode(c *Command, into proto.Message) error {
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(c.Data, into); err != nil {
		return status.Errorf(codes.InvalidArgument, "data cannot be read as a %s: it is malformed, or has text that is not UTF-8",
			into.ProtoReflect().Descriptor().Name())
	}
	return nil
}

// decoded makes a handler of a function that takes the command's data as a message.
func decoded[M any, P interface {
	*M
	proto.Message
}](handle func(context.Context, *Command, P) (Reply, error)) Handler {
	return func(ctx context.Context, c *Command) (Reply, error) {
		data := P(new(M))
		if err := decode(c, data); err != nil {
			return Reply{}, err
		}
		return handle(ctx, c, data)
	}
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }
