package output

import "sync"

// chunkCost is roughly what a chunk takes beyond its bytes. Counting it keeps a
// flood of tiny frames within the same memory as a few large ones.
const chunkCost = 32

// buffer is the bytes of a Queue. It shares the chunks that it is given, so one frame can wait for many
// connections, and it holds no memory while it is empty.
type buffer struct {
	*backlog
}

type backlog struct {
	chunks [][]byte
	first  int // chunks before it are written
	size   int
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

// push appends a chunk, which nobody may modify afterwards.
func (b *buffer) push(chunk []byte) {
	if len(chunk) == 0 {
		return
	}
	if b.backlog == nil {
		b.backlog, _ = backlogs.Get().(*backlog)
	}
	b.chunks = append(b.chunks, chunk)
	b.size += len(chunk) + chunkCost
}

// cost is about the memory that the buffer holds, and 0 only if it is empty.
func (b *buffer) cost() int {
	if b.backlog == nil {
		return 0
	}
	return b.size
}

// peek copies the oldest bytes into buf and returns the part that it filled.
func (b *buffer) peek(buf []byte) []byte {
	n := 0
	for i := 0; b.backlog != nil && b.first+i < len(b.chunks) && n < len(buf); i++ {
		n += copy(buf[n:], b.chunks[b.first+i])
	}
	return buf[:n]
}

// discard drops the oldest n bytes, which peek has given.
func (b *buffer) discard(n int) {
	if n == 0 {
		return
	}
	b.size -= n
	for n > 0 && n >= len(b.chunks[b.first]) {
		n -= len(b.chunks[b.first])
		b.chunks[b.first] = nil
		b.first++
		b.size -= chunkCost
	}
	if n > 0 {
		b.chunks[b.first] = b.chunks[b.first][n:]
	}

	if b.first > len(b.chunks)/2 { // Otherwise a buffer that never empties would grow for ever.
		kept := copy(b.chunks, b.chunks[b.first:])
		clear(b.chunks[kept:])
		b.chunks, b.first = b.chunks[:kept], 0
	}
	if b.size == 0 {
		backlogs.Put(b.backlog)
		b.backlog = nil
	}
}
