//go:build sdk

package sdk

import (
	"math/rand/v2"
	"testing"

	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// through returns the URL by which a proxy leads to a gateway.
func through(t *testing.T, p *proxy.Proxy, g *rig.Gateway) string {
	t.Helper()
	addr := testenv.FreeAddr(t)
	p.Forward(t, addr, g.Addr, nil)
	t.Cleanup(func() { check(t, p.Stats().LastDialError) }) // This runs before the proxy stops.
	return "ws://" + addr
}

// cuttingProxy cuts each connection after a random number of bytes in one direction or the other. The seed fixes the
// sequence.
func cuttingProxy() *proxy.Proxy {
	random := rand.New(rand.NewPCG(*seed, 0))
	return &proxy.Proxy{Limit: func() proxy.Limit {
		// A handshake and a login take about 700 bytes up and 300 down.
		limit := proxy.Limit{Bytes: [2]int64{proxy.Up: random.Int64N(3 << 10), proxy.Down: random.Int64N(48 << 10)}, Reset: random.IntN(2) == 0}
		if random.IntN(10) == 0 {
			limit.Bytes[proxy.Down] = random.Int64N(500)
		}
		return limit
	}}
}
