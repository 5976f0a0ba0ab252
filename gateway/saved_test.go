package gateway

import (
	"flag"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/handover"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
)

// Every later gateway must be able to take these connections over. A new version of the state gets a new file; this one
// never changes.
const fixtureV1 = "testdata/handover-v1.binpb"

var writeFixture = flag.String("write-fixture", "", "save the state of a handover to this `file`")

// The message that the fixture's second client is in the middle of.
var (
	fixtureMessage = encoded(protocol.FirstApplicationType, "whole again")
	fixtureRest    = string(ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(ws.OpContinuation, true, []byte(fixtureMessage[5:])), [4]byte{1, 2, 3, 4})))
)

// TestSavedStateCarriesOn saves real connections and restores them on new sockets.
func TestSavedStateCarriesOn(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t)
	server.adjust = func(_ *state.Call, a *state.Answer) {
		if r := a.GetReceive(); r != nil {
			r.ExpiresAt = time.Now().Add(time.Hour).UnixMilli()
		}
	}
	g := start(t, server)
	var batch handover.Batch
	save := func(what string, ok func(*conn) bool) {
		g.awaitConn(what, func(c *conn) bool {
			if !ok(c) {
				return false
			}
			if c.phase == open { // as if the kernel had taken all of a pong but this
				c.output.Push([]byte("\x8a\x04left"))
			}
			c.loop.save(&batch, true)
			return true
		})
	}
	g.dial().write(handshake[:20])
	save("half a handshake", func(c *conn) bool { return len(c.input.Unparsed()) == 20 })
	c := g.login("alice", "s")
	g.push(batchOf(server.add("s", 2, 10)...))
	server.hold("unanswered")
	c.write(echo("unanswered"), frame(ws.OpBinary, false, fixtureMessage[:5]), fixtureRest[:8])
	save("half a frame", func(c *conn) bool {
		return c.save().GetFragmented() && len(c.input.Unparsed()) == 8 && c.output.Empty() &&
			c.save().GetSubscriptions()[0].GetCursor().GetSeq() == 2
	})
	batch.Close()

	saved, err := proto.Marshal(&state.HandoverBatch{Connections: batch.Saved})
	check(t, err)
	if *writeFixture != "" {
		check(t, os.WriteFile(*writeFixture, saved, 0o600))
	}
	carryOn(t, saved)
}

func TestStateOfVersion1CarriesOn(t *testing.T) {
	t.Parallel()
	saved, err := os.ReadFile(fixtureV1)
	check(t, err)
	carryOn(t, saved)
}

func carryOn(t *testing.T, saved []byte) {
	t.Helper()
	var m state.HandoverBatch
	check(t, proto.Unmarshal(saved, &m))
	server := newFakeServer(t)
	server.add("s", 3, 10)
	g := start(t, server)
	batch := handover.Batch{Saved: m.GetConnections()}
	var clients []*client
	for range batch.Saved {
		socket, conn := socketPair(t)
		batch.Sockets, clients = append(batch.Sockets, socket), append(clients, newClient(t, conn))
	}
	release := server.hold("unanswered")
	g.group.Restore(batch)

	clients[0].write(handshake[20:])
	clients[0].expectHTTP(http.StatusSwitchingProtocols, "")
	clients[1].expect("pong left", "MESSAGE s@3")
	release()
	clients[1].write(fixtureRest[8:])
	clients[1].expect("1000 unanswered", "1000 whole again")
	server.awaitCall("the session of alice")
	g.awaitConn("the token's expiry", func(c *conn) bool { return c.User() == "alice" && c.session.Deadline() < c.loop.clock.Now+time.Hour })
}

func socketPair(t *testing.T) (poll.Socket, net.Conn) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	file := os.NewFile(uintptr(fds[1]), "client")
	defer file.Close()
	conn, err := net.FileConn(file)
	check(t, err)
	return poll.Socket(fds[0]), conn
}

func randomState(rng *rand.Rand) *state.SavedConnection {
	text := func() string { return "\x82\x85abcdefghij"[rng.IntN(3):][:rng.IntN(10)] }
	flip := func() bool { return rng.IntN(2) == 0 }
	saved := &state.SavedConnection{
		Session: &state.Session{ConnectionId: rng.Uint64(), Uid: "alice", Session: []byte(text())}, ClientAddress: "2001:db8::1",
		Proxied: flip(), Upgraded: true, Unparsed: []byte(text()), Fragmented: flip(), Fragments: []byte(text()), Unwritten: []byte(text()),
		TimeLeft: durationpb.New(time.Duration(rng.Int64N(1e12))), SilentFor: durationpb.New(time.Duration(rng.Int64N(1e12))),
	}
	for i := range rng.IntN(4) {
		saved.Commands = append(saved.Commands, []byte(text()))
		saved.Subscriptions = append(saved.Subscriptions, &state.SavedSubscription{
			Cursor: cursorAt(string(rune('a'+i)), rng.Uint64()), LatestOnly: flip(), Ended: flip(), Asked: flip(), Begun: flip(), Replaying: flip(),
		})
	}
	return saved
}

// FuzzSavedState checks that any state can be restored and served without a panic, and that moving it on once more
// changes nothing.
func FuzzSavedState(f *testing.F) {
	for seed := range uint64(100) {
		saved, _ := proto.Marshal(randomState(rand.New(rand.NewPCG(seed, 0))))
		f.Add(saved)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		given := new(state.SavedConnection)
		if proto.Unmarshal(data, given) != nil {
			return
		}
		l := newIdleLoop(t)
		socket, peer := socketPair(t)
		defer peer.Close()

		move := func(from *state.SavedConnection) *state.SavedConnection {
			var batch handover.Batch
			l.restore(socket, proto.CloneOf(from))
			l.save(&batch, true)
			return batch.Saved[0]
		}
		once := move(given)
		if diff := cmp.Diff(once, move(once), protocmp.Transform()); diff != "" {
			t.Errorf("(-once +twice):\n%s", diff)
		}
		l.restore(socket, once).serve()
	})
}

func TestRestoreLosesNothing(t *testing.T) {
	t.Parallel()
	g := start(t, newFakeServer(t))
	l := g.group.loops[0]
	for seed := range uint64(100) {
		want := randomState(rand.New(rand.NewPCG(seed, 0)))
		socket, peer := socketPair(t)
		var batch handover.Batch
		l.do(func() {
			l.restore(socket, proto.CloneOf(want))
			l.save(&batch, true)
		})
		batch.Close()
		check(t, peer.Close())
		if diff := cmp.Diff(want, batch.Saved[0], protocmp.Transform()); diff != "" {
			t.Fatalf("seed %d (-want +got):\n%s", seed, diff)
		}
	}
}
