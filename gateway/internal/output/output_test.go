package output

import (
	"bytes"
	"io"
	"testing"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

// socket is a Conn that takes up to room bytes, or fails if room is negative.
type socket struct {
	got             []byte
	room            int
	writes, dirtied int
}

func (s *socket) MarkDirty() { s.dirtied++ }

func (s *socket) Write(chunk []byte) (int, error) {
	if s.writes++; s.room < 0 {
		return 0, io.ErrClosedPipe
	}
	n := min(len(chunk), s.room)
	s.got, s.room = append(s.got, chunk[:n]...), s.room-n
	return n, nil
}

func newWriter() *Writer { return &Writer{Clock: clock.New(), Scratch: make([]byte, 64<<10)} }

func TestBlockedQueueWaitsAndCrossesAHandover(t *testing.T) {
	var (
		q, restored Queue
		saved       state.SavedConnection
	)
	w, s := newWriter(), &socket{room: 4}
	q.Push([]byte("one "))
	q.Push([]byte("two"))
	w.Flush(&q, s)
	if w.Flush(&q, s); s.writes != 1 || !q.Blocked() || q.HasRoom() || q.Full() {
		t.Fatalf("after %d writes: %+v", s.writes, q)
	}
	q.Save(&saved)
	restored.Restore(&saved)
	s.room = 100
	if w.Flush(&restored, s); string(s.got) != "one two" || !restored.Empty() || !restored.HasRoom() {
		t.Errorf("wrote %q, and left %+v", s.got, restored)
	}
}

func TestTinyFramesFillAQueueByTheirMemory(t *testing.T) {
	var q Queue
	frames := 0
	for ; !q.Full(); frames++ {
		q.Push([]byte{0})
	}
	if frames > FullBytes/chunkCost || q.Backlogged() {
		t.Errorf("it was full after %d frames, and backlogged is %t", frames, q.Backlogged())
	}
	if q.Push(make([]byte, FullBytes)); !q.Backlogged() {
		t.Error("it is not backlogged at twice that")
	}
}

func TestFailedSocketIsWrittenNoMore(t *testing.T) {
	var q Queue
	s := &socket{room: -1}
	q.Push([]byte("lost"))
	if newWriter().Flush(&q, s); s.writes != 1 || !q.Empty() {
		t.Errorf("after %d writes: %+v", s.writes, q)
	}
}

func TestLargeFramesAreWrittenInTurnsWithRests(t *testing.T) {
	w, large := newWriter(), bytes.Repeat([]byte("0123456789"), paceBytes/10)
	queues, sockets := make([]Queue, 2), []*socket{{room: 1 << 30}, {room: 1 << 30}}
	for i := range queues {
		queues[i].Push(large)
		w.Flush(&queues[i], sockets[i])
		w.Flush(&queues[i], sockets[i])
	}
	w.Pace()
	w.Pace() // This one falls in the rest.
	for _, s := range sockets {
		if len(s.got) != paceBytes/2 || s.dirtied == 0 {
			t.Fatalf("a socket got %d bytes and %d dirtied", len(s.got), s.dirtied)
		}
	}
	w.Clock.Now = w.NextPace()
	if w.Pace(); !bytes.Equal(sockets[0].got, large) || !bytes.Equal(sockets[1].got, large) || w.NextPace() != clock.Never {
		t.Fatalf("they got %d and %d of %d bytes", len(sockets[0].got), len(sockets[1].got), len(large))
	}
	queues[0].Push([]byte("small"))
	if w.Flush(&queues[0], sockets[0]); !queues[0].Empty() {
		t.Error("a small frame waits although the large one is over")
	}
}
