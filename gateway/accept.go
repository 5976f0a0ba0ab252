package gateway

import (
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/edge"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/session"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/tls13"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

const (
	// reservedDescriptors, and two for each loop, are not given to clients, so that links, probes and key files still open.
	reservedDescriptors = 64
	// overLimitTimeout is how long a client that is over the connection limit has to finish its handshake and be told.
	overLimitTimeout = 3 * time.Second
)

var outOfDescriptors = wire.Refusal(http.StatusServiceUnavailable, "The gateway is full. Try again later.")

// newPolicy returns the rules for new connections, and how many client sockets the process can have open.
func newPolicy(config *Config) (_ *edge.Policy, maxSockets int, _ error) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	maxSockets = int(min(limit.Cur, math.MaxInt32)) - reservedDescriptors - 2*runtime.GOMAXPROCS(0)
	origins, originsErr := edge.ParseOrigins(config.AllowedOrigins)
	proxies, proxiesErr := edge.ParseProxies(config.TrustedProxies)
	p := &edge.Policy{
		Origins: origins, Proxies: proxies, ProxyProtocol: config.ProxyProtocol, TLS: config.TLSCertFile != "",
		MaxHandshakeBytes: config.MaxHandshakeBytes,
	}

	// The limit leaves some sockets over, on which to tell those whom it refuses.
	p.Limit.Max, p.Limit.MaxPerAddress = maxSockets-min(maxSockets/10, 256), config.MaxConnectionsPerAddress
	if config.MaxConnections > 0 {
		p.Limit.Max = min(p.Limit.Max, config.MaxConnections)
	}
	return p, maxSockets, errors.Join(err, originsErr, proxiesErr)
}

func (g *loopGroup) Accept(socket poll.Socket, peer netip.Addr) {
	if int(g.arriving.Add(1))+g.Count() > g.maxSockets {
		_, _ = socket.Write(outOfDescriptors)
		g.metrics.closes.WithLabelValues(string(reasonOverloaded)).Inc()
	} else if l := g.next(); l.post(func() { l.accept(socket, peer); g.arriving.Add(-1) }) {
		return
	}
	g.arriving.Add(-1)
	socket.Close()
}

func (l *loop) accept(socket poll.Socket, peer netip.Addr) {
	c := l.newConn(socket, nil)
	c.client = l.group.policy.Accept(peer)
	c.session = session.New(rand.Uint64(), l.clock.Now, l.clock.Now+l.timeouts.Login)
	c.shortenIfOverLimit()
	l.add(c)
}

func (c *conn) shortenIfOverLimit() {
	if c.client.OverLimit() {
		c.session.SetDeadline(min(c.session.Deadline(), c.loop.clock.Now+overLimitTimeout))
	}
}

// handshake takes the handshake from the input, once it is complete. An earlier call has seen the first seen bytes.
func (c *conn) handshake(seen int) {
	if c.client.InTLSHandshake() {
		c.feedTLS()
		return
	}
	h, n, err := c.loop.group.policy.Handshake(&c.client, c.input.Unparsed(), seen)
	c.input.Skip(n)
	if errors.Is(err, edge.ErrNotTLS) {
		c.loop.group.metrics.countTLS(tls13.Plain)
	}
	switch {
	case err != nil:
		c.close(&closeCause{reason: reasonHandshake, last: h.Refusal})
	case h.HealthCheck:
		c.close(&closeCause{reason: reasonProbe, last: h.HealthResponse(c.loop.group.ready() == nil)})
	case h.Length > 0:
		c.open(h)
	case c.client.InTLSHandshake():
		c.shortenIfOverLimit()
		c.feedTLS()
	default:
		c.shortenIfOverLimit()
	}
}

func (c *conn) open(h wire.Handshake) {
	l, now := c.loop, c.loop.clock.Now
	c.phase, c.codec = open, codec.Choose(l.group.config.codecs, h.Subprotocols...)
	c.queue(h.Acceptance(c.codec.Subprotocol))
	c.input.Start(now)
	c.session.Open(now)
	if !c.client.Counted() {
		c.session.SetDeadline(now + l.timeouts.Login)
		if err := l.group.policy.Admit(&c.client, h); err != nil {
			c.close(closeFrame(protocol.CloseOverloaded, err.Error()))
		}
	}
}
