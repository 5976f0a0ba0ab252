// Package edge decides who may connect: from which pages, from which addresses and how many. It reads what
// precedes a client's first frame, which is a PROXY header where one is due, and the handshake. Between them it
// finds where TLS begins. It does no I/O. A Policy is safe for concurrent use, and a Client is for one goroutine.
package edge

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

// tlsFirstByte begins every TLS handshake, and no HTTP request.
const tlsFirstByte = 22

// ErrNotTLS refuses a client that does without the TLS that the Policy requires.
var ErrNotTLS = errors.New("TLS is required")

// Policy is a gateway's rules for new connections.
type Policy struct {
	Origins           Origins
	Proxies           Proxies
	ProxyProtocol     bool // Proxies must send a PROXY header
	TLS               bool // all but health checks must use it
	MaxHandshakeBytes int
	Limit             Limit
}

// Client is where one connection comes from.
type Client struct {
	addr      netip.Addr
	proxied   bool // a PROXY header has named addr
	counted   bool // against the Limit, under addr
	overLimit bool
	tls       tlsPhase
}

type tlsPhase uint8

const (
	noTLS tlsPhase = iota
	tlsBegun
	tlsEstablished
)

// InTLSHandshake reports whether the client has begun TLS and not finished its handshake. Its input is then not for
// the Policy, and it could not read an HTTP response.
func (c *Client) InTLSHandshake() bool { return c.tls == tlsBegun }

// EstablishTLS notes that the input is what TLS carries from now on.
func (c *Client) EstablishTLS() { c.tls = tlsEstablished }

// UsesTLS reports whether the client has begun TLS.
func (c *Client) UsesTLS() bool { return c.tls != noTLS }

// Addr returns the peer's address until the handshake is over, and then the client's behind any trusted proxies.
func (c *Client) Addr() netip.Addr { return c.addr }

// Counted reports whether the client counts against the Limit.
func (c *Client) Counted() bool { return c.counted }

// OverLimit reports whether the Limit has refused the client. It is told so only after its handshake, in a
// close frame, because a browser's script cannot see an HTTP status.
func (c *Client) OverLimit() bool { return c.overLimit }

// Accept returns the client of a new socket. A client is counted as soon as its address is known, since it may
// never finish its handshake. Behind a proxy that is later.
func (p *Policy) Accept(peer netip.Addr) Client {
	c := Client{addr: peer}
	if !p.Proxies.Trust(peer) {
		_ = p.count(&c) // Admit tries again.
	}
	return c
}

func (p *Policy) count(c *Client) error {
	err := p.Limit.acquire(c.addr)
	c.counted, c.overLimit = err == nil, err != nil
	return err
}

// Handshake is wire.Upgrade under the policy. It also returns the length of the parts of buf that were complete:
// the PROXY header, and the handshake. It stops where the client begins TLS, and is called again once that is established.
func (p *Policy) Handshake(c *Client, buf []byte, seen int) (h wire.Handshake, n int, err error) {
	var proxyErr error
	if p.ProxyProtocol && !c.proxied && p.Proxies.Trust(c.addr) {
		var source netip.Addr
		if proxyErr = wire.ErrNoProxyHeader; c.tls == noTLS { // One inside TLS would be the client's own.
			source, n, proxyErr = wire.ProxyHeader(buf)
		}
		switch {
		case errors.Is(proxyErr, wire.ErrNoProxyHeader): // Some load balancers leave it out of their health checks.
		case proxyErr != nil:
			return refuse(http.StatusBadRequest, proxyErr.Error())
		case n == 0:
			return h, 0, nil
		default:
			c.proxied, c.addr = true, cmp.Or(source, c.addr)
			_ = p.count(c) // Admit tries again.
		}
	}

	needsTLS := p.TLS && c.tls == noTLS
	if needsTLS && len(buf) > n && buf[n] == tlsFirstByte {
		c.tls = tlsBegun
		return h, n, nil
	}

	switch h, err = wire.Upgrade(buf[n:], seen-n, p.MaxHandshakeBytes); {
	case err == nil && h.Length == 0, h.HealthCheck:
	case proxyErr != nil:
		return refuse(http.StatusBadRequest, proxyErr.Error())
	case needsTLS && !wire.HasProxyHeader(buf[n:]):
		return wire.Handshake{Refusal: wire.Refusal(http.StatusBadRequest, "This port speaks TLS. Connect with wss://, not ws://.")}, 0, ErrNotTLS
	case err == nil && !p.Origins.Allow(h.Origin):
		return refuse(http.StatusForbidden, fmt.Sprintf("The origin %.300q is not among the allowed origins.", h.Origin))
	}
	return h, n + h.Length, err
}

func refuse(status int, reason string) (wire.Handshake, int, error) {
	return wire.Handshake{Refusal: wire.Refusal(status, reason)}, 0, wire.ErrRefused
}

// Admit counts a client that has finished its handshake and is not counted yet, or says why the Limit refuses it.
func (p *Policy) Admit(c *Client, h wire.Handshake) error {
	if !c.proxied { // A load balancer that sends PROXY headers passes on whatever X-Forwarded-For the client wrote.
		c.addr = p.Proxies.Client(c.addr, h.ForwardedFor)
	}
	return p.count(c)
}

// Release stops counting a client.
func (p *Policy) Release(c *Client) {
	if c.counted {
		c.counted = false
		p.Limit.add(c.addr, -1)
	}
}

// Save adds the client's address to the state of a handover.
func (c *Client) Save(saved *state.SavedConnection) {
	saved.ClientAddress, saved.Proxied = c.addr.String(), c.proxied
}

// Restore is the reverse of Save. A client that has finished its handshake is counted whatever the limits.
func (p *Policy) Restore(saved *state.SavedConnection) Client {
	c := Client{proxied: saved.GetProxied(), counted: saved.GetUpgraded()}
	c.addr, _ = netip.ParseAddr(saved.GetClientAddress())
	if saved.GetTls() != nil {
		c.EstablishTLS()
	}
	if c.counted {
		p.Limit.add(c.addr, 1)
	}
	return c
}
