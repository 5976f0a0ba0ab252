package wire

import "sync"

// chunkCost is roughly what a chunk takes beyond its bytes. Counting it keeps a
// flood of tiny frames within the same memory as a few large ones.
const chunkCost = 32

// Queue is bytes that wait for a socket. It shares the chunks that it is given,
// so one frame can wait for many connections, and it holds no memory while it
// is empty. The zero value is an empty queue.
type Queue struct {
	*backlog
}

type backlog struct {
	chunks [][]byte
	first  int // chunks before it are written
	size   int
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

// Push appends a chunk, which nobody may modify afterwards.
func (q *Queue) Push(chunk []byte) {
	if len(chunk) == 0 {
		return
	}
	if q.backlog == nil {
		q.backlog, _ = backlogs.Get().(*backlog)
	}
	q.chunks = append(q.chunks, chunk)
	q.size += len(chunk) + chunkCost
}

// Size is about the memory that the queue holds on to, and 0 only if it is empty.
func (q *Queue) Size() int {
	if q.backlog == nil {
		return 0
	}
	return q.size
}

// Peek copies the oldest bytes into buf and returns the part that it filled.
func (q *Queue) Peek(buf []byte) []byte {
	n := 0
	for i := 0; q.backlog != nil && q.first+i < len(q.chunks) && n < len(buf); i++ {
		n += copy(buf[n:], q.chunks[q.first+i])
	}
	return buf[:n]
}

// Discard drops the oldest n bytes, which Peek has given.
func (q *Queue) Discard(n int) {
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

	if q.first > len(q.chunks)/2 { // or a queue that never empties would grow for ever
		kept := copy(q.chunks, q.chunks[q.first:])
		clear(q.chunks[kept:])
		q.chunks, q.first = q.chunks[:kept], 0
	}
	if q.size == 0 {
		backlogs.Put(q.backlog)
		q.backlog = nil
	}
}
