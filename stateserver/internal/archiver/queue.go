package archiver

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// queueInterval is the pause between looks at the queue.
	queueInterval = 25 * time.Millisecond
	// copyDelay is how long a stream may wait, so that one copy takes many of its entries. Each copy costs about as much as ten entries.
	copyDelay = 1500 * time.Millisecond
	// eagerStreams is how many streams are copied at each look, however short their wait. So a quiet cluster has almost no lag.
	eagerStreams = 4
	// hotWrites is after how many writes a stream is due at once, so that its backlog stays far from its bound.
	hotWrites = 1000
	// retryDelay is how long a stream waits after its copy has failed.
	retryDelay = 500 * time.Millisecond
	// maxQueued is how many streams the queue holds, in about 30 MB at most. Further ones are left to a sweep.
	maxQueued = 100_000
)

// queue is the streams that have something to archive. The zero value is empty.
type queue struct {
	mu       sync.Mutex
	streams  map[string]*pending
	serial   uint64 // of the last write
	overflow bool
}

type pending struct {
	since, notBefore time.Time
	serial           uint64 // of its last write
	writes           int
}

// moment is a point in time by which the queue can tell earlier writes from later ones.
type moment struct {
	at     time.Time
	serial uint64
}

// add notes that a stream has had something to archive since a time. The zero time is now.
func (q *queue) add(name string, since time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := q.streams[name]
	if p == nil {
		if len(q.streams) >= maxQueued {
			q.overflow = true
			return
		} else if q.streams == nil {
			q.streams = map[string]*pending{}
		}
		p = &pending{since: time.Now()}
		q.streams[name] = p
	}
	if !since.IsZero() && since.Before(p.since) {
		p.since = since
	}
	q.serial++
	p.serial, p.writes = q.serial, p.writes+1
}

func (q *queue) now() moment {
	q.mu.Lock()
	defer q.mu.Unlock()
	return moment{time.Now(), q.serial}
}

// copied notes that a copy of a stream, which began at a moment, has succeeded.
func (q *queue) copied(name string, began moment) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if p := q.streams[name]; p != nil && p.serial <= began.serial {
		delete(q.streams, name)
	} else if p != nil && p.since.Before(began.at) {
		p.since, p.writes = began.at, 0
	}
}

// failed puts off a stream's next copy.
func (q *queue) failed(name string) {
	q.add(name, time.Time{})
	q.mu.Lock()
	defer q.mu.Unlock()
	if p := q.streams[name]; p != nil {
		p.notBefore = time.Now().Add(retryDelay)
	}
}

// due returns the streams to copy now, the most urgent first. That is the least number which, if as many are copied at each later look,
// has each copied within copyDelay. Streams that were written together would otherwise be copied in one burst, which holds up sends.
func (q *queue) due(now time.Time) (names []string) {
	var byLooksLeft [copyDelay/queueInterval + 1][]string
	q.mu.Lock()
	for name, p := range q.streams {
		left := min(max(copyDelay-now.Sub(p.since), 0), copyDelay) / queueInterval
		if p.writes >= hotWrites {
			left = 0
		}
		if !p.notBefore.After(now) {
			byLooksLeft[left] = append(byLooksLeft[left], name)
		}
	}
	q.mu.Unlock()

	share := eagerStreams
	for left, waiting := range byLooksLeft {
		names = append(names, waiting...)
		share = max(share, (len(names)+left)/(left+1))
	}
	return names[:min(share, len(names))]
}

func (q *queue) all() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.streams))
}

func (q *queue) size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.streams)
}

// lag returns the longest wait so far, or 0.
func (q *queue) lag() (longest time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	for _, p := range q.streams {
		longest = max(longest, now.Sub(p.since))
	}
	return longest
}

// overflowed reports whether some stream has been left out.
func (q *queue) overflowed() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.overflow
}

// takeOverflow reports an overflow once, when there is room again for what a sweep will find.
func (q *queue) takeOverflow() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.overflow && len(q.streams) < maxQueued/2 {
		q.overflow = false
		return true
	}
	return false
}
