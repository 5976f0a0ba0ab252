package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// proxyHost is where proxies listen, each on the port of what it stands in for.
const proxyHost = "127.0.0.2"

// world is a cluster with a proxy on every link:
//
//	clients -> survivor, mortal -> keeper, worker -> Redis
//	                            <- pushes
//
// The survivor and the keeper are frozen and cut off but never killed, so that
// their resources can be compared with what they began with. Whichever process
// holds the second client port is the mortal, and a spare stands by behind it.
type world struct {
	t        testing.TB
	cluster  *rig.Cluster
	began    time.Time
	retained uint64
	excuses  []check.Excuse
	halfway  int // handovers that a kill caught with connections on both sides

	survivor, mortal, spare *gateway
	keeper, worker          *rig.StateServer
	apis                    atomic.Pointer[[]backend.BackendClient]
	doors                   []string // the client ports by way of their proxies

	clientLinks, commandLinks, pushLinks *network
}

type gateway struct {
	*rig.Gateway
	stopProxy func()
}

// newWorld starts everything but Redis. Streams keep the given number of entries.
func newWorld(t testing.TB, retained uint64, redisFlags ...string) *world {
	w := &world{
		t: t, cluster: rig.New(t, redisFlags...), began: time.Now(), retained: retained,
		clientLinks: newNetwork(t, "client links"), commandLinks: newNetwork(t, "command links"), pushLinks: newNetwork(t, "push links"),
	}
	w.cluster.Binary = privateCopy(t, w.cluster.Binary)
	w.cluster.Reroute(func(addr string) string {
		w.commandLinks.proxy(onHost(proxyHost, addr), addr, nil)
		return onHost(proxyHost, addr)
	})
	w.keeper = w.startServer()
	w.setWorker(w.startServer())

	w.survivor, w.mortal = w.launchGateway(testenv.FreeAddr(t)), w.launchGateway(testenv.FreeAddr(t))
	for _, g := range []*gateway{w.survivor, w.mortal} {
		w.awaitServing(g)
		door := onHost(proxyHost, g.Addr)
		w.clientLinks.proxy(door, g.Addr, nil)
		w.doors = append(w.doors, door)
	}
	return w
}

// privateCopy keeps a long run on one build, whatever other tests do to theirs.
func privateCopy(t testing.TB, binary string) string {
	content, err := os.ReadFile(binary)
	must(t, err)
	path := filepath.Join(t.TempDir(), filepath.Base(binary))
	// A child that a parallel test forks now would hold the file open for writing, and its exec would fail.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(path, content, 0o700))
	return path
}

func (w *world) startServer() *rig.StateServer {
	return w.cluster.StateServer("--history-size", fmt.Sprint(w.retained), "--pprof")
}

func (w *world) setWorker(s *rig.StateServer) {
	w.worker = s
	w.apis.Store(&[]backend.BackendClient{w.keeper.API, s.API})
}

// anyAPI may be called from any goroutine.
func (w *world) anyAPI() backend.BackendClient {
	apis := *w.apis.Load()
	return apis[rand.IntN(len(apis))]
}

func (w *world) launchGateway(addr string) *gateway {
	g := w.cluster.LaunchGateway(addr, "--standby", "--advertise-host", proxyHost, "--drain-rate", "200", "--pprof")
	return &gateway{g, w.pushLinks.proxy(onHost(proxyHost, g.PushAddr), g.PushAddr, nil)}
}

// status is nil if the gateway does not answer.
func (w *world) status(g *gateway) *state.GatewayStatus {
	ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Second)
	defer cancel()
	status, _ := g.Control.GetStatus(ctx, &state.GetStatusRequest{})
	return status
}

func (w *world) awaitServing(g *gateway) {
	w.t.Helper()
	testenv.Eventually(w.t, "a gateway to serve", func() error {
		if status := w.status(g); status.GetRole() != state.Role_ROLE_SERVING || !status.GetReady() {
			return fmt.Errorf("its status is %v", status)
		}
		return nil
	})
}

// rest brings the world into the state in which resources are measured: no
// spare, and every link up, the test's own to the keeper included.
func (w *world) rest() {
	if w.spare != nil {
		w.spare.Kill()
		w.dropSpare()
	}
	for _, g := range []*gateway{w.survivor, w.mortal} {
		g.AwaitMetric(2, "holdfast_gateway_stateservers")
	}
	testenv.Eventually(w.t, "the backend API", func() error {
		_, err := w.keeper.API.GetPresence(w.t.Context(), &backend.GetPresenceRequest{UserIds: []string{"nobody"}})
		return err
	})
}

// dropSpare follows the end of the spare.
func (w *world) dropSpare() {
	w.spare.stopProxy()
	w.spare = nil
}

// ensureSpare returns once a gateway stands by behind the mortal.
func (w *world) ensureSpare() {
	if w.spare == nil {
		w.spare = w.launchGateway(w.mortal.Addr)
		w.spare.AwaitReady()
	}
}

// promoteSpare follows the end of the mortal.
func (w *world) promoteSpare() {
	w.mortal.stopProxy()
	w.mortal, w.spare = w.spare, nil
	w.awaitServing(w.mortal)
}

// excuse allows the connections to some addresses to be closed with a code, from now until end.
func (w *world) excuse(code int, addrs ...string) (end func()) {
	from := time.Since(w.began)
	return func() {
		for _, addr := range addrs {
			w.excuses = append(w.excuses, check.Excuse{Addr: addr, Code: code, From: from, To: time.Since(w.began)})
		}
	}
}

// addrs are the ways by which clients reach the gateway.
func (g *gateway) addrs() []string { return []string{g.Addr, onHost(proxyHost, g.Addr)} }

// awaitExit fails the test unless the process exits cleanly.
func (w *world) awaitExit(n rig.Node) {
	w.t.Helper()
	if code := n.Wait(); code != 0 {
		w.t.Errorf("process %d exited with status %d after SIGTERM", n.Pid(), code)
	}
}
