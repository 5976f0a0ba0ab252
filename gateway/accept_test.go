package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/state"
)

const proxyHeader = "PROXY TCP4 192.0.2.1 192.0.2.9 1234 443\r\n"

func withHeader(header string) string {
	return strings.Replace(handshake, "Host", header+"\r\nHost", 1)
}

func TestOnlyAllowedOriginsConnect(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) { c.AllowedOrigins = []string{"https://example.com"} })
	allowed, other := g.dial(), g.dial()
	allowed.write(withHeader("origin: https://example.com"))
	allowed.expectHTTP(http.StatusSwitchingProtocols, "")
	other.write(withHeader("Origin: https://example.net"))
	other.expectHTTP(http.StatusForbidden, "origin")
	g.connect() // not a browser
}

func TestClientAddressComesOnlyFromTrustedProxies(t *testing.T) {
	t.Parallel()
	forwarded := withHeader("X-Forwarded-For: 192.0.2.2")
	tests := map[string]struct {
		trusted       string
		proxyProtocol bool
		request       string
		want, refusal string
	}{
		"header from a proxy":         {trusted: "127.0.0.0/8", request: forwarded, want: "192.0.2.2"},
		"header from anyone else":     {trusted: "10.0.0.0/8", request: forwarded, want: "127.0.0.1"},
		"PROXY, and a forged header":  {trusted: "127.0.0.1", proxyProtocol: true, request: proxyHeader + forwarded, want: "192.0.2.1"},
		"PROXY from a trusted range":  {trusted: "0.0.0.0/0", proxyProtocol: true, request: proxyHeader + forwarded, want: "192.0.2.1"},
		"a second PROXY header":       {trusted: "0.0.0.0/0", proxyProtocol: true, request: proxyHeader + proxyHeader + handshake, refusal: "not expected"},
		"PROXY is missing":            {trusted: "127.0.0.1", proxyProtocol: true, request: handshake, refusal: "is required"},
		"PROXY from anyone else":      {trusted: "10.0.0.0/8", proxyProtocol: true, request: proxyHeader + handshake, refusal: "not expected"},
		"direct, beside a PROXY user": {trusted: "10.0.0.0/8", proxyProtocol: true, request: handshake, want: "127.0.0.1"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := newFakeServer(t)
			c := start(t, server, func(c *Config) { c.TrustedProxies, c.ProxyProtocol = []string{tt.trusted}, tt.proxyProtocol }).dial()
			c.write(tt.request)
			if tt.refusal != "" {
				c.expectHTTP(http.StatusBadRequest, tt.refusal)
				return
			}
			c.expectHTTP(http.StatusSwitchingProtocols, "")
			c.expectAlive()
			server.awaitCall(fmt.Sprintf("%q", tt.want))
		})
	}
}

func TestCapsOnConnections(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) {
		c.MaxConnections, c.MaxConnectionsPerAddress, c.TrustedProxies = 3, 2, []string{"127.0.0.1"}
	})
	from := func(addr string) *client {
		c := g.dial()
		c.write(withHeader("X-Forwarded-For: " + addr))
		c.expectHTTP(http.StatusSwitchingProtocols, "")
		return c
	}
	first := from("192.0.2.1")
	from("192.0.2.1").expectAlive()
	from("192.0.2.1").expect("close 1013 too many connections from this address")
	from("192.0.2.2").expectAlive()
	from("192.0.2.3").expect("close 1013 the gateway is full")

	first.write(frame(ws.OpClose, true, ""))
	first.expect("close 0")
	from("192.0.2.1").expectAlive()
}

func TestUnfinishedHandshakesCountAgainstTheirAddress(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) { c.MaxConnectionsPerAddress = 1 })
	g.dial()
	g.awaitRole(state.Role_ROLE_SERVING, 1)
	g.connect().expect("close 1013 too many connections from this address")
}

func TestUnfinishedHandshakesCountAgainstTheAddressInTheirPROXYHeader(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), func(c *Config) {
		c.MaxConnectionsPerAddress, c.TrustedProxies, c.ProxyProtocol = 1, []string{"127.0.0.1"}, true
	})
	slow, second := g.dial(), g.dial()
	slow.write(proxyHeader)
	g.awaitConn("the header to be read", func(c *conn) bool { return c.save().GetProxied() })
	second.write(proxyHeader + handshake)
	second.expectHTTP(http.StatusSwitchingProtocols, "")
	second.expect("close 1013 too many connections from this address")

	slow.write(handshake)
	slow.expectHTTP(http.StatusSwitchingProtocols, "")
	slow.expectAlive()
}

func TestCommandsThatWaitForUsAreNotUnfinished(t *testing.T) {
	l := newIdleLoop(t)
	c := l.newOpenConn("alice")
	c.parse([]byte(strings.Repeat(echo("pipelined"), 1000)))
	if held := l.parser.Unfinished(); len(c.input.Unparsed()) == 0 || held != 0 {
		t.Errorf("of %d bytes held back, %d count as unfinished", len(c.input.Unparsed()), held)
	}
}

func TestLargestUnfinishedMessagesAreShed(t *testing.T) {
	t.Parallel()
	const share = 1 << 20
	g := start(t, newFakeServer(t), func(c *Config) { c.MaxUnfinishedBytes = 1 })
	small, message := g.login("small"), echo("a slow but modest client")
	small.write(message[:10])
	stalled := 10 * len(g.group.loops)
	for range stalled {
		g.login("stalled").write(echo(strings.Repeat("x", 250000))[:240000])
	}
	g.awaitConn("one to be closed", func(c *conn) bool { return c.cause != nil && c.cause.reason == reasonOverloaded })
	g.await("the rest to be", func(s *state.GatewayStatus) bool { return int(s.GetConnections()) <= 1+len(g.group.loops)*share/240000 })

	small.write(message[10:])
	small.expect("1000 a slow but modest client")
	large := g.login("large")
	large.write(echo(strings.Repeat("x", 100000)))
	large.expect("1000 " + strings.Repeat("x", 100000))
}
