// Package pb reads and writes small protobuf messages by field number, without allocating. A load generator that used
// generated code would spend more on a delivery than the gateway does.
package pb

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// AppendUint appends a varint field.
func AppendUint(b []byte, number protowire.Number, v uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), v)
}

// AppendBytes appends a string, bytes or message field.
func AppendBytes[T string | []byte](b []byte, number protowire.Number, v T) []byte {
	b = protowire.AppendTag(b, number, protowire.BytesType)
	return append(protowire.AppendVarint(b, uint64(len(v))), v...)
}

// Value is a field's value. Bytes is part of the message that was read, and is nil only if the field is absent or a
// number.
type Value struct {
	Uint  uint64
	Bytes []byte
}

// Fields holds a message's fields 1 to 9, by number.
type Fields [10]Value

// Reader reads messages. What is malformed reads as absent, and sets Err.
type Reader struct{ Err error }

// Fields returns the last value of each of a message's first fields.
func (r *Reader) Fields(message []byte) (fields Fields) {
	for len(message) > 0 {
		number, value, rest := r.next(message)
		if int(number) < len(fields) {
			fields[number] = value
		}
		message = rest
	}
	return fields
}

// Repeated yields the elements of a repeated message field.
func (r *Reader) Repeated(message []byte, wanted protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(message) > 0 {
			number, value, rest := r.next(message)
			if number == wanted && !yield(value.Bytes) {
				return
			}
			message = rest
		}
	}
}

func (r *Reader) next(b []byte) (number protowire.Number, v Value, rest []byte) {
	number, kind, n := protowire.ConsumeTag(b)
	if n >= 0 {
		b = b[n:]
		switch kind {
		case protowire.VarintType:
			v.Uint, n = protowire.ConsumeVarint(b)
		case protowire.BytesType:
			v.Bytes, n = protowire.ConsumeBytes(b)
		case protowire.Fixed32Type:
			var fixed uint32
			fixed, n = protowire.ConsumeFixed32(b)
			v.Uint = uint64(fixed)
		default:
			n = protowire.ConsumeFieldValue(number, kind, b)
		}
	}
	if n < 0 {
		r.Err = protowire.ParseError(n)
		return 0, Value{}, nil
	}
	return number, v, b[n:]
}
