// Package push tells gateways what has happened in the store.
//
// A push is only a shortcut, so nothing here blocks its caller or fails: each
// gateway has its own bounded queue and goroutine, and a gateway that has missed
// something is told to look for itself. A Hub is safe for concurrent use.
package push

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

// Directory finds gateways.
type Directory interface {
	// PushAddress returns "" for a gateway that has no lease.
	PushAddress(ctx context.Context, gateway string) (string, error)
}

// Hub holds the push streams of one StateServer.
type Hub struct {
	directory Directory
	keys      *clusterkey.Keyring
	log       *slog.Logger
	drops     prometheus.Counter

	closing chan struct{}   // closed when peers should flush and end
	aborted context.Context //nolint:containedctx // the life of the peers
	abort   context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex // also guards each peer's queue
	peers map[string]*peer
}

// NewHub returns a Hub that connects to a gateway when it first has news for it.
func NewHub(directory Directory, keys *clusterkey.Keyring, log *slog.Logger, metrics prometheus.Registerer) *Hub {
	h := &Hub{
		directory: directory,
		keys:      keys,
		log:       log,
		drops: promauto.With(metrics).NewCounter(prometheus.CounterOpts{
			Name: "holdfast_stateserver_pushes_dropped_total",
			Help: "Pushes dropped because a gateway was slow or gone. Gateways fetch what they miss.",
		}),
		closing: make(chan struct{}),
		peers:   map[string]*peer{},
	}
	h.aborted, h.abort = context.WithCancel(context.Background())
	return h
}

// Push sends an entry or an ephemeral message, which must not change afterwards.
func (h *Hub) Push(gateways []string, push *state.Push) {
	size := itemOverhead + len(push.GetEntry().GetPayload())
	for _, mark := range push.GetEntry().GetMarks() {
		size += len(mark) + 4
	}
	h.enqueue(gateways, item{push: push, size: size})
}

// Head sends the head of a stream that has changed without a new entry.
func (h *Hub) Head(gateways []string, head *protocol.Cursor) {
	h.enqueue(gateways, item{head: head, size: itemOverhead})
}

// Evict asks a gateway to close a connection.
func (h *Hub) Evict(gateway string, eviction *state.Eviction) {
	h.enqueue([]string{gateway}, item{eviction: eviction, size: itemOverhead})
}

func (h *Hub) enqueue(gateways []string, it item) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.peers == nil {
		return
	}
	for _, gateway := range gateways {
		p := h.peers[gateway]
		if p == nil {
			p = &peer{hub: h, gateway: gateway, wake: make(chan struct{}, 1)}
			h.peers[gateway] = p
			h.running.Go(func() { p.run(h.aborted) })
		}
		if !p.queue.add(it) {
			h.drops.Inc()
		}
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// Close flushes the queues and closes the streams. When ctx ends it breaks the
// remaining ones, which makes their gateways look for themselves.
func (h *Hub) Close(ctx context.Context) {
	h.mu.Lock()
	h.peers = nil
	h.mu.Unlock()

	close(h.closing)
	defer h.abort()
	defer context.AfterFunc(ctx, h.abort)()
	h.running.Wait()
}
