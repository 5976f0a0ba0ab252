package holdfast

import (
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

const (
	// frameOverhead is about what a decoded frame takes beyond its size on the wire.
	frameOverhead = 320
	// maxStates bounds the state events in the queue.
	maxStates = 256
	// overflowFactor times its limit is the most that the queue holds while the reader cannot wait for room. With the
	// default limit, that is more than socket buffers commonly have in flight when a stream is paused.
	overflowFactor = 16
	// A stream is paused once it has added 1/pauseShare of the limit to a full queue. Pausing each of hundreds of short
	// streams would use up the connection's command rate.
	pauseShare = 16
)

// item is work for the dispatcher: a frame to judge, or a task to run.
type item struct {
	session *session // if set, the item is dropped when the next session starts
	stream  string   // if set, the item is dropped when the stream restarts
	view    *view    // if set, the item is dropped when the view is closed
	outbox  bool     // the item is dropped when the outbox is closed
	frame   *protocol.Command
	size    int
	task    func()
	state   bool // the task is a call of OnState
}

// receiveQueue holds what the application has yet to see. It is bounded: the reader waits once the frames' size reaches
// limit, each stream or view adds only a few tasks, presence and the outbox add one each, and there are at most
// maxStates state events.
type receiveQueue struct {
	items    []item
	size     int
	limit    int
	activeAt time.Time     // when the dispatcher last started or took an item
	room     chan struct{} // signalled when the size falls
}

func (q *receiveQueue) full() bool { return q.size >= q.limit }

func (q *receiveQueue) overflows() bool { return q.size/overflowFactor >= q.limit }

func (q *receiveQueue) push(it item) {
	q.items = append(q.items, it)
	q.size += it.size
}

// peek returns the item that pop would, or a zero one.
func (q *receiveQueue) peek() item {
	if len(q.items) == 0 {
		return item{}
	}
	return q.items[0]
}

func (q *receiveQueue) pop() (item, bool) {
	if len(q.items) == 0 {
		q.items = nil // An idle client holds no buffer.
		return item{}, false
	}
	it := q.items[0]
	q.items[0], q.items = item{}, q.items[1:]
	q.size -= it.size
	q.activeAt = time.Now()
	select {
	case q.room <- struct{}{}:
	default:
	}
	return it, true
}

func (q *receiveQueue) remove(drop func(item) bool) {
	q.items = slices.DeleteFunc(q.items, drop)
	q.size = 0
	for _, it := range q.items {
		q.size += it.size
	}
}

// trimStates drops the oldest state event if there is no room for another.
func (q *receiveQueue) trimStates() {
	excess := 1 - maxStates
	for _, it := range q.items {
		if it.state {
			excess++
		}
	}
	if excess > 0 {
		oldest := slices.IndexFunc(q.items, func(it item) bool { return it.state })
		q.items = slices.Delete(q.items, oldest, oldest+1)
	}
}
