package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/handover"
)

// order is a role to take up.
type order struct {
	role state.Role
	rate int
	lead time.Duration
}

// standing is what the steward publishes.
type standing struct {
	role        state.Role
	ready       bool
	handingOver bool
	obstacle    state.Obstacle
	detail      string
}

// steward owns the client port and the gateway's role.
type steward struct {
	g          *Gateway
	addr       *net.TCPAddr
	wake       chan struct{}
	successors chan *handover.Conn // proven, and asking for the port

	mu        sync.Mutex
	order     *order    // not yet taken up
	exitBy    time.Time // set once it is terminating
	published standing

	// Only run uses the rest.
	grace     context.Context //nolint:containedctx // It ends at exitBy, and cuts off whatever the steward is in.
	port      *port           // nil while another process or nobody holds it
	drain     *drain
	takeover  bool // take the port from its holder, once
	leased    bool
	served    bool // it has held the port
	proven    bool // the holder has proved the cluster key
	strangers int
	obstacle  state.Obstacle
	detail    string
}

func newSteward(g *Gateway) (*steward, error) {
	addr, err := net.ResolveTCPAddr("tcp", g.config.Listen)
	if err != nil {
		return nil, fmt.Errorf("client port: %w", err)
	}
	s := &steward{g: g, addr: addr, wake: make(chan struct{}, 1), successors: make(chan *handover.Conn), takeover: g.config.Takeover}
	switch {
	case !g.config.Standby && !g.config.Takeover:
		if s.port, s.addr, err = bindPort(addr); err != nil {
			return nil, fmt.Errorf("bind client port: %w", err)
		}
	case addr.Port == 0:
		return nil, errors.New("standing by or taking over needs a fixed client port")
	}
	s.obstruct(state.Obstacle_OBSTACLE_NO_STATESERVER, "no StateServer has answered yet")
	s.publish(false)
	return s, nil
}

// give passes an order on. A later one replaces it if it has not been taken up.
func (s *steward) give(o order) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.exitBy.IsZero() && o.role != state.Role_ROLE_DRAINING {
		return errors.New("the gateway is terminating")
	}
	if s.published.handingOver && s.published.role == o.role && o.role == state.Role_ROLE_SERVING {
		return nil // A mere repeat. Once we had handed over, it would mean "take it back".
	}
	s.order = &o
	nudge(s.wake)
	return nil
}

func (s *steward) status() *state.GatewayStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.published
	return &state.GatewayStatus{
		GatewayId: s.g.id, Role: p.role, Connections: uint32(s.g.connections()),
		Ready: p.ready, Obstacle: p.obstacle, Detail: p.detail, HandingOver: p.handingOver,
	}
}

func (s *steward) publish(handingOver bool) {
	p := standing{
		role:        state.Role_ROLE_STANDBY,
		ready:       s.leased && s.drain == nil && (s.port != nil || s.proven),
		handingOver: handingOver,
		obstacle:    s.obstacle,
		detail:      s.detail,
	}
	if s.drain != nil {
		p.role = state.Role_ROLE_DRAINING
	} else if s.port != nil {
		p.role = state.Role_ROLE_SERVING
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.published = p
}

func (s *steward) obstruct(obstacle state.Obstacle, detail string) {
	if detail != s.detail && obstacle > state.Obstacle_OBSTACLE_NO_STATESERVER {
		s.g.log.Warn("cannot serve the client port", "reason", detail)
	}
	s.obstacle, s.detail = obstacle, detail
}

func (s *steward) clearObstacle() { s.obstruct(state.Obstacle_OBSTACLE_UNSPECIFIED, "") }

// run follows orders until ctx ends, and then drains.
func (s *steward) run(ctx context.Context) error {
	defer s.letGo()
	var endGrace context.CancelFunc
	s.grace, endGrace = context.WithCancel(context.WithoutCancel(ctx))
	defer endGrace()
	terminating := make(chan time.Time, 1)
	defer context.AfterFunc(ctx, func() { terminating <- s.startGrace(endGrace) })()

	if s.port != nil {
		s.port.accept(s)
	}
	leased := s.g.lease.held
	for ctx.Err() == nil {
		s.takeOrder()
		interval := lookInterval
		if s.drain != nil {
			s.drainSome()
			interval = step
		} else if s.port == nil && s.leased {
			if err := s.seekPort(ctx); err != nil {
				return err
			}
		}
		s.publish(false)

		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-time.After(interval):
		case <-leased:
			s.leased, leased = true, nil
			s.clearObstacle()
		case successor := <-s.successors:
			s.handOver(successor)
		}
	}
	s.terminate(<-terminating)
	return nil
}

func (s *steward) takeOrder() {
	s.mu.Lock()
	o := s.order
	s.order = nil
	s.mu.Unlock()

	switch {
	case o == nil:
	case o.role == state.Role_ROLE_DRAINING:
		s.startDrain(o.rate, o.lead)
		s.drain.rate = o.rate
	default:
		if s.drain != nil {
			s.g.log.Info("drain called off", "connections", s.g.connections())
		}
		s.drain, s.takeover = nil, o.role == state.Role_ROLE_SERVING && s.port == nil
	}
}

// startDrain does nothing if one is under way.
func (s *steward) startDrain(rate int, lead time.Duration) {
	if s.drain != nil {
		return
	}
	if s.port == nil || !s.leased {
		lead = 0 // No load balancer is sending clients here.
	}
	s.drain, s.takeover = &drain{rate: rate, startAt: time.Now().Add(lead)}, false
	s.g.log.Info("draining", "connections", s.g.connections(), "rate", rate, "lead", lead)
}

func (s *steward) drainSome() {
	now := time.Now()
	if !now.Before(s.drain.startAt) {
		s.letGo()
		s.g.dismiss(s.drain.quota(now, s.g.connections()))
	}
}

func (s *steward) letGo() {
	if s.port != nil {
		s.port.close()
		s.port, s.proven = nil, false
	}
}

// startGrace returns when the drain must be over, and calls end then. It runs
// beside the steward, which may be in the middle of a handover.
func (s *steward) startGrace(end func()) time.Time {
	grace := s.g.config.GracePeriod
	grace -= min(2*surrenderLimit, grace/10) // for what Run does afterwards
	time.AfterFunc(grace, end)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exitBy = time.Now().Add(grace)
	return s.exitBy
}

// terminate drains by exitBy. During the lead a successor may still take the
// connections, which spares them the reconnect.
func (s *steward) terminate(exitBy time.Time) {
	s.takeOrder()
	s.startDrain(s.g.config.DrainRate, s.g.config.DrainLead)
	left := time.Until(exitBy)
	s.drain.hurry(time.Now(), left)
	lastCall := time.After(left - min(time.Second, left/10))
	for s.grace.Err() == nil && (s.port != nil || s.g.connections() > 0) {
		s.publish(false)
		s.drainSome()
		select {
		case <-time.After(step):
		case <-lastCall: // A close frame without the replies is better than neither.
			s.g.broadcast((*loop).abandonRequests)
		case successor := <-s.successors:
			s.handOver(successor)
		}
	}
}
