package session_test

import (
	"errors"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
)

func TestSessions(t *testing.T) {
	storetest.Run(t, map[string]func(*storetest.Fixture){
		"a login replaces the same device":        testReplacement,
		"a login evicts the oldest live session":  testMaxDevices,
		"renewal recreates by the rules of login": testRecreation,
		"release names one connection":            testRelease,
		"kicks and bans":                          testKick,
		"a login as another device is checked":    testLoginAsAnotherDevice,
		"lease mode keeps a session for long":     testLeaseMode,
		"a lease voids older sessions":            testVoidSessions,
	})
}

// newSession returns one of alice's that is later than any before, on a gateway with a lease.
func newSession(f *storetest.Fixture, connection uint64, device string) session.Session {
	f.T.Helper()
	_, err := f.Leases.Renew(f.T.Context(), "gw", 1, lease.Lease{Address: "127.0.0.1:1"})
	f.OK(err)
	f.Advance(time.Millisecond)
	return session.Session{User: "alice", Device: device, Connection: connection, Gateway: "gw", LoginAt: f.Now().UnixMilli()}
}

func login(f *storetest.Fixture, s session.Session) session.Admission {
	f.T.Helper()
	a, err := f.Sessions.Admit(f.T.Context(), s, session.Login)
	f.OK(err)
	return a
}

func renew(f *storetest.Fixture, s session.Session) session.Admission {
	f.T.Helper()
	a, err := f.Sessions.Renew(f.T.Context(), []session.Session{s})
	f.OK(err)
	return *a[0]
}

func devices(f *storetest.Fixture, want ...string) {
	f.T.Helper()
	got, err := f.Sessions.Devices(f.T.Context(), []string{"alice"})
	f.OK(err)
	f.Equal("devices", got[0], want)
}

func loseSessions(f *storetest.Fixture) {
	f.T.Helper()
	f.OK(f.Client.Del(f.T.Context(), f.Key("user:alice", "sessions")).Err())
}

func replaces(connection uint64) session.Admission {
	return session.Admission{Evictions: []session.Eviction{{Connection: connection, Gateway: "gw", Code: protocol.CloseReplaced}}}
}

func testReplacement(f *storetest.Fixture) {
	first, delayed, second := newSession(f, 1<<64-1, "my phone"), newSession(f, 2, "my phone"), newSession(f, 3, "my phone")
	f.Equal("first login", login(f, first), session.Admission{})
	f.Equal("second login", login(f, second), replaces(1<<64-1))
	f.Equal("its repeat", login(f, second), replaces(1<<64-1))
	f.Equal("renewal of the first", renew(f, first), session.Admission{Closed: protocol.CloseReplaced})
	f.Equal("repeat of the first login", login(f, first), session.Admission{Closed: protocol.CloseReplaced})
	_, err := f.Sessions.Admit(f.T.Context(), delayed, session.Login)
	f.Fails(err, codes.Unavailable, "later login")
	devices(f, "my phone")

	// A gateway whose clock was far ahead must not lock the device out.
	f.Release(first)
	delayed.LoginAt -= time.Hour.Milliseconds()
	f.Equal("login after a wrong clock", login(f, delayed), replaces(3))
}

func testMaxDevices(f *storetest.Fixture) {
	login(f, newSession(f, 1, "oldest"))
	dead := newSession(f, 2, "")
	dead.Gateway = "no lease"
	login(f, dead)
	login(f, newSession(f, 3, ""))
	devices(f, "oldest", "")
	f.Equal("login beside a dead gateway's session", login(f, newSession(f, 4, "")), session.Admission{})
	f.Equal("login beyond the limit", login(f, newSession(f, 5, "newest")), replaces(1))
	devices(f, "", "", "newest")

	dead.Gateway = "gw"
	f.Equal("renewal once the gateway is back", renew(f, dead), session.Admission{Closed: protocol.CloseReplaced})
}

func testRecreation(f *storetest.Fixture) {
	old, current := newSession(f, 1, "phone"), newSession(f, 2, "phone")
	login(f, old)
	f.Advance(state.RenewTTL)
	devices(f)
	f.Equal("renewal of an expired session", renew(f, old), session.Admission{})
	devices(f, "phone")

	// However the two come back, the later login wins.
	f.Equal("the later one second", renew(f, current), replaces(1))
	loseSessions(f)
	renew(f, current)
	f.Equal("the earlier one second", renew(f, old), session.Admission{Closed: protocol.CloseReplaced})

	current.Gateway = "new gateway"
	renew(f, current)
	evictions, err := f.Sessions.Kick(f.T.Context(), "alice", "", 0)
	f.OK(err)
	f.Equal("kick after a move", evictions, []session.Eviction{{Connection: 2, Gateway: "new gateway", Code: protocol.CloseKicked}})
	loseSessions(f)
	f.Equal("renewal without the tombstone", renew(f, current), session.Admission{Closed: protocol.CloseKicked})
}

func testRelease(f *storetest.Fixture) {
	ctx := f.T.Context()
	first, second := newSession(f, 1, "phone"), newSession(f, 2, "phone")
	login(f, first)
	login(f, second)
	f.Release(first)
	devices(f, "phone")
	f.Release(second)
	f.Equal("a renewal that was overtaken", renew(f, second), session.Admission{})
	devices(f)

	for i := range uint64(40) {
		s := newSession(f, 100+i, "")
		login(f, s)
		f.Release(s)
	}
	if n := f.Client.HLen(ctx, f.Key("user:alice", "sessions")).Val(); n > 20 {
		f.T.Errorf("%d tombstones have piled up", n)
	}
}

func testKick(f *storetest.Fixture) {
	ctx := f.T.Context()
	kick := func(device string, ban time.Duration) []session.Eviction {
		evictions, err := f.Sessions.Kick(ctx, "alice", device, ban)
		f.OK(err)
		return evictions
	}
	phone := newSession(f, 1, "phone")
	login(f, phone)
	login(f, newSession(f, 2, "laptop"))
	f.Equal("evictions", kick("phone", 0), []session.Eviction{{Connection: 1, Gateway: "gw", Code: protocol.CloseKicked}})
	f.Equal("renewal", renew(f, phone).Closed, uint32(protocol.CloseKicked))
	devices(f, "laptop")
	f.Equal("login after a kick", login(f, newSession(f, 3, "phone")).Closed, uint32(0))

	kick("phone", time.Hour)
	banned := session.Admission{Closed: protocol.CloseKicked, BannedUntil: f.Now().Add(time.Hour)}
	kick("phone", 0)
	f.Equal("login of a banned device", login(f, newSession(f, 4, "phone")), banned)
	f.Equal("login of another", login(f, newSession(f, 5, "tablet")).Closed, uint32(0))
	f.Advance(time.Hour)
	f.Equal("login after the ban", login(f, newSession(f, 6, "phone")).Closed, uint32(0))

	kick("phone", time.Hour)
	kick("", 100*365*24*time.Hour)
	devices(f)
	f.Equal("login of a banned user", login(f, newSession(f, 7, "")).Closed, uint32(protocol.CloseKicked))
	f.OK(f.Sessions.Unban(ctx, "alice", ""))
	f.Equal("login after the ban was lifted", login(f, newSession(f, 8, "phone")).Closed, uint32(0))
}

func testLoginAsAnotherDevice(f *storetest.Fixture) {
	_, err := f.Sessions.Kick(f.T.Context(), "alice", "stolen", time.Hour)
	f.OK(err)
	login(f, newSession(f, 1, "phone"))
	login(f, newSession(f, 2, "laptop"))
	login(f, newSession(f, 3, "tablet"))
	f.Equal("as a banned device", login(f, newSession(f, 3, "stolen")).Closed, uint32(protocol.CloseKicked))
	f.Equal("as a new device, at the limit", login(f, newSession(f, 3, "watch")), session.Admission{})
	f.Equal("as a connected device", login(f, newSession(f, 3, "phone")), replaces(1))
	devices(f, "laptop", "phone")
}

func leased(s session.Session) session.Session {
	s.LeaseMode = true
	return s
}

func expectDevices(f *storetest.Fixture, want ...string) {
	f.T.Helper()
	devices, err := f.Sessions.Devices(f.T.Context(), []string{"alice"})
	f.OK(err)
	f.Equal("devices", devices[0], want)
}

func testLeaseMode(f *storetest.Fixture) {
	phone, released := leased(newSession(f, 1, "phone")), leased(newSession(f, 2, "watch"))
	login(f, released)
	f.Release(released)
	_, err := f.Sessions.Admit(f.T.Context(), released, session.Login)
	f.Equal("a login after its own release is late", errors.Is(err, session.ErrLateLogin), true)

	login(f, phone)
	login(f, newSession(f, 3, "laptop"))
	f.Equal("the key outlasts a short session", f.Client.PTTL(f.T.Context(), f.Key("user:alice", "sessions")).Val() > state.RenewTTL, true)
	f.Advance(state.LongRenewTTL - time.Second)
	expectDevices(f, "phone")
	f.Equal("evictions", len(login(f, leased(newSession(f, 4, "phone"))).Evictions), 1)
	f.Advance(state.LongRenewTTL)
	expectDevices(f)

	_, err = f.Sessions.Kick(f.T.Context(), "alice", "", time.Hour)
	f.OK(err)
	f.Equal("a banned user's close code", login(f, leased(newSession(f, 5, ""))).Closed, uint32(protocol.CloseKicked))
}

func testVoidSessions(f *storetest.Fixture) {
	kept, lost, short := leased(newSession(f, 1, "kept")), leased(newSession(f, 2, "lost")), newSession(f, 3, "short")
	for _, s := range []session.Session{kept, lost, short} {
		login(f, s)
	}
	f.Advance(time.Second)
	_, err := f.Leases.Renew(f.T.Context(), "gw", 2, lease.Lease{Address: "127.0.0.1:1", VoidBefore: f.Now().UnixMilli()})
	f.OK(err)
	renew(f, kept)
	expectDevices(f, "kept", "short")

	fourth := short
	fourth.Connection, fourth.Device, fourth.LoginAt = 4, "new", f.Now().UnixMilli()
	f.Equal("evictions at the limit", len(login(f, fourth).Evictions), 0)
	expectDevices(f, "kept", "short", "new")
}
