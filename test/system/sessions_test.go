package system

import (
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/rig"
)

func TestSilentClientGoesAndOneThatAnswersPingsStays(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	cluster := rig.New(t)
	server := cluster.StateServer()
	g := cluster.Gateway("--idle-timeout", timeout.String())
	responsive := cluster.Login(g, "responsive")
	pings := make(chan struct{}, 100)
	pong := responsive.Conn.PingHandler()
	responsive.Conn.SetPingHandler(func(data string) error { pings <- struct{}{}; return pong(data) })
	go func() {
		defer close(pings)
		for err := error(nil); err == nil; {
			_, _, err = responsive.Conn.ReadMessage()
		}
	}()

	began := time.Now()
	silent := cluster.Login(g, "silent")
	silent.Conn.SetPingHandler(func(string) error { return nil })
	expectClose(t, silent, protocol.CloseTimeout)
	if took := time.Since(began); took < timeout {
		t.Errorf("closed after only %v", took)
	}
	awaitOnline(t, server, "silent", false)

	for range 7 { // a third of the timeout apart
		if _, alive := <-pings; !alive {
			t.Fatal("the client that answers pings was closed")
		}
	}
	awaitOnline(t, server, "responsive", true)
}

func TestEvictionsReachOtherGateways(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.StateServer("--max-devices", "2")
	near := cluster.Gateway()
	// Pushes to the second gateway go nowhere: it is linked to another StateServer, and its push port is on another
	// loopback address.
	other := cluster.StateServer("--max-devices", "2")
	cluster.Reroute(func(string) string { return other.Addr })
	unreachable := cluster.Gateway("--advertise-host", "127.0.0.2")
	as := func(g *rig.Gateway, user, device string) *rig.Client {
		c := rig.Dial(t, g.URL)
		c.Must(login, &protocol.LoginCommand{Token: cluster.Token(user), DeviceId: device})
		return c
	}
	kick := func(request *backend.KickRequest) {
		_, err := server.API.Kick(t.Context(), request)
		check(t, err)
	}

	want := map[*rig.Client]int{}
	for g, user := range map[*rig.Gateway]string{near: "near", unreachable: "unreachable"} {
		want[as(g, user+" same device", "phone")] = protocol.CloseReplaced
		as(near, user+" same device", "phone")
		want[as(g, user+" too many", "")] = protocol.CloseReplaced
		as(near, user+" too many", "")
		as(near, user+" too many", "")
		want[as(g, user+" banned", "")] = protocol.CloseKicked
		kick(&backend.KickRequest{UserId: user + " banned", Ban: durationpb.New(time.Hour)})
	}
	for c, code := range want {
		expectClose(t, c, code)
	}

	banned := rig.Dial(t, near.URL)
	banned.Write(login, &protocol.LoginCommand{Token: cluster.Token("unreachable banned")})
	expectClose(t, banned, protocol.CloseKicked)
	_, err := server.API.Unban(t.Context(), &backend.UnbanRequest{UserId: "unreachable banned"})
	check(t, err)
	as(near, "unreachable banned", "")
}

func TestPresenceFollowsAGatewaysDeath(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.StateServer()
	g := cluster.Gateway()
	cluster.Login(g, "alice")
	awaitOnline(t, server, "alice", true)
	g.Kill()
	if state.LeaseTTL > 20*time.Second {
		t.Error("presence would be wrong for over 20 s")
	}
	awaitOnline(t, server, "alice", false)
}

func TestRefreshOutlivesTheTokenAndAppliesNewRights(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.StateServer()
	g := cluster.Gateway()
	token := func(life time.Duration, topics ...string) *protocol.LoginCommand {
		return &protocol.LoginCommand{Token: cluster.Sign(jwt.MapClaims{"sub": "alice", "exp": time.Now().Add(life).Unix(), "subscribe": topics})}
	}
	refreshed, expiring := rig.Dial(t, g.URL), rig.Dial(t, g.URL)
	refreshed.Must(login, token(6*time.Second, "a", "b"))
	expiring.Must(login, token(7*time.Second))
	for _, topic := range []string{"topic:a", "topic:b"} {
		refreshed.Must(subscribe, &protocol.SubscribeCommand{Stream: topic})
		expect(t, refreshed, topic, "BEGIN FRESH")
	}
	refreshed.Must(protocol.CommandType_REFRESH, token(time.Hour, "b"))
	publish(t, server, "topic:a", 1, 1, 0)
	expect(t, refreshed, "topic:a", "END 7")

	expectClose(t, expiring, protocol.CloseTokenExpired)
	publish(t, server, "topic:b", 1, 1, 0)
	expect(t, refreshed, "topic:b", "1")
}
