// Package api serves the backend API, as gRPC and as JSON over HTTP.
//
// A request is validated in full before anything is changed. The handler is
// safe for concurrent use.
package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend/backendconnect"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
)

const maxRequestBytes = 8 << 20

// NewHandler returns the API, which accepts each of the current keys. Other
// paths go to fallback, if that is not nil, and need no key.
func NewHandler(service *messaging.Service, keys func() [][]byte, fallback http.Handler) http.Handler {
	path, handler := backendconnect.NewBackendHandler(backendServer{service},
		connect.WithReadMaxBytes(maxRequestBytes),
		connect.WithCodec(jsonCodec("json")),
		connect.WithCodec(jsonCodec("json; charset=utf-8")),
		connect.WithInterceptors(connect.UnaryInterceptorFunc(translateErrors)),
	)
	refusals := connect.NewErrorWriter()

	mux := http.NewServeMux()
	mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		// curl -d calls its data a form unless told otherwise.
		if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media == "" || media == "application/x-www-form-urlencoded" {
			r.Header.Set("Content-Type", "application/json")
		}
		if err := authorize(r.Header.Get("Authorization"), keys()); err != nil {
			_ = refusals.Write(w, r, connect.NewError(connect.CodeUnauthenticated, err)) // fails if the caller has gone
			return
		}
		handler.ServeHTTP(w, r)
	})
	if fallback != nil {
		mux.Handle("/", fallback)
	}
	return mux
}

func authorize(header string, keys [][]byte) error {
	scheme, key, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return errors.New(`the API key is missing: send the header "Authorization: Bearer API_KEY"`)
	}
	// Comparing hashes hides the length as well.
	given := sha256.Sum256([]byte(strings.TrimSpace(key)))
	if !slices.ContainsFunc(keys, func(key []byte) bool {
		want := sha256.Sum256(key)
		return len(key) > 0 && subtle.ConstantTimeCompare(given[:], want[:]) == 1
	}) {
		return errors.New("the API key is wrong")
	}
	return nil
}

// translateErrors turns gRPC status errors into connect's, which have the same numbers.
func translateErrors(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		// A change of several steps is finished even if its caller has stopped
		// waiting. The store bounds each step.
		response, err := next(context.WithoutCancel(ctx), request)
		if err != nil {
			s := status.Convert(err)
			return nil, connect.NewError(connect.Code(s.Code()), errors.New(s.Message()))
		}
		return response, nil
	}
}

// jsonCodec differs from connect's own in three ways. It writes the field names
// of the .proto file, and false and 0 as well. And it refuses a field that it
// does not know: a kick with a misspelt device_id would hit every device.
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
	if len(data) == 0 {
		return errors.New("the body is empty; send a JSON object")
	}
	return protojson.Unmarshal(data, m)
}
