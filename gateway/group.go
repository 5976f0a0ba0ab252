package gateway

import (
	"crypto/rand"
	"errors"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/holdfast-im/holdfast/gateway/internal/edge"
	"github.com/holdfast-im/holdfast/gateway/internal/interest"
	"github.com/holdfast-im/holdfast/gateway/internal/link"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/tls13"
	"github.com/holdfast-im/holdfast/internal/certificate"
)

// loopGroup is a gateway's loops and what they share. Its exported methods are those of role.Connections.
type loopGroup struct {
	config     Config
	id         string // the gateway's
	metrics    *metrics
	policy     *edge.Policy
	maxSockets int
	loginRate  *rate.Limiter
	pool       *link.Pool
	batcher    link.Batcher
	interest   *interest.Index
	ready      func() error

	// These are nil without TLS.
	certificate *certificate.Files
	tls         *tls13.Server

	loops    []*loop
	lastLoop atomic.Uint32
	arriving atomic.Int32 // sockets that are accepted and not yet in a loop
}

// newLoopGroup checks the settings, and returns a group that has no loops and no pool yet.
func newLoopGroup(config Config) (*loopGroup, error) {
	config.fillDefaults()
	policy, maxSockets, err := newPolicy(&config)
	if err := errors.Join(config.check(), err); err != nil {
		return nil, err
	}
	g := &loopGroup{
		config: config, id: rand.Text()[:12], metrics: newMetrics(config.Metrics),
		policy: policy, maxSockets: maxSockets, loginRate: rate.NewLimiter(rate.Inf, 0), interest: interest.New(),
	}
	if config.LoginRate > 0 {
		g.loginRate = rate.NewLimiter(rate.Limit(config.LoginRate), config.LoginRate/10+1)
	}
	if policy.TLS {
		return g, g.loadCertificate()
	}
	return g, nil
}

func (g *loopGroup) Count() (n int) {
	for _, l := range g.loops {
		n += int(l.sockets.Load())
	}
	return n
}

// next returns the loops in turn.
func (g *loopGroup) next() *loop { return g.loops[g.lastLoop.Add(1)%uint32(len(g.loops))] }

// broadcast has every loop run f, and does not wait for them.
func (g *loopGroup) broadcast(f func(*loop)) {
	for _, l := range g.loops {
		l.post(func() { f(l) })
	}
}

// each has the loops run f one after another, and waits for them.
func (g *loopGroup) each(f func(*loop)) {
	for _, l := range g.loops {
		l.do(func() { f(l) })
	}
}
