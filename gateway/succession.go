package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-im/holdfast/gateway/internal/handover"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
)

const (
	// keepAlive is how often a successor hears from us while we wait for requests.
	keepAlive = time.Second

	// A successor asks for the next batch once it has no more than fewReads to
	// make, or after readsLimit. Taking longer than slowReads is a sign of overload.
	fewReads   = 16
	slowReads  = 10 * time.Millisecond
	readsLimit = 100 * time.Millisecond
)

// meet checks a process that has called on the Unix socket, and passes it to the
// steward if it asks for the port. It may run beside the steward.
func (s *steward) meet(ctx context.Context, socket poll.Socket) {
	successor, err := handover.Accept(ctx, socket, handover.Name(s.addr), s.g.config.Keys)
	if err != nil {
		s.g.log.Debug("no handover", "reason", err) // Every look by a standby ends here.
		return
	}
	select {
	case s.successors <- successor:
	case <-ctx.Done():
		successor.Close()
	}
}

// handOver gives the port and the connections away, or else carries on with what is left.
func (s *steward) handOver(successor *handover.Conn) {
	defer successor.Close()
	defer context.AfterFunc(s.grace, successor.Close)()
	s.publish(true)
	s.port.pause()
	began := time.Now()

	moved, err := s.giveConnections(successor)
	s.g.metrics.moved.WithLabelValues("out").Add(float64(moved))
	if err == nil {
		// If this is in doubt the successor may be accepting, so we must not. Should
		// it have died instead, the port comes free and we bind it again.
		if err = successor.Finish(); err == nil || errors.Is(err, handover.ErrInDoubt) {
			s.letGo()
			s.proven = true
		}
	}
	if err != nil {
		s.g.metrics.handoverErrors.Inc()
		s.g.log.Warn("handover failed", "moved", moved, "kept", s.g.connections(), "error", err)
	} else {
		s.g.log.Info("handed over", "moved", moved, "took", time.Since(began))
	}
	if s.port != nil {
		s.port.accept(s)
	}
}

func (s *steward) giveConnections(successor *handover.Conn) (moved int, err error) {
	if err := successor.Offer(s.port.clients.Socket(), s.port.successors.Socket(), s.g.connections()); err != nil {
		return 0, err
	}
	defer s.g.broadcast(func(l *loop) { l.settle(false) })
	var settledBy time.Time // set once only connections with a request in flight are left
	for remain, sentAt := true, time.Now(); remain; {
		var batch handover.Batch
		eager := !settledBy.IsZero() && time.Now().After(settledBy)
		remain = false
		for _, l := range s.g.loops {
			l.do(func() { remain = l.freeze(&batch, eager) || remain })
		}
		if !batch.Full() && settledBy.IsZero() {
			settledBy = time.Now().Add(s.g.config.settleLimit)
			s.g.broadcast(func(l *loop) { l.settle(true) })
		}
		if len(batch.Sockets) == 0 && time.Since(sentAt) < keepAlive {
			time.Sleep(time.Millisecond)
			continue
		}

		sentAt = time.Now()
		switch err := successor.Send(batch); {
		case err == nil:
			batch.Close()
			moved += len(batch.Sockets)
		case errors.Is(err, handover.ErrInDoubt):
			batch.Close() // If the successor does not have them, those clients reconnect.
			return moved, err
		default:
			s.g.thaw(batch)
			return moved, err
		}
	}
	return moved, nil
}

// takeOver gets the port and the connections from their holder. If that fails
// halfway, we serve the connections that we have, but not the port.
func (s *steward) takeOver(ctx context.Context, holder *handover.Conn) error {
	defer context.AfterFunc(s.grace, holder.Close)()
	s.publish(true)
	clients, successors, err := holder.Request()
	if err != nil {
		return fmt.Errorf("handover did not start: %w", err)
	}
	p := &port{clients: poll.AdoptListener(clients), successors: poll.AdoptListener(successors)}
	p.accept(s)

	moved := 0
	err = holder.Receive(func(batch handover.Batch) error {
		if ctx.Err() != nil {
			return errors.New("the successor is terminating")
		}
		s.g.thaw(batch)
		s.g.metrics.moved.WithLabelValues("in").Add(float64(len(batch.Sockets)))
		moved += len(batch.Sockets)
		s.g.awaitReads()
		return nil
	})
	if err != nil {
		p.close()
		return fmt.Errorf("handover stopped after %d connections: %w", moved, err)
	}
	s.hold(p)
	return nil
}

// awaitReads paces a takeover. A moved connection gets no delivery until its
// subscriptions are open again, so it is better off waiting with its old gateway.
// Under overload it also rests, so that clients' own commands do not queue behind ours.
func (g *Gateway) awaitReads() {
	for began := time.Now(); time.Since(began) < readsLimit; time.Sleep(time.Millisecond) {
		reads := 0
		for _, l := range g.loops {
			l.do(func() { reads += len(l.catchUp.waiting) + l.catchUp.inFlight })
		}
		if reads <= fewReads {
			time.Sleep(2 * (time.Since(began) - slowReads))
			return
		}
	}
}
