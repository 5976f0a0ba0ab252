package gateway

import (
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	healthCheck = "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
	proxyV2     = "\r\n\r\n\x00\r\nQUIT\n"
)

// proxyHeaders are what a load balancer may send before a health check.
var proxyHeaders = map[string]string{
	"none":        "",
	"v1":          proxyHeader,
	"v1, UNKNOWN": "PROXY UNKNOWN\r\n",
	"v2":          proxyV2 + "\x21\x11\x00\x0c\xc0\x00\x02\x01\xc0\x00\x02\x09\x04\xd2\x01\xbb",
	"v2, LOCAL":   proxyV2 + "\x20\x00\x00\x00",
}

func behindProxy(c *Config) { c.TrustedProxies, c.ProxyProtocol = []string{"127.0.0.1"}, true }

func withCookies(bytes int) string { return withHeader("Cookie: " + strings.Repeat("c", bytes)) }

// request sends bytes on a new connection, and checks the response.
func (r *running) request(bytes string, status int, text string) *client {
	r.t.Helper()
	c := r.dial()
	c.write(bytes)
	c.expectHTTP(status, text)
	return c
}

// countedCloses returns the reasons that holdfast_gateway_closes_total has counted.
func countedCloses(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	t.Helper()
	families, err := registry.Gather()
	check(t, err)
	counts := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if n := m.GetCounter().GetValue(); family.GetName() == metricPrefix+"closes_total" && n > 0 {
				counts[m.GetLabel()[0].GetValue()] = n
			}
		}
	}
	return counts
}

func TestHealthFollowsTheRole(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) { c.AllowedOrigins = []string{"https://example.com"} })
	g.request(healthCheck, http.StatusOK, "ok").expectEOF()
	c := g.request(strings.Replace(handshake, "/", "/healthz", 1), http.StatusSwitchingProtocols, "")

	g.setRole(drainSlowly)
	g.awaitRole(state.Role_ROLE_DRAINING, 1)
	g.request(healthCheck, http.StatusServiceUnavailable, "draining").expectEOF()
	c.expectAlive()

	g.setRole(serve)
	g.awaitRole(state.Role_ROLE_SERVING, 1)
	g.request(healthCheck, http.StatusOK, "ok").expectEOF()
}

func TestHealthFailsUntilAStateServerHasAnswered(t *testing.T) {
	t.Parallel()
	g := launch(t, &fakeServer{addr: testenv.FreeAddr(t)})
	g.request(healthCheck, http.StatusServiceUnavailable, "starting").expectEOF()
}

// A load balancer may cut all connections of a target that fails its check.
func TestFullGatewayIsHealthy(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) { c.MaxConnections = 1 })
	g.connect().expectAlive()
	g.request(healthCheck, http.StatusOK, "ok").expectEOF()
}

func TestProbesAreNotCounted(t *testing.T) {
	t.Parallel()
	for name, header := range proxyHeaders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry := prometheus.NewRegistry()
			g := start(t, newFakeServer(t), behindProxy, func(c *Config) { c.Metrics = registry })
			// hangUp sends bytes, waits until they are read, and then closes or resets.
			hangUp := func(bytes string, reset bool) {
				c := g.dial()
				c.write(header, bytes)
				g.awaitConn("the bytes to be read", func(c *conn) bool {
					return c.save().GetProxied() == (header != "") && (c.phase > handshaking || len(c.input.Unparsed()) == len(bytes))
				})
				if reset {
					check(t, c.conn.(*net.TCPConn).SetLinger(0))
				}
				check(t, c.conn.Close())
				g.awaitRole(state.Role_ROLE_SERVING, 0)
			}

			g.request(header+healthCheck, http.StatusOK, "ok").expectEOF()
			g.awaitRole(state.Role_ROLE_SERVING, 0)
			for _, reset := range []bool{false, true} {
				hangUp("", reset)
				hangUp(healthCheck, reset)
				hangUp(handshake[:20], reset) // This one is a client, and is lost.
			}
			if got, want := countedCloses(t, registry), map[string]float64{"lost": 2}; !maps.Equal(got, want) {
				t.Errorf("counted %v, want %v", got, want)
			}
		})
	}
}

func TestHandshakeAfterAPROXYHeaderMayBeSplitAnywhere(t *testing.T) {
	t.Parallel()
	l := newIdleLoop(t, behindProxy)
	for _, header := range []string{proxyHeaders["v1"], proxyHeaders["v2"]} {
		input := []byte(header + "\r\n" + handshake)
		for cut := range input {
			c := l.newConn(-1, nil)
			c.client = l.group.policy.Accept(netip.MustParseAddr("127.0.0.1"))
			c.parse(input[:cut])
			c.parse(input[cut:])
			if c.phase != open || len(c.input.Unparsed()) > 0 || c.client.Addr().String() != "192.0.2.1" {
				t.Fatalf("cut after %q: phase %d, peer %v, %q left over", input[:cut], c.phase, c.client.Addr(), c.input.Unparsed())
			}
		}
	}
}

func TestHandshakeLimit(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		limit, fits, over int
		refusal           string
	}{
		"default": {0, 60000, 66000, "over 64 KiB"},
		"raised":  {256 << 10, 250000, 270000, "over 256 KiB"},
		"lowered": {1536, 1000, 2000, "over 1.5 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, newFakeServer(t), func(c *Config) { c.MaxHandshakeBytes = tt.limit })
			g.request(withCookies(tt.fits), http.StatusSwitchingProtocols, "").expectAlive()
			g.request(withCookies(tt.over), http.StatusRequestHeaderFieldsTooLarge, tt.refusal).expectEOF()
		})
	}
}

func TestStalledHandshakesAreShed(t *testing.T) {
	t.Parallel()
	const share, size = 1 << 20, 60000
	g := start(t, newFakeServer(t), func(c *Config) { c.MaxUnfinishedBytes = 1 })
	for range 2 * len(g.group.loops) * share / size {
		g.dial().write(withCookies(size)[:size])
	}
	g.awaitConn("one to be refused", func(c *conn) bool { return c.cause != nil && c.cause.reason == reasonOverloaded })
	g.await("the memory to be freed", func(*state.GatewayStatus) bool { return g.group.unfinishedBytes() <= int64(len(g.group.loops)*share) })
	g.request(withCookies(20000), http.StatusSwitchingProtocols, "").expectAlive()
}

func TestLargeHandshakeIsHandedOverHalfway(t *testing.T) {
	t.Parallel()
	large := withCookies(20000)
	cut := len(large) - 1 // within the empty line
	for name, tt := range map[string]struct{ limit, status int }{
		"to the same limit": {0, http.StatusSwitchingProtocols},
		"to a lower limit":  {16 << 10, http.StatusRequestHeaderFieldsTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := newFakeServer(t)
			old := start(t, server)
			c := old.dial()
			c.write(large[:cut])
			old.awaitConn("most of the handshake", func(c *conn) bool { return len(c.input.Unparsed()) == cut })
			next := launch(t, server, func(c *Config) { c.Listen, c.Takeover, c.MaxHandshakeBytes = old.Addr(), true, tt.limit })
			next.awaitRole(state.Role_ROLE_SERVING, 1)
			c.write(large[cut:])
			c.expectHTTP(tt.status, "")
			check(t, c.conn.Close())
			next.request(healthCheck, http.StatusOK, "ok").expectEOF()
		})
	}
}
