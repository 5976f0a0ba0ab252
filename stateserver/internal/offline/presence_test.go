package offline

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestScansLeaveRoomInTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		answer := make(chan struct{})
		p := newPresence(func(_ context.Context, users []string) ([][]string, error) {
			asked.Add(int64(len(users)))
			<-answer
			return make([][]string, len(users)), nil
		})
		var callers sync.WaitGroup
		ask := func(find func(context.Context, []string) ([]string, error), users int) {
			callers.Go(func() {
				if absent, err := find(t.Context(), make([]string, users)); len(absent) != users {
					t.Errorf("%d of %d users are absent: %v", len(absent), users, err)
				}
			})
			synctest.Wait()
		}

		for range concurrency {
			ask(p.scan, pageSize)
		}
		ask(p.absent, 1)
		if got := asked.Load(); got != 128+1 {
			t.Errorf("%d calls are with the store, want 128 of scans and the direct message's", got)
		}
		close(answer)
		callers.Wait()
	})
}
