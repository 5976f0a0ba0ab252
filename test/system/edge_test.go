package system

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gorilla/websocket"
	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The test bounds memory, and logs the latency for whoever wants to compare.
func TestAbusiveClientsPayOnlyForThemselves(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server := cluster.StateServer()
	g := cluster.Gateway("--pprof", "--max-unfinished-bytes", "32MiB")
	t.Log("alone:", cluster.Chat(20, 0, g).Finish().Latency)
	before := liveHeap(t, g)

	// Between them they would have the gateway hold 60 MB of input and 500 MB of output.
	half := ws.MustCompileFrame(ws.MaskFrame(ws.NewBinaryFrame(make([]byte, 200000))))[:60000]
	for i := range 1000 {
		_, err := cluster.Login(g, fmt.Sprint("stalled", i)).Conn.NetConn().Write(half)
		check(t, err)
	}
	for i := range 100 {
		cluster.Login(g, fmt.Sprint("nonreader", i)).Must(subscribe, &protocol.SubscribeCommand{Stream: "topic:firehose"})
	}
	publish(t, server, "topic:firehose", 1, 100, 50000)
	// Heartbeats are flooded in large writes, or this process would be too busy to time its other clients.
	flood := bytes.Repeat(ws.MustCompileFrame(ws.MaskFrame(ws.NewBinaryFrame(fields{1: int(heartbeat)}.encode()))), 100000)
	for i := range 10 {
		conn := cluster.Login(g, fmt.Sprint("flooder", i)).Conn.NetConn()
		go func() { // until the test closes the connection
			for err := error(nil); err == nil; {
				_, err = conn.Write(flood)
			}
		}()
	}

	chatting := cluster.Chat(20, 0, g)
	chatting.AwaitTraffic()
	chatting.FinishUnbroken()
	grown := liveHeap(t, g) - before
	t.Logf("the gateway's heap grew by %.0f MB", grown/1e6)
	if grown > 70e6 {
		t.Error("that is too much")
	}
	if behind := g.Metric("holdfast_gateway_subscriptions_behind"); behind < 100 {
		t.Errorf("%v subscriptions are reported behind", behind)
	}
}

func liveHeap(t *testing.T, g *rig.Gateway) float64 {
	t.Helper()
	_, err := g.Get("/debug/pprof/heap?gc=1")
	check(t, err)
	return g.Metric("go_memstats_heap_alloc_bytes")
}

func TestGatewaySurvivesRunningOutOfDescriptors(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	g := cluster.Gateway()
	chatting := cluster.Chat(10, 0, g)
	// The limit is lowered after the gateway has read it, so that accept itself fails.
	check(t, unix.Prlimit(g.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 60, Max: 60}, nil))
	var conns []net.Conn
	for range 100 {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", g.Addr)
		check(t, err)
		conns = append(conns, conn)
	}
	g.AwaitLog("too many open files")
	chatting.AwaitTraffic()

	for _, conn := range conns {
		check(t, conn.Close())
	}
	cluster.Login(g, "newcomer")
	chatting.FinishUnbroken()
}

func TestGatewayKeepsDescriptorsForItself(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	script := "#!/bin/sh\nulimit -n 164\nexec '" + cluster.Binary + "' \"$@\""
	cluster.Binary = filepath.Join(t.TempDir(), "holdfast")
	testenv.WriteExecutable(t, cluster.Binary, []byte(script))
	g := cluster.Gateway("--login-timeout", "2m")
	limit := int(g.Metric("holdfast_gateway_max_connections"))
	for range limit {
		rig.Dial(t, g.URL)
	}
	expectClose(t, rig.Dial(t, g.URL), protocol.CloseOverloaded)

	// Refused clients that never answer the close frame use up the descriptors that are left.
	dialer := websocket.Dialer{HandshakeTimeout: time.Minute}
	testenv.Eventually(t, "a refusal before the handshake", func() error {
		for range 20 {
			conn, response, err := dialer.DialContext(t.Context(), g.URL, nil) //nolint:bodyclose // It is in memory.
			if response != nil && response.StatusCode == http.StatusServiceUnavailable {
				return nil
			}
			if err == nil {
				t.Cleanup(func() { _ = conn.Close() })
			}
		}
		return fmt.Errorf("it has %v connections", g.Metric(connections))
	})
	if n := g.Metric("holdfast_gateway_accept_errors_total"); n > 0 {
		t.Errorf("accept failed %v times", n)
	}
}
