package role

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
	// bindInterval is how often a gateway on standby tries to bind the port.
	bindInterval = 250 * time.Millisecond
	// conflictAfter is how many attempts in a row must find the port held by something other than a gateway
	// of this cluster. One is not enough: a gateway that is just binding or closing it looks the same.
	conflictAfter = 3
)

// acquirePort binds the port if it is free, and otherwise finds out who holds it and takes it over if asked to.
// It fails only for a gateway that was started for one takeover, and has got neither the port nor a connection.
func (m *Manager) acquirePort(ctx context.Context) error {
	if holder := m.bindOrDialHolder(ctx); holder != nil {
		defer holder.Close()
		if m.takeover {
			m.takeover = false
			m.attemptTakeover(ctx, holder)
		}
	}
	stuck := m.obstacle > state.Obstacle_OBSTACLE_NO_STATESERVER
	if stuck && m.config.Takeover && !m.config.Standby && !m.served && m.conns.Count() == 0 {
		return fmt.Errorf("take over: %s", m.detail)
	}
	return nil
}

// bindOrDialHolder returns nil unless a gateway of this cluster holds the port.
func (m *Manager) bindOrDialHolder(ctx context.Context) (holder *handover.Conn) {
	err := m.bind()
	if errors.Is(err, syscall.EADDRINUSE) {
		holder, err = handover.Dial(ctx, handover.Name(m.addr), m.config.Keys)
	}
	switch {
	case holder != nil:
		m.holderProven, m.conflicts = true, 0
		if m.obstacle == state.Obstacle_OBSTACLE_PORT_CONFLICT {
			m.clearObstacle()
		}
	case err == nil, ctx.Err() != nil, errors.Is(err, handover.ErrBusy):
	default:
		if m.conflicts++; m.conflicts >= conflictAfter {
			m.holderProven = false
			m.setObstacle(state.Obstacle_OBSTACLE_PORT_CONFLICT, fmt.Sprintf("cannot have port %d: %v", m.addr.Port, err))
		}
	}
	return holder
}

func (m *Manager) attemptTakeover(ctx context.Context, oldGateway *handover.Conn) {
	err := m.takeOver(ctx, oldGateway)
	if err == nil {
		return
	}
	m.config.HandoverErrors.Inc()
	if errors.Is(err, handover.ErrIncompatible) {
		m.setObstacle(state.Obstacle_OBSTACLE_HANDOVER_INCOMPATIBLE, err.Error())
		return
	}
	m.setObstacle(state.Obstacle_OBSTACLE_HANDOVER_FAILED, err.Error())
	_ = m.bind() // This succeeds if the old gateway has died.
}

func (m *Manager) bind() error {
	l, _, err := listen(m.addr)
	if err == nil {
		m.serve(l)
	}
	return err
}

// serve makes the gateway the holder of the port.
func (m *Manager) serve(l *listeners) {
	m.listeners, m.takeover, m.served, m.conflicts = l, false, true, 0
	m.leftovers = nil
	m.clearObstacle()
	m.accept(l)
	m.config.Log.Info("serving", "listen", m.addr.String(), "connections", m.conns.Count())
}
