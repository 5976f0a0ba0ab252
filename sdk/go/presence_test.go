package holdfast_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// watcher is a harness that is online and collects presence.
type watcher struct {
	*harness
	p        *peer
	presence chan holdfast.Presence
}

func newWatcher(t *testing.T) *watcher {
	t.Helper()
	w := &watcher{presence: make(chan holdfast.Presence)}
	w.harness = newHarness(t, func(_ *harness, c *holdfast.Config) {
		c.OnPresence = func(p holdfast.Presence) {
			select {
			case w.presence <- p:
			case <-t.Context().Done():
			}
		}
	})
	w.p = w.onlineWith(offer())
	return w
}

func (w *watcher) expectAdd(users ...string) *protocol.Command {
	w.t.Helper()
	return w.p.expectEqual(watch, &protocol.WatchCommand{Add: users})
}

func (w *watcher) watch(users ...string) {
	w.t.Helper()
	result := async(func() error { return w.Watch(w.t.Context(), users...) })
	w.p.reply(w.expectAdd(users...), nil)
	must(w.t, receive(w.t, result))
}

func (w *watcher) tell(user string, online bool, lastSeen int64) {
	w.t.Helper()
	data := encode(&protocol.Presence{UserId: user, Online: online, LastSeen: lastSeen})
	w.p.write(&protocol.Command{Type: protocol.CommandType_PRESENCE, Data: data})
}

func (w *watcher) reconnect() {
	w.t.Helper()
	w.p.cut()
	w.p = w.onlineWith(offer())
}

func (w *watcher) wantEnded(user string, code holdfast.Code) {
	w.t.Helper()
	got := receive(w.t, w.presence)
	equal(w.t, user, got.User)
	is(w.t, got.Err, code)
}

func numberedUsers(from, to int) (users []string) {
	for n := from; n < to; n++ {
		users = append(users, fmt.Sprintf("u%04d", n))
	}
	return users
}

func TestPresenceIsReportedWhenItChanges(t *testing.T) {
	t.Parallel()
	w := newWatcher(t)
	w.watch("bob", "carol")
	w.tell("bob", true, 0)
	equal(t, holdfast.Presence{User: "bob", Online: true}, receive(t, w.presence))

	w.reconnect()
	w.p.reply(w.expectAdd("bob", "carol"), nil)
	w.tell("bob", true, 0)
	w.tell("a stranger", true, 0)
	w.tell("carol", false, 5)
	equal(t, holdfast.Presence{User: "carol", LastSeen: time.UnixMilli(5)}, receive(t, w.presence))

	result := async(func() error { return w.Unwatch(t.Context(), "bob") })
	w.p.expectEqual(watch, &protocol.WatchCommand{Remove: []string{"bob"}})
	w.reconnect()
	must(t, receive(t, result))
	w.p.reply(w.expectAdd("carol"), nil)
	w.tell("bob", false, 6)
	w.tell("carol", true, 0)
	equal(t, holdfast.Presence{User: "carol", Online: true}, receive(t, w.presence))
}

func TestPresenceStreamsNeverReachTheGate(t *testing.T) {
	t.Parallel()
	w := newWatcher(t)
	w.watch("bob")
	w.p.begin(at("presence:bob", 0), fresh)
	w.p.live(at("presence:bob", 0))
	for _, code := range []holdfast.Code{holdfast.InvalidArgument, holdfast.Internal, holdfast.Unavailable} {
		w.p.end("presence:bob", code)
		w.p.reply(w.expectAdd("bob"), nil)
	}
	w.p.end("presence:bob", holdfast.PermissionDenied)
	w.wantEnded("bob", holdfast.PermissionDenied)
	equal(t, 0, len(w.updates)+len(w.streams))

	w.reconnect() // The login has no cursor, and no WATCH follows it.
	w.expectNothing(w.p)
}

func TestARefusedWatchAddsNobody(t *testing.T) {
	t.Parallel()
	w := newWatcher(t)
	w.watch("bob")
	result := async(func() error { return w.Watch(t.Context(), "carol", "bob", "carol") })
	w.p.refuse(w.expectAdd("bob", "carol"), holdfast.PermissionDenied)
	is(t, receive(t, result), holdfast.PermissionDenied)

	// After an error that may have added them, they are removed.
	result = async(func() error { return w.Watch(t.Context(), "bob", "dave") })
	w.p.refuse(w.expectAdd("bob", "dave"), holdfast.Internal)
	is(t, receive(t, result), holdfast.Internal)
	w.p.expectEqual(watch, &protocol.WatchCommand{Remove: []string{"dave"}})

	w.reconnect()
	w.expectAdd("bob")
}

func TestWatchesAreRestoredInBatchesAndThenOneByOne(t *testing.T) {
	t.Parallel()
	w := newWatcher(t)
	users := numberedUsers(0, 203)
	w.watch(users[:200]...)
	w.watch(users[200:]...)
	w.reconnect()
	w.p.reply(w.expectAdd(users[:200]...), nil)
	w.p.refuse(w.expectAdd(users[200:]...), holdfast.PermissionDenied)
	w.p.reply(w.expectAdd(users[200]), nil)
	w.p.refuse(w.expectAdd(users[201]), holdfast.PermissionDenied)
	w.p.refuse(w.expectAdd(users[202]), holdfast.Internal)
	w.p.reply(w.expectAdd(users[202]), nil)
	w.wantEnded(users[201], holdfast.PermissionDenied)

	w.reconnect()
	w.p.reply(w.expectAdd(users[:200]...), nil)
	w.expectAdd(users[200], users[202])
}

func TestWatchesAreBounded(t *testing.T) {
	t.Parallel()
	w := newWatcher(t)
	for n := 0; n < 1000; n += 200 {
		w.watch(numberedUsers(n, n+200)...)
	}
	is(t, w.Watch(t.Context(), "bob"), holdfast.ResourceExhausted)
}
