package json

import (
	"bytes"
	"encoding/base64"
	"hash/maphash"
	"slices"
	"strconv"
	"sync/atomic"
	"weak"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

// maxGrowth is how many times larger a message can be in JSON, where one byte may become \u0000.
const maxGrowth = 6

var (
	commandFields        = new(protocol.Command).ProtoReflect().Descriptor().Fields()
	typeField, dataField = commandFields.ByName("type"), commandFields.ByName("data")
)

// encode is not protojson.Marshal, which would give the data of the Commands inside a page as base64.
func encode(head, tail []byte) (start, rest []byte) {
	if len(tail) > 0 {
		dataStart := protowire.AppendVarint(protowire.AppendTag(nil, dataField.Number(), protowire.BytesType), uint64(len(tail)))
		outer, tailIsData := bytes.CutSuffix(head, dataStart)
		if command := envelope.Read(outer); tailIsData && command != nil {
			return appendEnvelope(nil, command), encodeTail(command.GetType(), tail)
		}
		head = slices.Concat(head, tail)
	}
	command := envelope.Read(head)
	if command == nil {
		command = &protocol.Command{Code: int32(codes.Internal), Msg: "a StateServer has sent something that is not a Command"}
	}
	return appendCommand(make([]byte, 0, 2*len(head)+128), command), nil
}

// encodedTail is a large data field in protobuf, and the end of its message in JSON.
type encodedTail struct {
	kind       protocol.CommandType
	tail, rest []byte
}

// recentTails lets the clients that open a topic together share one encoding of its snapshot. A hash picks the place.
// The pointers are weak, so that no snapshot stays in memory.
var (
	recentTails [256]atomic.Pointer[weak.Pointer[encodedTail]]
	tailSeed    = maphash.MakeSeed()
)

func encodeTail(kind protocol.CommandType, tail []byte) []byte {
	place := &recentTails[maphash.Bytes(tailSeed, tail)%uint64(len(recentTails))]
	if last := place.Load(); last != nil {
		if e := last.Value(); e != nil && e.kind == kind && bytes.Equal(e.tail, tail) {
			return e.rest
		}
	}
	e := &encodedTail{kind, tail, append(appendData(nil, kind, tail), '}')}
	place.Store(new(weak.Make(e)))
	return e.rest
}

func appendCommand(b []byte, c *protocol.Command) []byte {
	b = appendEnvelope(b, c)
	// A reply with an empty page still has data, so that a client can look into it. That of a MESSAGE never has.
	emptyReply := c.GetCode() == 0 && c.GetType() != protocol.CommandType_MESSAGE && dataTypes[c.GetType()].fromServer != nil
	if len(c.GetData()) > 0 || emptyReply {
		b = appendData(b, c.GetType(), c.GetData())
	}
	return append(b, '}')
}

// appendEnvelope appends a Command without its data and its closing brace. The type is there even if it is 0.
func appendEnvelope(b []byte, c *protocol.Command) []byte {
	m := c.ProtoReflect()
	b = appendField(append(b, '{'), m, typeField)
	for i := range commandFields.Len() {
		if f := commandFields.Get(i); f != typeField && f != dataField && m.Has(f) {
			b = appendField(b, m, f)
		}
	}
	return b
}

func appendData(b []byte, kind protocol.CommandType, data []byte) []byte {
	b = append(b, `,"data":`...)
	if dataType := dataTypes[kind].fromServer; dataType != nil {
		if m := dataType.ProtoReflect().New().Interface(); proto.Unmarshal(data, m) == nil {
			if login, ok := m.(*protocol.LoginReply); ok {
				login.MaxReceiveBytes *= maxGrowth
			}
			return appendMessage(b, m.ProtoReflect())
		}
	}
	return appendBase64(b, data)
}

func appendMessage(b []byte, m protoreflect.Message) []byte {
	if command, ok := m.Interface().(*protocol.Command); ok {
		return appendCommand(b, command)
	}
	b = append(b, '{')
	for fields, i := m.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		if f := fields.Get(i); m.Has(f) {
			b = appendField(b, m, f)
		}
	}
	return append(b, '}')
}

// appendField appends a field to an open object.
func appendField(b []byte, m protoreflect.Message, f protoreflect.FieldDescriptor) []byte {
	if b[len(b)-1] != '{' {
		b = append(b, ',')
	}
	if b = append(append(append(b, '"'), f.Name()...), `":`...); !f.IsList() {
		return appendValue(b, f, m.Get(f))
	}
	b = append(b, '[')
	for list, i := m.Get(f).List(), 0; i < list.Len(); i++ {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendValue(b, f, list.Get(i))
	}
	return append(b, ']')
}

// appendValue knows the kinds of field that protocol.proto has, which has no maps and no floats.
func appendValue(b []byte, f protoreflect.FieldDescriptor, v protoreflect.Value) []byte {
	switch f.Kind() {
	case protoreflect.MessageKind:
		return appendMessage(b, v.Message())
	case protoreflect.StringKind:
		return gjson.AppendJSONString(b, v.String())
	case protoreflect.BytesKind:
		return appendBase64(b, v.Bytes())
	case protoreflect.BoolKind:
		return strconv.AppendBool(b, v.Bool())
	case protoreflect.EnumKind:
		if value := f.Enum().Values().ByNumber(v.Enum()); value != nil {
			return gjson.AppendJSONString(b, string(value.Name()))
		}
		return strconv.AppendInt(b, int64(v.Enum()), 10)
	case protoreflect.Int32Kind:
		return strconv.AppendInt(b, v.Int(), 10)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.AppendUint(b, v.Uint(), 10)
	default: // Numbers of 64 bits are in quotes, as JavaScript would round them.
		return gjson.AppendJSONString(b, v.String())
	}
}

func appendBase64(b, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(b, '"'), data), '"')
}
