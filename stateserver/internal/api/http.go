// Package api serves the backend API, as gRPC and as JSON over HTTP.
//
// A request is validated in full before anything is changed. The handler is safe for concurrent use.
package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend/backendconnect"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/stateserver/internal/userdata"
)

const maxRequestBytes = 8 << 20

// Deps is what the API's methods use.
type Deps struct {
	Messages      *messaging.Service
	Streams       *stream.Store
	Groups        *group.Store
	Conversations *conversation.Store
	Sessions      *session.Store
	Hub           *push.Hub
	Users         *userdata.Service
	Archive       *archive.Store // may be nil
}

// NewHandler returns the API, which accepts each of the current keys. Other paths go to fallback, if that is not nil,
// and need no key.
func NewHandler(deps Deps, keys func() [][]byte, fallback http.Handler) http.Handler {
	path, handler := backendconnect.NewBackendHandler(backendServer{Deps: deps},
		connect.WithReadMaxBytes(maxRequestBytes),
		connect.WithCodec(jsonCodec("json")),
		connect.WithCodec(jsonCodec("json; charset=utf-8")),
		connect.WithInterceptors(connect.UnaryInterceptorFunc(translateErrors)),
	)

	mux := http.NewServeMux()
	mux.Handle(path, guard(keys, handler))
	paths, reflection := newReflection()
	for _, path := range paths {
		mux.Handle(path, guard(keys, reflection))
	}
	if fallback != nil {
		mux.Handle("/", fallback)
	}
	return mux
}

// guard passes on the requests that have one of the keys and a supported content type.
func guard(keys func() [][]byte, handler http.Handler) http.Handler {
	refusals := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		contentType, supported := contentTypeFor(r.Header.Get("Content-Type"))
		r.Header.Set("Content-Type", contentType)
		if err := authorize(r.Header.Get("Authorization"), keys()); err != nil {
			_ = refusals.Write(w, r, connect.NewError(connect.CodeUnauthenticated, err)) // fails if the caller has gone
			return
		}
		if !supported {
			refuseContentType(w)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

func authorize(header string, keys [][]byte) error {
	scheme, key, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return errors.New(`the API key is missing: send the header "Authorization: Bearer API_KEY"`)
	}
	// Compare hashes, so that the time taken reveals nothing of a key, not even its length.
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
		// A change of several steps is finished even if its caller has stopped waiting. The store bounds each step.
		response, err := next(context.WithoutCancel(ctx), request)
		if err != nil {
			s := status.Convert(err)
			return nil, connect.NewError(connect.Code(s.Code()), errors.New(s.Message()))
		}
		return response, nil
	}
}
