package budget

import (
	"context"
	"sync/atomic"
)

// Call holds the bytes of the latest read that was made for one answer. It gives them back before it reads again, since
// calls that kept bytes while they waited for more could deadlock.
type Call struct {
	account  *Account
	released atomic.Bool
	hasRead  atomic.Bool // lets Release skip the lock for a call that has read nothing
	held     *read
}

type (
	callKey    struct{}
	privateKey struct{}
)

// Begin returns a context whose reads are charged to the account until the call is released.
func (a *Account) Begin(ctx context.Context) (context.Context, *Call) {
	c := &Call{account: a}
	return context.WithValue(ctx, callKey{}, c), c
}

// Private returns a context whose reads share no result, for a caller that may modify it.
func Private(ctx context.Context) context.Context { return context.WithValue(ctx, privateKey{}, true) }

// Release gives back the call's bytes, and those of a shared read if it is the last to hold it.
func (c *Call) Release() {
	if c.released.Store(true); c.hasRead.Load() {
		c.account.locked(c.dropHeld)
	}
}

// dropHeld ends the call's hold on its latest read. The caller has the lock.
func (c *Call) dropHeld() {
	if c.held != nil {
		c.account.drop(c.held)
		c.held = nil
	}
}

// read is one read from the store, and its result.
type read struct {
	holders int  // calls that have not been released, and the reader itself
	bytes   int  // taken from the account
	started bool // no further call may join
	done    chan struct{}

	value any
	err   error
}

// drop ends one hold on a read. The caller has the lock.
func (a *Account) drop(r *read) {
	if r.holders--; r.holders == 0 {
		a.add(-r.bytes)
	}
}

// Read waits for about as many bytes as it expects, and then runs do, which returns a value and its real size. In a
// context without a call it just runs do.
//
// Reads with the same key, unless that is nil, share one value, which nobody may modify. A caller can join a read only
// until it starts, so no result is older than its call. Reads with one key run one at a time, so that all who ask
// during one share the next.
func Read[V any](ctx context.Context, key any, expected int, do func() (V, int, error)) (V, error) {
	c, _ := ctx.Value(callKey{}).(*Call)
	if c == nil {
		value, _, err := do()
		return value, err
	}
	if ctx.Value(privateKey{}) != nil {
		key = nil
	}

	r, previous, joined := c.join(key)
	if joined {
		c.account.budget.shared.Inc()
		<-r.done
	} else {
		if previous != nil {
			<-previous.done
		}
		c.account.run(ctx, r, key, expected, func() (any, int, error) { return do() })
	}
	value, _ := r.value.(V)
	return value, r.err
}

// join makes the call a holder of the read that is waiting under key, or else of a new one, which must follow previous.
func (c *Call) join(key any) (r, previous *read, joined bool) {
	a := c.account
	c.hasRead.Store(true)
	a.locked(func() {
		c.dropHeld()
		r = a.latest[key]
		if joined = r != nil && !r.started; !joined {
			previous, r = r, &read{holders: 1, done: make(chan struct{})}
			if key != nil {
				a.latest[key] = r
			}
		}
		if !c.released.Load() { // A goroutine that has outlived its handler may still read with a released call.
			r.holders++
			c.held = r
		}
	})
	return r, previous, joined
}

func (a *Account) run(ctx context.Context, r *read, key any, expected int, do func() (any, int, error)) {
	taken, size := 0, 0
	defer a.locked(func() {
		a.add(size - taken)
		r.bytes = size
		a.drop(r)
		if a.latest[key] == r {
			delete(a.latest, key)
		}
		close(r.done)
	})
	if r.err = a.take(ctx, expected); r.err == nil {
		taken = expected
		a.locked(func() { r.started = true })
		r.value, size, r.err = do()
	}
}
