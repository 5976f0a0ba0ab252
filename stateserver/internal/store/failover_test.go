package store_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/store"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func waitForOne(cfg *store.Config) { cfg.WaitReplicas = 1 }

// send repeats a message until it is acknowledged, as a gateway does.
func (f *fixture) send(stream, uuid string) (cursor *protocol.Cursor) {
	f.t.Helper()
	started := time.Now()
	testenv.Eventually(f.t, "the message "+uuid+" to be acknowledged", func() error {
		a, err := f.Append(f.t.Context(), f.message(stream, uuid, ""))
		cursor = a.Cursor
		return err
	})
	f.t.Logf("%s: acknowledged in %v", uuid, time.Since(started).Round(time.Millisecond))
	return cursor
}

// reports waits until the problem or a warning contains words.
func (f *fixture) reports(words string) (h store.Health) {
	f.t.Helper()
	testenv.Eventually(f.t, "Check to say "+words, func() error {
		if h = f.Check(f.t.Context()); !strings.Contains(fmt.Sprint(h), words) {
			return fmt.Errorf("it says %+v", h)
		}
		return nil
	})
	return h
}

func (f *fixture) awaitHealth() {
	f.t.Helper()
	testenv.Eventually(f.t, "every master to answer", func() error {
		if h := f.Check(f.t.Context()); h.Problem != "" {
			return errors.New(h.Problem)
		}
		return nil
	})
}

// streamOn finds a topic that a shard holds.
func streamOn(c *testenv.Cluster, s *testenv.Shard) string {
	for i := 0; ; i++ {
		if stream := fmt.Sprint("topic:", i); c.ShardOf(stream) == s {
			return stream
		}
	}
}

func TestClosedIdleConnectionsFailNoCall(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	f := newFixture(t, connect(t, server.URL+"?max_retries=-1"), limits)
	for round := range 3 {
		var senders errgroup.Group
		for i := range 200 {
			senders.Go(func() error {
				_, err := f.Append(t.Context(), f.message("topic:t", fmt.Sprint(round, "-", i), ""))
				return err
			})
		}
		f.ok(senders.Wait())
		f.equal("health", f.Check(t.Context()), store.Health{Reached: true})
		server.Do("CLIENT", "KILL", "TYPE", "normal")
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	set := testenv.RedisSentinel(t)
	client := dial(t, store.Connection{Mode: store.Sentinel, URL: set.URL})
	f, confirmed := newFixture(t, client, limits), newFixture(t, client, limits, waitForOne)
	first := confirmed.send("topic:t", "before")

	set.Failover()
	f.send("topic:t", "after the failover")
	set.Rejoin()
	f.equal("a repeat from before", confirmed.send("topic:t", "before"), first)

	set.Master.Do("SCRIPT", "FLUSH")
	f.send("topic:t", "after the scripts were flushed")

	// A machine that is lost takes a sentinel with it, and refuses no connection.
	// That which the client listens to has it as a subscriber.
	frozen := 0
	for _, sentinel := range set.Sentinels {
		if frozen < 2 && strings.Contains(fmt.Sprint(sentinel.Do("CLIENT", "LIST")), "flags=P") {
			sentinel.Process().Signal(syscall.SIGSTOP)
			frozen++
		}
	}
	f.equal("a sentinel is frozen", frozen > 0, true)
	set.Master.Do("CLIENT", "KILL", "TYPE", "normal")
	f.send("topic:t", "after its sentinel froze")
	f.begins(f.open("", first), "RESUMED after 1: [2 3 4]")
}

// A managed Redis fails over by pointing its name at another server. The old one keeps its connections.
func TestHealthLeavesADemotedMaster(t *testing.T) {
	t.Parallel()
	old, promoted := testenv.Redis(t), testenv.Redis(t)
	var master atomic.Pointer[testenv.RedisServer]
	master.Store(old)
	client := connect(t, old.URL)
	client.AddHook(resolver(func() string { return master.Load().Addr }))
	f := newFixture(t, client, limits)
	f.send("topic:t", "before")
	f.awaitHealth()

	host, port, _ := strings.Cut(promoted.Addr, ":")
	old.Do("REPLICAOF", host, port)
	f.reports("is a replica")
	master.Store(promoted)
	f.awaitHealth()
	f.send("topic:t", "after")
}

// resolver is a go-redis hook that stands for DNS: it says where each new connection goes.
type resolver func() string

func (r resolver) DialHook(dial redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, _ string) (net.Conn, error) { return dial(ctx, network, r()) }
}
func (resolver) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (resolver) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func TestHealthFollowsASentinelFailoverThatLeavesTheMasterUp(t *testing.T) {
	t.Parallel()
	set := testenv.RedisSentinel(t)
	// Sentinels close a demoted master's connections, but only if they may.
	set.Master.Do("ACL", "SETUSER", "default", "-client|kill")
	f := newFixture(t, dial(t, store.Connection{Mode: store.Sentinel, URL: set.URL}), limits)
	f.awaitHealth()

	set.Replica.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru") // which tells the two apart
	set.Promote()
	host, port, _ := strings.Cut(set.Master.Addr, ":")
	set.Replica.Do("REPLICAOF", host, port)
	f.equal("problem", f.reports("allkeys-lru").Problem, "")
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := testenv.RedisCluster(t)
	client := dial(t, store.Connection{Mode: store.Cluster, URL: cluster.URL})
	f, confirmed := newFixture(t, client, limits), newFixture(t, client, limits, waitForOne)
	shard := cluster.Shards[0]
	stream, other := streamOn(cluster, shard), streamOn(cluster, cluster.Shards[1])
	first := confirmed.send(stream, "before")
	f.send(other, "before")

	for _, s := range cluster.Shards {
		s.Master.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
		f.reports(s.Master.Addr + " has maxmemory-policy allkeys-lru")
	}

	// Calls to the frozen shard are queued ahead of those to the other.
	shard.Master.Process().Signal(syscall.SIGSTOP)
	streams := make([]string, 1000, 1001)
	for i := range streams {
		streams[i] = stream
	}
	heads, err := f.Follow(t.Context(), "gw", append(streams, other))
	f.fails(err, codes.Unavailable, "cannot be reached")
	f.equal("heads from the other shard", len(heads), 1)
	f.equal("reached", f.reports(shard.Master.Addr+" cannot be reached").Reached, true)

	cluster.Failover(shard)
	f.send(stream, "after the failover")
	f.awaitHealth()
	shard.Rejoin()
	f.equal("a repeat from before", confirmed.send(stream, "before"), first)

	shard.Master.Do("SCRIPT", "FLUSH")
	f.send(stream, "after the scripts were flushed")

	cluster.MoveSlot(stream, cluster.Shards[2], func() {
		_, err := f.Append(t.Context(), f.message(stream, "after resharding", ""))
		f.fails(err, codes.Unavailable, "cannot be reached")
	})
	confirmed.send(stream, "after resharding")
	f.begins(f.open("", first), "RESUMED after 1: [2 3 4]")
}

func TestWaitForReplicas(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *testenv.RedisServer{"redis": testenv.Redis, "valkey": testenv.Valkey} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master := start(t, "--repl-diskless-sync", "no")
			host, port, _ := strings.Cut(master.Addr, ":")
			replica := start(t, "--replicaof", host, port)
			f := newFixture(t, connect(t, master.URL), limits, waitForOne)
			ctx := t.Context()
			f.send("topic:t", "confirmed")

			// This one's connection has written only what the replica has.
			another := newFixture(t, connect(t, master.URL), limits, waitForOne)
			another.send("topic:t", "confirmed")

			replica.Process().Signal(syscall.SIGSTOP)
			m := f.message("topic:t", "in doubt", "")
			for _, s := range []*fixture{f, another} {
				_, err := s.Append(ctx, m)
				f.fails(err, codes.Unavailable, "too few replicas")
				f.equal("is ErrUnavailable", errors.Is(err, store.ErrUnavailable), true)
			}
			_, err := f.Kick(ctx, "bob", "", time.Hour)
			f.fails(err, codes.Unavailable, "too few replicas")

			f.login(f.session(1, "phone"))
			_, err = f.Lease(ctx, "gw", 1, "address")
			f.ok(err)
			f.begins(f.open("", fresh("topic:t")), "FRESH after 0: [1 2]")

			replica.Process().Signal(syscall.SIGCONT)
			f.equal("seq", f.send("topic:t", "in doubt").GetSeq(), uint64(2))
			f.equal("entries on the replica", replica.Do("LLEN", f.key("topic:t", "log")), int64(2))

			master.Do("CONFIG", "SET", "maxmemory", "1")
			_, err = f.Append(ctx, f.message("topic:t", "too much", ""))
			f.fails(err, codes.ResourceExhausted, "full")
			f.send("topic:t", "in doubt")

			replica.Stop()
			f.reports("has 0 of the 1 replicas")
		})
	}
}
