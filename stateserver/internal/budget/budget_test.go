package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// reader is a call with one read, whose store answers at once unless told to wait.
type reader struct {
	*Call
	done  atomic.Bool
	value int
	err   error
}

func startRead(ctx context.Context, a *Account, key any, bytes int, store func() int) *reader {
	r := &reader{}
	ctx, r.Call = a.Begin(ctx)
	go func() {
		r.value, r.err = Read(ctx, key, bytes, func() (int, int, error) { return store(), bytes, nil })
		r.done.Store(true)
	}()
	synctest.Wait()
	return r
}

func quick() int { return 0 }

func (r *reader) release() {
	r.Release()
	synctest.Wait()
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestSmallReadOvertakesManyLargeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(4000, 2000, nil)
		a := b.Account(nil)
		var large []*reader
		for range 100 {
			large = append(large, startRead(t.Context(), a, nil, 1000, quick))
		}
		for i, r := range large {
			expect(t, "a large read is done in its turn", r.done.Load(), true)
			expect(t, "bytes in use", b.Used(), min(2000, 1000*(len(large)-i)))
			if i == 50 {
				small := startRead(t.Context(), a, nil, 10, quick)
				r.release()
				expect(t, "the small read is done", small.done.Load(), true)
				small.release()
			}
			r.release()
		}
		expect(t, "bytes in use", b.Used(), 0)
	})
}

func TestLargeReadIsNotOvertakenForEver(t *testing.T) {
	q := fairQueue{limit: 100}
	q.request(100)
	large := q.request(100)
	q.request(10)
	q.add(-100)
	for overtakers := 0; slices.Contains(q.waiters, large); overtakers++ {
		if overtakers > 100 {
			t.Fatal("the large read is still waiting")
		}
		q.request(10)
		q.add(-10)
	}
}

func TestStuckAccountLeavesRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, closed := New(2000, 1000, nil), make(chan struct{})
		stuck := b.Account(closed)
		startRead(t.Context(), stuck, nil, 1000, quick)
		waiting := startRead(t.Context(), stuck, nil, 1000, quick)
		expect(t, "another account's read is done", startRead(t.Context(), b.Account(nil), nil, 1000, quick).done.Load(), true)
		expect(t, "a third account's read is done", startRead(t.Context(), b.Account(closed), nil, 1, quick).done.Load(), false)

		close(closed)
		synctest.Wait()
		expect(t, "the waiting read was turned away", waiting.done.Load() && errors.Is(waiting.err, ErrBusy), true)
		expect(t, "bytes in use", b.Used(), 2000)
	})
}

func TestIdenticalReadsShareOnlyAResultThatIsNoOlderThanThey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(10000, 10000, nil)
		a, answers := b.Account(nil), make(chan int)
		store := func() int { return <-answers }
		answer := func(value int) { answers <- value; synctest.Wait() }

		first := startRead(t.Context(), a, "key", 1000, store)
		var later []*reader
		for range 50 {
			later = append(later, startRead(t.Context(), a, "key", 1000, store))
		}
		answer(1)
		private := startRead(Private(t.Context()), a, "key", 1000, quick)
		answer(2)
		expect(t, "the first value", first.value, 1)
		expect(t, "the private value", private.value, 0)

		first.release()
		private.release()
		for _, r := range later {
			expect(t, "a later value", r.value, 2)
			expect(t, "bytes in use", b.Used(), 1000)
			r.release()
		}
		expect(t, "bytes in use", b.Used(), 0)
		expect(t, "keys remembered", len(a.latest), 0)
	})
}

func TestCallsThatReadTwiceDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(2000, 2000, nil).Account(nil)
		first, _ := a.Begin(t.Context())
		second, _ := a.Begin(t.Context())
		for _, ctx := range []context.Context{first, second, first, second} {
			_, err := Read(ctx, nil, 1000, func() (int, int, error) { return 0, 1000, nil })
			expect(t, "error", err, nil)
		}
	})
}

func TestEveryByteComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rng, b := rand.New(rand.NewPCG(1, 2)), New(3000, 2000, nil)
		accounts := []*Account{b.Account(nil), b.Account(nil), b.Account(nil)}
		var readers []*reader
		for range 2000 {
			// A call may be released before its read is done, and a read may be given up.
			ctx, cancel := context.WithCancel(t.Context())
			key := []any{nil, 1, 2}[rng.IntN(3)]
			readers = append(readers, startRead(ctx, accounts[rng.IntN(3)], key, 1+rng.IntN(1500), quick))
			if rng.IntN(4) == 0 {
				cancel()
			}
			t.Cleanup(cancel)
			if i := rng.IntN(20); i < len(readers) {
				readers[i].release()
				readers = slices.Delete(readers, i, i+1)
			}
			if used := b.Used(); used > 3000 {
				t.Fatalf("%d bytes are in use", used)
			}
		}
		for _, r := range readers {
			r.release()
		}
		expect(t, "bytes in use", b.Used(), 0)
	})
}
