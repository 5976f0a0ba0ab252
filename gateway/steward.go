package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/handover"
)

const (
	// lookInterval is how often a gateway on standby tries the port.
	lookInterval = 250 * time.Millisecond
	// conflictAfter is how many looks in a row must find a stranger on the port.
	// A gateway that is just binding or closing it is one for an instant.
	conflictAfter = 3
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

	mu          sync.Mutex
	order       *order // not yet taken up
	terminating bool
	published   standing

	// Only run uses the rest.
	port      *port // nil while another process or nobody holds it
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
	if s.terminating && o.role != state.Role_ROLE_DRAINING {
		return errors.New("the gateway is terminating")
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
			s.handOver(ctx, successor)
		}
	}
	s.terminate()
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

// terminate drains within the grace period. During the lead a successor may
// still take the connections, which spares them the reconnect.
func (s *steward) terminate() {
	s.mu.Lock()
	s.terminating = true
	s.mu.Unlock()
	s.takeOrder()

	config := &s.g.config
	ctx, cancel := context.WithTimeout(context.Background(), config.GracePeriod-min(2*surrenderLimit, config.GracePeriod/10))
	defer cancel()
	s.startDrain(config.DrainRate, config.DrainLead)
	s.drain.hurry(time.Now(), config.GracePeriod)
	for ctx.Err() == nil && (s.port != nil || s.g.connections() > 0) {
		s.publish(false)
		s.drainSome()
		select {
		case <-time.After(step):
		case successor := <-s.successors:
			s.handOver(ctx, successor)
		}
	}
}

// seekPort binds the port if it is free, and otherwise finds out who has it and
// takes it over if so ordered. It fails only where nobody is going to try again.
func (s *steward) seekPort(ctx context.Context) error {
	takeover := s.takeover
	port, _, err := bindPort(s.addr)
	if err == nil {
		s.hold(port)
		return nil
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		err = s.approachHolder(ctx)
	}
	if err == nil || ctx.Err() != nil {
		return nil
	}

	switch {
	case errors.Is(err, handover.ErrIncompatible):
		s.obstruct(state.Obstacle_OBSTACLE_HANDOVER_INCOMPATIBLE, err.Error())
	case takeover && !s.takeover:
		s.obstruct(state.Obstacle_OBSTACLE_HANDOVER_FAILED, err.Error())
		if port, _, err := bindPort(s.addr); err == nil { // The holder has died.
			s.hold(port)
			return nil
		}
	case errors.Is(err, handover.ErrBusy):
		return nil
	default:
		if s.strangers++; s.strangers < conflictAfter {
			return nil
		}
		s.proven = false
		s.obstruct(state.Obstacle_OBSTACLE_PORT_CONFLICT, fmt.Sprintf("cannot have port %d: %v", s.addr.Port, err))
	}
	if takeover && s.g.config.Takeover && !s.g.config.Standby && !s.served && s.g.connections() == 0 {
		return fmt.Errorf("take over: %s", s.detail)
	}
	return nil
}

func (s *steward) approachHolder(ctx context.Context) error {
	holder, err := handover.Dial(ctx, handover.Name(s.addr), s.g.config.Keys)
	if err != nil {
		return err
	}
	defer holder.Close()
	s.proven, s.strangers = true, 0
	if s.obstacle == state.Obstacle_OBSTACLE_PORT_CONFLICT {
		s.clearObstacle()
	}
	if !s.takeover {
		return nil
	}
	s.takeover = false
	if err = s.takeOver(ctx, holder); err != nil {
		s.g.metrics.handoverErrors.Inc()
	}
	return err
}

func (s *steward) hold(p *port) {
	s.port, s.takeover, s.served, s.strangers = p, false, true, 0
	s.clearObstacle()
	p.accept(s)
	s.g.log.Info("serving", "listen", s.addr.String(), "connections", s.g.connections())
}
