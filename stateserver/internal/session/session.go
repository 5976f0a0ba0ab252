// Package session stores each user's logged-in connections, and their kicks and bans.
//
// A session expires unless its gateway renews it, and a renewal restores one that Redis has lost. Of two sessions of a
// device, the later login wins in whatever order they arrive. A Store is safe for concurrent use, and fails as package
// redisx describes.
package session

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

//go:embed lua
var files embed.FS

// kickTTL is for how long a kick is remembered, so that no renewal restores a session from before it.
const kickTTL = 24 * time.Hour

// The last parts of keys that other packages name. lua/lib/session.lua describes them.
const (
	KeySessions = "sessions"
	KeyKicks    = "kicks"
)

// Erasure stands for a device in [Store.Kick] and [Store.Unban]. Its ban refuses every login of the user, and is independent of
// the application's bans. No real ID has a control character.
const Erasure = "\n"

// Kicked is the record of a device's last kick, as it is stored.
type Kicked struct{ At, BannedUntil time.Time }

// ParseKicked reads a field of the key kicks. The empty text gives times that are long past.
func ParseKicked(text string) Kicked {
	var at, until int64
	_, _ = fmt.Sscan(text, &at, &until) // kick.lua wrote it.
	return Kicked{time.UnixMilli(at), time.UnixMilli(until)}
}

// NeededUntil returns when the record may be forgotten.
func (k Kicked) NeededUntil() time.Time {
	return slices.MaxFunc([]time.Time{k.At.Add(kickTTL), k.BannedUntil}, time.Time.Compare)
}

// ErrLateLogin refuses a login that arrives after a later one that it would replace, or after its own release.
var ErrLateLogin = status.Error(codes.Unavailable, "a later login has overtaken this one; try again")

// Store holds the sessions.
type Store struct {
	db     *redisx.DB
	leases *lease.Store

	admit, release, list, kick, unban, presence *redisx.Script
}

// New returns the sessions in db, of which a user may have maxDevices. Those that no lease covers do not count.
func New(db *redisx.DB, leases *lease.Store, maxDevices int) *Store {
	lua := db.Lua().Backed(true).With("session", files, redisx.Settings{
		"MAX_DEVICES": maxDevices, "RENEW_TTL": state.RenewTTL, "LONG_TTL": state.LongRenewTTL, "KICK_TTL": kickTTL,
		"GRACE_TTL": Grace,
	})
	return &Store{
		db: db, leases: leases,
		admit:    lua.Script("admit", "session seen", lua.Join("admit_rest", "even_if_full load save evict parse_kick watchers")),
		release:  lua.Backed(false).Script("release", "session save seen"),
		presence: lua.Script("presence", "session load watchers"),
		list:     lua.Backed(false).Script("list", "session load"),
		kick:     lua.Durable("kick", "int even_if_full journal session load save evict parse_kick"),
		unban:    lua.Durable("unban", "int even_if_full journal session parse_kick"),
	}
}

// Session is a logged-in connection.
type Session struct {
	User       string
	Device     string // may be empty
	Connection uint64
	Gateway    string
	LoginAt    int64 // in Unix ms, by the gateway's clock
	LeaseMode  bool  // its gateway is in lease mode, so it is to last [state.LongRenewTTL]
}

// Eviction is a connection that must close.
type Eviction struct {
	Connection uint64
	Gateway    string
	Code       uint32 // protocol.CloseKicked or protocol.CloseReplaced
}

// Disconnect returns the close frame for the code of an eviction.
func Disconnect(code uint32) *state.Disconnect {
	if code == protocol.CloseReplaced {
		return &state.Disconnect{Code: code, Reason: "replaced by another login"}
	}
	return &state.Disconnect{Code: code, Reason: "kicked by the application"}
}

// Admission is the outcome of a login or a renewal.
type Admission struct {
	Closed      uint32    // if not 0, the session may not go on, and this is its close code
	BannedUntil time.Time // set if a ban is why
	Evictions   []Eviction
	Watchers    []string // the gateways to tell that the user is connected
}

// Step is what [Store.Admit] is asked to do.
type Step string

// The steps. A login that an application's code may still refuse is a Try, and then a Confirm or [Store.UndoLogin].
const (
	Login     Step = "login"   // record the session, and evict the same device's and the user's oldest beyond the limit
	Try       Step = "try"     // only record the session
	Confirm   Step = "confirm" // do the rest of a Login
	stepRenew Step = "renew"
)

// UndoLogin removes the session of a login that has failed. Unlike Release it leaves no tombstone, so the connection
// may log in again at once.
func (s *Store) UndoLogin(ctx context.Context, session Session) error {
	_, err := s.startRelease(ctx, session, false).Wait()
	return err
}

// Admit records a login.
func (s *Store) Admit(ctx context.Context, session Session, step Step) (Admission, error) {
	return s.StartAdmit(ctx, session, step)()
}

// StartAdmit is Admit in two halves, so that the caller's next call can share its round trip.
func (s *Store) StartAdmit(ctx context.Context, session Session, step Step) (wait func() (Admission, error)) {
	call := s.queueAdmit(ctx, session, step, false)
	return func() (Admission, error) {
		r, err := call.Wait()
		if err != nil {
			return Admission{}, err
		}
		return s.finishAdmit(ctx, session, step, r)
	}
}

// Renew keeps sessions alive, points them at their gateways and recreates those that are missing. The admissions are in
// the same order. If some fail, it returns an error, nil in their places, and the rest.
func (s *Store) Renew(ctx context.Context, sessions []Session) ([]*Admission, error) {
	replies, failure := redisx.RunEach(sessions, func(_ int, session Session) *redisx.Call { return s.queueAdmit(ctx, session, stepRenew, false) })
	admissions := make([]*Admission, len(sessions))
	for i, r := range replies {
		if r == nil {
			continue
		}
		if a, err := s.finishAdmit(ctx, sessions[i], stepRenew, r); err != nil {
			failure = redisx.PreferRetryable(failure, err)
		} else {
			admissions[i] = &a
		}
	}
	return admissions, failure
}

// queueAdmit queues admit.lua. checked says that dead lists the user's connections that no lease covers.
func (s *Store) queueAdmit(ctx context.Context, session Session, step Step, checked bool, dead ...string) *redisx.Call {
	args := []any{string(step), connectionField(session.Connection), session.Gateway, session.Device, max(session.LoginAt, 0), session.LeaseMode}
	if checked {
		args = append(args, true)
	}
	for _, connection := range dead {
		args = append(args, connection)
	}
	return s.admit.Start(ctx, s.keys(session.User), args...)
}

func (s *Store) finishAdmit(ctx context.Context, session Session, step Step, r redisx.Reply) (Admission, error) {
	if r.Str(0) == "check" {
		// Leases are in other slots, so the script cannot read them itself.
		var dead []string
		for i := range r.List(1) {
			other := r.List(1).List(i)
			held, err := s.leases.Read(ctx, other.Str(0))
			if err != nil {
				return Admission{}, err
			}
			// The caller's own gateway is alive, though it may not have its lease yet.
			if !held.Covers(other.Int(2)) && (held.Address != "" || other.Str(0) != session.Gateway) {
				dead = append(dead, other.Str(1))
			}
		}
		var err error
		if r, err = s.queueAdmit(ctx, session, step, true, dead...).Wait(); err != nil {
			return Admission{}, err
		}
	}

	switch outcome, code := r.Str(0), r.Int(1); {
	case outcome == "ok":
		return Admission{Evictions: decodeEvictions(r.List(1)), Watchers: r.Strings(2)}, nil
	case outcome == "banned":
		return Admission{Closed: protocol.CloseKicked, BannedUntil: time.UnixMilli(r.Int(1))}, nil
	case code == protocol.CloseKicked || code == protocol.CloseReplaced:
		return Admission{Closed: uint32(code)}, nil
	case step != stepRenew:
		return Admission{}, ErrLateLogin
	default:
		return Admission{}, nil // It was released, so its connection has closed already.
	}
}

// Release ends the sessions of closed connections, and no others of their users. It returns those of the users whose
// presence is watched.
func (s *Store) Release(ctx context.Context, sessions []Session) (watched []string, err error) {
	replies, err := redisx.RunEach(sessions, func(_ int, session Session) *redisx.Call { return s.startRelease(ctx, session, true) })
	for i, r := range replies {
		if r.Int(0) == 1 {
			watched = append(watched, sessions[i].User)
		}
	}
	return watched, err
}

func (s *Store) startRelease(ctx context.Context, session Session, tombstone bool) *redisx.Call {
	return s.release.Start(ctx, s.keys(session.User), connectionField(session.Connection), tombstone)
}

// Devices returns for each user the device IDs of their sessions, oldest first. Sessions that no lease covers do not
// count.
func (s *Store) Devices(ctx context.Context, users []string) ([][]string, error) {
	replies, err := s.listSessions(ctx, users)
	if err != nil {
		return nil, err
	}
	return s.covered(ctx, replies)
}

// covered returns for each reply, which starts as that of list.lua, the device IDs of the sessions that a lease covers.
func (s *Store) covered(ctx context.Context, replies []redisx.Reply) (devices [][]string, err error) {
	devices = make([][]string, len(replies))
	leases := map[string]lease.Lease{}
	for i, r := range replies {
		sessions := r.List(0)
		for j := range sessions {
			gateway, device := sessions.List(j).Str(0), sessions.List(j).Str(1)
			if _, known := leases[gateway]; !known {
				if leases[gateway], err = s.leases.Read(ctx, gateway); err != nil {
					return nil, err
				}
			}
			if leases[gateway].Covers(sessions.List(j).Int(2)) {
				devices[i] = append(devices[i], device)
			}
		}
	}
	return devices, nil
}

// listSessions returns the reply of list.lua for each user, or nil if they have no sessions. Among many users most have
// none, which HLEN finds out for a fraction of a script's cost.
func (s *Store) listSessions(ctx context.Context, users []string) ([]redisx.Reply, error) {
	list := func(_ int, user string) *redisx.Call { return s.list.Start(ctx, s.keys(user)) }
	if len(users) == 1 {
		return redisx.RunEach(users, list)
	}
	counts, err := redisx.RunEach(users, func(_ int, user string) *redisx.Call {
		return s.db.StartCommand(ctx, "hlen", s.keys(user)[0])
	})
	if err != nil {
		return nil, err
	}
	var present []int
	for i, count := range counts {
		if count.Int(0) > 0 {
			present = append(present, i)
		}
	}
	lists, err := redisx.RunEach(present, func(_, i int) *redisx.Call { return list(i, users[i]) })
	replies := make([]redisx.Reply, len(users))
	for j, i := range present {
		replies[i] = lists[j]
	}
	return replies, err
}

// Kick ends the sessions of a user's device (empty: all). A ban that is not 0 also refuses their logins for that long.
func (s *Store) Kick(ctx context.Context, user, device string, ban time.Duration) ([]Eviction, error) {
	r, err := s.kick.Run(ctx, s.keys(user), device, ban.Milliseconds())
	return decodeEvictions(r.List(0)), err
}

// Unban lifts the ban of a user's device (empty: every ban of the user).
func (s *Store) Unban(ctx context.Context, user, device string) error {
	_, err := s.unban.Run(ctx, s.keys(user), device)
	return err
}

func (s *Store) keys(user string) []string {
	return s.db.Keys(protocol.KindUser.Stream(user), KeySessions, KeyKicks, redisx.KeyMeta, "watchers")
}

func connectionField(id uint64) string { return strconv.FormatUint(id, 16) }

func decodeEvictions(list redisx.Reply) []Eviction {
	var evictions []Eviction
	for i := range list {
		e := list.List(i)
		if id, err := strconv.ParseUint(e.Str(0), 16, 64); err == nil {
			evictions = append(evictions, Eviction{Connection: id, Gateway: e.Str(1), Code: uint32(e.Int(2))})
		}
	}
	return evictions
}
