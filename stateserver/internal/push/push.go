// Package push tells gateways what has happened in the store.
//
// A gateway can always fetch what a push carries, so nothing here blocks its caller or fails. Each gateway has its own
// bounded queue, and one that has missed something is told to fetch it. Pushes travel with the answers on a gateway's
// link, or else on a stream that the hub opens to it. A Hub is safe for concurrent use.
package push

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// Directory finds the addresses at which gateways take pushes.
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

	mu    sync.Mutex         // also guards the queues
	links map[string][]*Link // by gateway, oldest first
	peers map[string]*peer   // by gateway
}

// NewHub returns a Hub that connects to a gateway when it first has something to push to it.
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
		links:   map[string][]*Link{},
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

// Publish sends an update to the gateways that follow its stream.
func (h *Hub) Publish(u stream.Update) {
	if u.Head != nil {
		h.enqueue(u.Gateways, item{head: u.Head, size: itemOverhead})
	}
	if u.Entry == nil || len(u.Gateways) == 0 {
		return
	}
	entry := u.Entry.Proto()
	if !u.Repeat { // Gateways measure delivery lag from this, and the age of a repeat is not lag.
		entry.AcceptedAt = u.Entry.Time.UnixMilli()
	}
	h.Push(u.Gateways, &state.Push{Stream: u.Entry.Cursor.GetStream(), Epoch: u.Entry.Cursor.GetEpoch(), Entry: entry})
}

// Evict asks gateways to close connections. One that misses it finds the tombstone when it renews the session.
func (h *Hub) Evict(evictions []session.Eviction) {
	for _, e := range evictions {
		eviction := &state.Eviction{ConnectionId: e.Connection, Disconnect: session.Disconnect(e.Code)}
		h.enqueue([]string{e.Gateway}, item{eviction: eviction, size: itemOverhead})
	}
}

func (h *Hub) enqueue(gateways []string, it item) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, gateway := range gateways {
		if q := h.queueOf(gateway); q != nil {
			h.add(q, it)
		}
	}
}

func (h *Hub) add(q *queue, it item) {
	if !q.add(it) {
		h.drops.Inc()
	}
}

// take returns a queue's next batch, or nil.
func (h *Hub) take(q *queue) *state.PushBatch {
	h.mu.Lock()
	defer h.mu.Unlock()
	return q.take()
}

// queueOf returns the queue of a gateway's newest link, or else of its peer, which it starts if need be. It returns nil
// if the hub is closed. The caller has the lock.
func (h *Hub) queueOf(gateway string) *queue {
	if links := h.links[gateway]; len(links) > 0 {
		return &links[len(links)-1].queue
	}
	p := h.peers[gateway]
	if p == nil && h.peers != nil {
		p = &peer{hub: h, gateway: gateway, queue: newQueue()}
		h.peers[gateway] = p
		h.running.Go(func() { p.run(h.aborted) })
	}
	if p == nil {
		return nil
	}
	return &p.queue
}

// Close flushes the queues and closes the streams. When ctx ends it breaks the remaining ones, which tells their
// gateways to fetch what they have missed.
func (h *Hub) Close(ctx context.Context) {
	h.mu.Lock()
	h.peers = nil
	h.mu.Unlock()

	close(h.closing)
	defer h.abort()
	defer context.AfterFunc(ctx, h.abort)()
	h.running.Wait()
}
