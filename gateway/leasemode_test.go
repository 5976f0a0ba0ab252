package gateway

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func startInLeaseMode(t *testing.T, wrapsHeartbeat bool) (*running, *fakeServer) {
	server := newFakeServer(t)
	server.locked(func() { server.confidence, server.wrapsHeartbeat = state.Confidence_CONFIDENCE_SURE, wrapsHeartbeat })
	g := start(t, server)
	g.awaitLeaseMode(true)
	return g, server
}

func (r *running) awaitLeaseMode(want bool) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprint("lease mode to be ", want), func() (err error) {
		r.group.each(func(l *loop) {
			if l.renewer.LeaseMode != want {
				err = fmt.Errorf("in loop %d it is not", l.index)
			}
		})
		return err
	})
}

func TestWhatEndsLeaseMode(t *testing.T) {
	t.Parallel()
	answer := func(adjust func(*state.Answer)) func(*running, *fakeServer) {
		return func(_ *running, s *fakeServer) {
			s.locked(func() { s.adjust = func(_ *state.Call, a *state.Answer) { adjust(a) } })
		}
	}
	for name, cause := range map[string]func(*running, *fakeServer){
		"a StateServer in doubt": func(_ *running, s *fakeServer) {
			s.locked(func() { s.confidence = state.Confidence_CONFIDENCE_IN_DOUBT })
		},
		"a broken link":         func(_ *running, s *fakeServer) { s.server.Stop() },
		"a push without a link": func(g *running, _ *fakeServer) { g.push(&state.PushBatch{}) },
		"a handover": func(g *running, s *fakeServer) {
			launch(g.t, s, takeOverFrom(g))
		},
		"an unlinked StateServer": answer(func(a *state.Answer) {
			if lease := a.GetLease(); lease != nil {
				lease.ServerIds = append(lease.ServerIds, "another")
			}
		}),
		"a forgotten lease": answer(func(a *state.Answer) {
			if lease := a.GetLease(); lease != nil {
				lease.PreviousSerial = 0
			}
		}),
		"a failed release": func(g *running, s *fakeServer) {
			answer(func(a *state.Answer) {
				if a.GetRelease() != nil {
					a.Response = &state.Answer_Unavailable{}
				}
			})(g, s)
			check(g.t, g.login("alice").conn.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, server := startInLeaseMode(t, false)
			cause(g, server)
			g.awaitLeaseMode(false)
		})
	}
}

func TestHeartbeatIsForwardedOnlyIfAStateServerHasAUseForIt(t *testing.T) {
	t.Parallel()
	const timestamp, malformed = "\x08\x01", "\x08"
	for name, tt := range map[string]struct {
		wrapped   bool
		data      string
		forwarded bool
	}{"plain": {false, timestamp, false}, "wrapped": {true, timestamp, true}, "malformed": {false, malformed, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, server := startInLeaseMode(t, tt.wrapped)
			c := g.login("alice")
			g.awaitConn("a quiet client", func(c *conn) bool { return c.loop.clock.Now-c.commands.WaitingSince() > 5*time.Second })
			c.write(commandFrame(protocol.CommandType_HEARTBEAT, tt.data))
			if tt.forwarded {
				c.expect("HEARTBEAT " + tt.data)
			} else {
				c.expect("HEARTBEAT")
			}
			if requests := server.count("receive"); (requests == 2) != tt.forwarded {
				t.Errorf("there were %d requests", requests)
			}
		})
	}
}

func TestOnlyAnOlderStateServersPushIsReportedToTheOthers(t *testing.T) {
	t.Parallel()
	for _, checksIn := range []bool{false, true} {
		g, server := startInLeaseMode(t, false)
		g.push(&state.PushBatch{ChecksIn: checksIn})
		before := server.count("lease")
		testenv.Eventually(t, "a lease call that began after the push", func() error {
			if n := server.count("lease") - before; n < 2 {
				return fmt.Errorf("there were %d", n)
			}
			return nil
		})
		if reported := server.count("older_server") > 0; reported == checksIn {
			t.Errorf("a StateServer that checks in: %t; reported as older: %t", checksIn, reported)
		}
	}
}
