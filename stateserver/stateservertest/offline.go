package stateservertest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/holdfast-im/holdfast/stateserver/internal/offline"
)

const offlineTimeout = time.Minute

// offlineQueue works through the offline hook's queues when a test asks for that. It watches them in the store, where
// package notice keeps each as a sorted set by the time in Unix ms at which a call is due.
type offlineQueue struct {
	mu       sync.Mutex        // held while the notifier runs
	notifier *offline.Notifier // nil: there is no hook
	store    *miniredis.Miniredis
	keys     []string
}

func newOfflineQueue(notifier *offline.Notifier, store *miniredis.Miniredis, cluster string) *offlineQueue {
	prefix := "hf1:" + cluster // The keys are a released format; see docs/storage.md.
	return &offlineQueue{notifier: notifier, store: store, keys: []string{prefix + ":{offline}:queue", prefix + ":{reminders}:queue"}}
}

func (q *offlineQueue) callHook() error {
	if q.notifier == nil {
		return errors.New("stateservertest: the Config has no OfflineHook")
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), offlineTimeout)
	defer cancel()

	// End the wait of the calls that have failed before.
	_, waiting := q.calls()
	for _, c := range waiting {
		if _, err := q.store.ZAdd(c.key, float64(time.Now().UnixMilli()), c.member); err != nil {
			return fmt.Errorf("stateservertest: repeat a call of the offline hook: %w", err)
		}
	}
	// A call can queue further ones, as for a group's next page of members.
	for {
		switch due, failed := q.calls(); {
		case len(due) == 0 && len(failed) == 0:
			return nil
		case len(due) == 0 || ctx.Err() != nil:
			return fmt.Errorf("the offline hook has not taken %d of its calls; the test's log has the first cause", len(due)+len(failed))
		}
		q.runDue(ctx)
	}
}

// runDue runs the notifier until it has begun every call that is due, and then waits for those to end.
func (q *offlineQueue) runDue(ctx context.Context) {
	claiming, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { q.notifier.Run(claiming, ctx) })
	for due, _ := q.calls(); len(due) > 0 && ctx.Err() == nil; due, _ = q.calls() {
		time.Sleep(time.Millisecond)
	}
	stop()
	running.Wait()
}

type queuedCall struct{ key, member string }

// calls lists what is queued. A call that is due later is running, or has failed and waits to be repeated.
func (q *offlineQueue) calls() (due, later []queuedCall) {
	for _, key := range q.keys {
		// SortedSet would return the store's own map, which is not safe to read while a script runs.
		members, _ := q.store.ZMembers(key) // An empty queue has no key.
		for _, member := range members {
			// A call that has just ended scores 0, and counts as due until the next look.
			if at, _ := q.store.ZScore(key, member); at <= float64(time.Now().UnixMilli()) {
				due = append(due, queuedCall{key, member})
			} else {
				later = append(later, queuedCall{key, member})
			}
		}
	}
	return due, later
}
