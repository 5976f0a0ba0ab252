package push_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*push.Hub
	t       *testing.T
	keys    *clusterkey.Keyring
	leases  sync.Map
	lookups chan string // the first of those that found no lease
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, keys: clusterkey.Random(), lookups: make(chan string, 1)}
	f.Hub = push.NewHub(f, f.keys, slog.New(slog.DiscardHandler), nil)
	t.Cleanup(func() { f.Close(t.Context()) }) // which has ended, so this must not wait for a gateway
	return f
}

func (f *fixture) PushAddress(_ context.Context, gateway string) (string, error) {
	found, ok := f.leases.Load(gateway)
	if !ok {
		select {
		case f.lookups <- gateway:
		default:
		}
	}
	address, _ := found.(string)
	return address, nil
}

// gateway reads no faster than the test takes its batches.
type gateway struct {
	state.UnimplementedGatewayServer
	batches chan *state.PushBatch
	stop    func()
}

func (f *fixture) gateway(id string) *gateway {
	listener, err := (&net.ListenConfig{}).Listen(f.t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		f.t.Fatal(err)
	}
	server := mesh.NewServer(f.keys)
	g := &gateway{batches: make(chan *state.PushBatch), stop: server.Stop}
	state.RegisterGatewayServer(server, g)
	go func() { _ = server.Serve(listener) }()
	f.t.Cleanup(server.Stop)
	f.leases.Store(id, listener.Addr().String())
	return g
}

func (g *gateway) Push(stream state.Gateway_PushServer) error {
	for {
		batch, err := stream.Recv()
		if err != nil {
			return err
		}
		select {
		case g.batches <- batch:
		case <-stream.Context().Done():
		}
	}
}

func next[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(time.Minute):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

func entry(seq uint64, payload []byte) *state.Push {
	return &state.Push{Entry: &state.Entry{Seq: seq, Payload: payload}}
}

func TestNewsWaitsForANewGatewaysLease(t *testing.T) {
	f := newFixture(t)
	f.Push([]string{"new"}, entry(1, nil))
	next(t, f.lookups)
	batch := next(t, f.gateway("new").batches)
	if batch.GetGatewayId() != "new" || len(batch.GetPushes()) != 1 || batch.GetDropped() || !batch.GetChecksIn() {
		t.Errorf("got %v", batch)
	}
}

func TestStalledGatewayLosesOnlyItsOwn(t *testing.T) {
	f := newFixture(t)
	healthy, stalled := f.gateway("healthy"), f.gateway("stalled")
	const count = 40 // MiB, which is more than a queue and a stream's buffers hold
	payload := make([]byte, 1<<20)
	for seq := range uint64(count) {
		f.Push([]string{"stalled", "dead", "healthy"}, entry(seq, payload))
		if batch := next(t, healthy.batches); batch.GetDropped() || batch.GetPushes()[0].GetEntry().GetSeq() != seq {
			t.Fatalf("the healthy gateway has missed seq %d", seq)
		}
	}
	for received := 0; ; {
		batch := next(t, stalled.batches)
		if batch.GetDropped() {
			break
		}
		if received += len(batch.GetPushes()); received == count {
			t.Fatal("the queue has no bound")
		}
	}
}

func TestBrokenStreamIsReportedWithoutFurtherNews(t *testing.T) {
	f := newFixture(t)
	before := f.gateway("g")
	f.Push([]string{"g"}, entry(1, nil))
	next(t, before.batches)

	after := f.gateway("g")
	before.stop()
	if batch := next(t, after.batches); batch.GetGatewayId() != "g" || !batch.GetDropped() {
		t.Errorf("got %v", batch)
	}
}

func TestLinkTakesThePushesUntilItIsDetached(t *testing.T) {
	for _, broken := range []bool{false, true} {
		t.Run(fmt.Sprint("broken ", broken), func(t *testing.T) {
			f := newFixture(t)
			g, link := f.gateway("g"), f.Attach("g")
			f.Push([]string{"g"}, entry(1, nil))
			next(t, link.Ready())
			if batch := link.Take(); len(batch.GetPushes()) != 1 || link.Take() != nil {
				t.Fatalf("the link got %v", batch)
			}
			f.Push([]string{"g"}, entry(2, nil))
			link.Detach(broken)
			if batch := next(t, g.batches); batch.GetPushes()[0].GetEntry().GetSeq() != 2 || batch.GetDropped() != broken {
				t.Errorf("the stream got %v", batch)
			}
		})
	}
}

func TestNewLinkTakesWhatWaitsForAnUnreachableGateway(t *testing.T) {
	f := newFixture(t)
	f.Push([]string{"g"}, entry(1, nil))
	next(t, f.lookups)
	link := f.Attach("g")
	next(t, link.Ready())
	if batch := link.Take(); len(batch.GetPushes()) != 1 && !batch.GetDropped() {
		t.Errorf("got %v", batch)
	}
}
