package compat

import (
	"fmt"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The tests here are not parallel: their traffic does not slow down, so four at once would overload two cores.

// Gateways of both versions stay throughout, so each meets either StateServer alone, and both at once.
func TestStateServersShareARedisUnderTraffic(t *testing.T) {
	eachWay(t, func(t *testing.T, from, to rig.Version) {
		cluster := rig.New(t)
		old := cluster.Of(from).StateServer()
		gateways := []*rig.Gateway{cluster.Of(from).Gateway(), cluster.Of(to).Gateway()}
		chat := cluster.Chat(40, 10, gateways...)

		addMembers(t, old, "team", "reader-0", "reader-1")
		var readers []*rig.Client
		for i, g := range gateways {
			reader := cluster.Login(g, fmt.Sprint("reader-", i))
			reader.Must(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:news"})
			readers = append(readers, reader)
		}

		next := cluster.Of(to).StateServer()
		for _, g := range gateways {
			g.AwaitMetric(2, "holdfast_gateway_stateservers")
		}
		// The two take turns at the same streams, and each is sent a repeat of what the other stored.
		servers := []*rig.StateServer{old, next}
		for n := range 50 {
			content := strconv.Itoa(n)
			for stream, m := range map[string]*protocol.MessageCommand{
				"group:team": message(group, "team", content), "topic:news": message(topic, "news", content),
			} {
				if first, again := send(t, servers[n%2], m), send(t, servers[1-n%2], m); !proto.Equal(first, again) {
					t.Fatalf("a message is at %v, and its repeat at %v", first, again)
				}
				for _, reader := range readers {
					expectMessage(t, reader, stream, content)
				}
			}
		}
		awaitClientsMessages(t, old)
		awaitClientsMessages(t, next)

		old.Kill()
		chat.AwaitTraffic()
		chat.FinishUnbroken()
	})
}

// awaitClientsMessages waits until a StateServer has handled further messages from clients.
func awaitClientsMessages(t *testing.T, s *rig.StateServer) {
	t.Helper()
	handled := func() float64 {
		return s.Metric("holdfast_stateserver_command_duration_seconds_count", `"message"`)
	}
	want := handled() + 20
	testenv.Eventually(t, "a share of the traffic", func() error {
		if got := handled(); got < want {
			return fmt.Errorf("%v of %v messages are handled", got, want)
		}
		return nil
	})
}

func TestHandoverThereAndBackClosesNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, from, to rig.Version) {
		cluster := rig.New(t)
		cluster.Of(to) // This may have to build it, which must not run out the clients' time.
		server := cluster.Of(from).StateServer()
		g := cluster.Of(from).Gateway("--login-timeout", "5m")
		chat := cluster.Chat(50, 10, g)

		// One client has not logged in. Another reads nothing until the end, and so crosses in mid-replay, with output
		// that its socket has not taken.
		late := rig.Dial(t, g.URL)
		const backlog = 200
		for n := range backlog {
			m := message(topic, "news", strconv.Itoa(n))
			m.Extra = make([]byte, 60_000)
			send(t, server, m)
		}
		slow := cluster.Login(g, "slow")
		slow.Must(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:news"})

		for _, version := range []rig.Version{to, from} {
			next := cluster.Of(version).LaunchGateway(g.Addr, "--takeover", "--login-timeout", "5m")
			next.AwaitServing()
			g.Terminate()
			g = next
			chat.AwaitTraffic()
		}

		late.Must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: cluster.Token("late")})
		for n := range backlog {
			expectMessage(t, slow, "topic:news", strconv.Itoa(n))
		}
		chat.FinishUnbroken()
	})
}
