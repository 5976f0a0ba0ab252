// Package output holds the frames that wait for a client's socket, and writes them. It says when a client has
// no room for more, and its callers then hold back: that is why a slow reader costs little memory and is never
// closed for being slow. A Writer and its Queues are for one goroutine.
package output

import (
	"io"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

const (
	// FullBytes is the unwritten output at which a client is given no more entries.
	FullBytes = 128 << 10
	// stopReadingBytes is the unwritten output at which it is no longer read from, so that replies and pongs
	// cannot pile up. Entries alone do not reach it.
	stopReadingBytes = 2 * FullBytes

	// largeBytes is the size from which a frame is paced. Only snapshots and replies reach it.
	largeBytes = FullBytes
	// A Writer writes paceBytes of such frames, and then none for paceRest.
	paceBytes = 512 << 10
	paceRest  = 500 * time.Microsecond
)

// Queue is one client's unwritten frames. The zero value is empty.
type Queue struct {
	*backlog // nil while it is empty, so that an idle client holds no memory

	blocked bool // the socket took less than it was given
	paced   bool // it has had a large frame since it was last empty, so Writer.Pace writes it
	pacing  bool // it waits in Writer.paced
}

// Push appends a frame or a part of one, which other queues may share and nobody may modify.
func (q *Queue) Push(frame []byte) {
	q.push(frame)
	q.paced = q.paced || len(frame) >= largeBytes
}

// Empty reports whether everything has been written.
func (q *Queue) Empty() bool { return q.backlog == nil }

// Full reports whether the queue should be given no more entries.
func (q *Queue) Full() bool { return q.cost() >= FullBytes }

// HasRoom reports whether an entry would be written at once: the queue is neither full nor blocked.
func (q *Queue) HasRoom() bool { return !q.blocked && !q.Full() }

// Backlogged reports whether the client should cause no more output: its input and its commands must wait.
func (q *Queue) Backlogged() bool { return q.cost() >= stopReadingBytes }

// Blocked reports whether the queue waits for its socket to become writable, and so for Unblock.
func (q *Queue) Blocked() bool { return q.blocked }

// Unblock notes that the socket is writable.
func (q *Queue) Unblock() { q.blocked = false }

func (q *Queue) mayWrite() bool { return !q.blocked && !q.Empty() }

// Save adds the unwritten bytes to the state of a handover.
func (q *Queue) Save(saved *state.SavedConnection) { saved.Unwritten = q.peek(make([]byte, q.cost())) }

// Restore is the reverse of Save.
func (q *Queue) Restore(saved *state.SavedConnection) { q.push(saved.GetUnwritten()) }

// Conn is the connection that a queue belongs to.
type Conn interface {
	// Write does not block, and may take only a part of the bytes. After an error it is the connection's job
	// to close, and nothing more is written.
	io.Writer
	// MarkDirty tells it that Pace has written, so that the queue may have room again.
	MarkDirty()
}

// Writer writes the queues of one loop.
type Writer struct {
	Clock *clock.Clock
	// Scratch is where the frames of one write are gathered. Between writes it is free for other uses.
	Scratch []byte

	paced    []paced // in the order of their turns
	resumeAt time.Duration
}

type paced struct {
	queue *Queue
	conn  Conn
}

// Flush writes as much of a queue as its socket takes, or leaves it to Pace if it has a large frame.
func (w *Writer) Flush(q *Queue, conn Conn) {
	for !q.paced && q.mayWrite() {
		w.write(q, conn)
	}
	if !q.pacing && q.mayWrite() {
		q.pacing, w.paced = true, append(w.paced, paced{q, conn})
	}
}

// write makes one write, and returns how many bytes the socket took.
func (w *Writer) write(q *Queue, conn Conn) int {
	chunk := q.peek(w.Scratch)
	n, err := conn.Write(chunk)
	if err != nil {
		*q = Queue{}
		return 0
	}
	q.discard(n)
	q.blocked = n < len(chunk)
	return n
}

// NextPace returns when Pace has more to write.
func (w *Writer) NextPace() time.Duration {
	if len(w.paced) == 0 {
		return clock.Never
	}
	return w.resumeAt
}

// Pace writes the queues that have large frames, a part at a time and each in turn, because a thousand snapshots
// at once would hold up every other client for a second. It rests between calls, because a loop that never waits
// keeps its processor from the goroutines that read the links to the StateServers.
func (w *Writer) Pace() {
	if w.Clock.Now < w.NextPace() {
		return
	}
	for written := 0; written < paceBytes && len(w.paced) > 0; {
		q, conn := w.paced[0].queue, w.paced[0].conn
		w.paced[0], w.paced, q.pacing = paced{}, w.paced[1:], false
		if q.mayWrite() {
			written += w.write(q, conn)
			q.paced = !q.Empty()
			conn.MarkDirty()
			w.Flush(q, conn)
		}
	}
	w.resumeAt = w.Clock.Read() + paceRest
}
