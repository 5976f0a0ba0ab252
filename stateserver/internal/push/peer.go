package push

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/mesh"
)

const (
	firstRetry = 20 * time.Millisecond
	maxRetry   = time.Second
	// unreachableTimeout is for how long items wait for a gateway that cannot be reached. It is long enough for a new
	// gateway that has registered a route and not yet its lease.
	unreachableTimeout = state.LeaseInterval + 2*time.Second
	// A stream that has been idle for between one and two of these intervals is closed.
	idleInterval = time.Minute
)

var errNoLease = errors.New("the gateway has no lease")

// peer is the queue and the push stream of a gateway that takes no pushes on a link to this StateServer.
type peer struct {
	hub     *Hub
	gateway string
	queue   queue
}

// run keeps a stream to the gateway until the peer has been taken out of the hub.
func (p *peer) run(ctx context.Context) {
	failingSince, delay := time.Now(), firstRetry
	var discardedAt time.Time
	for {
		started := time.Now()
		opened, err := p.connect(ctx)
		if err == nil {
			return
		}
		if opened && time.Since(started) > maxRetry {
			failingSince, delay = time.Now(), firstRetry
		}

		failing := time.Since(failingSince)
		p.hub.mu.Lock()
		// What was sent on a stream that broke may not have arrived, so it counts as dropped.
		p.queue.dropped = p.queue.dropped || opened
		discarded := 0
		if failing > unreachableTimeout {
			discarded = p.queue.discard()
		}
		// After RenewTTL the gateway has either caught up by renewing its routes, or it is gone. Its routes may last much
		// longer, so the peer stays while they bring it items, and those do not count as dropped.
		gone := failing > state.RenewTTL
		if discarded > 0 {
			discardedAt = time.Now()
		}
		if !gone || !errors.Is(err, errNoLease) {
			p.hub.drops.Add(float64(discarded))
		}
		giveUp := gone && (!errors.Is(err, errNoLease) || time.Since(discardedAt) > state.RenewTTL)
		if giveUp {
			delete(p.hub.peers, p.gateway)
		}
		p.hub.mu.Unlock()
		if giveUp {
			if !errors.Is(err, errNoLease) {
				p.hub.log.Warn("cannot push to a gateway", "gateway", p.gateway, "error", err)
			}
			return
		}
		p.hub.log.Debug("push stream failed", "gateway", p.gateway, "error", err)

		select {
		case <-time.After(delay):
			delay = min(2*delay, maxRetry)
		case <-p.hub.closing:
			_, _ = p.connect(ctx) // This is a last try. If it fails, the next renewal shows the gateway what it has missed.
			return
		}
	}
}

// connect opens one stream and uses it. It returns no error once the peer is done, and reports whether the stream was
// opened.
func (p *peer) connect(ctx context.Context) (opened bool, err error) {
	address, err := p.hub.directory.PushAddress(ctx, p.gateway)
	if err != nil {
		return false, err
	}
	if address == "" {
		return false, errNoLease
	}
	conn, err := mesh.Dial(address, p.hub.keys)
	if err != nil {
		return false, fmt.Errorf("dial %s: %w", address, err)
	}
	defer conn.Close()
	stream, err := state.NewGatewayClient(conn).Push(ctx)
	if err != nil {
		return false, fmt.Errorf("open a stream to %s: %w", address, err)
	}
	return true, p.sendQueued(stream)
}

func (p *peer) sendQueued(stream state.Gateway_PushClient) error {
	// The gateway answers only when the stream ends, so this goroutine notices a break even while nothing is being
	// sent. It ends with the connection.
	ended := make(chan error, 1)
	go func() { ended <- stream.RecvMsg(&state.PushResponse{}) }()

	idle := time.NewTicker(idleInterval)
	defer idle.Stop()
	gateway, used, done := p.gateway, false, false
	for {
		if batch := p.hub.take(&p.queue); batch != nil {
			batch.GatewayId, batch.ChecksIn = gateway, true
			gateway, used = "", true
			if err := stream.Send(batch); err != nil {
				return errors.Join(err, <-ended)
			}
			continue
		}
		if done {
			if stream.CloseSend() == nil {
				select {
				case <-ended:
				case <-time.After(unreachableTimeout):
				}
			}
			return nil
		}
		select {
		case <-p.queue.ready:
			runtime.Gosched() // Let the sends whose Redis replies came in the same batch add their pushes too.
		case <-p.hub.closing:
			done = true
		case <-idle.C:
			done, used = !used && p.removeIfIdle(), false
		case err := <-ended:
			return errors.Join(errors.New("the stream ended"), err)
		}
	}
}

// removeIfIdle takes the peer out of the hub, unless an item has just been queued.
func (p *peer) removeIfIdle() bool {
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	if !p.queue.empty() {
		return false
	}
	delete(p.hub.peers, p.gateway)
	return true
}
