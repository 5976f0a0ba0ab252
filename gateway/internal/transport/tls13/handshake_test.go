package tls13

import (
	"testing"
	"testing/synctest"
)

func TestAHandshakeThatGetsNoTurnIsOverloaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, posted := NewServer(1), make(chan func())
		for range cap(s.working) {
			s.working <- struct{}{}
		}
		var got Step
		h := s.Start(func(f func()) bool { posted <- f; return true }, func(step Step) { got = step })
		h.Feed([]byte{22, 3, 1, 0, 1, 1})
		(<-posted)()
		if h.End(); got.Result != Overloaded || s.Pending() != 0 {
			t.Errorf("got %+v, with %d pending", got, s.Pending())
		}
	})
}
