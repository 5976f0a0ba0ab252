package session

import (
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

// recorder is a Renewer whose calls the test answers. It is also the Conn of its sessions.
type recorder struct {
	Renewer

	calls   []*state.Call
	answer  func(*state.Answer) // the last call's
	dirtied int
}

func newRecorder() *recorder {
	r := new(recorder)
	r.Renewer = Renewer{Clock: clock.New(), CallLimit: 10 * second, Renewed: func(*state.RenewResponse) {}}
	r.Call = func(request *state.Call, answered func(*state.Answer)) {
		r.calls, r.answer = append(r.calls, request), answered
	}
	return r
}

func (r *recorder) MarkDirty() { r.dirtied++ }

func (r *recorder) renewNow(s *Session) (answer func(*state.Answer)) {
	r.Renew(s, r, nil)
	r.Clock.Now += batchAge
	r.Flush()
	return r.answer
}

func TestRenewalsLeaveWhenTheBatchIsFullOrOld(t *testing.T) {
	r, closing := newRecorder(), loggedIn(0)
	for range batchSize + 1 {
		r.Renew(loggedIn(0), r, nil)
	}
	r.Renew(closing, r, []string{"s"})
	closing.Stop()
	if r.Flush(); len(r.calls) != 1 || len(r.calls[0].GetRenew().GetSessions()) != batchSize {
		t.Fatalf("at first there were %d calls", len(r.calls))
	}
	r.Clock.Now += batchAge
	r.Flush()
	if got := r.calls[len(r.calls)-1].GetRenew(); len(got.GetSessions()) != 1 || len(got.GetStreams()) != 1 {
		t.Errorf("the second call is %v", got)
	}
}

func TestOnlyAFailedRenewalIsRepeatedSoon(t *testing.T) {
	for name, tt := range map[string]struct {
		response *state.RenewResponse
		repeated bool
	}{
		"complete": {&state.RenewResponse{}, false}, "incomplete": {&state.RenewResponse{Incomplete: true}, true}, "not served": {nil, true},
	} {
		r, s := newRecorder(), loggedIn(0)
		r.renewNow(s)(&state.Answer{Response: &state.Answer_Renew{Renew: tt.response}})
		if now := r.Clock.Now; s.RenewalDue(now+RetryAfter-1) || s.RenewalDue(now+2*RetryAfter) != tt.repeated || (r.dirtied > 0) != tt.repeated {
			t.Errorf("%s: the next is %v later, after %d dirtied", name, s.renewAt-now, r.dirtied)
		}
	}
}

func TestReleaseIsRepeatedAfterARenewalThatMayHaveOvertakenIt(t *testing.T) {
	for name, tt := range map[string]struct {
		end      func(*recorder, *Session)
		releases int
	}{
		"closed": {func(r *recorder, s *Session) { r.Release(s); s.Stop() }, 2},
		"moved":  {func(_ *recorder, s *Session) { s.Stop() }, 0},
	} {
		r, s := newRecorder(), loggedIn(0)
		answer := r.renewNow(s)
		tt.end(r, s)
		r.Release(anonymous())
		answer(&state.Answer{})
		r.Flush()
		if got := r.calls[len(r.calls)-1].GetRelease().GetSessions(); len(got) != tt.releases || s.RenewalDue(clock.Never-1) {
			t.Errorf("%s: released %v, and the next renewal is at %v", name, got, s.renewAt)
		}
	}
}

func TestRestoredSessionIsRenewedAgainOnlyAfterTheOldGatewayHasGivenUp(t *testing.T) {
	r := newRecorder()
	for range 100 {
		var s Session
		s.Restore(&state.SavedConnection{Upgraded: true, Session: &state.Session{Uid: "alice"}}, 0)
		if r.Renew(&s, r, nil); s.RenewalDue(r.CallLimit-1) || !s.RenewalDue(state.RenewInterval) {
			t.Fatalf("the next renewal is at %v", s.renewAt)
		}
	}
}

func TestLeaseModeRenewsRarelyUntilItEnds(t *testing.T) {
	r, s := newRecorder(), loggedIn(0)
	r.LeaseMode = true
	var renewedAt []time.Duration
	for r.Clock.Now < time.Hour {
		r.Clock.Now, r.calls = s.renewAt, nil
		if r.renewNow(s); len(r.calls) > 0 && r.calls[0].GetRenew().GetLeaseMode() {
			renewedAt = append(renewedAt, r.Clock.Now)
		}
	}
	for i, at := range renewedAt[1:] {
		if gap := at - renewedAt[i]; gap > state.LongRenewInterval || gap < state.LongRenewInterval/2 {
			t.Errorf("it was renewed at %v", renewedAt)
		}
	}

	r.LeaseMode, r.calls = false, nil
	s.LeaveLeaseMode(r.Clock.Now)
	due := s.RenewalDue(r.Clock.Now + leaveWithin)
	r.renewNow(s)
	r.renewNow(s)
	if len(renewedAt) < 6 || !due || len(r.calls) != 2 || r.calls[0].GetRenew().GetLeaseMode() {
		t.Errorf("%d renewals in an hour; then due: %t, with the calls %v", len(renewedAt), due, r.calls)
	}
}
