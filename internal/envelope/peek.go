package envelope

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Header is the fields of a Command that the servers read. Data is a part of the encoded bytes.
type Header struct {
	Type      protocol.CommandType
	Code      codes.Code
	RequestID uint32
	Data      []byte
}

// The numbers of those fields in protocol.proto.
const fieldType, fieldData, fieldCode, fieldRequestID = 1, 2, 3, 5

// Peek reads a Command, and a client's usual one without copying or allocating. It returns the zero Header and false
// exactly where [Read] fails, so gateways and StateServers of any version agree on whether a command is a login.
func Peek(encoded []byte) (Header, bool) {
	h, unchecked, ok := scan(encoded)
	if !ok || unchecked && Read(encoded) == nil {
		return Header{}, false
	}
	return h, true
}

// scan reads the outermost fields. unchecked says that it has skipped one that may hold malformed text or fields.
func scan(encoded []byte) (h Header, unchecked, ok bool) {
	for len(encoded) > 0 {
		field, kind, tagBytes := protowire.ConsumeTag(encoded)
		if tagBytes < 0 || field > protowire.MaxValidNumber {
			return Header{}, false, false
		}
		encoded = encoded[tagBytes:]
		size := protowire.ConsumeFieldValue(field, kind, encoded)
		if size < 0 {
			return Header{}, false, false
		}
		if kind == protowire.VarintType {
			switch n, _ := protowire.ConsumeVarint(encoded); field {
			case fieldType:
				h.Type = protocol.CommandType(n)
			case fieldCode:
				h.Code = codes.Code(n)
			case fieldRequestID:
				h.RequestID = uint32(n)
			}
		} else if kind == protowire.BytesType && field == fieldData {
			h.Data, _ = protowire.ConsumeBytes(encoded[:size:size])
		} else {
			unchecked = true
		}
		encoded = encoded[size:]
	}
	return h, unchecked, true
}
