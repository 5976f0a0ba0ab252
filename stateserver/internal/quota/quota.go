// Package quota limits the bytes that each user stores in a day.
//
// The count is in Redis, but a send rarely costs a call for it: each StateServer reports a user's bytes once they reach
// 1/1024 of the quota, or within a minute. So a user can overdraw by that share, plus a message, for each
// StateServer. A Meter is safe for concurrent use.
package quota

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/stateserver/internal/usage"
)

const (
	shares = 1024
	// flushInterval is long enough for several messages of a conversation to share one read and one report.
	flushInterval = 45 * time.Second
	// flushAccounts is the number of senders, of about 150 bytes each, at which a flush comes early.
	flushAccounts    = 100_000
	minFlushInterval = time.Second
)

// Counter keeps the counts that StateServers share.
type Counter interface {
	Charge(ctx context.Context, user string, bytes int64) (usage.Usage, error)
}

// Meter enforces one quota.
type Meter struct {
	counter Counter
	limit   int64
	crowded chan struct{} // receives when there are flushAccounts

	mu       sync.Mutex
	accounts map[string]*account // of those who have sent lately
}

type account struct {
	usage.Usage       // as the counter last said
	unreported  int64 // bytes
}

// New returns a Meter for limit bytes a day. Run must run for as long as it is used.
func New(counter Counter, limit int64) *Meter {
	return &Meter{counter: counter, limit: limit, crowded: make(chan struct{}, 1), accounts: map[string]*account{}}
}

// Check fails with RESOURCE_EXHAUSTED if the bytes would take the user past the quota.
func (m *Meter) Check(ctx context.Context, user string, bytes int64) error {
	m.mu.Lock()
	a := *m.account(user)
	m.mu.Unlock()

	// Read the shared count when the user's day has ended, and for a message that is a large share of the quota, since
	// only that count shows what other StateServers have reported.
	if !a.Ends.After(time.Now()) || bytes >= m.limit/shares {
		var err error
		if a, err = m.report(ctx, user); err != nil {
			return err
		}
	}
	if a.Amount+a.unreported+bytes > m.limit {
		return status.Errorf(codes.ResourceExhausted, "the sender's quota of %d bytes a day is used up until %s",
			m.limit, a.Ends.UTC().Format(time.RFC3339))
	}
	return nil
}

// Add counts bytes that have been stored.
func (m *Meter) Add(ctx context.Context, user string, bytes int64) {
	m.mu.Lock()
	a := m.account(user)
	a.unreported += bytes
	due := a.unreported >= m.limit/shares
	m.mu.Unlock()
	if due {
		_, _ = m.report(ctx, user) // If it fails, the bytes go uncounted.
	}
}

func (m *Meter) account(user string) *account {
	a := m.accounts[user]
	if a == nil {
		a = &account{}
		if m.accounts[user] = a; len(m.accounts) >= flushAccounts && len(m.crowded) == 0 {
			m.crowded <- struct{}{} // The lock keeps out other senders.
		}
	}
	return a
}

// report charges the bytes that are unreported. If that fails they go uncounted, since a retry might count them twice.
func (m *Meter) report(ctx context.Context, user string) (account, error) {
	m.mu.Lock()
	a := m.account(user)
	bytes := a.unreported
	a.unreported = 0
	m.mu.Unlock()

	used, err := m.counter.Charge(ctx, user, bytes)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		a.Usage = used
	}
	return *a, err
}

// Run flushes regularly until ctx ends.
func (m *Meter) Run(ctx context.Context) {
	for {
		select {
		case <-time.After(flushInterval):
		case <-m.crowded:
		case <-ctx.Done():
			return
		}
		m.Flush(ctx)
		select { // A flush keeps the senders that it reports, so they may still be a crowd.
		case <-time.After(minFlushInterval):
		case <-ctx.Done():
		}
	}
}

// Flush reports what is unreported, and forgets the users who have nothing to report.
func (m *Meter) Flush(ctx context.Context) {
	var active []string
	m.mu.Lock()
	for user, a := range m.accounts {
		if a.unreported == 0 {
			delete(m.accounts, user)
		} else {
			active = append(active, user)
		}
	}
	m.mu.Unlock()

	reports, ctx := errgroup.WithContext(ctx)
	reports.SetLimit(64)
	for _, user := range active {
		if ctx.Err() != nil {
			break
		}
		reports.Go(func() error {
			_, err := m.report(ctx, user)
			return err
		})
	}
	_ = reports.Wait() // redisx logs failures.
}
