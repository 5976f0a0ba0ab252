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

// Peek reads a Command without copying or allocating. It returns the zero Header and false if the bytes are not
// protobuf. Both tiers use it, so they cannot disagree on whether a command is a login.
func Peek(encoded []byte) (h Header, ok bool) {
	for len(encoded) > 0 {
		field, kind, tagBytes := protowire.ConsumeTag(encoded)
		if tagBytes < 0 || field > protowire.MaxValidNumber {
			return Header{}, false
		}
		encoded = encoded[tagBytes:]
		size := protowire.ConsumeFieldValue(field, kind, encoded)
		if size < 0 {
			return Header{}, false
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
		}
		encoded = encoded[size:]
	}
	return h, true
}
