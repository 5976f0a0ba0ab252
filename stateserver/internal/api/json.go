package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/stateserver/internal/jsonobject"
)

// contentTypeFor returns connect's name for a request's content type. JSON is UTF-8 whatever its charset says (RFC
// 8259, 11), and has several names: curl -d calls its data a form, and fetch calls it plain text, unless told
// otherwise.
func contentTypeFor(header string) (contentType string, supported bool) {
	switch media, params, _ := mime.ParseMediaType(header); media {
	case "", "application/json", "text/json", "text/plain", "application/x-www-form-urlencoded":
		if params["charset"] != "" {
			return "application/json; charset=utf-8", true // The reply has the same type.
		}
		return "application/json", true
	case "application/proto":
		return media, true
	default:
		return header, strings.HasPrefix(media, "application/grpc")
	}
}

// refuseContentType answers as connect would, but with a body that says why.
func refuseContentType(w http.ResponseWriter) {
	w.Header().Set("Accept-Post", "application/json, application/proto, application/grpc")
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusUnsupportedMediaType)
	_, _ = io.WriteString(w, `{"code":"invalid_argument","message":"the Content-Type is not supported: send application/json"}`) // fails if the caller has gone
}

// jsonCodec differs from connect's own in three ways. It writes the field names of the .proto file, and false and 0 as
// well. It refuses a field that it does not know: a kick with a misspelt device_id would hit every device. And its
// errors say where in the request they are.
type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

func (jsonCodec) Marshal(v any) ([]byte, error) {
	m, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is not a protobuf message", v)
	}
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(m)
}

func (jsonCodec) Unmarshal(data []byte, v any) error {
	m, ok := v.(proto.Message)
	if !ok {
		return fmt.Errorf("%T is not a protobuf message", v)
	}
	if data = plaintext.Decode(data); len(data) == 0 {
		return errors.New("the body is empty; send a JSON object")
	}
	err := protojson.Unmarshal(data, m)
	if err == nil {
		return nil
	}
	scratch := m.ProtoReflect().New().Interface()
	path, value := locate(data, func(request string) bool { return protojson.Unmarshal([]byte(request), scratch) != nil })
	switch path = strings.TrimPrefix(path, "."); {
	case path == "":
		return err
	case value[0] == '"' && protojson.Unmarshal(value, &wrapperspb.StringValue{}) != nil:
		return fmt.Errorf("%s is not valid Unicode: it has half of a surrogate pair, as when text is cut inside an emoji, or bytes that are not UTF-8", path)
	default:
		return fmt.Errorf("%s: %w", path, err)
	}
}

// locate returns the first part of value that fails to decode by itself, and a path to it such as .messages[2].content.
// protojson gives only a line and a column, which mean little in a batch that a program wrote. fails reports whether
// the request fails with standIn in the place of value.
func locate(value json.RawMessage, fails func(standIn string) bool) (path string, part json.RawMessage) {
	var elements []json.RawMessage
	if fields, err := jsonobject.Fields(value); err == nil && !fails("{}") {
		for _, f := range fields {
			name, _ := json.Marshal(f.Name) // cannot fail for a string
			failsInField := func(standIn string) bool { return fails("{" + string(name) + ":" + standIn + "}") }
			if failsInField(string(f.Value)) {
				path, part = locate(f.Value, failsInField)
				return "." + f.Name + path, part
			}
		}
	} else if json.Unmarshal(value, &elements) == nil && !fails("[]") {
		failsInList := func(standIn string) bool { return fails("[" + standIn + "]") }
		for i, element := range elements {
			if failsInList(string(element)) {
				path, part = locate(element, failsInList)
				return fmt.Sprintf("[%d]%s", i, path), part
			}
		}
	}
	return "", value
}
