package gateway

import (
	"context"
	"errors"
	"fmt"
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

// seekPort binds the port if it is free, and otherwise finds out who has it and
// takes it over if so ordered. It fails only for a gateway that was started for
// one takeover and has nothing to show for it.
func (s *steward) seekPort(ctx context.Context) error {
	if holder := s.bindOrMeetHolder(ctx); holder != nil {
		defer holder.Close()
		if s.takeover {
			s.takeover = false
			s.attemptTakeover(ctx, holder)
		}
	}
	stuck := s.obstacle > state.Obstacle_OBSTACLE_NO_STATESERVER
	if stuck && s.g.config.Takeover && !s.g.config.Standby && !s.served && s.g.connections() == 0 {
		return fmt.Errorf("take over: %s", s.detail)
	}
	return nil
}

// bindOrMeetHolder returns nil unless a gateway of this cluster has the port.
func (s *steward) bindOrMeetHolder(ctx context.Context) (holder *handover.Conn) {
	err := s.bind()
	if errors.Is(err, syscall.EADDRINUSE) {
		holder, err = handover.Dial(ctx, handover.Name(s.addr), s.g.config.Keys)
	}
	switch {
	case holder != nil:
		s.proven, s.strangers = true, 0
		if s.obstacle == state.Obstacle_OBSTACLE_PORT_CONFLICT {
			s.clearObstacle()
		}
	case err == nil, ctx.Err() != nil, errors.Is(err, handover.ErrBusy):
	default:
		if s.strangers++; s.strangers >= conflictAfter {
			s.proven = false
			s.obstruct(state.Obstacle_OBSTACLE_PORT_CONFLICT, fmt.Sprintf("cannot have port %d: %v", s.addr.Port, err))
		}
	}
	return holder
}

func (s *steward) attemptTakeover(ctx context.Context, holder *handover.Conn) {
	err := s.takeOver(ctx, holder)
	if err == nil {
		return
	}
	s.g.metrics.handoverErrors.Inc()
	if errors.Is(err, handover.ErrIncompatible) {
		s.obstruct(state.Obstacle_OBSTACLE_HANDOVER_INCOMPATIBLE, err.Error())
		return
	}
	s.obstruct(state.Obstacle_OBSTACLE_HANDOVER_FAILED, err.Error())
	_ = s.bind() // succeeds if the holder has died
}

func (s *steward) bind() error {
	port, _, err := bindPort(s.addr)
	if err == nil {
		s.hold(port)
	}
	return err
}

func (s *steward) hold(p *port) {
	s.port, s.takeover, s.served, s.strangers = p, false, true, 0
	s.clearObstacle()
	p.accept(s)
	s.g.log.Info("serving", "listen", s.addr.String(), "connections", s.g.connections())
}
