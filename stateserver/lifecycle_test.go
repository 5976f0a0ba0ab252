package stateserver_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestShutdownFinishesWhatItHas(t *testing.T) {
	app := newApplication(t)
	s, g := start(t, "--before-send-hook-url", app.url, "--before-send-hook-timeout", "1m")
	alice := g.login("alice", "")
	alice.follow("user:alice")
	answer := g.begin(alice.request(command(protocol.CommandType_MESSAGE, direct("alice", "last"))))
	held := app.next()

	go s.stop()
	receive(t, "the StateServer to say that it is leaving", g.leaving)
	s.await("/readyz", http.StatusServiceUnavailable, "stopping")
	held.answer(204, "")

	ok(t, failure(alice.apply(receive(t, "an answer", answer))[0]))
	_, m := g.pushed()
	equal(t, "push", m.GetContent(), "last")
	ok(t, receive(t, "the push stream to close", g.pushEnded))
	s.stop()
}

func TestShutdownOutlastsAStuckHandler(t *testing.T) {
	stuck := make(chan struct{})
	s := newCluster(t).server([]stateserver.Option{
		stateserver.Handle(1000, func(context.Context, *stateserver.Request) (stateserver.Reply, error) {
			close(stuck)
			<-t.Context().Done()
			return stateserver.Reply{}, nil
		}),
	})
	alice := s.gateway().login("alice", "")
	alice.begin(alice.request(custom(1000, "")))
	receive(t, "the handler to begin", stuck)

	stopped := make(chan struct{})
	go func() { s.stop(); close(stopped) }()
	receive(t, "the server to stop", stopped)
}

func TestLink(t *testing.T) {
	s := newCluster(t).server(nil)
	g := s.gatewayWithoutLease()
	testenv.Eventually(t, "an idle link to pulse", func() error {
		if g.pulses.Load() < 2 {
			return errors.New("it is silent")
		}
		return nil
	})

	exchange := func(keys *clusterkey.Keyring, hello *state.Hello) error {
		conn, err := mesh.Dial(s.addr, keys)
		ok(t, err)
		defer conn.Close()
		stream, err := state.NewStateServerClient(conn).Exchange(t.Context())
		if err != nil {
			return err
		}
		ok(t, stream.Send(&state.CallBatch{Hello: hello}))
		return errOf(stream.Recv())
	}
	fails(t, exchange(clusterkey.Random(), &state.Hello{GatewayId: "g", PushAddress: ":1"}), codes.Unavailable, "handshake")
	fails(t, exchange(s.keys, nil), codes.InvalidArgument, "gateway_id")
	fails(t, exchange(s.keys, &state.Hello{GatewayId: "g"}), codes.InvalidArgument, "push_address")
}

func TestRedisOutage(t *testing.T) {
	c := newCluster(t)
	c.redis.Stop()
	s := c.unreadyServer(nil)
	s.await("/readyz", http.StatusServiceUnavailable, "Redis cannot be reached")
	c.redis.Start()
	s.await("/readyz", http.StatusOK, "")
	s.await("/statusz", http.StatusOK, `{"redis":"","warnings":[],"older_servers":false,"takes_probes":true}`)

	g := s.gatewayWithoutLease()
	alice := g.login("alice", "phone")
	cursor := alice.follow("user:alice").GetCursor()
	c.redis.Stop()

	heartbeat, send := command(protocol.CommandType_HEARTBEAT, nil), command(protocol.CommandType_MESSAGE, direct("bob", "hello"))
	replies := alice.apply(g.call(alice.request(heartbeat, send, heartbeat)))
	equal(t, "replies so far", replies, []*protocol.Command{{Type: protocol.CommandType_HEARTBEAT, RequestId: 7}})
	for name, call := range map[string]*state.Call{
		"send":  alice.request(send),
		"login": g.connect().request(command(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token("bob")})),
		"open":  {Request: &state.Call_Open{Open: &state.OpenRequest{Uid: "alice", Cursor: cursor}}},
		"fetch": {Request: &state.Call_Fetch{Fetch: &state.FetchRequest{Cursor: cursor}}},
		"renew": {Request: &state.Call_Renew{Renew: &state.RenewRequest{Streams: []string{"user:alice"}}}},
		"lease": g.leaseCall(false),
	} {
		equal(t, name, receive(t, "an answer", g.begin(call)).GetUnavailable(), "the message store cannot be reached")
	}
	fails(t, errOf(s.Send(t.Context(), &backend.SendRequest{Message: direct("bob", "x")})), codes.Unavailable, "store")
	s.await("/statusz", http.StatusOK, `"redis":"Redis cannot be reached`)
	s.await("/readyz", http.StatusOK, "")

	// It comes back empty, and the gateway's renewals restore what was about connections.
	c.redis.Start()
	testenv.Eventually(t, "Redis to be used again", func() error {
		return errOf(s.GetPresence(t.Context(), &backend.GetPresenceRequest{UserIds: []string{"alice"}}))
	})
	equal(t, "previous serial", g.call(g.leaseCall(false)).GetLease().GetPreviousSerial(), uint64(0))
	equal(t, "renewal", g.renew([]*client{alice}, "user:alice"), &state.RenewResponse{Heads: []*protocol.Cursor{{Stream: "user:alice"}}})
	equal(t, "devices", s.devices("alice"), []string{"phone"})
	ok(t, errOf(alice.send(direct("bob", "hello"))))
	if push, _ := g.pushed(); push.GetEpoch() == cursor.GetEpoch() {
		t.Error("the epoch has outlived the data")
	}
}

func TestFullRedis(t *testing.T) {
	s, g := start(t)
	alice := g.login("alice", "")
	ok(t, errOf(alice.send(direct("bob", "in time"))))
	s.redis.Do("CONFIG", "SET", "maxmemory", "1")

	fails(t, errOf(alice.send(direct("bob", "too late"))), codes.ResourceExhausted, "store is full")
	equal(t, "replay", contents(t, s.gateway().login("bob", "").follow("user:bob").GetPage()), []string{"in time"})
	s.await("/metrics", http.StatusOK, `holdfast_stateserver_redis_errors_total{reason="full"} 1`)
}

func TestEvictionPolicyWarning(t *testing.T) {
	c := newCluster(t)
	c.redis.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	c.server(nil).await("/statusz", http.StatusOK, "volatile-lru")
}

func TestProfilesOnRequest(t *testing.T) {
	c := newCluster(t)
	c.server(nil).await("/debug/pprof/heap", http.StatusNotFound, "")
	c.server(nil, "--pprof").await("/debug/pprof/heap", http.StatusOK, "")
}

func TestClustersShareARedis(t *testing.T) {
	c := newCluster(t)
	one, other := c.server(nil, "--name", "one"), c.server(nil, "--name", "other")
	ok(t, errOf(one.Send(t.Context(), &backend.SendRequest{Message: direct("bob", "hello")})))
	equal(t, "inboxes", [][]string{one.stored("user:bob"), other.stored("user:bob")}, [][]string{{"hello"}, {}})
}

func TestRenewIsBestEffort(t *testing.T) {
	s, g := start(t)
	alice, bob := g.login("alice", ""), g.login("bob", "")
	ok(t, errOf(s.Kick(t.Context(), &backend.KickRequest{UserId: "bob"})))
	// Keys that Redis refuses fail their own calls and no others, as a dead shard does.
	s.redis.Do("ACL", "SETUSER", "holdfast", "resetkeys", "~*{user:bob}*", "~*{topic:good}*", "~*{gateway:*")
	good := []*protocol.Cursor{{Stream: "topic:good"}}

	equal(t, "with no session renewed", g.renew([]*client{alice}, "topic:good"), &state.RenewResponse{Heads: good, Incomplete: true})
	equal(t, "with a bad stream", g.renew(nil, "topic:bad", "topic:good"), &state.RenewResponse{Heads: good, Incomplete: true})
	equal(t, "with nothing to renew", g.renew(nil).GetIncomplete(), false)
	mixed := g.renew([]*client{alice, bob}, "topic:bad")
	if e := mixed.GetEvictions(); !mixed.GetIncomplete() || len(e) != 1 || e[0].GetConnectionId() != bob.connection {
		t.Errorf("got %v, want it incomplete and with bob's eviction", mixed)
	}

	nothing := &state.RenewRequest{Sessions: []*state.Session{alice.named()}, Streams: []string{"topic:bad"}}
	if answer := receive(t, "an answer", g.begin(&state.Call{Request: &state.Call_Renew{Renew: nothing}})); answer.GetUnavailable() == "" {
		t.Errorf("got %v, want unavailable", answer)
	}
}

// refusal runs the command, which must fail without serving.
func refusal(t *testing.T, opts []stateserver.Option, args []string, words string) {
	t.Helper()
	cmd := stateserver.Command(opts...)
	cmd.SetArgs(args)
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	done := make(chan error, 1)
	go func() { done <- cmd.ExecuteContext(t.Context()) }()
	if err := receive(t, "a refusal with "+words, done); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one with %q", err, words)
	}
}

func TestBadFlags(t *testing.T) {
	c := newCluster(t)
	for words, flags := range map[string][]string{
		"only 'holdfast dev' runs without auth": {"--jwt-secret-file", ""},
		"exactly one of --jwt-secret-file":      {"--jwks-url", "http://127.0.0.1:1", "--jwt-secret-file", c.file("x")},
		"exactly one of --redis":                {"--redis", ""},
		"must start with redis://":              {"--redis", "localhost:6379"},
		"single, sentinel or cluster":           {"--redis-mode", "ring"},
		"needs --redis-mode sentinel":           {"--redis-sentinel-password-file", c.file("x")},
		"holds no PEM certificate":              {"--redis-ca-file", c.file("x")},
		"must not be negative":                  {"--redis-wait-replicas", "-1"},
		"--cluster-key-file is required":        {"--cluster-key-file", ""},
		"--api-key-file":                        {"--api-key-file", c.file("")},
		"--jwt-secret-file":                     {"--jwt-secret-file", c.dir + "/missing"},
		"line 1 starts a PEM block":             {"--jwt-secret-file", c.file("-----BEGIN PUBLIC KEY-----")},
		"line 2 has 5 bytes":                    {"--api-key-file", c.file(apiKey + "\nshort")},
		"line 1 is not UTF-8":                   {"--hook-secret-file", c.file(hookSecret + "\x80")},
		"--history-size must be at least 1":     {"--history-size", "0"},
		"--history-ttl must be at least":        {"--history-ttl", "0s"},
		"--max-devices must be at least 1":      {"--max-devices", "-1"},
		"--sender-quota":                        {"--sender-quota", "-1"},
		"must not contain braces":               {"--name", "a{b}"},
		"--jwks-url must be an http":            {"--jwks-url", "keys.json"},
		"--offline-hook-url must be an http":    {"--offline-hook-url", "app:8080/hook"},
		"needs --hook-secret-file":              {"--offline-hook-url", "http://127.0.0.1:1", "--hook-secret-file", ""},
		"must be refuse or allow":               {"--before-send-hook-on-failure", "ignore"},
		"--api-listen":                          {"--api-listen", c.redis.Addr},
	} {
		_, args := c.newServer(flags...)
		refusal(t, nil, args, words)
	}
}
