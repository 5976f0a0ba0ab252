// Package json is the codec of the subprotocol holdfast.v1.json: each text message is one Command in protobuf's JSON.
// It differs from that in one way, which is that data is the object for the command's type, where the gateway knows one.
package json

import (
	"github.com/gobwas/ws"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
)

// Codec translates at the gateway's edge, so StateServers see only protobuf.
var Codec = &codec.Codec{Subprotocol: protocol.SubprotocolJSON, OpCode: ws.OpText, ExtraCost: extraCost, Decode: decode, Encode: encode}

// dataTypes has the message that is in the data of each type of Command, in each direction. Nil means that there is none.
var dataTypes = map[protocol.CommandType]struct{ fromClient, fromServer proto.Message }{
	protocol.CommandType_LOGIN:         {&protocol.LoginCommand{}, &protocol.LoginReply{}},
	protocol.CommandType_HEARTBEAT:     {&protocol.HeartbeatCommand{}, nil},
	protocol.CommandType_MESSAGE:       {&protocol.MessageCommand{}, &protocol.MessageCommand{}},
	protocol.CommandType_SUBSCRIBE:     {&protocol.SubscribeCommand{}, nil},
	protocol.CommandType_UNSUBSCRIBE:   {&protocol.SubscribeCommand{}, nil},
	protocol.CommandType_HISTORY:       {&protocol.HistoryCommand{}, &protocol.HistoryReply{}},
	protocol.CommandType_REFRESH:       {&protocol.LoginCommand{}, &protocol.LoginReply{}},
	protocol.CommandType_CONVERSATIONS: {&protocol.ConversationsCommand{}, &protocol.ConversationsReply{}},
	protocol.CommandType_MESSAGES:      {&protocol.MessagesCommand{}, &protocol.HistoryReply{}},
	protocol.CommandType_MARK:          {&protocol.MarkCommand{}, nil},
	protocol.CommandType_AMEND:         {&protocol.AmendCommand{}, nil},
	protocol.CommandType_CONFIGURE:     {&protocol.ConfigureCommand{}, nil},
	protocol.CommandType_LEAVE:         {&protocol.LeaveCommand{}, nil},
	protocol.CommandType_MEMBERS:       {&protocol.MembersCommand{}, &protocol.MembersReply{}},
	protocol.CommandType_WATCH:         {&protocol.WatchCommand{}, nil},
	protocol.CommandType_PAUSE:         {&protocol.SubscribeCommand{}, nil},
	protocol.CommandType_CONFIRM:       {&protocol.ConfirmCommand{}, &protocol.ConfirmReply{}},
	protocol.CommandType_BEGIN:         {nil, &protocol.Begin{}},
	protocol.CommandType_LIVE:          {},
	protocol.CommandType_END:           {},
	protocol.CommandType_MEMBERSHIP:    {nil, &protocol.Membership{}},
	protocol.CommandType_EVENT:         {nil, &protocol.Event{}},
	protocol.CommandType_PRESENCE:      {nil, &protocol.Presence{}},
}
