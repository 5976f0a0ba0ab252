package system

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestClientsAreToldWhenRedisGoesBackInTime(t *testing.T) {
	t.Parallel()
	const inbox = "user:bob"
	cluster := rig.New(t)
	server := cluster.StateServer()
	g := cluster.Gateway()
	connected := cluster.Login(g, "bob")
	publish(t, server, inbox, 1, 10, 0)
	cluster.Redis.Do("SAVE")
	publish(t, server, inbox, 11, 20, 0)
	expect(t, connected, inbox, "BEGIN FRESH")
	expectNumbers(t, connected, inbox, 1, 20)
	seen := connected.Cursor(inbox)

	cluster.Redis.Stop()
	cluster.Redis.Start()
	awaitOnline(t, server, "bob", true)
	// Seq 20 exists again, in the same epoch, and is another message.
	if head := publish(t, server, inbox, 101, 130, 0); head.GetEpoch() != seen.GetEpoch() || head.GetSeq() != 40 {
		t.Fatalf("the head is %v, and the client was at %v", head, seen)
	}

	for _, c := range []*rig.Client{connected, cluster.Login(g, "bob", seen)} {
		expect(t, c, inbox, "BEGIN DIVERGED")
		expectNumbers(t, c, inbox, int(c.Cursor(inbox).GetSeq())+1, 10)
		expectNumbers(t, c, inbox, 101, 130)
	}
}

func TestSocketsOutliveAnEmptiedRedis(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, _ := cluster.StateServer(), cluster.StateServer()
	first, second := cluster.Gateway(), cluster.Gateway()
	add(t, server, "quiet")
	quiet := cluster.Login(first, "quiet")
	expect(t, quiet, "user:quiet", "BEGIN FRESH", "+[quiet] -[]")
	expect(t, quiet, team, "BEGIN FRESH", "+[quiet] -[]")
	chatting := cluster.Chat(50, 0, first, second)

	cluster.Redis.Do("FLUSHALL")
	cluster.Redis.Do("SCRIPT", "FLUSH")
	expect(t, quiet, "user:quiet", "BEGIN NEW_EPOCH")
	if got := next(t, quiet, team); !strings.HasPrefix(got, "END") {
		t.Errorf("the group is gone, and the member got %q", got)
	}
	awaitOnline(t, server, "quiet", true)
	cluster.Login(second, "alice").Must(message, to("user:quiet", "after"))
	expect(t, quiet, "user:quiet", "after")

	// Messages under way were lost with the data, so the chat cannot pass. Every client must have been told instead.
	chatting.AwaitTraffic()
	testenv.Eventually(t, "every client to be told", func() error {
		if report := chatting.Progress(); int(report.Discontinuities) < report.Clients {
			return fmt.Errorf("%d of %d are", report.Discontinuities, report.Clients)
		}
		return nil
	})
	if report := chatting.Progress(); report.Closed() > 0 || report.FailedSends > 0 {
		t.Errorf("under load:\n%v", report)
	}
}

func TestSocketsOutliveARedisOutage(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t, "--appendonly", "yes", "--appendfsync", "always")
	cluster := rig.New(t, "--redis", redis.URL)
	cluster.StateServer()
	g := cluster.Gateway("--login-timeout", "3s")
	chatting := cluster.Chat(20, 0, g)

	redis.Stop()
	newcomer, request := rig.Dial(t, g.URL), &protocol.LoginCommand{Token: cluster.Token("newcomer")}
	if reply := newcomer.Call(login, request); reply.GetCode() != 14 {
		t.Errorf("a login without Redis got %v", reply)
	}
	g.AwaitReady()
	redis.Start()
	newcomer.Must(login, request)
	chatting.FinishUnbroken()
}
