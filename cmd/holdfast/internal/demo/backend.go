package demo

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/backend/backendconnect"
)

// callTimeout bounds all the calls that one of the page's requests leads to.
const callTimeout = 5 * time.Second

// newBackend returns the client with which the page's routes play an application's backend.
func newBackend(config Config) backendconnect.BackendClient {
	authorize := connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			request.Header().Set("Authorization", "Bearer "+config.APIKey)
			return next(ctx, request)
		}
	})
	// A transport of its own ignores HTTP_PROXY, and keeps nothing open between pages.
	client := &http.Client{Transport: &http.Transport{IdleConnTimeout: callTimeout}}
	return backendconnect.NewBackendClient(client, "http://"+config.API, connect.WithInterceptors(authorize))
}

// action is a route that changes something, and answers with nothing or with the words of its error.
type action func(context.Context, *http.Request) error

func (a action) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Ignore a cancelled request, which could otherwise stop the action between two of its calls.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), callTimeout)
	defer cancel()
	r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
	err := a(ctx, r)
	switch refusal, ok := errors.AsType[*connect.Error](err); {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case ok && refusal.Code() == connect.CodeInvalidArgument:
		http.Error(w, refusal.Message(), http.StatusBadRequest)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// makeGroup makes a group that does not exist yet. A real backend would check who may.
func makeGroup(api backendconnect.BackendClient) action {
	return func(ctx context.Context, r *http.Request) error {
		var group struct {
			Name    string   `json:"name"`
			Members []string `json:"members"`
		}
		if err := json.NewDecoder(r.Body).Decode(&group); err != nil {
			return connect.NewError(connect.CodeInvalidArgument, err)
		}
		_, err := api.ListMembers(ctx, connect.NewRequest(&backend.ListMembersRequest{GroupId: group.Name, Limit: 1}))
		if err == nil {
			return connect.NewError(connect.CodeInvalidArgument, errors.New("a group has that name already"))
		} else if connect.CodeOf(err) != connect.CodeNotFound {
			return err
		}
		_, err = api.AddMembers(ctx, connect.NewRequest(&backend.AddMembersRequest{GroupId: group.Name, UserIds: group.Members}))
		return err
	}
}
