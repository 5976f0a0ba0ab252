package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/backend"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// throughCuts returns a URL for a server, at which each connection is cut after a random number of bytes, mostly
// below most.
func throughCuts(t *testing.T, url string, seed uint64, most int64) string {
	random, addr := rand.New(rand.NewPCG(seed, 0)), testenv.FreeAddr(t)
	cutter := &proxy.Proxy{Limit: func() proxy.Limit {
		limit := proxy.Limit{Bytes: [2]int64{random.Int64N(most), random.Int64N(most)}}
		// A commit that waits for a send needs a connection that outlasts the replay ahead of the reply.
		if random.IntN(3) == 0 {
			limit.Bytes[proxy.Down] *= 20
		}
		return limit
	}}
	cutter.Forward(t, addr, strings.TrimPrefix(url, "ws://"), nil)
	return "ws://" + addr
}

// Bob gets numbers from alice and on topics, and answers some from inside his commit. All are behind proxies that keep
// cutting them off.
func TestExactlyOnceThroughCutConnections(t *testing.T) {
	t.Parallel()
	const (
		each        = 1000 // for each of ten streams
		answerEvery = 100
	)
	_, url := rig.Dev(t, "--redis", testenv.Redis(t).URL)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()

	var cuts atomic.Int32
	// connect returns a client that calls next with each number that others send it, having checked their order.
	connect := func(user string, seed uint64, next func(c *holdfast.Client, m *holdfast.Message, n int) error) *holdfast.Client {
		var client *holdfast.Client
		counts := map[holdfast.Stream]int{}
		client = holdfast.New(holdfast.Config{
			URL: throughCuts(t, url, seed, 20_000), Token: holdfast.StaticToken(user), DeviceID: "test",
			MinBackoff: time.Millisecond, MaxBackoff: 100 * time.Millisecond, BufferSize: 32 << 10,
			OnState: func(e holdfast.StateEvent) {
				if e.CloseCode == 1006 {
					cuts.Add(1)
				}
			},
			OnUpdate: func(_ context.Context, u holdfast.Update) error {
				m := u.Message
				switch {
				case u.Begin != nil && u.Begin.Lost():
					return holdfast.Permanent(fmt.Errorf("%s: %v", u.Cursor.Stream, u.Begin.Reason))
				case m == nil || m.From == user:
					return nil
				}
				if counts[m.To]++; m.Content != strconv.Itoa(counts[m.To]) {
					return holdfast.Permanent(fmt.Errorf("%s: got %s, want %d", m.To, m.Content, counts[m.To]))
				}
				return holdfast.Permanent(next(client, m, counts[m.To]))
			},
		})
		t.Cleanup(client.Close)
		return client
	}

	results := make(chan error, 64)
	alice := connect("alice", 1, func(_ *holdfast.Client, _ *holdfast.Message, n int) error {
		if n == each/answerEvery {
			results <- nil
		}
		return nil
	})
	bob := connect("bob", 2, func(bob *holdfast.Client, m *holdfast.Message, n int) (err error) {
		if m.To == holdfast.User("bob") && n%answerEvery == 0 {
			_, err = bob.Send(ctx, holdfast.Message{To: holdfast.User("alice"), Content: strconv.Itoa(n / answerEvery)})
		}
		if n == each {
			results <- err
		}
		return err
	})
	senders := map[holdfast.Stream]*holdfast.Client{holdfast.User("bob"): alice}
	heads := map[holdfast.Stream]uint64{holdfast.User("bob"): each + each/answerEvery}
	for n := range uint64(9) { // A sender each, as the gateway paces a connection's commands.
		id := fmt.Sprint("t", n)
		must(t, bob.Subscribe(ctx, id, holdfast.Replay))
		senders[holdfast.Topic(id)], heads[holdfast.Topic(id)] = connect(id, 3+n, nil), each
	}
	for to, sender := range senders {
		go func() {
			var err error
			for n := 1; n <= each && err == nil; n++ {
				_, err = sender.Send(ctx, holdfast.Message{To: to, Content: strconv.Itoa(n)})
			}
			results <- err
		}()
	}
	for range 2*len(heads) + 1 { // Each stream's sender and reader, and alice's answers.
		select {
		case err := <-results:
			must(t, err)
		case <-alice.Done():
			t.Fatal(alice.Err())
		case <-bob.Done():
			t.Fatal(bob.Err())
		case <-ctx.Done():
			t.Fatal(ctx.Err())
		}
	}

	for stream, want := range heads {
		page, err := bob.History(ctx, stream, 0, 1)
		must(t, err)
		equal(t, want, page.Entries[0].Cursor.Seq)
	}
	if cuts.Load() < 50 {
		t.Errorf("only %d connections were cut", cuts.Load())
	}
}

func TestOneClientThroughRefreshDrainDataLossAndKick(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, gateway := cluster.StateServer(), cluster.Gateway()
	var (
		tokens  atomic.Int32
		allowed atomic.Bool
	)
	h := newHarness(t, func(_ *harness, c *holdfast.Config) {
		c.URL = gateway.URL
		c.Token = func(context.Context) (string, error) {
			life, topics := time.Hour, []string{}
			if tokens.Add(1) == 1 {
				life = 8 * time.Second
			}
			if allowed.Load() {
				topics = append(topics, "stock")
			}
			return cluster.Sign(jwt.MapClaims{"sub": "alice", "exp": time.Now().Add(life).Unix(), "subscribe": topics}), nil
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	next := func(stream holdfast.Stream) holdfast.Update {
		for {
			if u := receive(t, h.updates); u.Cursor.Stream == stream {
				return u
			}
		}
	}
	roundTrip := func() {
		t.Helper()
		at, err := h.Send(ctx, toBob)
		must(t, err)
		equal(t, at, next(inbox).Cursor)
	}

	is(t, h.Subscribe(ctx, "stock", holdfast.Replay), holdfast.PermissionDenied)
	equal(t, holdfast.Fresh, next(inbox).Begin.Reason)
	testenv.Eventually(t, "a second token", func() error {
		if tokens.Load() < 2 {
			return errors.New("not asked for")
		}
		return nil
	})
	allowed.Store(true)
	must(t, h.Refresh(ctx))
	must(t, h.Subscribe(ctx, "stock", holdfast.Replay))
	roundTrip()

	gateway.Signal(syscall.SIGTERM)
	gateway.Wait()
	cluster.LaunchGateway(gateway.Addr)
	roundTrip()

	cluster.Redis.Do("FLUSHALL")
	at, err := h.Send(ctx, toBob)
	must(t, err)
	equal(t, holdfast.NewEpoch, next(inbox).Begin.Reason)
	equal(t, at, next(inbox).Cursor)

	_, err = server.API.Kick(ctx, &backend.KickRequest{UserId: "alice", Ban: durationpb.New(time.Hour)})
	must(t, err)
	receive(t, h.Done())
	is(t, h.Err(), holdfast.ErrKicked)
}
