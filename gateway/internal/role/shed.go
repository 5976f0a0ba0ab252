package role

import (
	"time"

	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

// shed is a drain of only some connections, during which the gateway goes on serving.
type shed struct {
	drain
	left int
}

// Shed has a serving gateway close n connections, at rate a second. It replaces what is left of an earlier call.
func (m *Manager) Shed(n, rate int) {
	m.shed.Store(&shed{drain: drain{rate: rate}, left: n})
	clock.Wake(m.wake)
}

// shedSome closes the connections that are due, and reports whether more are to follow. It drops the request unless
// the gateway is serving, so that none is left over for when it serves again.
func (m *Manager) shedSome() bool {
	s := m.shed.Load()
	if s == nil {
		return false
	}
	if s.left = min(s.left, m.conns.Count()); s.left == 0 || m.drain != nil || m.listeners == nil {
		m.shed.CompareAndSwap(s, nil)
		return false
	}
	n := s.quota(time.Now(), s.left)
	s.left -= n
	m.conns.Drain(n)
	return true
}
