package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	// busyUsers is how many users send half of all messages. Thousands of users sharing the rate evenly would each send
	// too seldom for a fault to catch two of their messages, and so to reorder them.
	busyUsers = 20
	// probeTimeout is how long a new connection may take to log in.
	probeTimeout = 10 * time.Second
	// settleTimeout is how long a first login may take, and how long Stop waits for sends, deliveries and reconnects.
	settleTimeout = time.Minute
)

// ChatConfig describes a chat.
type ChatConfig struct {
	// Addrs are the gateways or load balancers, as host:port. Users take them in turn, so neighbours in the ring
	// differ, and keep theirs when they reconnect.
	Addrs []string
	// TLS means that they speak wss://, with a certificate from [testenv.NewCertificate].
	TLS    bool
	Signer load.Signer
	// Clients is the number of users, each with one connection; at least 2.
	Clients int
	// Rate is the messages a second of all users together.
	Rate int
	// ProbeRate is the new connections a second to try, over Addrs in turn. 0 means none.
	ProbeRate int
	// SendAgain has users repeat a send that the SDK has given up on, with the same uuid, until it succeeds.
	SendAgain bool
}

// A Chat is the load generator with Go SDK clients, sending while a test does something to the servers. The users form
// a ring, in which each sends direct messages to the next.
type Chat struct {
	t         testing.TB
	gen       *load.Generator
	sendAgain bool
	clients   []*holdfast.Client
	stop      func() *Report

	mu     sync.Mutex
	report Report // the figures that the generator does not keep
}

// Chat spreads clients over gateways, and returns once their messages flow.
func (c *Cluster) Chat(clients, probeRate int, gateways ...*Gateway) *Chat {
	c.t.Helper()
	config := ChatConfig{Signer: c.Signer, Clients: clients, Rate: 100, ProbeRate: probeRate}
	for _, g := range gateways {
		config.Addrs, config.TLS = append(config.Addrs, g.Addr), strings.HasPrefix(g.URL, "wss:")
	}
	chat := StartChat(c.t, config)
	chat.AwaitTraffic()
	return chat
}

// StartChat returns once every client is logged in and the sending has begun. It ends with the test at the latest.
func StartChat(t testing.TB, config ChatConfig) *Chat {
	t.Helper()
	c := newChat(t, config)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the clients' last figures:", c.Progress())
		}
		c.gen.Close()
	})
	_, err := c.gen.Connect(t.Context())
	testenv.Check(t, err)

	ctx, cancel := context.WithCancelCause(t.Context())
	flows := c.gen.Flows
	stopSending := c.gen.Start(ctx, load.Plan{Rate: float64(config.Rate), Pick: func(n int) *load.Flow {
		if n%2 == 1 {
			return flows[n/2%min(len(flows), busyUsers)]
		}
		return flows[n/2%len(flows)]
	}})
	stopProbing := c.startProbes(ctx, config.ProbeRate)
	c.stop = sync.OnceValue(func() *Report {
		defer time.AfterFunc(settleTimeout, func() { cancel(load.ErrStalled) }).Stop()
		stopProbing()
		_, err := stopSending()
		for c.snapshot().Stranded > 0 && testenv.Sleep(ctx, 50*time.Millisecond) {
		}
		report := c.Progress()
		report.err = err
		c.gen.Close()
		return report
	})
	t.Cleanup(func() {
		stopProbing()
		_, _ = stopSending() // It returns at once, since the test's context has ended.
	})
	return c
}

// newChat creates the users and their flows, and connects nobody.
func newChat(t testing.TB, config ChatConfig) *Chat {
	c := &Chat{
		t: t, sendAgain: config.SendAgain, gen: load.New(load.Config{Signer: config.Signer, MessageBytes: load.MinSize, Timeout: settleTimeout}),
		report: Report{Clients: config.Clients, Closes: map[int]int{}, reconnectTimes: new(load.Histogram), probeTimes: new(load.Histogram)},
	}
	scheme := "ws://"
	if config.TLS {
		scheme, c.gen.TLS = "wss://", testenv.ClientTLS()
	}
	for _, addr := range config.Addrs {
		c.gen.URLs = append(c.gen.URLs, scheme+addr)
	}
	prefix := "load-" + rand.Text()[:6] // so that two chats never share a stream
	for i := range config.Clients {
		user := c.gen.AddUser(fmt.Sprint(prefix, "-", i))
		client := newSDKClient(c, user)
		user.Client, c.clients = client, append(c.clients, client.sdk)
	}
	for i, from := range c.gen.Users {
		to := c.gen.Users[(i+1)%config.Clients]
		c.gen.AddFlow(from, protocol.ConversationDirect, to.ID, to, from)
	}
	return c
}

// sdkConfig returns the settings of a user's SDK client, whose connections are tapped.
func (c *Chat) sdkConfig(user *load.User) holdfast.Config {
	dialTapped := func(ctx context.Context, network, addr string) (net.Conn, error) {
		dial := new(net.Dialer).DialContext
		if c.gen.TLS != nil {
			dial = (&tls.Dialer{Config: c.gen.TLS}).DialContext
		}
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return newTap(conn, func(err error) { c.discontinuity(user, err) }, func(at time.Time) {
			c.record(func(r *Report) { r.closeFrames = append(r.closeFrames, at) })
		}), nil
	}
	return holdfast.Config{
		URL: user.URL(), DeviceID: "load", HTTPClient: &http.Client{Transport: &http.Transport{DialContext: dialTapped, DialTLSContext: dialTapped}},
		Token: func(context.Context) (string, error) { return user.Token() },
	}
}

// startProbes opens new connections at a rate. stop waits for those that are under way.
func (c *Chat) startProbes(ctx context.Context, rate int) (stop func()) {
	ticking, cancel := context.WithCancel(ctx)
	var probes sync.WaitGroup
	probes.Go(func() {
		users := load.New(c.gen.Config) // only to give each probe a gateway and a token
		for n, began := 1, time.Now(); rate > 0 && testenv.Sleep(ticking, time.Duration(n)*time.Second/time.Duration(rate)-time.Since(began)); n++ {
			user := users.AddUser(fmt.Sprint(c.gen.Users[0].ID, "-probe-", n))
			probes.Go(func() { c.probe(ctx, user) })
		}
	})
	return func() {
		cancel()
		probes.Wait()
	}
}

// probe opens a connection and logs in, with one attempt.
func (c *Chat) probe(ctx context.Context, user *load.User) {
	ctx, fail := context.WithCancelCause(ctx)
	defer time.AfterFunc(probeTimeout, func() { fail(context.DeadlineExceeded) }).Stop()
	defer fail(nil)
	config := c.sdkConfig(user)
	config.OnState = func(e holdfast.StateEvent) {
		if e.State == holdfast.Disconnected {
			fail(e.Err)
		}
	}
	client, began := holdfast.New(config), time.Now()
	defer client.Close()
	err := client.Connect(ctx)
	c.record(func(r *Report) {
		r.Probes++
		if err = cmp.Or(context.Cause(ctx), err); err == nil {
			r.probeTimes.Add(time.Since(began))
		} else {
			r.FailedProbes++
			r.example("new connection to %s: %v", config.URL, err)
		}
	})
}

func (c *Chat) discontinuity(user *load.User, cause any) {
	c.gen.Users[0].Discontinuity() // Any of the generator's users will do, and a probe's is not one of them.
	c.record(func(r *Report) { r.example("%s lost continuity: %v", user.ID, cause) })
}

func (c *Chat) record(change func(*Report)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.report)
}

// snapshot copies c.report. The copy shares its slices, which only grow.
func (c *Chat) snapshot() (report Report) {
	c.record(func(r *Report) { report, report.Closes = *r, maps.Clone(r.Closes) })
	return report
}

// Clients returns the SDK clients, for commands other than messages.
func (c *Chat) Clients() []*holdfast.Client { return c.clients }

// Progress returns the figures so far. Nothing counts as lost before Stop.
func (c *Chat) Progress() *Report {
	report := c.snapshot()
	report.Result, report.Faults = c.gen.Progress(), c.gen.Faults()
	return &report
}

// Stop ends the sending, waits up to a minute for what is outstanding, closes the clients and returns the figures.
// Later calls return the same.
func (c *Chat) Stop() *Report { return c.stop() }

// AwaitTraffic waits until 50 further messages have been acknowledged.
func (c *Chat) AwaitTraffic() {
	c.t.Helper()
	want := c.snapshot().Acknowledged + 50
	testenv.Eventually(c.t, "more messages", func() error {
		if got := c.snapshot().Acknowledged; got < want {
			return fmt.Errorf("%d of %d are acknowledged", got, want)
		}
		return nil
	})
}

// Finish stops the chat after some more traffic, and checks that no message was lost, repeated or reordered.
func (c *Chat) Finish() *Report {
	c.t.Helper()
	c.AwaitTraffic()
	report := c.Stop()
	c.t.Log(report)
	testenv.Check(c.t, report.Err())
	return report
}

// FinishUnbroken is Finish, and also checks that no connection closed and no new one failed.
func (c *Chat) FinishUnbroken() {
	c.t.Helper()
	if report := c.Finish(); report.Closed() > 0 || report.FailedProbes > 0 {
		c.t.Fatalf("%d connections closed and %d new ones failed", report.Closed(), report.FailedProbes)
	}
}
