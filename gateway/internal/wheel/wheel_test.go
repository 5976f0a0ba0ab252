package wheel

import (
	"math/rand/v2"
	"testing"
	"time"
)

// Timers are set, moved and stopped at random, also while others fire.
func TestTimersFireOnceAndOnTime(t *testing.T) {
	const step = 10
	rng := rand.New(rand.NewPCG(1, 2))
	w := New[int](step, 8)
	timers := make([]Timer[int], 50)
	due := map[int]time.Duration{}
	var now time.Duration
	meddle := func() {
		i := rng.IntN(len(timers))
		if rng.IntN(4) == 0 {
			timers[i].Stop()
			delete(due, i)
			return
		}
		timers[i].Owner, due[i] = i, now+1+time.Duration(rng.IntN(300))
		w.Set(&timers[i], due[i])
	}

	fired := 0
	for range 20000 {
		meddle()
		now += time.Duration(rng.IntN(25))
		w.Advance(now, func(i int) {
			if at, set := due[i]; !set || at > now {
				t.Fatalf("at %d: timer %d fired; set %t, due at %d", now, i, set, at)
			}
			delete(due, i)
			fired++
			meddle()
		})
		for i, at := range due {
			if at <= now-step {
				t.Fatalf("at %d: timer %d, due at %d, has not fired", now, i, at)
			}
		}
	}
	if fired < 1000 {
		t.Errorf("only %d timers fired", fired)
	}
}

func TestTimerInThePastFiresAtTheNextStep(t *testing.T) {
	w := New[string](10, 8)
	w.Advance(100, nil)
	w.Set(&Timer[string]{Owner: "late"}, -5)
	got := ""
	w.Advance(110, func(owner string) { got = owner })
	if got != "late" {
		t.Error("it did not fire")
	}
}

func setAndFire() func() {
	w, timer, now := New[int](10, 1024), new(Timer[int]), time.Duration(0)
	return func() {
		w.Set(timer, now+5000)
		w.Set(timer, now+10)
		now += 10
		w.Advance(now, func(int) {})
	}
}

func BenchmarkSetAndFire(b *testing.B) {
	b.ReportAllocs()
	for run := setAndFire(); b.Loop(); {
		run()
	}
}

func TestWheelAllocatesNothing(t *testing.T) {
	if allocs := testing.AllocsPerRun(100, setAndFire()); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
