package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/tls13"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func withTLS(t *testing.T) func(*Config) {
	return func(c *Config) { c.TLSCertFile, c.TLSKeyFile = testenv.NewCertificate().Write(t, t.TempDir()) }
}

// heldConn is a client's socket that can hold back what crypto/tls writes, so that a test chooses where it is cut.
type heldConn struct {
	net.Conn
	passes int // how many more writes go straight through; negative: all
	held   bytes.Buffer
	sawEOF bool
}

func (c *heldConn) Write(b []byte) (int, error) {
	if c.passes == 0 {
		return c.held.Write(b)
	}
	c.passes--
	return c.Conn.Write(b)
}

func (c *heldConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.sawEOF = c.sawEOF || errors.Is(err, io.EOF)
	return n, err
}

// tlsClient is a client over TLS.
type tlsClient struct {
	*client
	tls    *tls.Conn
	socket *heldConn
}

// dialTLS connects, and leaves the handshake to the first use.
func (r *running) dialTLS(adjust ...func(*tls.Config)) *tlsClient {
	config := testenv.ClientTLS()
	for _, f := range adjust {
		f(config)
	}
	c := &tlsClient{socket: &heldConn{Conn: r.dial().conn, passes: -1}}
	c.tls = tls.Client(c.socket, config)
	c.client = newClient(r.t, c.tls)
	return c
}

// stallTLS returns a client that has had the gateway's part of the handshake, and holds back its Finished.
func (r *running) stallTLS() *tlsClient {
	r.t.Helper()
	c := r.dialTLS()
	c.socket.passes = 1
	check(r.t, c.tls.Handshake())
	return c
}

// release sends n of the bytes that are held back. With a negative n it sends all, and holds back no more.
func (c *tlsClient) release(n int) {
	c.t.Helper()
	if n < 0 {
		n, c.socket.passes = c.socket.held.Len(), -1
	}
	_, err := c.socket.Conn.Write(c.socket.held.Next(n))
	check(c.t, err)
}

func (c *tlsClient) upgrade() *tlsClient {
	c.t.Helper()
	c.write(handshake)
	c.expectHTTP(http.StatusSwitchingProtocols, "")
	return c
}

func (r *running) loginTLS(user string, streams ...string) *tlsClient {
	r.t.Helper()
	c := r.dialTLS().upgrade()
	c.login(user, streams...)
	return c
}

func (c *client) expectError(text string) {
	c.t.Helper()
	if _, err := c.in.ReadByte(); !strings.Contains(fmt.Sprint(err), text) {
		c.t.Fatalf("got %v, want %q", err, text)
	}
}

func (r *running) awaitTLSCount(result tls13.Result, want float64) {
	r.t.Helper()
	testenv.Eventually(r.t, "the count of "+string(result), func() error {
		if got := testutil.ToFloat64(r.group.metrics.tlsHandshakes.WithLabelValues(string(result))); got != want {
			return fmt.Errorf("it is %v, want %v", got, want)
		}
		return nil
	})
}

func TestTLSCarriesMessagesAndEndsWithCloseNotify(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server, withTLS(t))
	c := g.dialTLS(func(c *tls.Config) { c.NextProtos = []string{"h2", "http/1.1"} }).upgrade()
	if got := c.tls.ConnectionState().NegotiatedProtocol; got != "http/1.1" {
		t.Errorf("ALPN gave %q", got)
	}
	c.login("alice", "s")
	large := strings.Repeat("x", 200<<10)
	c.write(echo(large))
	c.expect("1000 " + large)
	g.push(batchOf(server.add("s", 100, 50000)...))
	g.awaitConn("half a record to write", func(c *conn) bool { return c.transport.Pending().Output })
	c.expectEntries("s", 1, 100)

	c.write(frame(ws.OpClose, true, ""))
	c.expect("close 0")
	if c.expectError("EOF"); c.socket.sawEOF {
		t.Error("the socket ended without close_notify")
	}
	g.awaitTLSCount(tls13.Full, 1)
}

func TestTLSLosesNothingThatComesWithTheHandshakeOrTheClose(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), withTLS(t), func(c *Config) { c.CommandRate = 50 })
	c := g.stallTLS()
	c.write(handshake, commandFrame(protocol.CommandType_LOGIN, "alice"))
	const commands = 110 // over the burst of the rate, so that some are held back when close_notify is read
	for i := range commands {
		c.write(echo(fmt.Sprint(i, strings.Repeat(" ", 1000))))
	}
	check(t, c.tls.CloseWrite())
	check(t, c.socket.SetDeadline(time.Now().Add(time.Minute))) // CloseWrite has ended the writes.
	c.release(-1)

	c.expectHTTP(http.StatusSwitchingProtocols, "")
	c.expect("LOGIN")
	for i := range commands {
		c.expect(fmt.Sprint("1000 ", i, strings.Repeat(" ", 1000)))
	}
	if c.expectError("EOF"); c.socket.sawEOF {
		t.Error("close_notify was not answered")
	}
	g.awaitRole(state.Role_ROLE_SERVING, 0)
}

// oneByteConn writes each byte by itself.
type oneByteConn struct{ net.Conn }

func (c oneByteConn) Write(b []byte) (int, error) {
	for i := range b {
		if _, err := c.Conn.Write(b[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(b), nil
}

func TestTLSFollowsAProxyHeader(t *testing.T) {
	t.Parallel()
	const header = "PROXY TCP4 192.0.2.7 192.0.2.1 1000 443\r\n"
	server := newFakeServer(t)
	g := start(t, server, withTLS(t), func(c *Config) { c.ProxyProtocol, c.TrustedProxies = true, []string{"127.0.0.0/8"} })

	slow := g.dialTLS()
	slow.socket.Conn = oneByteConn{slow.socket.Conn}
	_, err := io.WriteString(slow.socket, header)
	check(t, err)
	slow.upgrade().login("alice")
	server.awaitCall("192.0.2.7")

	for request, want := range map[string]int{
		handshake: http.StatusBadRequest, header + handshake: http.StatusBadRequest, "GET /healthz HTTP/1.0\r\n\r\n": http.StatusOK,
	} {
		withoutHeader := g.dialTLS()
		withoutHeader.write(request)
		withoutHeader.expectHTTP(want, "")
	}
}

func TestTLSSessionsResumeOnAnyGatewayOfTheCluster(t *testing.T) {
	t.Parallel()
	server, cache := newFakeServer(t), tls.NewLRUClientSessionCache(1)
	resumes := func(g *running) bool {
		c := g.dialTLS(func(c *tls.Config) { c.ClientSessionCache = cache }).upgrade()
		c.write(frame(ws.OpPing, true, "p"))
		c.expect("pong p")
		return c.tls.ConnectionState().DidResume
	}
	first, second := start(t, server, withTLS(t)), start(t, server, withTLS(t))
	stranger := launch(t, server, withTLS(t), func(c *Config) { c.Keys = clusterkey.Random() })
	if got := fmt.Sprint(resumes(first), resumes(second), resumes(stranger)); got != "false true false" {
		t.Errorf("resumed at the first gateway, the second and another cluster's: %s", got)
	}
	second.awaitTLSCount(tls13.Resumed, 1)
}

func TestTLSTellsAndCountsClientsThatCannotConnect(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), withTLS(t))

	g.dialTLS(func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 }).expectError("remote error: tls: protocol version not supported")
	g.awaitTLSCount(tls13.OldVersion, 1)
	g.dialTLS(func(c *tls.Config) { c.RootCAs = nil }).expectError("unknown authority")
	g.awaitTLSCount(tls13.Rejected, 1)
	g.dialTLS(func(c *tls.Config) { c.NextProtos = []string{"h2"} }).expectError("no application protocol")
	g.awaitTLSCount(tls13.Failed, 1)

	large := g.dial() // a ClientHello of 60,000 bytes
	large.write("\x16\x03\x01\x00\x04\x01\x00\xea\x60", strings.Repeat("\x16\x03\x01\x30\x00"+strings.Repeat("x", 0x3000), 3))
	large.expectEOF()
	g.awaitTLSCount(tls13.Failed, 2)

	plain, health := g.dial(), g.dial()
	plain.write(handshake)
	plain.expectHTTP(http.StatusBadRequest, "wss://")
	health.write("GET /healthz HTTP/1.0\r\n\r\n")
	health.expectHTTP(http.StatusOK, "")
	g.awaitTLSCount(tls13.Plain, 1)

	changed := g.loginTLS("alice")
	changed.socket.passes = 0
	changed.write(echo("hello"))
	changed.socket.held.Bytes()[10] ^= 1
	changed.release(-1)
	changed.expectError("remote error: tls: bad record MAC")
}

func TestTLSHandshakeHasTheLoginTimeout(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), withTLS(t), func(c *Config) { c.LoginTimeout = 3 * time.Second })
	stalled, halfHello := g.stallTLS(), g.dial()
	halfHello.write("\x16\x03\x01\x01")
	stalled.expectError("EOF") // and no HTTP, which it would take for a bad record
	halfHello.expectEOF()
	g.awaitTLSCount(tls13.Abandoned, 1)
}

func TestClientsAreServedBesideStalledTLSHandshakes(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), withTLS(t), func(c *Config) { c.LoginTimeout = time.Hour })
	established := g.loginTLS("alice")
	const stalls = 1000
	for range stalls {
		g.stallTLS()
	}
	check(t, established.conn.SetDeadline(time.Now().Add(time.Minute)))
	established.expectAlive()
	g.loginTLS("newcomer").expectAlive()
	if n := g.group.tls.Pending(); n != stalls {
		t.Errorf("%d handshakes are pending", n)
	}
}

func TestTLSHandshakesAreBoundedAndStalledOnesMakeRoom(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), withTLS(t), func(c *Config) { c.MaxTLSHandshakes = 1 })
	var stalled *tlsClient
	testenv.Eventually(t, "a refusal", func() error { // The room is made again if this machine is slow.
		c := g.dialTLS()
		c.socket.passes = 1
		if err := c.tls.Handshake(); err == nil {
			stalled = c
			return fmt.Errorf("%d handshakes are pending", g.group.tls.Pending())
		} else if !strings.Contains(err.Error(), "remote error: tls: internal error") {
			t.Fatal(err)
		}
		return nil
	})
	g.awaitTLSCount(tls13.Overloaded, 1)
	stalled.expectError("EOF")
	testenv.Eventually(t, "a newcomer", func() error { return g.dialTLS().tls.Handshake() })
}

func TestUnfinishedRecordsCountAsUnfinishedInput(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t), withTLS(t), func(c *Config) { c.MaxUnfinishedBytes = 1 << 20 })
	c := g.dialTLS(func(c *tls.Config) { c.DynamicRecordSizingDisabled = true }).upgrade()
	c.socket.passes = 0
	c.write(echo(strings.Repeat("x", 10000)))
	c.release(9000)
	g.awaitConn("the count", func(*conn) bool { return g.group.unfinishedBytes() >= 9000 })
	c.release(-1)
	g.awaitConn("its end", func(*conn) bool { return g.group.unfinishedBytes() == 0 })
}

func TestRenewedCertificateIsUsedAndABadOneIsNot(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	g := start(t, newFakeServer(t), func(c *Config) { c.TLSCertFile, c.TLSKeyFile = testenv.NewCertificate().Write(t, dir) })
	c, renewed := g.loginTLS("alice"), testenv.NewCertificate()
	isServed := func() error {
		leaf, err := testenv.ServedCertificate(g.Addr())
		if err == nil && !leaf.Equal(renewed.Leaf) {
			err = fmt.Errorf("it has serial %v", leaf.SerialNumber)
		}
		return err
	}
	chainFile, _ := renewed.Write(t, dir)
	testenv.Eventually(t, "the renewed certificate", isServed)

	check(t, os.WriteFile(chainFile, []byte("not a certificate"), 0o600))
	g.await("the problem", func(s *state.GatewayStatus) bool {
		return strings.Contains(s.GetCertificateProblem(), "PEM") && s.GetCertificateExpiry().AsTime().Equal(renewed.Leaf.NotAfter) && s.GetReady()
	})
	check(t, isServed())
	c.expectAlive()
}
