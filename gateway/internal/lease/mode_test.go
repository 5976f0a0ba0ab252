package lease

import (
	"testing"
	"time"
)

func TestDoubtEndsLeaseModeForTheLifeOfASession(t *testing.T) {
	var m mode
	origin := time.Now()
	for _, step := range []struct {
		second      int
		doubt       bool
		on, changed bool
		voidBefore  int // in seconds; 0: none
	}{
		{second: 0, on: true, changed: true},
		{second: 100, doubt: true, changed: true},
		{second: 200, doubt: true},
		{second: 219},
		{second: 220, voidBefore: 160},
		{second: 319, voidBefore: 160},
		{second: 320, on: true, changed: true, voidBefore: 160},
		{second: 400, doubt: true, changed: true, voidBefore: 160},
		{second: 520, on: true, changed: true, voidBefore: 460},
	} {
		var want int64
		if step.voidBefore > 0 {
			want = origin.Add(time.Duration(step.voidBefore) * time.Second).UnixMilli()
		}
		changed := m.update(origin.Add(time.Duration(step.second)*time.Second), step.doubt)
		if m.on != step.on || changed != step.changed || m.voidBefore != want {
			t.Fatalf("at %d s: on %t, changed %t, void before %d; want %+v", step.second, m.on, changed, m.voidBefore, step)
		}
	}
}
