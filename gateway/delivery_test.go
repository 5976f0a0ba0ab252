package gateway

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
	"github.com/holdfast-im/holdfast/gateway/internal/session"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

func TestReorderedPushesNeedNoFetch(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server)
	c := g.login("alice", "s")
	pushes := server.add("s", 50, 10)
	slices.Reverse(pushes)
	g.push(batchOf(pushes...))
	c.expectEntries("s", 1, 50)
	c.expectAlive()
	if n := server.count("fetch"); n > 0 {
		t.Errorf("%d fetches", n)
	}
}

func TestLostAndRepeatedPushesAreFixed(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server)
	clients := []*client{g.login("alice", "s"), g.login("bob", "s"), g.login("carol", "s")}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var batch state.PushBatch
		pushes := server.add("s", 10, 10)
		for range 10 {
			batch.Pushes = append(batch.Pushes, pushes[rng.IntN(len(pushes))])
		}
		g.push(&batch)
	}
	g.push(batchOf(server.add("s", 1, 10)...))
	for _, c := range clients {
		c.expectEntries("s", 1, 1001)
		c.expectAlive()
	}
}

func TestSubscribersShareAFetch(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server)
	var clients []*client
	for range 10 * len(g.group.loops) {
		clients = append(clients, g.login("alice", "s"))
	}
	g.push(batchOf(server.add("s", 2, 10)[1]))
	for _, c := range clients {
		c.expectEntries("s", 1, 2)
	}
	if n := server.count("fetch"); n > len(g.group.loops) {
		t.Errorf("%d fetches for %d loops", n, len(g.group.loops))
	}
}

func TestLostLastPushIsFound(t *testing.T) {
	t.Parallel()
	for name, sign := range map[string]func(*running, *fakeServer){
		"pushes were dropped": func(g *running, _ *fakeServer) { g.push(&state.PushBatch{Dropped: true}) },
		"the link breaks":     func(_ *running, s *fakeServer) { s.server.Stop(); s.start() },
		"the push stream breaks": func(g *running, s *fakeServer) {
			witness := g.login("bob", "other")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			stream, err := g.control.Push(ctx)
			check(g.t, err)
			check(g.t, stream.Send(batchOf(s.add("other", 1, 10)...)))
			witness.expectEntries("other", 1, 1)
		},
		"the store forgets the lease": func(_ *running, s *fakeServer) {
			s.locked(func() {
				s.adjust = func(_ *state.Call, a *state.Answer) {
					if lease := a.GetLease(); lease != nil {
						lease.PreviousSerial = 0
					}
				}
			})
		},
		"the routine renewal": nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := newFakeServer(t)
			g := start(t, server)
			c := g.login("alice", "s")
			g.awaitConn("the renewal to be planned", func(c *conn) bool {
				now := c.loop.clock.Now
				planned := c.session.RenewalDue(now + state.RenewInterval)
				// The session is replaced with one whose routine renewal is far off, or else overdue.
				loggedInAt := now + time.Hour
				if sign == nil {
					loggedInAt = now - state.RenewInterval
				}
				c.session = session.New(c.session.ID(), now, clock.Never)
				c.session.Open(now)
				c.session.Update(loggedInAt, &state.ReceiveMessageResponse{BoundUserId: "alice"})
				server.add("s", 1, 10)
				c.MarkDirty()
				return planned
			})
			if sign != nil {
				sign(g, server)
			}
			c.expectEntries("s", 1, 1)
		})
	}
}

func TestSlowReaderCostsLittleAndMissesNothing(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server)
	slow, latest, fast := g.login("slow", "s"), g.login("latest", "latest"), g.login("fast", "s")
	const rounds, each = 40, 10
	for round := range rounds {
		g.push(batchOf(server.add("s", each, 50000)...), batchOf(server.add("latest", each, 50000)...))
		fast.expectEntries("s", round*each+1, (round+1)*each)
	}
	for _, user := range []string{"slow", "latest"} {
		g.awaitConn(user+" to be blocked", func(c *conn) bool { return c.User() == user && c.output.Blocked() && !c.output.Backlogged() })
	}

	slow.expectEntries("s", 1, rounds*each)
	seen := 1
	for latest.next() != fmt.Sprint("MESSAGE latest@", rounds*each) {
		seen++
	}
	if seen > rounds*each/2 {
		t.Errorf("the latest-only reader had to get through %d entries", seen)
	}
}

func TestRemovalEndsAStreamAtItsMark(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server)
	alice, bob := g.login("alice", "inbox", "group"), g.login("bob", "group")
	removed := true
	server.locked(func() {
		server.adjust = func(call *state.Call, a *state.Answer) {
			switch cursor := call.GetOpen().GetCursor(); {
			case cursor.GetStream() == "inbox":
				a.GetOpen().AlsoFollow = []string{"group"}
			case cursor.GetStream() == "group" && removed:
				a.GetOpen().End = envelope.Marshal(&protocol.Command{Type: protocol.CommandType_END, Cursor: cursor})
			case cursor.GetStream() == "group" && cursor.GetSeq() == 2:
				rejoin := cursorAt("group", 5)
				a.Response = &state.Answer_Open{Open: &state.OpenResponse{
					Begin: envelope.Marshal(&protocol.Command{Type: protocol.CommandType_BEGIN, Cursor: rejoin}), Cursor: rejoin,
					Page: server.page(rejoin, false, 1000), CheckedSeq: 6,
				}}
			}
		}
	})

	ephemeral := &state.Push{Stream: "group", Epoch: "e", Ephemeral: true, Entry: &state.Entry{Seq: 2, Payload: []byte(encoded(1000, "typing"))}}
	g.push(batchOf(slices.Concat(server.add("group", 1, 10), server.add("group", 1, 10, "alice"), server.add("group", 3, 10), []*state.Push{ephemeral})...))
	alice.expect("MESSAGE group@1", "MESSAGE group@2", "END group@2")
	bob.expectEntries("group", 1, 5)
	bob.expect("1000 typing")

	server.locked(func() { removed = false })
	g.push(batchOf(slices.Concat(server.add("group", 1, 10, "alice"), server.add("inbox", 1, 10, "alice"))...))
	alice.expect("MESSAGE inbox@1", "BEGIN group@5", "MESSAGE group@6", "LIVE group@6")
	alice.expectAlive()
}

func TestStreamLimit(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	g := start(t, server)
	c, long := g.login("alice"), strings.Repeat("x", 100000)
	c.write(commandFrame(protocol.CommandType_SUBSCRIBE, long))
	c.expect("SUBSCRIBE", "END "+long+"@0 error 3 the stream's name is too long")
	for i := range protocol.MaxStreams {
		c.write(commandFrame(protocol.CommandType_SUBSCRIBE, fmt.Sprint("s", i)))
	}
	for live := 0; live < protocol.MaxStreams; {
		if strings.HasPrefix(c.next(), "LIVE") {
			live++
		}
	}
	c.write(commandFrame(protocol.CommandType_SUBSCRIBE, "more"))
	c.expect("SUBSCRIBE error 8 a connection may follow 1000 streams")
	c.write(commandFrame(protocol.CommandType_SUBSCRIBE, "s1"))
	c.expect("SUBSCRIBE", "BEGIN s1@0", "LIVE s1@0")
	c.write(commandFrame(protocol.CommandType_UNSUBSCRIBE, "s1"), commandFrame(protocol.CommandType_SUBSCRIBE, "more"))
	c.expect("UNSUBSCRIBE", "SUBSCRIBE", "BEGIN more@0", "LIVE more@0")

	g.push(batchOf(server.add("s1", 1, 10)[0], server.add("more", 1, 10)[0]))
	c.expect("MESSAGE more@1")
}
