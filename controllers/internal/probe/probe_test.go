package probe

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/probetoken"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func targetOf(t *testing.T, cluster *rig.Cluster, g *rig.Gateway) Target {
	t.Helper()
	keys, err := clusterkey.Load(cluster.ClusterKeyFile, slog.Default())
	testenv.Check(t, err)
	return Target{Address: g.Addr, TLS: strings.HasPrefix(g.URL, "wss:"), Token: probetoken.New(keys, 0, time.Now()), Messages: 3}
}

func run(t *testing.T, target Target, limit time.Duration) *Failure {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	return Run(ctx, target)
}

func TestProbeTouchesNoHookQuotaOrArchive(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer hook.Close()
	cluster := rig.New(t)
	postgres := cluster.Archive("--archive-topics", "*")
	server := cluster.StateServer("--jwt-secret-file=", "--hook-secret-file", cluster.APIKeyFile, "--sender-quota", "1", "--max-devices", "1",
		"--auth-hook-url", hook.URL, "--before-send-hook-url", hook.URL, "--offline-hook-url", hook.URL)

	for name, flags := range map[string][]string{
		"plain": {"--allowed-origins", "https://example.com"},
		"TLS":   rig.TLSFlags(t, t.TempDir()),
		"PROXY": append(rig.TLSFlags(t, t.TempDir()), "--proxy-protocol", "--trusted-proxies", "127.0.0.0/8"),
	} {
		target := targetOf(t, cluster, cluster.Gateway(flags...))
		target.ProxyHeader = name == "PROXY"
		if failure := run(t, target, time.Minute); failure != nil {
			t.Errorf("%s: %s", name, failure)
		}
	}
	cluster.AwaitArchived()
	if archived := server.Metric("holdfast_stateserver_archive_entries_total"); calls.Load() > 0 || archived > 0 {
		t.Errorf("hooks were called %d times, and %v entries archived", calls.Load(), archived)
	}

	// Nor does a user who has never logged in need the archive.
	postgres.Stop()
	keys, err := clusterkey.Load(cluster.ClusterKeyFile, slog.Default())
	testenv.Check(t, err)
	if failure := run(t, Target{Address: cluster.Gateway().Addr, Token: probetoken.New(keys, 1, time.Now())}, time.Minute); failure != nil {
		t.Errorf("without PostgreSQL: %s", failure)
	}
}

func TestProbeUserHasNoOtherRight(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	gateway := cluster.Gateway()
	client := rig.Dial(t, gateway.URL)
	client.Must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: targetOf(t, cluster, gateway).Token})
	for name, reply := range map[string]*protocol.Command{
		"writing to a user": client.Call(protocol.CommandType_MESSAGE, &protocol.MessageCommand{ReceiverId: "bob", Uuid: "1"}),
		"publishing":        client.Call(protocol.CommandType_MESSAGE, &protocol.MessageCommand{ConversationType: protocol.ConversationTopic, ReceiverId: "news", Uuid: "2"}),
		"subscribing":       client.Call(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:news"}),
	} {
		if codes.Code(reply.GetCode()) != codes.PermissionDenied {
			t.Errorf("%s gets %v", name, reply)
		}
	}
}

func TestFailures(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	good := targetOf(t, cluster, cluster.Gateway())
	expect := func(name string, got *Failure, kind Kind, words string) {
		if got == nil || got.Kind != kind || !strings.Contains(got.String(), words) {
			t.Errorf("%s: got %#v, want kind %d and %q", name, got, kind, words)
		}
	}

	expect("nothing listens", run(t, Target{Address: testenv.FreeAddr(t)}, time.Minute), Closed, "connecting failed (connect: connection refused)")
	expect("another key", run(t, Target{Address: good.Address, Token: probetoken.New(clusterkey.Random(), 0, time.Now())}, time.Minute), Answered, "login got code 16")
	expect("logins are closed", run(t, targetOf(t, cluster, cluster.Gateway("--max-message-size", "50")), time.Minute), Closed, "login ended with close code 1009")
	expect("no PROXY header", run(t, targetOf(t, cluster, cluster.Gateway("--proxy-protocol", "--trusted-proxies", "127.0.0.0/8")), time.Minute), Closed, "HTTP status 400")

	full := cluster.Gateway("--max-connections", "1")
	cluster.Login(full, "alice")
	expect("full", run(t, targetOf(t, cluster, full), time.Minute), Full, "close code 1013")

	cluster.Redis.Stop()
	expect("Redis is down", run(t, good, 2*time.Second), Silent, "timed out")
}
