package quota_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/quota"
	"github.com/holdfast-im/holdfast/stateserver/internal/usage"
)

// counter keeps one user's usage.
type counter struct {
	mu    sync.Mutex
	usage usage.Usage
	calls int
}

func (l *counter) Charge(_ context.Context, _ string, bytes int64) (usage.Usage, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.usage.Ends.After(time.Now()) {
		l.usage = usage.Usage{Ends: time.Now().Add(24 * time.Hour)}
	}
	l.usage.Amount += bytes
	l.calls++
	return l.usage, nil
}

func TestMetersShareAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, size = 16 << 20, 200
		ctx, l := t.Context(), &counter{}
		meters := []*quota.Meter{quota.New(l, limit), quota.New(l, limit), quota.New(l, limit)}

		sent := 0
		for _, m := range meters {
			m.Add(ctx, "alice", size) // every meter has something unreported when the others reach the limit
			sent++
		}
		for _, m := range meters {
			for ; m.Check(ctx, "alice", size) == nil; sent++ {
				m.Add(ctx, "alice", size)
			}
		}
		if bytes := sent * size; bytes < limit-size || bytes > limit+len(meters)*(limit/1024+size) {
			t.Errorf("%d bytes passed a quota of %d", bytes, limit)
		}
		if l.calls > sent/50 {
			t.Errorf("%d messages took %d calls", sent, l.calls)
		}

		for _, m := range meters {
			go m.Run(ctx)
		}
		time.Sleep(time.Minute)
		if used, _ := l.Charge(ctx, "alice", 0); used.Amount != int64(sent*size) {
			t.Errorf("the counter has %d bytes of %d", used.Amount, sent*size)
		}
		time.Sleep(24 * time.Hour)
		if err := meters[0].Check(ctx, "alice", size); err != nil {
			t.Errorf("on the next day: %v", err)
		}
	})
}

func TestCountingAMessageAllocatesNothing(t *testing.T) {
	ctx, m := t.Context(), quota.New(&counter{}, 1<<30)
	if allocs := testing.AllocsPerRun(100, func() {
		if err := m.Check(ctx, "alice", 200); err != nil {
			t.Fatal(err)
		}
		m.Add(ctx, "alice", 200)
	}); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
