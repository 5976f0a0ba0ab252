package budget

import (
	"container/heap"
	"slices"
)

// fairQueue decides who gets bytes next. It does no waiting or locking.
//
// It is weighted fair queueing. Imagine that all waiters are given bytes at the same rate; served counts what each
// would have had, and they go in the order in which they would finish. So behind 1,000 requests for 1 MiB, one for 8
// KiB goes next, and a large one is not overtaken for ever.
type fairQueue struct {
	limit, used int
	served      int
	arrivals    int
	waiters     waiters
}

// waiter is a request for bytes. Its channel is closed when it has them.
type waiter struct {
	bytes   int
	finish  int // the value of served at which it would have them all
	arrival int // breaks ties
	granted chan struct{}
}

// request takes bytes and returns nil, or else returns a place in the queue.
func (q *fairQueue) request(bytes int) *waiter {
	if len(q.waiters) == 0 && q.fits(bytes) {
		q.used += bytes
		return nil
	}
	q.arrivals++
	w := &waiter{bytes: bytes, finish: q.served + bytes, arrival: q.arrivals, granted: make(chan struct{})}
	heap.Push(&q.waiters, w)
	q.grant()
	return w
}

// fits reports whether there is room for bytes. A request larger than the limit fits when nothing else is in use.
func (q *fairQueue) fits(bytes int) bool { return q.used == 0 || q.used+bytes <= q.limit }

// add changes the bytes in use. It may take them past the limit.
func (q *fairQueue) add(bytes int) {
	q.used += bytes
	q.grant()
}

// cancel withdraws a request, or gives its bytes back if it has just got them.
func (q *fairQueue) cancel(w *waiter) {
	if i := slices.Index(q.waiters, w); i >= 0 {
		heap.Remove(&q.waiters, i)
		q.grant()
	} else {
		q.add(-w.bytes)
	}
}

func (q *fairQueue) grant() {
	for len(q.waiters) > 0 && q.fits(q.waiters[0].bytes) {
		w := q.waiters[0]
		q.used += w.bytes
		q.served += 1 + w.bytes/len(q.waiters)
		heap.Pop(&q.waiters)
		close(w.granted)
	}
}

// waiters is a heap with the next to be served on top.
type waiters []*waiter

func (h waiters) Len() int      { return len(h) }
func (h waiters) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h waiters) Less(i, j int) bool {
	return h[i].finish < h[j].finish || h[i].finish == h[j].finish && h[i].arrival < h[j].arrival
}

func (h *waiters) Push(w any) { *h = append(*h, w.(*waiter)) } //nolint:forcetypeassert // only request pushes

func (h *waiters) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return w
}
