// Package budget bounds the bytes that a StateServer has read from Redis and not yet sent on. A read waits for its
// bytes before it starts, and keeps them until the answer to its call has left.
//
// Reads wait in a fair queue. That is also fair between connections, since a gateway has at most five reads in flight
// for each. Identical reads that are waiting share one result. Everything here is safe for concurrent use.
package budget

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxWait bounds each of a read's two waits: for its account, and for the whole budget.
const maxWait = 15 * time.Second

// ErrBusy is the outcome of a read that did not get its bytes. It has done nothing.
var ErrBusy = status.Error(codes.Unavailable, "the StateServer has too much to read; try again")

// Budget is the bytes of one StateServer.
type Budget struct {
	accountBytes int
	shared       prometheus.Counter

	mu    sync.Mutex // also guards the accounts, and their calls and reads
	queue fairQueue
}

// New returns a budget of total bytes, of which one account may hold accountBytes.
func New(total, accountBytes int, metrics prometheus.Registerer) *Budget {
	b := &Budget{accountBytes: accountBytes, queue: fairQueue{limit: total}}
	factory := promauto.With(metrics)
	b.shared = factory.NewCounter(prometheus.CounterOpts{
		Name: "holdfast_stateserver_reads_shared_total",
		Help: "Reads that took the result of an identical one, and so cost Redis nothing more.",
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "holdfast_stateserver_read_bytes",
		Help: "Bytes of the read budget in use: what is being read from Redis, or waits to be sent.",
	}, func() float64 { return float64(b.Used()) })
	return b
}

// Used returns the bytes in use.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.queue.used
}

// Account is the part of a budget that one receiver of answers uses, such as a gateway. It has a limit of its own, so
// that a receiver that stops reading cannot hold the whole budget.
type Account struct {
	budget *Budget
	closed <-chan struct{}
	queue  fairQueue
	latest map[any]*read // for each key, the read that is waiting, or else the one that is running
}

// Account returns a new account. Its reads stop waiting when closed, which may be nil, is closed.
func (b *Budget) Account(closed <-chan struct{}) *Account {
	return &Account{budget: b, closed: closed, queue: fairQueue{limit: b.accountBytes}, latest: map[any]*read{}}
}

// take waits for bytes from the account, and then from the whole budget.
func (a *Account) take(ctx context.Context, bytes int) error {
	if err := a.takeFrom(ctx, &a.queue, bytes); err != nil {
		return err
	}
	err := a.takeFrom(ctx, &a.budget.queue, bytes)
	if err != nil {
		a.locked(func() { a.queue.add(-bytes) })
	}
	return err
}

func (a *Account) takeFrom(ctx context.Context, q *fairQueue, bytes int) error {
	var w *waiter
	if a.locked(func() { w = q.request(bytes) }); w == nil {
		return nil
	}
	select {
	case <-w.granted:
		return nil
	case <-time.After(maxWait):
	case <-a.closed:
	case <-ctx.Done():
	}
	a.locked(func() { q.cancel(w) })
	return ErrBusy
}

// add changes the bytes that the account holds. The caller has the lock.
func (a *Account) add(bytes int) {
	a.queue.add(bytes)
	a.budget.queue.add(bytes)
}

func (a *Account) locked(f func()) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	f()
}
