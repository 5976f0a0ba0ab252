package chaos

import (
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// lostPushBound is how late a message may be whose push is lost without a trace: the interval between renewals, the 5 s
// for which one subscriber's renewal of a stream does for another's, and 5 s for batching, the fetch and a busy
// machine.
const lostPushBound = state.RenewInterval + 10*time.Second

// A sink takes a gateway's pushes in its place, so that they are lost with no link breaking.
type sink struct {
	state.UnimplementedGatewayServer
	discarded atomic.Int64
}

func (s *sink) Push(stream state.Gateway_PushServer) error {
	for {
		batch, err := stream.Recv()
		if err != nil {
			return stream.SendAndClose(&state.PushResponse{})
		}
		s.discarded.Add(int64(len(batch.GetPushes())))
	}
}

// The gateway is in lease mode, until the message comes from a StateServer that it has no link to.
func TestLastMessageArrivesThoughItsPushIsLost(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	linked := cluster.StateServer()
	cluster.Reroute(func(string) string { return linked.Addr })
	g := cluster.Gateway("--advertise-host", proxyHost)
	g.AwaitMetric(1, "holdfast_gateway_lease_mode")

	keys, err := clusterkey.Load(cluster.ClusterKeyFile, slog.Default())
	testenv.Check(t, err)
	listener, err := net.Listen("tcp", proxied(g.PushAddr))
	testenv.Check(t, err)
	pushes, standIn := new(sink), mesh.NewServer(keys)
	state.RegisterGatewayServer(standIn, pushes)
	go func() { _ = standIn.Serve(listener) }()
	t.Cleanup(standIn.Stop)

	bob := cluster.Login(g, "bob")
	for bob.Next().GetType() != protocol.CommandType_LIVE {
	}
	server := cluster.StateServer()
	// The end of lease mode brings the first renewal forward. The second message is sent just after one, which is
	// the worst moment.
	uuids := []string{"first"}
	if long() {
		uuids = append(uuids, "second")
	}
	for i, uuid := range uuids {
		_, err := server.API.Send(t.Context(), &backend.SendRequest{Message: &protocol.MessageCommand{Uuid: uuid, ReceiverId: "bob"}})
		testenv.Check(t, err)
		stored := time.Now()
		delivery := bob.Next()
		took := time.Since(stored)
		t.Logf("the %s message arrived after %v", uuid, took.Round(time.Millisecond))
		if !delivery.IsDelivery() || took > lostPushBound {
			t.Errorf("got %v after %v; want the message within %v", delivery, took, lostPushBound)
		}
		testenv.Eventually(t, "the push to be discarded", func() error {
			if n := pushes.discarded.Load(); n != int64(i+1) {
				return fmt.Errorf("%d were", n)
			}
			return nil
		})
	}
}
