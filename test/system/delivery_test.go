package system

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

func TestResumeOnAnotherGatewayJoinsLiveTraffic(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, _ := cluster.StateServer(), cluster.StateServer()
	first, second := cluster.Gateway(), cluster.Gateway()
	bob, alice := cluster.Login(first, "bob"), cluster.Login(first, "alice")
	alice.Must(message, to("user:bob", "0"))
	expect(t, bob, "user:bob", "BEGIN FRESH", "0")
	check(t, bob.Conn.Close())
	publish(t, server, "user:bob", 1, 5000, 100)

	for n := 5001; n <= 5100; n++ {
		alice.Write(message, to("user:bob", fmt.Sprint(n)))
	}
	bob = cluster.Login(second, "bob", bob.Cursor("user:bob"))
	expect(t, bob, "user:bob", "BEGIN RESUMED")
	for n := 5101; n <= 5200; n++ {
		alice.Write(message, to("user:bob", fmt.Sprint(n)))
	}
	expectNumbers(t, bob, "user:bob", 1, 5200)
	alice.Must(message, to("user:bob", "last"))
	expect(t, bob, "user:bob", "last")
}

func TestResendIsStoredOnce(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	phone, laptop := cluster.Login(cluster.Gateway(), "alice"), cluster.Login(cluster.Gateway(), "alice")
	m := to("user:bob", "once")
	if first, again := phone.Must(message, m).GetCursor(), laptop.Must(message, m).GetCursor(); first.String() != again.String() {
		t.Errorf("stored at %v and at %v", first, again)
	}
	phone.Must(message, to("user:bob", "next"))
	expect(t, laptop, "user:alice", "BEGIN FRESH", "once", "next")
}

func TestLargeBacklogResumesOverASlowLink(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.StateServer()
	// The replay takes longer than the idle timeout, and pings queue behind it.
	g := cluster.Gateway("--idle-timeout", "4s")
	const backlog = 500
	publish(t, server, "user:bob", 1, backlog, 20000)

	bob := rig.Dial(t, g.URL)
	check(t, bob.Conn.NetConn().(*net.TCPConn).SetReadBuffer(64<<10))
	bob.Must(login, &protocol.LoginCommand{Token: cluster.Token("bob")})
	expect(t, bob, "user:bob", "BEGIN FRESH")
	link := time.NewTicker(12 * time.Millisecond) // 1.7 MB a second
	defer link.Stop()
	last := backlog
	for n := 1; n <= last; n++ {
		<-link.C
		expect(t, bob, "user:bob", fmt.Sprint(n))
		if n <= backlog && n%10 == 0 {
			last++
			publish(t, server, "user:bob", last, last, 0)
		}
	}
	bob.Must(heartbeat, &protocol.HeartbeatCommand{})
}

func TestTopicRecovery(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.StateServer("--history-size", "10")
	c := cluster.Login(cluster.Gateway(), "alice")
	const topic = "topic:stock"
	old := publish(t, server, topic, 1, 2, 0)
	watermark := publish(t, server, topic, 3, 18, 0)
	_, err := server.API.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: watermark, Data: []byte("up to 18")})
	check(t, err)
	recent := publish(t, server, topic, 19, 19, 0)
	publish(t, server, topic, 20, 20, 0)

	for _, tt := range []struct {
		request *protocol.SubscribeCommand
		want    []string
	}{
		{&protocol.SubscribeCommand{Stream: topic, Resume: recent}, []string{"BEGIN RESUMED", "20", "LIVE"}},
		{&protocol.SubscribeCommand{Stream: topic}, []string{"BEGIN FRESH up to 18", "19", "20", "LIVE"}},
		{&protocol.SubscribeCommand{Stream: topic, Resume: old}, []string{"BEGIN TRIMMED up to 18", "19", "20", "LIVE"}},
		{&protocol.SubscribeCommand{Stream: topic, LatestOnly: true}, []string{"BEGIN FRESH", "20", "LIVE"}},
	} {
		c.Must(subscribe, tt.request)
		expect(t, c, topic, tt.want...)
	}
	publish(t, server, topic, 21, 21, 0)
	expect(t, c, topic, "21")
}
