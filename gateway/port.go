package gateway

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

// maxCallers bounds the processes that may be proving themselves at once. Further ones are hung up on.
const maxCallers = 16

// port is the client port, together with the Unix socket on which a successor
// asks for it. Only the steward uses it.
type port struct {
	clients    *poll.Listener
	successors *poll.Listener

	stop      context.CancelFunc // nil while it is not accepting
	accepting sync.WaitGroup
}

// bindPort binds addr, and returns the address that it got.
func bindPort(addr *net.TCPAddr) (*port, *net.TCPAddr, error) {
	clients, bound, err := poll.ListenTCP(addr.String())
	if err != nil {
		return nil, nil, err
	}
	successors, err := poll.ListenAbstract(handover.Name(bound))
	if err != nil {
		clients.Close()
		return nil, nil, err
	}
	return &port{clients: clients, successors: successors}, bound, nil
}

// accept passes clients to the loops, and proven successors to the steward.
func (p *port) accept(s *steward) {
	if p.stop != nil {
		return
	}
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	complain := rate.Sometimes{Interval: 30 * time.Second}
	failed := func(err error) {
		s.g.metrics.acceptErrors.Inc()
		complain.Do(func() { s.g.log.Warn("cannot accept connections", "error", err) })
	}

	p.accepting.Go(func() { p.clients.Serve(ctx, s.g.accept, failed) })
	p.accepting.Go(func() {
		callers := make(chan struct{}, maxCallers)
		p.successors.Serve(ctx, func(socket poll.Socket, _ netip.Addr) {
			select {
			case callers <- struct{}{}:
				p.accepting.Go(func() { s.meet(ctx, socket); <-callers })
			default:
				socket.Close()
			}
		}, failed)
	})
}

// pause returns once every accepted socket has been posted to a loop. New clients wait in the backlog.
func (p *port) pause() {
	if p.stop != nil {
		p.stop()
		p.accepting.Wait()
		p.stop = nil
	}
}

// close drops this process's copies of the listeners.
func (p *port) close() {
	p.pause()
	p.successors.Close()
	p.clients.Close()
}
