package role

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast-im/holdfast/gateway/internal/handover"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
)

// maxUnproven bounds the processes that may be proving the cluster key at once. Further ones are hung up on.
const maxUnproven = 16

// listeners is the client port, together with the Unix socket on which another gateway asks for it.
type listeners struct {
	clients, handovers *poll.Listener

	stop      context.CancelFunc // nil while they are not accepting
	accepting sync.WaitGroup
}

// listen binds addr, and returns the address that it got.
func listen(addr *net.TCPAddr) (*listeners, *net.TCPAddr, error) {
	clients, bound, err := poll.ListenTCP(addr.String())
	if err != nil {
		return nil, nil, err
	}
	handovers, err := poll.ListenAbstract(handover.Name(bound))
	if err != nil {
		clients.Close()
		return nil, nil, err
	}
	return &listeners{clients: clients, handovers: handovers}, bound, nil
}

// pause stops accepting, and returns once Connections has every accepted socket. New clients wait in the backlog.
func (l *listeners) pause() {
	if l.stop != nil {
		l.stop()
		l.accepting.Wait()
		l.stop = nil
	}
}

// close drops this process's copies of the listeners.
func (l *listeners) close() {
	l.pause()
	l.handovers.Close()
	l.clients.Close()
}

// accept starts to pass clients to Connections, and new gateways to Run, unless it does so already.
func (m *Manager) accept(l *listeners) {
	if l.stop != nil {
		return
	}
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	warnings := rate.Sometimes{Interval: 30 * time.Second}
	failed := func(err error) {
		m.config.AcceptErrors.Inc()
		warnings.Do(func() { m.config.Log.Warn("cannot accept connections", "error", err) })
	}

	l.accepting.Go(func() { l.clients.Serve(ctx, m.conns.Accept, failed) })
	l.accepting.Go(func() {
		unproven := make(chan struct{}, maxUnproven)
		l.handovers.Serve(ctx, func(socket poll.Socket, _ netip.Addr) {
			select {
			case unproven <- struct{}{}:
				l.accepting.Go(func() { m.acceptNewGateway(ctx, socket); <-unproven })
			default:
				socket.Close()
			}
		}, failed)
	})
}

// acceptNewGateway passes a process that has connected to the Unix socket to Run, if it proves the cluster key
// and asks for the port.
func (m *Manager) acceptNewGateway(ctx context.Context, socket poll.Socket) {
	newGateway, err := handover.Accept(ctx, socket, handover.Name(m.addr), m.config.Keys)
	if err != nil {
		m.config.Log.Debug("no handover", "reason", err) // A standby that only checks who holds the port ends here.
		return
	}
	select {
	case m.handovers <- newGateway:
	case <-ctx.Done():
		newGateway.Close()
	}
}
