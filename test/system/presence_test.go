package system

import (
	"fmt"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

const watch = protocol.CommandType_WATCH

func adding(users ...string) *protocol.WatchCommand { return &protocol.WatchCommand{Add: users} }

func expectPresence(t *testing.T, c *rig.Client, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if got := c.NextPresence(); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestPresenceDoesNotFlicker(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	first, old := cluster.StateServer(), cluster.Gateway()
	alice := loginWith(t, cluster, old, "alice", jwt.MapClaims{"watch": "*"})
	alice.Must(watch, adding("stays"))
	expectPresence(t, alice, "stays never seen")
	cluster.Login(old, "stays")
	expectPresence(t, alice, "stays online")
	returns, leaves := cluster.Login(old, "returns"), cluster.Login(old, "leaves")
	for _, user := range []string{"returns", "leaves"} {
		alice.Must(watch, adding(user))
		expectPresence(t, alice, user+" online")
	}

	cluster.StateServer()
	first.Terminate()
	check(t, returns.Conn.Close())
	next := cluster.TakeOver(old)
	old.Terminate()
	cluster.Login(next, "returns")

	// Anything that the above had caused would come before this, which is announced only after the same wait.
	check(t, leaves.Conn.Close())
	expectPresence(t, alice, "leaves seen")
	alice.Must(watch, &protocol.WatchCommand{Remove: []string{"leaves"}, Add: []string{"alice"}})
	expectPresence(t, alice, "alice online")
	cluster.Login(next, "leaves")
	alice.Must(watch, adding("stays"))
	expectPresence(t, alice, "stays online")
}

func TestTheUsersOfADeadGatewayGoOffline(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g, dying := cluster.StateServer(), cluster.Gateway(), cluster.Gateway()
	g.AwaitMetric(1, leaseMode)
	publish(t, server, "user:bob", 1, 1, 0) // He has an inbox, which is where his logins are noted.
	cluster.Login(dying, "bob").Must(message, to("user:alice", "hello"))
	alice := cluster.Login(g, "alice")
	alice.Must(watch, adding("bob"))
	expectPresence(t, alice, "bob online")
	dying.Kill()
	expectPresence(t, alice, "bob seen")
}

func TestWhoMayWatch(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	g := cluster.Gateway()
	alice, bob := loginWith(t, cluster, g, "alice", jwt.MapClaims{"watch": []string{"team-*"}}), cluster.Login(g, "bob")
	alice.Must(message, to("user:bob", "writing to him gives her no right"))
	expectCode(t, alice.Call(watch, adding("team-1", "bob")), codes.PermissionDenied)
	expectCode(t, alice.Call(watch, adding("")), codes.InvalidArgument)
	expectCode(t, alice.Call(subscribe, &protocol.SubscribeCommand{Stream: "presence:bob"}), codes.InvalidArgument)
	expectPresence(t, cluster.Login(g, "mallory", &protocol.Cursor{Stream: "presence:bob", Epoch: "online"}), "END 7")

	bob.Must(message, to("user:alice", "hello"))
	alice.Must(watch, adding("bob", "bob"))
	expectPresence(t, alice, "bob online")
	bob.Must(configure, &protocol.ConfigureCommand{Conversation: "user:alice", Blocked: new(true)})
	expectPresence(t, alice, "END 7")
	expectCode(t, alice.Call(watch, adding("bob")), codes.PermissionDenied)

	// With her inbox, 999 watches fill the connection.
	batch := func(from, to int) *protocol.WatchCommand {
		command := adding()
		for n := from; n < to; n++ {
			command.Add = append(command.Add, fmt.Sprint("team-", n))
		}
		return command
	}
	expectCode(t, alice.Call(watch, batch(0, 201)), codes.InvalidArgument)
	for from := 0; from < 800; from += 200 {
		alice.Must(watch, batch(from, from+200))
	}
	expectCode(t, alice.Call(watch, batch(800, 1000)), codes.ResourceExhausted)
	alice.Must(watch, batch(800, 999))
	for range 999 {
		alice.NextPresence()
	}
	alice.Must(protocol.CommandType_REFRESH, &protocol.LoginCommand{Token: cluster.Token("alice")})
	expectPresence(t, alice, "END 7")
}
