package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/interest"
	"github.com/holdfast-im/holdfast/gateway/internal/lease"
	"github.com/holdfast-im/holdfast/gateway/internal/link"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/role"
	"github.com/holdfast-im/holdfast/internal/mesh"
)

// Gateway is one gateway. Its methods are safe for concurrent use.
type Gateway struct {
	log          *slog.Logger
	pushListener net.Listener
	group        *loopGroup
	lease        *lease.Lease
	role         *role.Manager
}

// New binds the gateway's ports, except that with Standby or Takeover the client port is left to Run. Only Run releases
// them.
func New(config Config) (_ *Gateway, err error) {
	group, err := newLoopGroup(config)
	if err != nil {
		return nil, err
	}
	g := &Gateway{log: group.config.Log, group: group, lease: lease.New()}
	group.ready = g.Ready
	defer func() {
		if err != nil {
			g.closeUnstarted()
		}
	}()

	if g.pushListener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", config.PushListen); err != nil {
		return nil, fmt.Errorf("bind push port: %w", err)
	}
	for range min(runtime.GOMAXPROCS(0), interest.MaxLoops) {
		poller, err := poll.New()
		if err != nil {
			return nil, err
		}
		group.loops = append(group.loops, newLoop(group, poller))
	}
	group.pool = link.NewPool(link.Config{
		Addresses: config.StateServers, Keys: config.Keys, Hello: g.hello(),
		Deliver: g.deliver, Broken: g.linkFailed, Doubt: g.lease.Doubt, Log: g.log,
	})
	group.batcher = link.Batcher{Interval: config.BatchInterval, Submit: group.pool.Submit, Busy: group.pool.Busy}
	if g.role, err = role.New(g.roleConfig(), group); err != nil {
		return nil, err
	}
	g.registerGauges(config.Metrics)
	if limit := group.policy.Limit.Max; limit < config.MaxConnections {
		g.log.Warn("the limit on open files allows fewer connections than were asked for", "connections", limit)
	}
	return g, nil
}

func (g *Gateway) closeUnstarted() {
	if g.pushListener != nil {
		_ = g.pushListener.Close()
	}
	for _, l := range g.group.loops {
		_ = l.poller.Close()
	}
}

func (g *Gateway) roleConfig() role.Config {
	config, m := &g.group.config, g.group.metrics
	return role.Config{
		Listen: config.Listen, Standby: config.Standby, Takeover: config.Takeover, Keys: config.Keys,
		Drain:       role.Request{Rate: config.DrainRate, Lead: config.DrainLead},
		GracePeriod: config.GracePeriod - min(2*lease.ReleaseLimit, config.GracePeriod/10), // Run needs the rest.
		ReplyWait:   config.handoverWait, Leased: g.lease.Held(), Log: g.log,
		// Should the other gateway die before it has renewed them, the sessions that have left would go on counting here.
		HandedOver:   func() { g.lease.Doubt(false) },
		AcceptErrors: m.acceptErrors, HandoverErrors: m.handoverErrors, MovedIn: m.movedIn, MovedOut: m.movedOut,
	}
}

// linkFailed is called when a link to or from a StateServer has broken or has dropped pushes.
func (g *Gateway) linkFailed() {
	g.group.metrics.linkErrors.Inc()
	g.lease.PushesLost()
}

func (g *Gateway) hello() *state.Hello {
	config := &g.group.config
	bound, _ := g.pushListener.Addr().(*net.TCPAddr)
	host := cmp.Or(strings.Trim(config.AdvertiseHost, "[]"), bound.IP.String())
	return &state.Hello{
		GatewayId:        g.group.id,
		PushAddress:      net.JoinHostPort(host, strconv.Itoa(bound.Port)),
		HeartbeatSeconds: uint32(config.heartbeatInterval() / time.Second),
		MaxSendBytes:     uint32(config.MaxMessageBytes),
		TakesTails:       true,
		TakesPushes:      true,
	}
}

// Run serves until ctx ends, then drains its clients within the grace period.
func (g *Gateway) Run(ctx context.Context) error {
	// The loops outlive ctx, for the drain, and the links outlive the loops.
	linksCtx, stopLinks := context.WithCancel(context.WithoutCancel(ctx))
	loopsCtx, stopLoops := context.WithCancel(linksCtx)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var links, loops errgroup.Group

	server := mesh.NewServer(g.group.config.Keys)
	state.RegisterGatewayServer(server, &service{g: g})
	links.Go(func() error {
		defer stop()
		if err := server.Serve(g.pushListener); !errors.Is(err, grpc.ErrServerStopped) {
			return err
		}
		return nil
	})
	links.Go(func() error { g.group.pool.Run(linksCtx); return nil })
	links.Go(func() error { g.group.followCertificate(linksCtx); return nil })
	loops.Go(func() error {
		g.lease.Keep(loopsCtx, g.group.pool, g.group.setLeaseMode, func() { g.group.broadcast((*loop).renewAll) })
		return nil
	})
	for _, l := range g.group.loops {
		loops.Go(func() error {
			defer stop()
			return l.run(loopsCtx)
		})
	}

	g.log.Info("gateway started", "id", g.group.id, "listen", g.Addr(), "push", g.PushAddr())
	err := g.role.Run(ctx)

	stopLoops()
	err = errors.Join(err, loops.Wait())
	lease.Release(linksCtx, g.group.pool)
	server.Stop()
	stopLinks()
	return errors.Join(err, links.Wait())
}

// Addr returns the address for clients.
func (g *Gateway) Addr() string { return g.role.Addr().String() }

// PushAddr returns the address for StateServers and the operator.
func (g *Gateway) PushAddr() string { return g.pushListener.Addr().String() }

// Ready returns why load balancers should send no clients here, or nil. Once it is ready a gateway stays so whatever
// becomes of the StateServers, because load balancers cut the connections of unready targets.
func (g *Gateway) Ready() error { return g.role.Ready() }
