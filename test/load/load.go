// Package load keeps many clients chatting while a test does something to the
// servers, and then says what the clients saw.
//
// The clients stand in a ring, each sending numbered direct messages to the
// next. The verdict rests only on what they sent, were acknowledged and
// received, never on the servers' own account. A [Run]'s methods may be called
// concurrently.
package load

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

const (
	// talkers is how many clients send half of all messages. Thousands of
	// clients sharing the rate evenly would each send too seldom for a fault to
	// catch two of their messages, and so to reorder them.
	talkers = 20
	// backlog is how many turns a client saves up while a send of its is stuck.
	backlog = 64
	// parallelism bounds the logins in flight while a run starts.
	parallelism = 64
	// probeTimeout is how long a new connection may take to log in.
	probeTimeout = 10 * time.Second
	// settleTimeout is how long Stop waits for sends, deliveries and reconnects.
	settleTimeout = time.Minute
)

// Config describes a run.
type Config struct {
	// Addrs are the gateways or load balancers, as host:port. Clients take them
	// in turn, so neighbours in the ring differ, and keep theirs when they reconnect.
	Addrs []string
	// Token returns a user's token. Nil: the user ID, as `holdfast dev` expects.
	Token func(user string) string
	// Clients is the number of users, each with one connection; at least 2.
	Clients int
	// Rate is the messages a second of all clients together.
	Rate int
	// ProbeRate is the new connections a second to try, over Addrs in turn. 0: none.
	ProbeRate int
}

// Run is a set of clients that chat until it is stopped.
type Run struct {
	cfg     Config
	prefix  string // of user IDs, so that runs do not find each other's messages
	record  *record
	http    *http.Client // taps every connection
	clients []*holdfast.Client
	started time.Time

	stopPacing context.CancelFunc // no more sends or probes begin
	abort      context.CancelFunc // those under way give up
	workers    sync.WaitGroup
	stop       func() *Report
}

// Start returns once every client is logged in and the chatting has begun. The
// chatting ends with ctx at the latest. The caller must call [Run.Stop].
func Start(ctx context.Context, cfg Config) (*Run, error) {
	if len(cfg.Addrs) == 0 || cfg.Clients < 2 || cfg.Rate < 1 {
		return nil, errors.New("a run needs an address, two clients and a rate")
	}
	if cfg.Token == nil {
		cfg.Token = func(user string) string { return user }
	}
	r := &Run{cfg: cfg, prefix: "load-" + rand.Text()[:6]}
	users := make([]string, cfg.Clients)
	for i := range users {
		users[i] = fmt.Sprintf("%s-%d", r.prefix, i)
	}
	r.record = newRecord(users)
	r.http = &http.Client{Transport: &http.Transport{DialContext: r.dial}}
	for i, user := range users {
		config := r.clientConfig(user, i)
		config.OnUpdate = func(_ context.Context, u holdfast.Update) error { r.record.update(i, u); return nil }
		config.OnState = func(e holdfast.StateEvent) { r.record.state(i, e) }
		r.clients = append(r.clients, holdfast.New(config))
	}
	if err := r.connect(ctx); err != nil {
		report := r.record.snapshot()
		r.closeClients()
		return nil, fmt.Errorf("%w; the first errors were %q", err, report.Examples)
	}

	r.started = time.Now()
	r.stop = sync.OnceValue(r.finish)
	ctx, r.abort = context.WithCancel(ctx)
	var pacing context.Context
	pacing, r.stopPacing = context.WithCancel(ctx)
	r.chat(ctx, pacing)
	if cfg.ProbeRate > 0 {
		r.workers.Go(func() {
			pace(pacing, cfg.ProbeRate, func(n int) { r.workers.Go(func() { r.probe(ctx, n) }) })
		})
	}
	return r, nil
}

// Clients returns the run's clients, for commands other than messages. Client
// i is connected through Addrs[i%len(Addrs)].
func (r *Run) Clients() []*holdfast.Client { return r.clients }

// Progress returns the figures so far. Messages on their way count as lost in it.
func (r *Run) Progress() *Report {
	report := r.record.snapshot()
	report.Elapsed = time.Since(r.started)
	return report
}

// Stop ends the chatting, waits up to a minute for what is outstanding, closes
// the clients and returns the figures. Later calls return the same.
func (r *Run) Stop() *Report { return r.stop() }

func (r *Run) clientConfig(user string, turn int) holdfast.Config {
	return holdfast.Config{
		HTTPClient: r.http,
		URL:        "ws://" + r.cfg.Addrs[turn%len(r.cfg.Addrs)],
		Token:      holdfast.StaticToken(r.cfg.Token(user)),
		DeviceID:   "load",
	}
}

func (r *Run) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return newTap(conn, r.record.gap, r.record.closeFrame), nil
}

func (r *Run) connect(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i, client := range r.clients {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, settleTimeout)
			defer cancel()
			if err := client.Connect(ctx); err != nil {
				return fmt.Errorf("connect client %d of %d: %w", i+1, len(r.clients), err)
			}
			return nil
		})
	}
	return group.Wait()
}

// chat starts a sender for each client, and hands out their turns until pacing ends.
func (r *Run) chat(ctx, pacing context.Context) {
	turns := make([]chan struct{}, len(r.clients))
	for i, client := range r.clients {
		turns[i] = make(chan struct{}, backlog)
		r.workers.Go(func() {
			for range turns[i] {
				if pacing.Err() != nil {
					return
				}
				_, err := client.Send(ctx, r.record.sending(i))
				r.record.sent(i, err)
			}
		})
	}
	r.workers.Go(func() {
		pace(pacing, r.cfg.Rate, func(n int) {
			among := len(turns)
			if n%2 == 1 {
				among = min(among, talkers)
			}
			select {
			case turns[n/2%among] <- struct{}{}:
			default: // this client is far behind, and misses a turn
			}
		})
		for _, c := range turns {
			close(c)
		}
	})
}

// pace calls do with 0, 1, 2 and so on, rate times a second, until ctx ends.
func pace(ctx context.Context, rate int, do func(n int)) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for n, start := 0, time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			for due := int(now.Sub(start).Seconds() * float64(rate)); n < due; n++ {
				do(n)
			}
		}
	}
}

// probe opens a connection and logs in, with one attempt.
func (r *Run) probe(ctx context.Context, n int) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	config := r.clientConfig(fmt.Sprintf("%s-probe-%d", r.prefix, n), n)
	config.OnState = func(e holdfast.StateEvent) {
		if e.State == holdfast.Disconnected {
			fail(e.Err)
		}
	}
	client := holdfast.New(config)
	defer client.Close()
	started := time.Now()
	err := client.Connect(ctx)
	r.record.probed(config.URL, time.Since(started), cmp.Or(context.Cause(ctx), err))
}

func (r *Run) finish() *Report {
	r.stopPacing()
	elapsed, deadline := time.Since(r.started), time.Now().Add(settleTimeout)
	giveUp := time.AfterFunc(settleTimeout, r.abort)
	r.workers.Wait()
	giveUp.Stop()
	r.abort()

	report := r.record.snapshot()
	for (report.Lost > 0 || report.Stranded > 0) && time.Now().Before(deadline) {
		time.Sleep(50 * time.Millisecond)
		report = r.record.snapshot()
	}
	r.closeClients()
	report.Elapsed = elapsed
	return report
}

func (r *Run) closeClients() {
	var closing sync.WaitGroup
	for _, client := range r.clients {
		closing.Go(func() { client.Close() })
	}
	closing.Wait()
}
