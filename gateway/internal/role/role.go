// Package role decides whether a gateway is serving, on standby or draining. It owns the client port: it binds
// it, accepts on it, and hands it over with the connections, which it knows only through Connections.
//
// One goroutine, in Manager.Run, makes every change. The Manager's other methods are safe for concurrent use.
package role

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/handover"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

// Connections is all of a gateway's client connections. It must be safe for concurrent use.
type Connections interface {
	// Count returns the number of open sockets.
	Count() int
	// Accept becomes the owner of a new client's socket.
	Accept(socket poll.Socket, peer netip.Addr)
	// Drain begins to close n connections, each after its replies.
	Drain(n int)
	// AbandonRequests lets closing connections go on without their replies.
	AbandonRequests()

	// Save takes connections out until the batch is full, and reports whether any remain. Unless all is set, it
	// passes over those with a request in flight, which the next owner would have to run again, and waits for TLS
	// handshakes. Those that the batch's version cannot describe stay, and do not count as remaining.
	Save(batch *handover.Batch, all bool) (remain bool)
	// Restore becomes the owner of saved connections.
	Restore(handover.Batch)
	// HoldRequests stops new requests from being sent, or lets them go again.
	HoldRequests(hold bool)
	// PendingReads returns about how many calls the subscriptions still need, as restored ones do.
	PendingReads() int
}

// Config is a Manager's settings. Those without a comment are as in gateway.Config.
type Config struct {
	Listen            string
	Standby, Takeover bool
	Keys              *clusterkey.Keyring
	// Drain is how to drain when Run's context ends, and GracePeriod the most time that it may take.
	Drain       Request
	GracePeriod time.Duration
	// ReplyWait is how long a handover waits for commands in flight, before the new gateway runs them again.
	ReplyWait time.Duration
	// Leased is closed once a StateServer has answered.
	Leased <-chan struct{}
	// HandedOver is called after connections have been given to another gateway, whether or not all have arrived.
	HandedOver func()

	Log                                             *slog.Logger
	AcceptErrors, HandoverErrors, MovedIn, MovedOut prometheus.Counter
}

// Request asks for a role. Rate and Lead are those of a drain.
type Request struct {
	Role state.Role
	Rate int
	Lead time.Duration
}

// Manager is a gateway's role.
type Manager struct {
	config    Config
	conns     Connections
	addr      *net.TCPAddr
	wake      chan struct{}
	handovers chan *handover.Conn  // other gateways that have proved the cluster key and ask for the port
	shed      atomic.Pointer[shed] // once it is stored, only Run uses what it points to

	mu          sync.Mutex
	request     *Request             // not yet taken up
	terminating bool                 // Run's context has ended
	published   *state.GatewayStatus // replaced, never modified

	// Only Run uses the rest.
	grace        context.Context //nolint:containedctx // It ends with the grace period, and cuts off a handover.
	listeners    *listeners      // nil while another process or nobody holds the port
	drain        *drain          // nil unless draining
	leftovers    *drain          // nil unless a handover has left connections here that the other gateway cannot take
	takeover     bool            // take the port from its holder, once
	leased       bool
	served       bool // it has held the port at some time
	holderProven bool // the port's holder has proved the cluster key
	conflicts    int  // attempts in a row that found the port held by something else
	obstacle     state.Obstacle
	detail       string
}

// New binds the client port, except that with Standby or Takeover it leaves that to Run. Only Run releases it.
func New(config Config, conns Connections) (*Manager, error) {
	addr, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("client port: %w", err)
	}
	m := &Manager{
		config: config, conns: conns, addr: addr, takeover: config.Takeover,
		wake: make(chan struct{}, 1), handovers: make(chan *handover.Conn),
	}
	switch {
	case !config.Standby && !config.Takeover:
		if m.listeners, m.addr, err = listen(addr); err != nil {
			return nil, fmt.Errorf("bind client port: %w", err)
		}
	case addr.Port == 0:
		return nil, errors.New("standing by or taking over needs a fixed client port")
	}
	m.setObstacle(state.Obstacle_OBSTACLE_NO_STATESERVER, "no StateServer has answered yet")
	m.publish(false)
	return m, nil
}

// Addr returns the address for clients.
func (m *Manager) Addr() *net.TCPAddr { return m.addr }

// SetRole passes a request to Run. A later one replaces it if it has not been taken up.
func (m *Manager) SetRole(r Request) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.terminating && r.Role != state.Role_ROLE_DRAINING {
		return errors.New("the gateway is terminating")
	}
	if m.published.GetHandingOver() && m.published.GetRole() == r.Role && r.Role == state.Role_ROLE_SERVING {
		return nil // It repeats an old request. After the handover it would be read as a request to take the port back.
	}
	m.request = &r
	clock.Wake(m.wake)
	return nil
}

// Status returns the role, the readiness and what stands in their way. The result must not be modified.
func (m *Manager) Status() *state.GatewayStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.published
}

// Ready returns why load balancers should send no clients here, or nil.
func (m *Manager) Ready() error {
	switch status := m.Status(); {
	case status.GetReady():
		return nil
	case status.GetRole() == state.Role_ROLE_DRAINING:
		return errors.New("draining")
	default:
		return errors.New(cmp.Or(status.GetDetail(), "starting"))
	}
}

func (m *Manager) publish(handingOver bool) {
	status := &state.GatewayStatus{
		Role:        state.Role_ROLE_STANDBY,
		Ready:       m.leased && m.drain == nil && (m.listeners != nil || m.holderProven),
		HandingOver: handingOver,
		Obstacle:    m.obstacle,
		Detail:      m.detail,
	}
	if m.drain != nil {
		status.Role = state.Role_ROLE_DRAINING
	} else if m.listeners != nil {
		status.Role = state.Role_ROLE_SERVING
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.published = status
}

func (m *Manager) setObstacle(obstacle state.Obstacle, detail string) {
	if detail != m.detail && obstacle > state.Obstacle_OBSTACLE_NO_STATESERVER {
		m.config.Log.Warn("cannot serve the client port", "reason", detail)
	}
	m.obstacle, m.detail = obstacle, detail
}

func (m *Manager) clearObstacle() { m.setObstacle(state.Obstacle_OBSTACLE_UNSPECIFIED, "") }

// Run follows requests until ctx ends, and then drains within the grace period.
func (m *Manager) Run(ctx context.Context) error {
	defer m.closeListeners()
	var endGrace context.CancelFunc
	m.grace, endGrace = context.WithCancel(context.WithoutCancel(ctx))
	defer endGrace()
	exitBy := make(chan time.Time, 1)
	defer context.AfterFunc(ctx, func() { exitBy <- m.startGrace(endGrace) })()

	if m.listeners != nil {
		m.accept(m.listeners)
	}
	leased := m.config.Leased
	for ctx.Err() == nil {
		m.takeRequest()
		interval := bindInterval
		if m.drain != nil {
			m.drainSome()
			interval = clock.Step
		} else if m.listeners == nil && m.leased {
			if err := m.acquirePort(ctx); err != nil {
				return err
			}
			if m.drainLeftovers() {
				interval = clock.Step
			}
		}
		if m.shedSome() {
			interval = clock.Step
		}
		m.publish(false)

		select {
		case <-ctx.Done():
		case <-m.wake:
		case <-time.After(interval):
		case <-leased:
			m.leased, leased = true, nil
			m.clearObstacle()
		case newGateway := <-m.handovers:
			m.handOver(newGateway)
		}
	}
	m.terminate(<-exitBy)
	return nil
}

func (m *Manager) takeRequest() {
	m.mu.Lock()
	r := m.request
	m.request = nil
	m.mu.Unlock()

	switch {
	case r == nil:
	case r.Role == state.Role_ROLE_DRAINING:
		m.startDrain(*r)
		m.drain.rate = r.Rate
	default:
		if m.drain != nil {
			m.config.Log.Info("drain called off", "connections", m.conns.Count())
		}
		m.drain, m.takeover = nil, r.Role == state.Role_ROLE_SERVING && m.listeners == nil
	}
}

// startDrain does nothing if a drain is under way.
func (m *Manager) startDrain(r Request) {
	if m.drain != nil {
		return
	}
	if m.listeners == nil || !m.leased {
		r.Lead = 0 // No load balancer is sending clients here.
	}
	m.drain, m.takeover = &drain{rate: r.Rate, startAt: time.Now().Add(r.Lead)}, false
	m.config.Log.Info("draining", "connections", m.conns.Count(), "rate", r.Rate, "lead", r.Lead)
}

func (m *Manager) drainSome() {
	if now := time.Now(); !now.Before(m.drain.startAt) {
		m.closeListeners()
		m.conns.Drain(m.drain.quota(now, m.conns.Count()))
	}
}

// drainLeftovers closes some of the connections that a handover has left, and reports whether there were any.
func (m *Manager) drainLeftovers() bool {
	if m.leftovers == nil || m.conns.Count() == 0 {
		m.leftovers = nil
		return false
	}
	m.conns.Drain(m.leftovers.quota(time.Now(), m.conns.Count()))
	return true
}

func (m *Manager) closeListeners() {
	if m.listeners != nil {
		m.listeners.close()
		m.listeners, m.holderProven = nil, false
	}
}

// startGrace returns when the grace period ends, and calls end then. It runs beside Run, which may be in
// the middle of a handover.
func (m *Manager) startGrace(end func()) time.Time {
	time.AfterFunc(m.config.GracePeriod, end)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.terminating = true
	return time.Now().Add(m.config.GracePeriod)
}

// terminate drains by exitBy. During the drain's lead another gateway may still take the connections,
// which spares them the reconnect.
func (m *Manager) terminate(exitBy time.Time) {
	m.takeRequest()
	m.startDrain(m.config.Drain)
	left := time.Until(exitBy)
	m.drain.finishWithin(time.Now(), left)
	almostOver := time.After(left - min(time.Second, left/10))
	for m.grace.Err() == nil && (m.listeners != nil || m.conns.Count() > 0) {
		m.publish(false)
		m.drainSome()
		select {
		case <-time.After(clock.Step):
		case <-almostOver: // A close frame without the replies is better than neither.
			m.conns.AbandonRequests()
		case newGateway := <-m.handovers:
			m.handOver(newGateway)
		}
	}
}
