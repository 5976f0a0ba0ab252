package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Servers listen on directHost, and the proxy for each on the same port of proxyHost. The two have the same length, so
// that one can be put for the other in a reply.
const directHost, proxyHost = "127.0.0.1", "127.0.0.2"

// proxied returns an address, or a URL, with the proxies' host in it.
func proxied(addr string) string { return strings.ReplaceAll(addr, directHost, proxyHost) }

// A topology is a rig's cluster with a proxy on every link:
//
//	clients -> stable and active gateway -> stable and active StateServer -> Redis
//	                                     <- pushes
//
// The stable processes are frozen and cut off but never killed, so that their resources can be compared with what they
// began with. The active ones are killed and replaced. A standby gateway waits behind the active one's client port.
type topology struct {
	t        testing.TB
	cluster  *rig.Cluster
	began    time.Time
	retained uint64
	excuses  []check.Excuse
	halfway  int // handovers that a kill caught with connections on both sides

	stable, active, standby    *gateway
	stableServer, activeServer *rig.StateServer
	apis                       atomic.Pointer[[]backend.BackendClient]
	proxiedAddrs               []string // the two client ports by way of their proxy

	released         *rig.Cluster // starts the last release's servers; nil unless versions are mixed
	activeIsReleased bool
	releasedStarts   int

	clientLinks, commandLinks, pushLinks proxy.Proxy
}

type gateway struct {
	*rig.Gateway
	stopProxy func()
}

// newTopology starts everything but the stores, which the flags name. Redis keeps the given number of a stream's entries.
func newTopology(t testing.TB, retained uint64, storeFlags ...string) *topology {
	top := &topology{t: t, cluster: rig.New(t, storeFlags...), began: time.Now(), retained: retained}
	if long() { // A private copy keeps the run on one build, even if other tests rebuild theirs meanwhile.
		content, err := os.ReadFile(top.cluster.Binary)
		testenv.Check(t, err)
		top.cluster.Binary = filepath.Join(t.TempDir(), "holdfast")
		testenv.WriteExecutable(t, top.cluster.Binary, content)
	}
	top.cluster.Reroute(func(addr string) string {
		top.commandLinks.Forward(t, proxied(addr), addr, nil)
		return proxied(addr)
	})
	top.stableServer = top.startServer(top.cluster)
	top.startActiveServer()

	top.stable, top.active = top.launchGateway(testenv.FreeAddr(t)), top.launchGateway(testenv.FreeAddr(t))
	for _, g := range []*gateway{top.stable, top.active} {
		g.AwaitServing()
		top.clientLinks.Forward(t, proxied(g.Addr), g.Addr, nil)
		top.proxiedAddrs = append(top.proxiedAddrs, proxied(g.Addr))
	}
	return top
}

func (top *topology) startServer(version *rig.Cluster) *rig.StateServer {
	return version.StateServer("--history-size", fmt.Sprint(top.retained), "--pprof")
}

// startActiveServer starts one in the place of the last. While versions are mixed, every second one is the release's.
func (top *topology) startActiveServer() {
	version := top.cluster
	if top.activeIsReleased = top.released != nil && !top.activeIsReleased; top.activeIsReleased {
		version = top.released
		top.releasedStarts++
	}
	top.activeServer = top.startServer(version)
	top.apis.Store(&[]backend.BackendClient{top.stableServer.API, top.activeServer.API})
}

// mixVersions replaces the active StateServer with the last release's. The two versions then take turns in that place.
func (top *topology) mixVersions() {
	top.released = top.cluster.Of(rig.Released)
	top.activeServer.Terminate()
	top.startActiveServer()
}

// retireReleased leaves only StateServers of the work tree.
func (top *topology) retireReleased() {
	if top.released = nil; top.activeIsReleased {
		top.activeServer.Terminate()
		top.startActiveServer()
	}
}

// now is the time since the run began. Any goroutine may call it.
func (top *topology) now() time.Duration { return time.Since(top.began) }

// anyAPI may be called from any goroutine.
func (top *topology) anyAPI() backend.BackendClient {
	apis := *top.apis.Load()
	return apis[rand.IntN(len(apis))]
}

func (top *topology) launchGateway(addr string) *gateway {
	g := top.cluster.LaunchGateway(addr, "--standby", "--advertise-host", proxyHost, "--drain-rate", "200", "--pprof")
	return &gateway{g, top.pushLinks.Forward(top.t, proxied(g.PushAddr), g.PushAddr, nil)}
}

// rest brings the cluster into the state in which resources are measured: no standby, and every link up, including the
// test's own to the stable StateServer.
func (top *topology) rest() {
	if top.standby != nil {
		top.standby.Kill()
		top.dropStandby()
	}
	for _, g := range []*gateway{top.stable, top.active} {
		g.AwaitMetric(2, "holdfast_gateway_stateservers")
	}
	testenv.Eventually(top.t, "the backend API", func() error {
		_, err := top.stableServer.API.GetPresence(top.t.Context(), &backend.GetPresenceRequest{UserIds: []string{"nobody"}})
		return err
	})
}

// dropStandby forgets the standby gateway, which has ended.
func (top *topology) dropStandby() {
	top.standby.stopProxy()
	top.standby = nil
}

// ensureStandby returns once a gateway stands by behind the active one.
func (top *topology) ensureStandby() {
	if top.standby == nil {
		top.standby = top.launchGateway(top.active.Addr)
		top.standby.AwaitReady()
	}
}

// promoteStandby waits for the standby gateway to take the place of the active one, which has ended.
func (top *topology) promoteStandby() {
	top.active.stopProxy()
	top.active, top.standby = top.standby, nil
	top.active.AwaitServing()
}

// excuse allows the connections to some addresses to be closed with a code, from now until end.
func (top *topology) excuse(code int, addrs ...string) (end func()) {
	from := time.Since(top.began)
	return func() {
		for _, addr := range addrs {
			top.excuses = append(top.excuses, check.Excuse{Addr: addr, Code: code, From: from, To: time.Since(top.began)})
		}
	}
}

// addrs are the ways by which clients reach the gateway.
func (g *gateway) addrs() []string { return []string{g.Addr, proxied(g.Addr)} }

// awaitExit fails the test unless the process exits cleanly.
func (top *topology) awaitExit(n rig.Node) {
	top.t.Helper()
	if code := n.Wait(); code != 0 {
		top.t.Errorf("process %d exited with status %d after SIGTERM", n.Pid(), code)
	}
}
