package jsonobject

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Raw returns a field of any type.
func (o *Object) Raw(name string) (json.RawMessage, bool) {
	return get(o, name, "JSON", func(raw json.RawMessage) (json.RawMessage, bool) { return raw, true })
}

// List returns the elements of an array.
func (o *Object) List(name string) ([]json.RawMessage, bool) {
	return get(o, name, "a list", decode[[]json.RawMessage])
}

// Text returns a string. Half of a surrogate pair becomes U+FFFD.
func (o *Object) Text(name string) (string, bool) { return get(o, name, "a string", decode[string]) }

// Bool returns true or false.
func (o *Object) Bool(name string) bool {
	value, _ := get(o, name, "true or false", decode[bool])
	return value
}

// Int32 returns a whole number, which may be in quotes.
func (o *Object) Int32(name string) (int32, bool) {
	return get(o, name, "a whole number of 32 bits", func(raw json.RawMessage) (int32, bool) {
		var v wrapperspb.Int32Value
		err := protojson.Unmarshal(raw, &v)
		return v.GetValue(), err == nil
	})
}

// Bytes returns what a string holds in base64, of either alphabet and padded or not.
func (o *Object) Bytes(name string) ([]byte, bool) {
	return get(o, name, "base64", func(raw json.RawMessage) ([]byte, bool) {
		if padded, ok := decode[[]byte](raw); ok { // also with line breaks, or as a list of bytes
			return padded, true
		}
		var v wrapperspb.BytesValue
		err := protojson.Unmarshal(raw, &v)
		return v.GetValue(), err == nil
	})
}

// ID returns a string, or the digits of a whole number of any size.
func (o *Object) ID(name string) string {
	id, _ := get(o, name, "a string of valid Unicode, or a whole number in digits", decodeID)
	return id
}

// IDs returns a list of IDs. One ID stands for a list of one.
func (o *Object) IDs(name string) []string {
	ids, _ := get(o, name, "a string, a whole number or a list of them", decodeIDs)
	return ids
}

// farFuture is the end of the year 9999, in Unix ms.
const farFuture = 253402300799999

// Time returns a Unix time that is counted in unit, a millisecond or more, and rounded down to it. The number may be in
// quotes. One that is out of range becomes a time just before 1970, or in the year 9999, and only 0 becomes 0. RFC
// 3339, which is how JavaScript writes a Date, is read too.
func (o *Object) Time(name string, unit time.Duration) (time.Time, bool) {
	return get(o, name, "a number", func(raw json.RawMessage) (time.Time, bool) {
		number, ok := decode[json.Number](raw)
		if !ok {
			return decode[time.Time](raw)
		}
		count, _ := number.Float64() // It is infinite if it is too large.
		ms := math.Floor(count) * float64(unit.Milliseconds())
		if ms == 0 && count > 0 {
			ms = 1
		}
		return time.UnixMilli(int64(min(max(ms, -1), farFuture))), true
	})
}

func decode[T any](raw json.RawMessage) (value T, ok bool) {
	err := json.Unmarshal(raw, &value)
	return value, err == nil
}

// wholeNumber matches an ID that is written as a number. It admits 42.0, from languages whose numbers are all floats,
// but no exponent: 1.2345678901234567e18 has lost digits, and may be another user's ID.
var wholeNumber = regexp.MustCompile(`^(-?\d+)(?:\.0+)?$`)

func decodeID(raw json.RawMessage) (string, bool) {
	if raw[0] == '"' && !bytes.ContainsRune(raw, '\\') { // the usual ID, which needs no decoder
		return string(raw[1 : len(raw)-1]), utf8.Valid(raw)
	}
	if match := wholeNumber.FindSubmatch(raw); match != nil {
		return string(match[1]), true
	}
	// Use protojson, which refuses invalid Unicode. encoding/json would replace it, and so could turn two IDs into one.
	var v wrapperspb.StringValue
	err := protojson.Unmarshal(raw, &v)
	return v.GetValue(), err == nil
}

func decodeIDs(raw json.RawMessage) ([]string, bool) {
	elements, isList := decode[[]json.RawMessage](raw)
	if !isList {
		elements = []json.RawMessage{raw}
	}
	var ids []string
	for _, element := range elements {
		if id, ok := decodeID(element); ok {
			ids = append(ids, id)
		} else if string(element) != "null" {
			return nil, false
		}
	}
	return ids, true
}
