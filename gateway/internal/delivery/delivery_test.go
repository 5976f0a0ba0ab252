package delivery

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/interest"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

// loop is a Streams whose calls the test answers.
type loop struct {
	*Streams

	t       *testing.T
	clients []*client
	pending []pendingCall
}

type pendingCall struct {
	request  *state.Call
	answered func(*state.Answer)
}

func newLoop(t *testing.T) *loop {
	l := &loop{t: t}
	l.Streams = NewStreams(clock.New(), interest.New(), 0, 1000, func(request *state.Call, answered func(*state.Answer)) {
		l.pending = append(l.pending, pendingCall{request, answered})
	})
	return l
}

// turn ends a turn, and returns the calls that it made.
func (l *loop) turn() []pendingCall {
	for _, c := range l.clients {
		c.subs.QueueReads()
	}
	l.StartReads()
	calls := l.pending
	l.pending = nil
	return calls
}

// client is a Conn that records what it is sent.
type client struct {
	subs         Subscriptions
	got          []string
	full, failed bool
}

func (c *client) User() string               { return "alice" }
func (c *client) SessionData() []byte        { return nil }
func (c *client) HasRoom() bool              { return !c.full }
func (c *client) Full() bool                 { return c.full }
func (c *client) MarkDirty()                 {}
func (c *client) StreamFailed()              { c.failed = true }
func (c *client) SendShared(s *codec.Shared) { c.got = append(c.got, string(s.Command)) }
func (c *client) Send(head, _ []byte)        { c.got = append(c.got, envelope.Read(head).GetType().String()) }

func (l *loop) connect(streams ...string) *client {
	c := new(client)
	c.subs, l.clients = l.Subscriptions(c), append(l.clients, c)
	for _, name := range streams {
		c.subs.Apply(nil, nil, []*state.SubscriptionChange{{Cursor: &protocol.Cursor{Stream: name}}}, 0)
	}
	return c
}

// openAll answers every pending open at the cursor that it asks for.
func (l *loop) openAll() {
	for _, call := range l.turn() {
		cursor := call.request.GetOpen().GetCursor()
		call.answered(&state.Answer{Response: &state.Answer_Open{Open: &state.OpenResponse{
			Begin:  envelope.Marshal(&protocol.Command{Type: protocol.CommandType_BEGIN}),
			Cursor: &protocol.Cursor{Epoch: "e", Seq: cursor.GetSeq()}, Resumed: cursor.GetEpoch() == "e",
		}}})
	}
}

func (l *loop) expect(c *client, want ...string) {
	l.t.Helper()
	if !slices.Equal(c.got, want) {
		l.t.Fatalf("got %q, want %q", c.got, want)
	}
	c.got = nil
}

func entry(seq uint64) *state.Entry { return &state.Entry{Seq: seq, Payload: fmt.Append(nil, seq)} }

func (l *loop) push(seqs ...uint64) {
	for _, seq := range seqs {
		l.Push(&state.Push{Stream: "s", Epoch: "e", Entry: entry(seq)})
	}
}

func TestEarlyPushesAreKeptForAWhile(t *testing.T) {
	l := newLoop(t)
	c := l.connect("s")
	l.openAll()
	l.push(3, 2, 1, 1, 5)
	l.expect(c, "BEGIN", "LIVE", "1", "2", "3")
	if calls := l.turn(); len(calls) > 0 || c.subs.NextDue() != reorderWait {
		t.Fatalf("%d calls at once, and the next is due at %v", len(calls), c.subs.NextDue())
	}
	l.clock.Now += earlyAge + 1
	l.ExpireEarly()
	l.push(4)
	l.expect(c, "4")
	if calls := l.turn(); len(calls) != 1 || calls[0].request.GetFetch().GetCursor().GetSeq() != 4 {
		t.Errorf("the calls for the expired push are %v", calls)
	}
}

func TestFullClientsShareAFetchOnceTheyHaveRoom(t *testing.T) {
	l := newLoop(t)
	a, b := l.connect("s"), l.connect("s")
	l.openAll()
	a.full, b.full = true, true
	l.push(1, 2)
	l.clock.Now += reorderWait
	if calls := l.turn(); len(calls) > 0 || a.subs.Behind() != 1 {
		t.Fatalf("%d calls without room, and %d subscriptions are behind", len(calls), a.subs.Behind())
	}
	a.full, b.full = false, false
	calls := l.turn()
	if len(calls) != 1 {
		t.Fatalf("%d calls", len(calls))
	}
	calls[0].answered(&state.Answer{Response: &state.Answer_Fetch{Fetch: &state.Page{HeadSeq: 2, Entries: []*state.Entry{entry(1), entry(2)}}}})
	l.expect(a, "BEGIN", "LIVE", "1", "2")
	l.expect(b, "BEGIN", "LIVE", "1", "2")
}

func TestReadsAreBoundedForAConnectionAndForALoop(t *testing.T) {
	l := newLoop(t)
	l.connect("a", "b", "c", "d", "e", "f")
	if calls := l.turn(); len(calls) != maxReadsOfConn {
		t.Errorf("one connection made %d reads", len(calls))
	}
	for range maxReadsOfLoop {
		l.connect("s")
	}
	if calls := l.turn(); len(calls) != maxReadsOfLoop-maxReadsOfConn || l.PendingReads() != maxReadsOfLoop+maxReadsOfConn {
		t.Errorf("the others made %d, and %d are pending", len(calls), l.PendingReads())
	}
}

func TestOnlyStreamsThatNoClientAsksForAreReopenedAfterAFault(t *testing.T) {
	for name, reopened := range map[string]bool{"user:alice": true, "group:g": true, "topic:t": false} {
		l := newLoop(t)
		c := l.connect(name)
		end := envelope.Marshal(&protocol.Command{Type: protocol.CommandType_END, Code: int32(codes.Internal)})
		l.turn()[0].answered(&state.Answer{Response: &state.Answer_Open{Open: &state.OpenResponse{End: end}}})
		l.expect(c, "END")
		before := len(l.turn())
		c.subs.ReopenFailed()
		if after := len(l.turn()); before > 0 || c.failed != reopened || (after > 0) != reopened {
			t.Errorf("%s: failed is %t, with %d opens before ReopenFailed and %d after", name, c.failed, before, after)
		}
	}
}

func TestOneSubscriberRenewsARouteForAll(t *testing.T) {
	l := newLoop(t)
	a, b := l.connect("s"), l.connect("s", "t")
	l.openAll()
	l.clock.Now += time.Second
	got := fmt.Sprint(a.subs.ClaimRoutes(time.Second, time.Second), b.subs.ClaimRoutes(time.Second, time.Second))
	l.ExpireRoutes()
	if got += fmt.Sprint(b.subs.ClaimRoutes(time.Second, time.Second)); got != "[s] [t][s t]" {
		t.Errorf("got %s", got)
	}
}

func TestRestoredSubscriptionGoesOnWithoutTheClientNoticing(t *testing.T) {
	old, l := newLoop(t), newLoop(t)
	before, after := old.connect("s"), l.connect()
	old.openAll()
	old.push(1)
	var saved state.SavedConnection
	before.subs.Save(&saved)
	if before.subs.Clear(); len(old.byName) > 0 {
		t.Errorf("the old loop still has %v", old.byName)
	}
	after.subs.Restore(&saved)
	l.openAll()
	l.push(1, 2)
	l.expect(after, "2")
}
