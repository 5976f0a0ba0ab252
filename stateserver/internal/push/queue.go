package push

import (
	"slices"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
)

const (
	maxQueueBytes = 16 << 20 // for each gateway; beyond it, items are dropped
	maxBatchBytes = 1 << 20  // a batch ends with the item that passes it
	itemOverhead  = 256      // covers a stream's name and the framing
)

// item is a push, a head or an eviction.
type item struct {
	push     *state.Push
	head     *protocol.Cursor
	eviction *state.Eviction
	size     int
}

// queue is the items that wait for one gateway.
type queue struct {
	items   []item
	bytes   int
	dropped bool // the gateway has missed something, and is yet to be told
	used    bool // a batch has been taken
	ready   chan struct{}
}

func newQueue() queue { return queue{ready: make(chan struct{}, 1)} }

// signal wakes whoever sends the queue.
func (q *queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *queue) empty() bool { return len(q.items) == 0 && !q.dropped }

// add reports whether the item fits.
func (q *queue) add(it item) bool {
	if q.empty() {
		q.signal()
	}
	if q.bytes+it.size > maxQueueBytes {
		q.dropped = q.dropped || !it.push.GetEphemeral() // An ephemeral message cannot be fetched anyway.
		return false
	}
	q.items, q.bytes = append(q.items, it), q.bytes+it.size
	return true
}

// discard drops the items and returns their number.
func (q *queue) discard() int {
	n := len(q.items)
	q.items, q.bytes, q.dropped = nil, 0, q.dropped || n > 0
	return n
}

// take returns the next batch, or nil if there is nothing to send.
func (q *queue) take() *state.PushBatch {
	if q.empty() {
		return nil
	}
	batch := &state.PushBatch{Dropped: q.dropped, Pushes: make([]*state.Push, 0, min(len(q.items), maxBatchBytes/itemOverhead))}
	n, size := 0, 0
	for ; n < len(q.items) && size < maxBatchBytes; n++ {
		switch it := q.items[n]; {
		case it.push != nil:
			batch.Pushes = append(batch.Pushes, it.push)
		case it.head != nil:
			batch.Heads = append(batch.Heads, it.head)
		default:
			batch.Evictions = append(batch.Evictions, it.eviction)
		}
		size += q.items[n].size
	}
	q.bytes, q.dropped, q.used = q.bytes-size, false, true
	if q.items = slices.Delete(q.items, 0, n); len(q.items) > 0 {
		q.signal()
	} else if len(q.ready) > 0 { // Only the sender receives, so this cannot block.
		<-q.ready
	}
	return batch
}
