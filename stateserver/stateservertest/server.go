package stateservertest

import (
	"context"
	"crypto/rand"
	"net"
	"sync"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/server"
)

// Server is a StateServer with the built-in handlers and an application's [Config].
type Server struct {
	// Backend calls the backend API, and adds the key itself.
	Backend backend.BackendClient
	// APIURL and APIKey are for the application's own client of the backend API. The URL is http://127.0.0.1:PORT.
	APIURL, APIKey string

	gateway *gateway
	offline *offlineQueue
}

// NewServer starts a server, which stops when the test ends. Its warnings and errors, such as a handler's panic or why a
// hook's answer was not accepted, go to the test's log. A mistake in config fails the test.
func NewServer(t testing.TB, config Config) *Server {
	t.Helper()
	cfg := config.settings(t)

	store, password := miniredis.RunT(t), rand.Text()
	store.RequireAuth(password)
	t.Cleanup(store.Server().Close) // This waits for running commands, which would race with the closing of the store.
	cfg.Redis.URL = "redis://:" + password + "@" + store.Addr()

	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, "listen for the backend API", err)
	address, key := listener.Addr().String(), rand.Text()
	cfg.APIListener, cfg.APIKeys = listener, secrets(key)

	router := run(t, cfg)

	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithPerRPCCredentials(bearer(key)), grpc.WithNoProxy())
	check(t, "connect to the backend API", err)
	t.Cleanup(func() { _ = conn.Close() })

	return &Server{
		Backend: backend.NewBackendClient(conn), APIURL: "http://" + address, APIKey: key,
		gateway: startGateway(t, router), offline: newOfflineQueue(router.Messages.Offline, store, cfg.Name),
	}
}

// run runs a server until the test ends, and returns its router once the application's options have been applied.
func run(t testing.TB, cfg server.Config) *command.Router {
	t.Helper()
	routers, stopped := make(chan *command.Router, 1), make(chan error, 1)
	cfg.Extensions = append(cfg.Extensions, func(r *command.Router) error {
		routers <- r
		return nil
	})
	ctx, cancel := context.WithCancel(context.Background()) // The test's own clean-ups may still use the server.
	var running sync.WaitGroup
	running.Go(func() {
		stopped <- server.Run(ctx, cfg)
		close(stopped)
	})
	t.Cleanup(func() {
		cancel()
		running.Wait()
		if err := <-stopped; err != nil {
			t.Errorf("stateservertest: the server failed: %v", err)
		}
	})
	select {
	case r := <-routers:
		return r
	case err := <-stopped:
		t.Fatalf("stateservertest: start the server: %v", err)
		return nil
	}
}

// Connect returns a client that has not logged in, for testing a login that has a device, or that may be refused.
func (s *Server) Connect() *Client { return s.gateway.connect() }

// Login returns a client that has logged in with a token. It fails the test if the login fails.
func (s *Server) Login(t testing.TB, token string) *Client {
	t.Helper()
	c := s.Connect()
	_, err := c.CallProto(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token})
	check(t, "log in", err)
	return c
}

// Messages returns the messages that are stored in a stream, such as "user:bob", "group:team" or "topic:news", oldest
// first and as they now stand. It fails the test if the stream cannot be read.
func (s *Server) Messages(t testing.TB, stream string) []*protocol.MessageCommand {
	t.Helper()
	var messages []*protocol.MessageCommand
	for request := (&backend.ReadStreamRequest{Stream: stream}); ; {
		page, err := s.Backend.ReadStream(context.WithoutCancel(t.Context()), request)
		check(t, "read "+stream, err)
		for _, entry := range page.GetEntries() {
			if m := entry.GetMessage(); m != nil {
				messages = append(messages, m)
			}
			request.AfterSeq = entry.GetCursor().GetSeq()
		}
		if !page.GetMore() {
			return messages
		}
	}
}

// CallOfflineHook makes the calls of the offline hook that are waiting, and returns once the hook has answered them. So
// a test can also tell that a message causes no call. As in production, several calls may run at once.
//
// It returns an error if the hook fails. Those calls stay queued, and the next CallOfflineHook repeats them.
// A repeat, or a call for an unread message, can take half a second to begin.
func (s *Server) CallOfflineHook() error { return s.offline.callHook() }

// bearer is the backend API's key, as gRPC's credentials.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

func check(t testing.TB, action string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("stateservertest: %s: %v", action, err)
	}
}
