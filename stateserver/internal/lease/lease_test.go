package lease_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestLeases(t *testing.T) {
	storetest.Run(t, map[string]func(*storetest.Fixture){
		"leases": testLeases,
	})
}

func testLeases(f *storetest.Fixture) {
	ctx := f.T.Context()
	for _, step := range []struct {
		serial, previous uint64
		address          string
	}{{5, 0, "[::1]:1"}, {4, 5, "[::1]:1"}, {6, 5, "[::1]:1"}, {7, 6, ""}} {
		previous, err := f.Leases.Renew(ctx, "gw", step.serial, lease.Lease{Address: step.address})
		f.OK(err)
		f.Equal("previous serial", previous, step.previous)
		address, err := f.Leases.PushAddress(ctx, "gw")
		f.OK(err)
		f.Equal("address", address, step.address)
		if ttl := f.Client.PTTL(ctx, f.Key("gateway:gw", "lease")).Val(); address != "" && (ttl <= 0 || ttl > state.LeaseTTL) {
			f.T.Errorf("the lease has TTL %v", ttl)
		}
	}
}

func TestPushAddressOutlastsItsShard(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	ctx := t.Context()
	for _, held := range [][2]string{{"alive", "a:1"}, {"gone", "b:1"}, {"gone", ""}} {
		_, err := f.Leases.Renew(ctx, held[0], 1, lease.Lease{Address: held[1]})
		f.OK(err)
	}
	server.Stop()

	address, err := f.Leases.PushAddress(ctx, "alive")
	f.OK(err)
	f.Equal("address", address, "a:1")
	_, err = f.Leases.PushAddress(ctx, "gone")
	f.Fails(err, codes.Unavailable, "cannot be reached")
}

func TestAddressIsKnownWhileTheFirstRenewalHangs(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	server.Do("CLIENT", "PAUSE", time.Minute.Milliseconds(), "WRITE")
	var renewal sync.WaitGroup
	defer renewal.Wait()
	defer server.Do("CLIENT", "UNPAUSE")
	renewal.Go(func() { _, _ = f.Leases.Renew(t.Context(), "gw", 1, lease.Lease{Address: "a:1"}) })
	testenv.Eventually(t, "the renewal to reach Redis", func() error {
		if info := f.Client.Info(t.Context(), "clients").Val(); strings.Contains(info, "blocked_clients:0") {
			return errors.New("no client is blocked")
		}
		return nil
	})

	ended, cancel := context.WithCancel(t.Context())
	cancel() // The read then fails at once, while the renewal still hangs.
	address, err := f.Leases.PushAddress(ended, "gw")
	f.OK(err)
	f.Equal("address", address, "a:1")
}

func TestConfidence(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	self, other := f.Leases.NewSelf(""), f.Leases.NewSelf("")
	checkIn := func(s *lease.Self) { s.CheckIn(t.Context(), f.DB.Check(t.Context())) }
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	f.Equal("before checking in", self.Confidence(), state.Confidence_CONFIDENCE_IN_DOUBT)
	checkIn(other)
	checkIn(self)
	f.Equal("servers", slices.Sorted(slices.Values(self.Servers())), slices.Sorted(slices.Values([]string{self.ID, other.ID})))

	for name, cause := range map[string]func(){
		"a doubt":        self.Doubt,
		"a missed check": func() { f.Advance(3 * lease.CheckInInterval) },
		"a flush":        func() { server.Do("FLUSHALL"); checkIn(self) },
		"a restart":      func() { server.Stop(); server.Start(); checkIn(self) },
		"a silent Redis": func() { self.CheckIn(t.Context(), redisx.Health{Reached: true}) },
		"a failed script": func() {
			server.Do("SET", f.Key("topic:broken", "meta"), "text")
			_, _ = f.Streams.Append(t.Context(), f.Message("topic:broken", "1", ""))
		},
		"a write given up": func() {
			server.Process().Signal(syscall.SIGSTOP)
			defer server.Process().Signal(syscall.SIGCONT)
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			_, _ = f.Streams.Append(ctx, f.Message("topic:t", "1", ""))
		},
	} {
		f.Advance(state.RenewTTL)
		checkIn(self)
		_, _ = f.Streams.Audience(cancelled, "topic:t", "") // A read that is given up is no cause.
		f.Equal("before "+name, self.Confidence(), state.Confidence_CONFIDENCE_SURE)
		cause()
		f.Equal("after "+name, self.Confidence(), state.Confidence_CONFIDENCE_IN_DOUBT)
	}
	f.Equal("servers in the end", self.Servers(), []string{self.ID})
}
