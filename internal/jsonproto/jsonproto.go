// Package jsonproto reads protobuf messages from JSON that people have written, with errors that name the field at
// fault. protojson gives only a line and a column, which mean little in a message that a program has put together.
package jsonproto

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Unmarshal is protojson.Unmarshal. Its error starts with a path such as messages[2].content, where there is one.
func Unmarshal(data []byte, m proto.Message) error { return UnmarshalAt("", data, m) }

// UnmarshalAt is Unmarshal for a value that has the given path within a larger one.
func UnmarshalAt(root string, data []byte, m proto.Message) error {
	err := protojson.Unmarshal(data, m)
	if err == nil {
		return nil
	}
	path, value := root, gjson.Result{}
	if json.Valid(data) {
		scratch := m.ProtoReflect().New().Interface()
		path, value = locate(gjson.ParseBytes(data), func(whole string) bool { return protojson.Unmarshal([]byte(whole), scratch) != nil })
		path = strings.ToValidUTF8(strings.TrimPrefix(root+path, "."), "\uFFFD")
	}
	switch {
	case path == "":
		return err
	case value.Type == gjson.String && protojson.Unmarshal([]byte(value.Raw), &wrapperspb.StringValue{}) != nil:
		return fmt.Errorf("%s is not valid Unicode: it has half of a surrogate pair, as when text is cut inside an emoji, or bytes that are not UTF-8", path)
	default:
		return fmt.Errorf("%s: %w", path, err)
	}
}

// locate returns the first part of value that fails to decode by itself, and the path to it. fails reports whether the
// message fails with standIn in the place of value. It decodes each level a few times at most, and goes no deeper than
// the message's type does.
func locate(value gjson.Result, fails func(standIn string) bool) (path string, part gjson.Result) {
	switch {
	case value.IsObject() && !fails("{}"):
		seen := map[string]bool{}
		for name, field := range value.ForEach {
			failsInField := func(standIn string) bool { return fails("{" + name.Raw + ":" + standIn + "}") }
			if seen[name.Str] { // The error names it already.
				break
			} else if failsInField(field.Raw) {
				path, part = locate(field, failsInField)
				return "." + name.Str + path, part
			}
			seen[name.Str] = true
		}
	case value.IsArray() && !fails("[]"):
		var elements []string
		for _, element := range value.ForEach {
			elements = append(elements, element.Raw)
		}
		failsInList := func(standIn string) bool { return fails("[" + standIn + "]") }
		from, to := 0, len(elements)
		for to-from > 1 {
			if middle := (from + to) / 2; failsInList(strings.Join(elements[from:middle], ",")) {
				to = middle
			} else {
				from = middle
			}
		}
		if from < to && failsInList(elements[from]) {
			path, part = locate(gjson.Parse(elements[from]), failsInList)
			return fmt.Sprintf("[%d]%s", from, path), part
		}
	}
	return "", value
}
