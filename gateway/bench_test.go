package gateway

import (
	"testing"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/wire"
)

// fanOut returns a function that offers the next entry to many subscribers, and
// then empties their queues as a write would.
func fanOut(subscribers int) func() {
	l := newLoop(&Gateway{config: DefaultConfig()}, nil)
	for range subscribers {
		c := &conn{loop: l, phase: open, user: "alice", touched: true}
		c.subscribe("s").Opened(&state.OpenResponse{Cursor: cursorAt("s", 0)})
		c.write(wire.PingFrame) // so that the queue is never given back
	}
	st, p := l.streams["s"], pushed{epoch: "e", entry: &state.Entry{}, frame: wire.PingFrame}
	for _, s := range st.subscribers {
		s.CaughtUp()
	}
	return func() {
		p.entry.Seq++
		l.offer(st, p)
		for _, s := range st.subscribers {
			s.conn.out.Discard(len(p.frame))
		}
	}
}

func BenchmarkFanOutTo1000(b *testing.B) {
	b.ReportAllocs()
	for next := fanOut(1000); b.Loop(); {
		next()
	}
}

func TestDeliveryAllocatesNothing(t *testing.T) {
	next := fanOut(100)
	for range 10 {
		next()
	}
	if allocs := testing.AllocsPerRun(100, next); allocs != 0 {
		t.Errorf("%v allocations for 100 deliveries", allocs)
	}
}
