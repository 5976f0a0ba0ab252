package json

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/internal/envelope"
	"github.com/holdfast-im/holdfast/internal/jsonproto"
	"github.com/holdfast-im/holdfast/internal/plaintext"
)

// maxMsgBytes bounds the msg of a refusal, as the StateServers bound theirs.
const maxMsgBytes = 1 << 10

var errNotUTF8 = errors.New("a text message is not valid UTF-8")

func decode(message []byte) ([]byte, error) {
	if !utf8.Valid(message) {
		return nil, errNotUTF8 // RFC 6455, 8.1 requires the close.
	}
	message = plaintext.Decode(message)
	command, err := parse(message)
	if err != nil {
		return nil, refusal(message, err)
	}
	return envelope.Marshal(command), nil
}

func parse(message []byte) (*protocol.Command, error) {
	if _, err := measure(message); err != nil {
		return nil, err
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(message, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("malformed JSON %s: %w", position(message, int(syntax.Offset)), syntax)
	}
	if !gjson.ParseBytes(message).IsObject() {
		return nil, errors.New(`a message must be one JSON object, such as {"type": "HEARTBEAT"}`)
	}

	command, outer, data := new(protocol.Command), message, gjson.GetBytes(message, "data")
	if data.Exists() { // It is read afterwards, since the type says how.
		outer = slices.Concat(message[:data.Index], []byte("null"), message[data.Index+len(data.Raw):])
	}
	if err := jsonproto.Unmarshal(outer, command); err != nil {
		return nil, err
	}
	types := dataTypes[command.GetType()]
	switch dataType := cmp.Or(types.fromClient, types.fromServer); {
	case command.GetType() == protocol.CommandType_UNKNOWN:
		return nil, errors.New(`type is missing: give a name such as "LOGIN", or a number`)
	case data.Type == gjson.Null:
		return command, nil
	case dataType == nil && data.Type != gjson.String:
		return nil, fmt.Errorf("data must be a string of base64, as this gateway knows no object for type %v", command.GetType())
	case dataType == nil:
		return command, jsonproto.Unmarshal(message, command)
	case !data.IsObject():
		return nil, fmt.Errorf("data must be an object for type %v", command.GetType())
	default:
		m := dataType.ProtoReflect().New().Interface()
		err := jsonproto.UnmarshalAt("data", []byte(data.Raw), m)
		if err == nil {
			command.Data, err = proto.Marshal(m)
		}
		return command, err
	}
}

// refusal returns the error reply to a message, with its type and request ID as far as they can be read.
func refusal(message []byte, cause error) error {
	reply := &protocol.Command{Code: int32(codes.InvalidArgument), Msg: cause.Error()}
	reply.Msg = strings.ToValidUTF8(reply.Msg[:min(len(reply.Msg), maxMsgBytes)], "")
	for _, name := range []string{"type", "request_id", "requestId"} {
		var field protocol.Command
		if protojson.Unmarshal(fmt.Appendf(nil, `{%q: %.64s}`, name, gjson.GetBytes(message, name).Raw), &field) == nil {
			proto.Merge(reply, &field)
		}
	}
	return &codec.RefusalError{Reply: envelope.Marshal(reply)}
}
