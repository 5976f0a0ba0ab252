package output

import "sync"

// chunkCost is roughly what a chunk takes beyond its bytes. Counting it keeps a flood of tiny frames within the same
// memory as a few large ones.
const chunkCost = 32

// backlog is the bytes of a Queue that is not empty. Its chunks are shared, so one frame can wait for many clients.
type backlog struct {
	chunks [][]byte
	first  int // chunks before it are written
	size   int
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

// push appends a chunk, which nobody may modify afterwards.
func (q *Queue) push(chunk []byte) {
	if len(chunk) == 0 {
		return
	}
	if q.backlog == nil {
		q.backlog, _ = backlogs.Get().(*backlog)
	}
	q.chunks = append(q.chunks, chunk)
	q.size += len(chunk) + chunkCost
}

// cost is about the memory that the queue holds, and 0 only if it is empty.
func (q *Queue) cost() int {
	if q.backlog == nil {
		return 0
	}
	return q.size
}

// peek copies the oldest bytes into buf and returns the part that it filled.
func (q *Queue) peek(buf []byte) []byte {
	n := 0
	for i := 0; q.backlog != nil && q.first+i < len(q.chunks) && n < len(buf); i++ {
		n += copy(buf[n:], q.chunks[q.first+i])
	}
	return buf[:n]
}

// discard drops the oldest n bytes, which peek has given.
func (q *Queue) discard(n int) {
	if n == 0 {
		return
	}
	q.size -= n
	for n > 0 && n >= len(q.chunks[q.first]) {
		n -= len(q.chunks[q.first])
		q.chunks[q.first] = nil
		q.first++
		q.size -= chunkCost
	}
	if n > 0 {
		q.chunks[q.first] = q.chunks[q.first][n:]
	}

	if q.first > len(q.chunks)/2 { // Otherwise a queue that never empties would grow for ever.
		kept := copy(q.chunks, q.chunks[q.first:])
		clear(q.chunks[kept:])
		q.chunks, q.first = q.chunks[:kept], 0
	}
	if q.size == 0 {
		backlogs.Put(q.backlog)
		q.backlog = nil
	}
}
