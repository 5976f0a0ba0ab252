package session

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

const (
	// A batch is sent when it has this many sessions or streams, or this many bytes of sessions, or is this old.
	batchSize  = 64
	batchBytes = 256 << 10
	batchAge   = 250 * time.Millisecond

	// RetryAfter is the least wait after a failed renewal, since a quicker retry would add to a store's overload.
	RetryAfter = 5 * time.Second

	// renewAllRate is how many sessions a second are renewed when all of them must be.
	renewAllRate = 5000

	// maxSkips is how many renewals of a session in a row are left out in lease mode.
	maxSkips = uint8(state.LongRenewInterval/state.RenewInterval) - 1
	// leaveWithin is how soon after the end of lease mode every session is renewed. With the time that it takes to notice a
	// cause, that is less than state.RenewInterval, so a lost push is found as soon as without lease mode.
	leaveWithin = state.RenewInterval / 2
)

// RenewalDue reports whether the session should be given to Renewer.Renew.
func (s *Session) RenewalDue(now time.Duration) bool { return now >= s.renewAt }

// RenewSoon brings the next renewal forward, to repeat one that has failed.
func (s *Session) RenewSoon(now time.Duration) {
	s.renewBy(now + RetryAfter + clock.Jitter(RetryAfter))
}

// RenewSpreadOut brings the next renewal forward, for a gateway that must renew all of its n sessions.
func (s *Session) RenewSpreadOut(now time.Duration, n int) {
	s.renewBy(now + clock.Jitter(min(time.Duration(n)*time.Second/renewAllRate, state.RenewInterval)))
}

// EnterLeaseMode notes that the session has been written in lease mode, and so needs no renewal for long. One
// that has just been restored still does, as a call of the old gateway's may yet overwrite it.
func (s *Session) EnterLeaseMode() {
	if !s.restored {
		s.skips = maxSkips - rand.N(maxSkips/4)
	}
}

// LeaveLeaseMode brings the next renewal forward, for a gateway that may have missed something.
func (s *Session) LeaveLeaseMode(now time.Duration) { s.renewBy(now + clock.Jitter(leaveWithin)) }

func (s *Session) renewBy(at time.Duration) {
	s.skips = 0
	if s.phase == open && s.user != "" {
		s.renewAt = min(s.renewAt, at)
	}
}

// Conn is the connection that a session belongs to.
type Conn interface {
	// MarkDirty tells it that the session's NextDue has changed.
	MarkDirty()
}

// Renewer renews and releases the sessions of one loop, in batches. Besides keeping sessions and routes alive,
// a renewal reveals a lost last push or a lost kick, which nothing else would.
type Renewer struct {
	Clock *clock.Clock
	// Call asks a StateServer, and runs answered in a later turn. It may go on repeating the call for CallLimit.
	Call      func(request *state.Call, answered func(*state.Answer))
	CallLimit time.Duration
	// Renewed is given the heads and evictions that each renewal has found. The response is nil after a failure.
	Renewed func(*state.RenewResponse)
	// LeaseMode says that the gateway is in lease mode. When it ends, each session must be told with LeaveLeaseMode.
	LeaseMode bool

	renewals     []renewal
	streams      []string
	renewalBytes int
	since        time.Duration // when the batch was begun

	releases     []*state.Session
	releaseBytes int
}

type renewal struct {
	*Session
	conn Conn
}

// Renew adds a session, and the routes of some of its streams, to the next batch. In lease mode it mostly leaves out
// the session.
func (r *Renewer) Renew(s *Session, conn Conn, streams []string) {
	s.renewAt = r.Clock.Now + state.RenewInterval
	if !r.begun() {
		r.since = r.Clock.Now
	}
	r.streams = append(r.streams, streams...)
	if s.skips > 0 {
		s.skips--
	} else {
		r.renewals, r.renewalBytes = append(r.renewals, renewal{s, conn}), r.renewalBytes+len(s.data)
		if s.restored {
			// The old gateway may still be repeating a renewal that points the session back at it. So the next one
			// here comes after that has given up. The jitter spreads out sessions that were restored together.
			s.restored, s.renewAt = false, s.renewAt-clock.Jitter(state.RenewInterval-r.CallLimit)
		} else if r.LeaseMode {
			s.EnterLeaseMode()
		}
	}
	if max(len(r.renewals), len(r.streams)) >= batchSize || r.renewalBytes >= batchBytes {
		r.sendRenewals()
	}
}

func (r *Renewer) begun() bool { return len(r.renewals)+len(r.streams) > 0 }

// Release has a session removed from the store. If that fails, the session expires there, or is void once
// the failure has ended lease mode.
func (r *Renewer) Release(s *Session) {
	if s.phase = released; s.user == "" {
		return
	}
	r.releases = append(r.releases, s.describe())
	if r.releaseBytes += len(s.data); len(r.releases) >= batchSize || r.releaseBytes >= batchBytes {
		r.sendReleases()
	}
}

// ReleaseAgain repeats a session's release, if it has had one. It follows the answer to any call that writes
// the session, because that call may have reached the store after the release did.
func (r *Renewer) ReleaseAgain(s *Session) {
	if s.phase == released {
		r.Release(s)
	}
}

// Flush sends the releases, and the renewals if they have waited long enough. It ends each turn.
func (r *Renewer) Flush() {
	if r.begun() && r.Clock.Now-r.since >= batchAge {
		r.sendRenewals()
	}
	r.sendReleases()
}

func (r *Renewer) sendReleases() {
	if len(r.releases) > 0 {
		r.Call(&state.Call{Request: &state.Call_Release{Release: &state.ReleaseRequest{Sessions: r.releases}}}, func(*state.Answer) {})
	}
	r.releases, r.releaseBytes = nil, 0
}

func (r *Renewer) sendRenewals() {
	renewals := slices.DeleteFunc(r.renewals, func(s renewal) bool { return s.phase != open })
	request := &state.RenewRequest{Streams: r.streams, LeaseMode: r.LeaseMode}
	r.renewals, r.streams, r.renewalBytes = nil, nil, 0
	for _, s := range renewals {
		request.Sessions = append(request.Sessions, s.describe())
	}

	r.Call(&state.Call{Request: &state.Call_Renew{Renew: request}}, func(answer *state.Answer) {
		response := answer.GetRenew()
		r.Renewed(response)
		for _, s := range renewals {
			r.ReleaseAgain(s.Session)
			if response == nil || response.GetIncomplete() {
				s.RenewSoon(r.Clock.Now)
				s.conn.MarkDirty()
			}
		}
	})
}
