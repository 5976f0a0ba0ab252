package link

import (
	"slices"

	"github.com/holdfast-im/holdfast/api/state"
)

const (
	// batchBytes is where a batch is cut; one more call still fits the receiver's limit.
	batchBytes = state.MaxBatchBytes / 8

	// Commands of largeCallBytes or more have lower priority than other calls, and wait while largeWindowBytes of them
	// are in flight.
	largeCallBytes   = 16 << 10
	largeWindowBytes = 8 << 20
)

// queue is the calls that wait for a link. Large commands wait apart, so that they can fill neither the link nor the
// StateServer's memory. Their senders take turns, as a connection has one request at a time. The zero value is empty.
type queue struct {
	small, large  []*Call // oldest first
	largeInFlight int     // bytes
}

func (c *Call) large() bool { return c.bytes >= largeCallBytes && c.Request.GetReceive() != nil }

func (q *queue) len() int { return len(q.small) + len(q.large) }

func (q *queue) add(calls []*Call) {
	for _, c := range calls {
		if c.large() {
			q.large = append(q.large, c)
		} else {
			q.small = append(q.small, c)
		}
	}
}

// takeBatch removes the calls that may go now. Each must be passed to done later. Those that have been abandoned go to
// skip instead.
func (q *queue) takeBatch(skip func(*Call)) (batch []*Call) {
	batch = make([]*Call, 0, len(q.small))
	for size := 0; size < batchBytes; {
		from := &q.small
		if len(q.small) == 0 {
			if from = &q.large; len(q.large) == 0 || q.largeInFlight >= largeWindowBytes {
				break
			}
		}
		c := (*from)[0]
		if *from = (*from)[1:]; len(*from) == 0 {
			*from = nil
		}
		if c.abandoned.Load() {
			skip(c)
			continue
		}
		if c.large() {
			q.largeInFlight += c.bytes
		}
		batch, size = append(batch, c), size+c.bytes
	}
	return batch
}

// done notes that a call is no longer in flight, and reports whether that may let another go.
func (q *queue) done(c *Call) bool {
	if !c.large() {
		return false
	}
	q.largeInFlight -= c.bytes
	return len(q.large) > 0
}

func (q *queue) takeAll() []*Call {
	all := slices.Concat(q.small, q.large)
	q.small, q.large = nil, nil
	return all
}
