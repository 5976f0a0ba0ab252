package session

import (
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

const second = time.Second

var timeouts = &Timeouts{Login: 10 * second, Idle: 12 * second, Ping: 4 * second}

func anonymous() *Session {
	s := New(1, 0, timeouts.Login)
	s.Open(0)
	return &s
}

func loggedIn(expiresAt int64) *Session {
	s := anonymous()
	s.Update(0, &state.ReceiveMessageResponse{BoundUserId: "alice", Session: []byte("data"), ExpiresAt: expiresAt})
	return s
}

func TestHowASilentSessionEnds(t *testing.T) {
	inHandshake := New(1, 0, timeouts.Login)
	for name, tt := range map[string]struct {
		session  *Session
		activity Activity
		pings    int
		want     Event
		at       time.Duration
	}{
		"in its handshake":    {&inHandshake, Activity{}, 0, HandshakeTimeout, 10 * second},
		"not logged in":       {anonymous(), Activity{}, 2, LoginTimeout, 10 * second},
		"logged in":           {loggedIn(0), Activity{}, 2, IdleTimeout, 12 * second},
		"blocked":             {loggedIn(0), Activity{Blocked: true}, 0, IdleTimeout, 12 * second},
		"token has expired":   {loggedIn(1), Activity{Waiting: true}, 0, TokenExpired, 0},
		"login is waiting":    {anonymous(), Activity{Waiting: true}, 3, None, 14 * second},
		"command is waiting":  {loggedIn(0), Activity{Waiting: true}, 3, None, 14 * second},
		"token lasts forever": {loggedIn(1 << 62), Activity{}, 2, IdleTimeout, 12 * second},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				now   time.Duration
				got   Event
				pings int
			)
			for ; now < 14*second; now += second {
				due := tt.session.NextDue(timeouts, tt.activity) <= now
				event := tt.session.Tick(now, timeouts, tt.activity)
				if due != (event != None) {
					t.Fatalf("at %v: due is %t, and the event is %d", now, due, event)
				} else if event == Ping {
					pings++
				} else if got = event; got != None {
					break
				}
			}
			if got != tt.want || now != tt.at || pings != tt.pings {
				t.Errorf("got event %d at %v, after %d pings", got, now, pings)
			}
		})
	}
}

func TestWhichWaitsAreGivenBackToTheLogin(t *testing.T) {
	for name, tt := range map[string]struct {
		waited                 time.Duration
		heldLogin, toldToRetry bool
		want                   time.Duration
	}{
		"a short one":          {waited: second, want: 10 * second},
		"a short one, a login": {waited: second, heldLogin: true, want: 11 * second},
		"a long one":           {waited: 5 * second, want: 15 * second},
		"told to retry":        {waited: 5 * second, toldToRetry: true, want: 20 * second},
	} {
		s := anonymous()
		if inTime := s.ResumeLogin(10*second, timeouts, tt.waited, tt.heldLogin, tt.toldToRetry); s.Deadline() != tt.want || inTime != (tt.want > 10*second) {
			t.Errorf("%s: the deadline is %v, and in time is %t", name, s.Deadline(), inTime)
		}
	}
}

func TestTimesCrossAHandoverAsDurations(t *testing.T) {
	const now, later = 3 * second, time.Hour
	for name, tt := range map[string]struct {
		session          *Session
		activity         Activity
		deadline, silent time.Duration
	}{
		"not logged in":    {anonymous(), Activity{}, later + 7*second, now},
		"login is waiting": {anonymous(), Activity{Waiting: true, WaitingSince: second}, later + 9*second, 0},
		"logged in":        {loggedIn(0), Activity{}, clock.Never, now},
	} {
		var s Session
		saved := &state.SavedConnection{Upgraded: true}
		tt.session.Save(saved, now, tt.activity)
		s.Restore(saved, later)
		if s.ID() != 1 || s.User() != tt.session.User() || s.Deadline() != tt.deadline || later-s.heardAt != tt.silent || s.RenewalDue(later) != (s.User() != "") {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}
