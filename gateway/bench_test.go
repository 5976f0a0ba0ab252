package gateway

import (
	"testing"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/transport"
)

// allButOne is a stream that takes all but the last byte, so that an output queue keeps its memory.
type allButOne struct{ transport.Stream }

func (allButOne) Write(chunk []byte) (int, error) { return len(chunk) - 1, nil }

// fanOut returns a function that pushes the next entry to many subscribers, and writes their output.
func fanOut(tb testing.TB, subscribers int) func() {
	l := newIdleLoop(tb)
	var conns []*conn
	for range subscribers {
		c := l.newOpenConn("alice")
		c.transport.Stream, conns = allButOne{c.transport.Stream}, append(conns, c)
		c.subscriptions.Apply(nil, nil, []*state.SubscriptionChange{{Cursor: cursorAt("s", 0)}}, 0)
		c.subscriptions.QueueReads()
		l.streams.StartReads()
		l.calls[len(l.calls)-1].Done(&state.Answer{Response: &state.Answer_Open{Open: &state.OpenResponse{Cursor: cursorAt("s", 0)}}})
	}
	push := &state.Push{Stream: "s", Epoch: "e", Entry: &state.Entry{}}
	tb.Cleanup(func() {
		if at := conns[0].save().GetSubscriptions()[0].GetCursor().GetSeq(); at != push.GetEntry().GetSeq() {
			tb.Errorf("a subscriber took %d of %d entries", at, push.GetEntry().GetSeq())
		}
	})
	return func() {
		push.Entry.Seq++
		l.streams.Push(push)
		for _, c := range conns {
			l.writer.Flush(&c.output, c)
			c.output.Unblock()
		}
	}
}

func BenchmarkFanOutTo1000(b *testing.B) {
	b.ReportAllocs()
	for next := fanOut(b, 1000); b.Loop(); {
		next()
	}
}

func TestAllocationsDoNotGrowWithSubscribers(t *testing.T) {
	const perPush = 2 // its frame, and the codec.Shared that holds it
	next := fanOut(t, 100)
	for range 10 {
		next()
	}
	if allocs := testing.AllocsPerRun(100, next); allocs != perPush {
		t.Errorf("%v allocations for one push and 100 deliveries", allocs)
	}
}
