package system

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const leaseMode = "holdfast_gateway_lease_mode"

// cost is the scripts that Redis runs, and the commands within them.
type cost struct{ scripts, commands int }

// costOf returns the least that Redis does during an action, over several tries. The other tries have also counted a lease,
// a health check or the loading of a script.
func costOf(cluster *rig.Cluster, prepare, action func()) (least cost) {
	for try := range 10 {
		prepare()
		before := cluster.RedisCalls()
		action()
		var c cost
		for name, calls := range cluster.RedisCalls() {
			switch name {
			case "evalsha", "eval":
				c.scripts += calls - before[name]
			case "info", "hello", "auth", "ping": // The test's own.
			default:
				c.commands += calls - before[name]
			}
		}
		if try == 0 || c.scripts+c.commands < least.scripts+least.commands {
			least = c
		}
	}
	return least
}

// docs/storage.md states these costs.
func TestWhatAMessageCostsRedis(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.StateServer()
	g := cluster.Gateway()
	_, err := server.API.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: "g", UserIds: []string{"alice"}})
	check(t, err)
	alice := cluster.Login(g, "alice")
	for stream, want := range map[string]cost{"topic:t": {1, 5}, "group:g": {1, 6}, "user:bob": {2, 10}} {
		if got := costOf(cluster, func() {}, func() { alice.Must(message, to(stream, "hi")) }); got != want {
			t.Errorf("a message to %s costs %+v, want %+v", stream, got, want)
		}
	}

	var sender *rig.Client
	senders := 0
	connect := func() {
		senders++
		sender = cluster.Login(g, fmt.Sprint("sender-", senders))
		expect(t, sender, fmt.Sprint("user:sender-", senders), "BEGIN FRESH", "LIVE")
	}
	if got, want := costOf(cluster, connect, func() { sender.Must(message, to("topic:t", "hi")) }), (cost{2, 6}); got != want {
		t.Errorf("a sender's first message, which reads the quota, costs %+v, want %+v", got, want)
	}
}

func TestQuietGroupsCostAReturningUserNothing(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.StateServer()
	g := cluster.Gateway()
	g.AwaitMetric(1, leaseMode)
	streams := []string{"user:alice"}
	for n := range 100 {
		_, err := server.API.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: fmt.Sprint(n), UserIds: []string{"alice"}})
		check(t, err)
		streams = append(streams, fmt.Sprint("group:", n))
	}
	var alice *rig.Client
	cursors := map[string]*protocol.Cursor{}
	comeBack := func() {
		alice = cluster.Login(g, "alice", slices.Collect(maps.Values(cursors))...)
		for _, stream := range streams {
			for alice.NextOf(stream).GetType() != protocol.CommandType_LIVE {
			}
			cursors[stream] = alice.Cursor(stream)
		}
	}
	if got := costOf(cluster, func() {}, comeBack); got.scripts != 2 {
		t.Errorf("a login costs %+v, want 2 scripts", got)
	}

	// Such a group is followed like any other, and what happens in it between logins is not missed.
	publish(t, server, "group:1", 1, 1, 0)
	expect(t, alice, "group:1", "1")
	_, err := server.API.RemoveMembers(t.Context(), &backend.RemoveMembersRequest{GroupId: "2", UserIds: []string{"alice"}})
	check(t, err)
	publish(t, server, "group:2", 1, 1, 0)
	for alice.NextOf("group:2").GetType() != protocol.CommandType_END {
	}
	again := cluster.Login(g, "alice", cursors["user:alice"], cursors["group:1"], alice.Cursor("group:2"))
	expect(t, again, "group:1", "BEGIN RESUMED", "1", "LIVE")
	mallory := cluster.Login(g, "mallory", cursors["group:3"], cursors["group:4"])
	for c, stream := range map[*rig.Client]string{again: "group:2", mallory: "group:3"} {
		if got := c.NextOf(stream); got.GetType() != protocol.CommandType_END {
			t.Errorf("someone who is no member of %s got %v", stream, got)
		}
	}
}

func TestIdleConnectionsCostRedisNothing(t *testing.T) {
	t.Parallel()
	const clients = 100
	cluster := rig.New(t)
	server := cluster.StateServer()
	g := cluster.Gateway()
	g.AwaitMetric(1, leaseMode)
	var idle []*rig.Client
	for n := range clients {
		idle = append(idle, cluster.Login(g, fmt.Sprint("idle-", n)))
	}
	before := cluster.RedisCalls()["evalsha"]
	testenv.Sleep(t.Context(), state.RenewInterval+time.Second) // The subject is that nothing happens in this time.
	for _, c := range idle {
		c.Must(heartbeat, &protocol.HeartbeatCommand{Timestamp: 1})
	}
	if scripts := cluster.RedisCalls()["evalsha"] - before; scripts >= clients/2 {
		t.Errorf("%d idle connections have cost %d scripts", clients, scripts)
	}

	// What Redis loses is still put back.
	cluster.Redis.Do("FLUSHALL")
	g.AwaitMetric(0, leaseMode)
	expect(t, idle[0], "user:idle-0", "BEGIN FRESH", "BEGIN NEW_EPOCH")
	awaitOnline(t, server, "idle-1", true)
}
