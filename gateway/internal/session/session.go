// Package session keeps a connection's session alive, and says when it is over. It has the deadlines of the
// handshake, the login and the token, pings a silent client, and renews and releases the session in the store.
// It does no I/O, and is for one goroutine.
package session

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

// Timeouts are the limits that all sessions share.
type Timeouts struct {
	Login time.Duration // from accept to login
	Idle  time.Duration // of silence, until the close
	Ping  time.Duration // of silence, until a ping
}

// Activity is what the rest of a connection is doing, as far as it affects the session's deadlines.
type Activity struct {
	// Waiting means that the client waits for a reply. The login and idle timeouts stand still meanwhile.
	Waiting      bool
	WaitingSince time.Duration
	// Blocked means that the socket takes no output, so a ping would only queue.
	Blocked bool
}

// Event is something that has come due.
type Event uint8

// The events. All but None and Ping end the connection.
const (
	None Event = iota
	Ping
	HandshakeTimeout
	LoginTimeout
	IdleTimeout
	TokenExpired
)

type phase uint8

const (
	handshaking phase = iota
	open
	stopped  // it is renewed no more: the connection is closing, or has moved to another process
	released // and the store has been told to remove it
)

// Session is one connection's session. Times are on the loop's clock.
type Session struct {
	id   uint64
	user string
	data []byte

	deadline time.Duration // of the login, and after it of the token
	heardAt  time.Duration // the last sign of life
	pingedAt time.Duration
	renewAt  time.Duration
	phase    phase
	skips    uint8 // how many more renewals lease mode leaves out
	restored bool  // it has come from another process, and has not been renewed here yet
}

// New returns the session of a connection that has just been accepted, and must log in by deadline.
func New(id uint64, now, deadline time.Duration) Session {
	return Session{id: id, heardAt: now, deadline: deadline, renewAt: clock.Never}
}

// ID returns the connection's ID, which stays the same through handovers.
func (s *Session) ID() uint64 { return s.id }

// User returns who has logged in, or "".
func (s *Session) User() string { return s.user }

// Data returns what the StateServers keep with the connection. The gateway passes it on unread.
func (s *Session) Data() []byte { return s.data }

// Deadline returns when the time to log in ends, or after the login when the token expires.
func (s *Session) Deadline() time.Duration { return s.deadline }

// SetDeadline changes when the time to log in ends.
func (s *Session) SetDeadline(at time.Duration) { s.deadline = at }

// Open notes that the handshake is over.
func (s *Session) Open(now time.Duration) { s.phase, s.heardAt = open, now }

// MarkAlive notes a sign of life.
func (s *Session) MarkAlive(now time.Duration) { s.heardAt = now }

// Stop ends the renewals.
func (s *Session) Stop() { s.phase, s.renewAt = max(s.phase, stopped), clock.Never }

// Update takes in the user, the data and the token's expiry, where a StateServer's response has them.
func (s *Session) Update(now time.Duration, response *state.ReceiveMessageResponse) {
	if user := response.GetBoundUserId(); user != "" && s.user == "" {
		// The jitter keeps clients that log in together from being renewed together.
		s.user, s.renewAt = user, now+state.RenewInterval-clock.Jitter(state.RenewInterval/2)
	}
	if data := response.GetSession(); len(data) > 0 {
		s.data, s.deadline = data, clock.Never
		if ms := response.GetExpiresAt(); ms != 0 {
			s.deadline = clock.After(now, time.Until(time.UnixMilli(ms)))
		}
	}
}

// ResumeLogin restarts the login timeout after a client that is not logged in has waited for replies, and
// reports whether any time is left. The deadline is extended by a wait that held up a login or was long. It is
// not for short ones, or other commands could stop the timeout for ever. A client told to retry starts afresh.
func (s *Session) ResumeLogin(now time.Duration, t *Timeouts, waited time.Duration, heldLogin, toldToRetry bool) bool {
	if toldToRetry {
		s.deadline = now + t.Login
	} else if heldLogin || waited > time.Second {
		s.deadline += waited
	}
	return now < s.deadline
}

// due returns when the session next expires, is idle and needs a ping.
func (s *Session) due(t *Timeouts, a Activity) (expire, idle, ping time.Duration) {
	expire, idle, ping = s.deadline, clock.Never, clock.Never
	if s.phase != open {
		return expire, idle, ping
	}
	if !a.Waiting {
		idle = s.heardAt + t.Idle
	} else if s.user == "" {
		expire = clock.Never
	}
	if !a.Blocked {
		ping = max(s.heardAt, s.pingedAt) + t.Ping
	}
	return expire, idle, ping
}

// NextDue returns when Tick or RenewalDue next has something to report.
func (s *Session) NextDue(t *Timeouts, a Activity) time.Duration {
	expire, idle, ping := s.due(t, a)
	return min(expire, idle, ping, s.renewAt)
}

// Tick returns the event that has come due, which the caller must act on.
func (s *Session) Tick(now time.Duration, t *Timeouts, a Activity) Event {
	switch expire, idle, ping := s.due(t, a); {
	case now >= expire && s.phase == handshaking:
		return HandshakeTimeout
	case now >= expire && s.user == "":
		return LoginTimeout
	case now >= expire:
		return TokenExpired
	case now >= idle:
		return IdleTimeout
	case now >= ping:
		s.pingedAt = now
		return Ping
	default:
		return None
	}
}

func (s *Session) describe() *state.Session {
	return &state.Session{ConnectionId: s.id, Uid: s.user, Session: s.data}
}

// Save adds the session to the state of a handover. Times cross as durations, since each process has its own clock.
func (s *Session) Save(saved *state.SavedConnection, now time.Duration, a Activity) {
	saved.Session = s.describe()
	left := s.deadline - now
	if !a.Waiting {
		saved.SilentFor = durationpb.New(now - s.heardAt)
	} else if s.user == "" {
		left = s.deadline - a.WaitingSince
	}
	if s.deadline < clock.Never {
		saved.TimeLeft = durationpb.New(left)
	}
}

// Restore is the reverse of Save. A user's session is due for renewal at once, so that kicks and presence find it here.
func (s *Session) Restore(saved *state.SavedConnection, now time.Duration) {
	*s = New(saved.GetSession().GetConnectionId(), now-saved.GetSilentFor().AsDuration(), clock.Never)
	s.user, s.data, s.pingedAt = saved.GetSession().GetUid(), saved.GetSession().GetSession(), -clock.Never
	if left := saved.GetTimeLeft(); left != nil {
		s.deadline = clock.After(now, left.AsDuration())
	}
	if saved.GetUpgraded() {
		s.phase, s.restored = open, true
	}
	if s.restored && s.user != "" {
		s.renewAt = now
	}
}
