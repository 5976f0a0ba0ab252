package api

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/internal/jsonproto"
	"github.com/holdfast-im/holdfast/internal/plaintext"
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
	return jsonproto.Unmarshal(data, m)
}
