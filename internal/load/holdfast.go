package load

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load/pb"
)

// Field numbers from protocol.proto, for the messages that are coded by hand.
const (
	commandType, commandData, commandCode, commandMsg, commandRequestID, commandCursor = 1, 2, 3, 4, 5, 6

	cursorStream, cursorEpoch, cursorSeq, cursorTag = 1, 2, 3, 4

	messageUUID, messageContent, messageReceiver, messageConversation = 1, 3, 4, 5
)

// ErrUnauthenticated is in the error of a phase in which the server refused a login.
var ErrUnauthenticated = errors.New("the server refused a token")

// holdfast is the Protocol of a Holdfast gateway.
type holdfast struct{}

func (holdfast) Subprotocols() []string   { return nil }
func (holdfast) Inbox(user string) string { return protocol.KindUser.Stream(user) }
func (holdfast) Topic(id string) string   { return protocol.KindTopic.Stream(id) }

func (holdfast) AppendLogin(b []byte, token string, streams []Position) []byte {
	login := &protocol.LoginCommand{Token: token}
	for _, at := range streams {
		if at.Epoch != "" {
			login.Resume = append(login.Resume, &protocol.Cursor{Stream: at.Stream, Epoch: at.Epoch, Seq: at.Seq, Tag: at.Tag})
		}
	}
	return appendCommand(b, protocol.CommandType_LOGIN, marshal(login))
}

func (holdfast) AppendSubscribe(b []byte, stream string) []byte {
	return appendCommand(b, protocol.CommandType_SUBSCRIBE, marshal(&protocol.SubscribeCommand{Stream: stream}))
}

func (holdfast) AppendHeartbeat(b []byte) []byte {
	return appendCommand(b, protocol.CommandType_HEARTBEAT, marshal(&protocol.HeartbeatCommand{Timestamp: time.Now().UnixMilli()}))
}

func (holdfast) AppendSend(b []byte, m Message) []byte {
	// The uuid is stored with the message, so it is as long as a real one.
	uuid := append(append(make([]byte, 0, 36), "msg-"...), m.Content[:MinSize]...)

	data := pb.AppendBytes(make([]byte, 0, 512), messageUUID, uuid)
	data = pb.AppendBytes(data, messageContent, m.Content)
	data = pb.AppendBytes(data, messageReceiver, m.Receiver)
	data = pb.AppendUint(data, messageConversation, uint64(m.Conversation))
	return appendCommand(b, protocol.CommandType_MESSAGE, data)
}

func appendCommand(b []byte, kind protocol.CommandType, data []byte) []byte {
	b = pb.AppendUint(b, commandType, uint64(kind))
	b = pb.AppendBytes(b, commandData, data)
	return pb.AppendUint(b, commandRequestID, 1) // Replies are counted, not matched.
}

// marshal cannot fail, as every string is ours or has come through protobuf.
func marshal(m proto.Message) []byte {
	data, _ := proto.Marshal(m)
	return data
}

func (holdfast) Decode(payload []byte, to Handler) error {
	var r pb.Reader
	command := r.Fields(payload)
	cursor := r.Fields(command[commandCursor].Bytes)
	kind := protocol.CommandType(command[commandType].Uint)
	stream, seq, tag := cursor[cursorStream].Bytes, cursor[cursorSeq].Uint, uint32(cursor[cursorTag].Uint)

	switch code := codes.Code(command[commandCode].Uint); {
	case r.Err != nil:
	case code == codes.Unauthenticated:
		return fmt.Errorf("%w: %q", ErrUnauthenticated, command[commandMsg].Bytes)
	case code != codes.OK || kind == protocol.CommandType_END:
		return fmt.Errorf("the server answered %v with %v: %q", kind, code, command[commandMsg].Bytes)
	case kind == protocol.CommandType_BEGIN:
		to.Begin(stream, cursor[cursorEpoch].Bytes, seq, tag)
	case kind == protocol.CommandType_LIVE:
		to.Live(stream)
	case kind == protocol.CommandType_MEMBERSHIP:
		to.Pass(stream, seq, tag)
	case kind == protocol.CommandType_HEARTBEAT:
		to.Heartbeat()
	case kind == protocol.CommandType_MESSAGE && command[commandRequestID].Uint != 0:
		to.Acknowledge()
	case kind == protocol.CommandType_MESSAGE:
		to.Deliver(stream, seq, tag, r.Fields(command[commandData].Bytes)[messageContent].Bytes)
	}
	if r.Err != nil {
		return fmt.Errorf("the server does not speak Holdfast's protocol: %w", r.Err)
	}
	return nil
}
