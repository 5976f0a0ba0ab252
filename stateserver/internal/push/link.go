package push

import (
	"slices"

	"github.com/holdfast-im/holdfast/api/state"
)

// Link is the pushes that wait to leave with the answers on one link. A nil Link never has any.
type Link struct {
	hub     *Hub
	gateway string
	queue   queue
}

// Attach has a gateway's pushes wait in a new Link, until that is detached.
func (h *Hub) Attach(gateway string) *Link {
	l := &Link{hub: h, gateway: gateway, queue: newQueue()}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.links[gateway] = append(h.links[gateway], l)
	if p := h.peers[gateway]; p != nil { // It may be failing to reach the gateway.
		h.move(&p.queue, &l.queue)
	}
	return l
}

// Ready returns a channel that receives when Take may have something.
func (l *Link) Ready() <-chan struct{} {
	if l == nil {
		return nil
	}
	return l.queue.ready
}

// Take returns the next batch, or nil.
func (l *Link) Take() *state.PushBatch {
	if l == nil {
		return nil
	}
	return l.hub.take(&l.queue)
}

// Detach passes on what is still waiting. broken says that what has been taken may not have arrived.
func (l *Link) Detach(broken bool) {
	if l == nil {
		return
	}
	h := l.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	h.links[l.gateway] = slices.DeleteFunc(h.links[l.gateway], func(other *Link) bool { return other == l })
	if len(h.links[l.gateway]) == 0 {
		delete(h.links, l.gateway)
	}
	if l.queue.dropped = l.queue.dropped || broken && l.queue.used; !l.queue.empty() {
		if next := h.queueOf(l.gateway); next != nil {
			h.move(&l.queue, next)
		}
	}
}

// move empties one queue into another. The caller has the lock.
func (h *Hub) move(from, to *queue) {
	for _, it := range from.items {
		h.add(to, it)
	}
	if from.dropped {
		to.dropped = true
		to.signal()
	}
	from.items, from.bytes, from.dropped = nil, 0, false
}
