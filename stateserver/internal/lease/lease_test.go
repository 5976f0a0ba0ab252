package lease_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/state"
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
		previous, err := f.Leases.Renew(ctx, "gw", step.serial, step.address)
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
	for _, lease := range [][2]string{{"alive", "a:1"}, {"gone", "b:1"}, {"gone", ""}} {
		_, err := f.Leases.Renew(ctx, lease[0], 1, lease[1])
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
	renewal.Go(func() { _, _ = f.Leases.Renew(t.Context(), "gw", 1, "a:1") })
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
