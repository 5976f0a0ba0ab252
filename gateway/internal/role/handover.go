package role

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-im/holdfast/gateway/internal/handover"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
)

const (
	// keepAlive is how often the old gateway sends an empty batch while it waits for requests in flight.
	keepAlive = time.Second

	// The new gateway asks for the next batch once it has no more than fewReads to make, or after readsLimit.
	// Taking longer than slowReads is a sign of overload.
	fewReads   = 16
	slowReads  = 10 * time.Millisecond
	readsLimit = 100 * time.Millisecond
)

// handOver gives the port and the connections to another gateway. If that fails, it carries on with what is left.
func (m *Manager) handOver(newGateway *handover.Conn) {
	defer newGateway.Close()
	defer context.AfterFunc(m.grace, newGateway.Close)()
	m.publish(true)
	m.listeners.pause()
	began := time.Now()

	moved, err := m.giveConnections(newGateway)
	m.config.MovedOut.Add(float64(moved))
	m.config.HandedOver()
	if err == nil {
		// If this is in doubt the new gateway may be accepting, so we must not. Should it have died instead,
		// the port comes free and we bind it again.
		if err = newGateway.Finish(); err == nil || errors.Is(err, handover.ErrInDoubt) {
			m.closeListeners()
			m.holderProven = true
			if newGateway.Version1() {
				m.leftovers = &drain{rate: m.config.Drain.Rate}
			}
		}
	}
	if err != nil {
		m.config.HandoverErrors.Inc()
		m.config.Log.Warn("handover failed", "moved", moved, "kept", m.conns.Count(), "error", err)
	} else {
		m.config.Log.Info("handed over", "moved", moved, "kept", m.conns.Count(), "took", time.Since(began))
	}
	if m.listeners != nil {
		m.accept(m.listeners)
	}
}

func (m *Manager) giveConnections(newGateway *handover.Conn) (moved int, err error) {
	if err := newGateway.Offer(m.listeners.clients.Socket(), m.listeners.handovers.Socket(), m.conns.Count()); err != nil {
		return 0, err
	}
	defer m.conns.HoldRequests(false)
	var waitUntil time.Time // set once only connections with a request in flight are left
	for remain, sentAt := true, time.Now(); remain; {
		batch := handover.Batch{Version1: newGateway.Version1()}
		remain = m.conns.Save(&batch, !waitUntil.IsZero() && time.Now().After(waitUntil))
		if !batch.Full() && waitUntil.IsZero() {
			waitUntil = time.Now().Add(m.config.ReplyWait)
			m.conns.HoldRequests(true)
		}
		if len(batch.Sockets) == 0 && time.Since(sentAt) < keepAlive {
			time.Sleep(time.Millisecond)
			continue
		}

		sentAt = time.Now()
		switch err := newGateway.Send(batch); {
		case err == nil:
			batch.Close()
			moved += len(batch.Sockets)
		case errors.Is(err, handover.ErrInDoubt):
			batch.Close() // If the new gateway does not have them, those clients reconnect.
			return moved, err
		default:
			m.conns.Restore(batch)
			return moved, err
		}
	}
	return moved, nil
}

// takeOver gets the port and the connections from the gateway that holds them. If that fails halfway,
// we serve the connections that we have, but not the port.
func (m *Manager) takeOver(ctx context.Context, oldGateway *handover.Conn) error {
	defer context.AfterFunc(m.grace, oldGateway.Close)()
	m.publish(true)
	clients, handovers, err := oldGateway.Request()
	if err != nil {
		return fmt.Errorf("handover did not start: %w", err)
	}
	l := &listeners{clients: poll.AdoptListener(clients), handovers: poll.AdoptListener(handovers)}
	m.accept(l)

	moved := 0
	err = oldGateway.Receive(func(batch handover.Batch) error {
		if ctx.Err() != nil {
			return errors.New("the new gateway is terminating")
		}
		m.conns.Restore(batch)
		m.config.MovedIn.Add(float64(len(batch.Sockets)))
		moved += len(batch.Sockets)
		m.awaitReads()
		return nil
	})
	if err != nil {
		l.close()
		return fmt.Errorf("handover stopped after %d connections: %w", moved, err)
	}
	m.serve(l)
	return nil
}

// awaitReads paces a takeover. A moved connection gets no delivery until its subscriptions are open again, so the
// next ones are better off waiting with the old gateway. Under overload it also rests, so that clients' own commands
// do not queue behind those reads.
func (m *Manager) awaitReads() {
	for began := time.Now(); time.Since(began) < readsLimit; time.Sleep(time.Millisecond) {
		if m.conns.PendingReads() <= fewReads {
			time.Sleep(2 * (time.Since(began) - slowReads))
			return
		}
	}
}
