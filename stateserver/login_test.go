package stateserver_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func (g *gateway) tryLogin(token string) (*client, error) {
	g.t.Helper()
	c := g.connect()
	return c, errOf(c.do(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token}))
}

func (s *server) devices(user string) []string {
	s.t.Helper()
	response, err := s.GetPresence(s.t.Context(), &backend.GetPresenceRequest{UserIds: []string{user}})
	ok(s.t, err)
	presence := response.GetUsers()[0]
	equal(s.t, "presence", []any{presence.GetUserId(), presence.GetOnline()}, []any{user, len(presence.GetDevices()) > 0})
	return presence.GetDevices()
}

func (c *client) evicted(code uint32) {
	c.t.Helper()
	for {
		// An eviction may be pushed again until it is released.
		if e := receive(c.t, "an eviction", c.evictions); e.GetConnectionId() == c.connection {
			equal(c.t, "close code", e.GetDisconnect().GetCode(), code)
			return
		}
	}
}

func TestLogin(t *testing.T) {
	s, g := start(t)
	expires := time.Now().Add(time.Hour).Truncate(time.Second)
	inbox := &protocol.Cursor{Stream: "user:alice", Epoch: "e", Seq: 3, Tag: 9}
	topic := &protocol.Cursor{Stream: "topic:t", Epoch: "e", Seq: 1}
	login := &protocol.LoginCommand{
		Token:    "Bearer " + token("alice", "exp", expires.Unix()) + "\n",
		DeviceId: "phone",
		Resume:   []*protocol.Cursor{topic, inbox, topic, {Stream: "nonsense"}},
	}

	first := g.connect()
	repeat := *first
	for _, c := range []*client{first, &repeat} {
		reply := decode(t, c.must(protocol.CommandType_LOGIN, login).GetData(), &protocol.LoginReply{})
		equal(t, "reply", reply, &protocol.LoginReply{
			Features: []string{"conversations"},
			UserId:   "alice", HeartbeatSeconds: 25, ExpiresAt: expires.UnixMilli(),
			DedupeSeconds: 600, MaxSendBytes: 1 << 18, MaxReceiveBytes: 1<<20 + 4<<10,
		})
		equal(t, "binding", []any{c.user, c.last.GetExpiresAt()}, []any{"alice", expires.UnixMilli()})
		equal(t, "changes", c.last.GetChanges(),
			[]*state.SubscriptionChange{{Cursor: inbox}, {Cursor: topic}, {Cursor: &protocol.Cursor{Stream: "nonsense"}}})
	}
	equal(t, "devices", s.devices("alice"), []string{"phone"})

	fails(t, errOf(first.do(protocol.CommandType_LOGIN, login)), codes.FailedPrecondition, "already logged in")
	first.closed(0)
	first.must(protocol.CommandType_HEARTBEAT, &protocol.HeartbeatCommand{})

	g.call(&state.Call{Request: &state.Call_Release{Release: &state.ReleaseRequest{Sessions: []*state.Session{first.named()}}}})
	equal(t, "devices after the release", s.devices("alice"), []string{})
}

func TestRefusedLogin(t *testing.T) {
	s, g := start(t, "--jwt-issuer", "us", "--jwt-audience", "chat")
	good := func(user string, claims ...any) string {
		return token(user, append([]any{"iss", "us", "aud", []string{"other", "chat"}}, claims...)...)
	}
	past := time.Now().Add(-time.Second).Unix()
	for _, c := range []struct {
		name, token, words string
		closeCode          uint32
	}{
		{"empty", "", "well-formed", 4001},
		{"a user ID", "alice", "well-formed", 4001},
		{"another secret", sign(jwt.SigningMethodHS256, []byte("other"), "", "alice"), "signature", 4001},
		{"expired and forged", sign(jwt.SigningMethodHS256, []byte("other"), "", "alice", "exp", past), "signature", 4001},
		{"unsigned", sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", "alice"), "algorithm", 4001},
		{"no expiry", good("alice", "exp", nil), "exp", 4001},
		{"no subject", good(""), "sub claim is empty", 4001},
		{"control character", good("ali\nce"), "control character", 4001},
		{"subject of another type", good("", "sub", true), "claim sub is not a string", 4001},
		{"another issuer", good("alice", "iss", "them"), "issuer", 4001},
		{"no audience", good("alice", "aud", nil), "audience", 4001},
		{"not valid yet", good("alice", "nbf", time.Now().Add(time.Hour).Unix()), "not valid yet", 4001},
		{"endless rights", good("alice", "publish", strings.Repeat("x", 70000)), "rights", 4001},
		{"expired", good("alice", "exp", past), "expired", 4002},
	} {
		t.Log(c.name)
		client, err := g.tryLogin(c.token)
		fails(t, err, codes.Unauthenticated, c.words)
		client.closed(c.closeCode)
		equal(t, "binding", []any{client.user, client.session, client.last.GetChanges()}, []any{"", []byte{}, []*state.SubscriptionChange{}})
	}

	c := g.connect()
	replies := c.run(
		command(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: good("alice"), DeviceId: strings.Repeat("x", 129)}),
		command(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: good("alice")}))
	equal(t, "replies before the close", len(replies), 1)
	fails(t, failure(replies[0]), codes.InvalidArgument, "device_id has 129 bytes")
	equal(t, "devices", s.devices("alice"), []string{})
	ok(t, errOf(g.tryLogin(good("alice", "nbf", time.Now().Add(5*time.Second).Unix()))))
}

func TestSecretRotation(t *testing.T) {
	c := newCluster(t)
	path := c.file(jwtSecret)
	g := c.server(nil, "--jwt-secret-file", path).gateway()
	ok(t, os.WriteFile(path, []byte("\ufeffthe secret to come \r\n"+jwtSecret+"\r\n"), 0o600))
	testenv.Eventually(t, "the new secret to work", func() error {
		return errOf(g.tryLogin(sign(jwt.SigningMethodHS256, []byte("the secret to come"), "", "alice")))
	})
	g.login("alice", "")
}

func TestRefresh(t *testing.T) {
	_, g := start(t)
	c := g.login("alice", "phone", "subscribe", []string{"a"})
	refresh := func(token string) error {
		return errOf(c.do(protocol.CommandType_REFRESH, &protocol.LoginCommand{Token: token}))
	}

	later := time.Now().Add(2 * time.Hour).Unix()
	ok(t, refresh(token("alice", "subscribe", "a", "exp", later)))
	equal(t, "expiry and recheck", []any{c.last.GetExpiresAt(), c.last.GetRecheck()}, []any{later * 1000, false})

	ok(t, refresh(token("alice", "subscribe", "a", "exp", int64(1)<<60)))
	equal(t, "an expiry beyond any timer", c.last.GetExpiresAt(), int64(0))

	fails(t, refresh(token("bob", "subscribe", "*")), codes.PermissionDenied, "another user")
	fails(t, refresh(token("alice", "exp", 1)), codes.Unauthenticated, "expired")
	c.closed(0)
	c.follow("topic:a")

	ok(t, refresh(token("alice", "subscribe", "b*")))
	equal(t, "recheck", c.last.GetRecheck(), true)
	fails(t, errOf(c.open(&protocol.Cursor{Stream: "topic:a"})), codes.PermissionDenied, "no right")
	c.follow("topic:b.1")

	g.login("alice", "phone")
	c.evicted(protocol.CloseReplaced)
}

func TestReplacementAcrossGateways(t *testing.T) {
	c := newCluster(t)
	s := c.server(nil, "--max-devices", "1")
	here, there := s.gateway(), c.server(nil, "--max-devices", "1").gateway()

	first := here.login("alice", "phone")
	second := there.login("alice", "laptop")
	first.evicted(protocol.CloseReplaced)
	equal(t, "devices", s.devices("alice"), []string{"laptop"})

	// With the push lost, either a renewal or a heartbeat reports the eviction.
	there.stopPush()
	here.login("alice", "")
	evictions := there.renew([]*client{second}).GetEvictions()
	equal(t, "evictions", evictions, []*state.Eviction{{
		ConnectionId: second.connection,
		Disconnect:   &state.Disconnect{Code: protocol.CloseReplaced, Reason: "replaced by another login"},
	}})
	fails(t, errOf(second.do(protocol.CommandType_HEARTBEAT, &protocol.HeartbeatCommand{})), codes.PermissionDenied, "replaced")
	second.closed(protocol.CloseReplaced)

	delayed := there.connect()
	call := delayed.request(command(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token("alice")}))
	call.GetReceive().ReceivedAt -= 30000
	fails(t, failure(delayed.apply(there.call(call))[0]), codes.Unavailable, "later login")
	delayed.closed(0)
}

func TestKickAndBan(t *testing.T) {
	s, g := start(t)
	ctx := t.Context()
	phone, laptop := g.login("alice", "phone"), s.gateway().login("alice", "laptop")

	ok(t, errOf(s.Kick(ctx, &backend.KickRequest{UserId: "alice", DeviceId: "phone"})))
	phone.evicted(protocol.CloseKicked)
	equal(t, "devices", s.devices("alice"), []string{"laptop"})

	laptop.stopPush()
	ok(t, errOf(s.Kick(ctx, &backend.KickRequest{UserId: "alice", Ban: durationpb.New(time.Hour)})))
	equal(t, "close code at renewal", laptop.renew([]*client{laptop}).GetEvictions()[0].GetDisconnect().GetCode(), uint32(protocol.CloseKicked))
	banned, err := g.tryLogin(token("alice"))
	fails(t, err, codes.PermissionDenied, "banned until")
	banned.closed(protocol.CloseKicked)

	ok(t, errOf(s.Unban(ctx, &backend.UnbanRequest{UserId: "alice"})))
	g.login("alice", "phone")
}

func TestPresenceFollowsTheLease(t *testing.T) {
	s := newCluster(t).server(nil)
	g := s.gatewayWithoutLease()
	equal(t, "serial before the first lease", g.call(g.leaseCall(false)).GetLease().GetPreviousSerial(), uint64(0))
	g.login("alice", "phone")
	equal(t, "devices", s.devices("alice"), []string{"phone"})

	// Make the lease expire at once, instead of waiting for that.
	s.redis.Do("PEXPIRE", "hf1:holdfast:{gateway:"+g.id+"}:lease", 1)
	testenv.Eventually(t, "alice to be offline", func() error {
		if devices := s.devices("alice"); len(devices) > 0 {
			return fmt.Errorf("she has %q", devices)
		}
		return nil
	})

	g.call(g.leaseCall(false))
	equal(t, "devices once the gateway is back", s.devices("alice"), []string{"phone"})
	equal(t, "serial", g.call(g.leaseCall(true)).GetLease().GetPreviousSerial(), uint64(2))
	equal(t, "devices after the surrender", s.devices("alice"), []string{})
}
