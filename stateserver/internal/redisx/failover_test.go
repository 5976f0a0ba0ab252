package redisx_test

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
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func waitForOne(cfg *redisx.Config) { cfg.WaitReplicas = 1 }

// send repeats a message until it is acknowledged, as a gateway does.
func send(f *storetest.Fixture, topic, uuid string) (cursor *protocol.Cursor) {
	f.T.Helper()
	started := time.Now()
	testenv.Eventually(f.T, "the message "+uuid+" to be acknowledged", func() error {
		a, err := f.Streams.Append(f.T.Context(), f.Message(topic, uuid, ""))
		cursor = a.Cursor
		return err
	})
	f.T.Logf("%s: acknowledged in %v", uuid, time.Since(started).Round(time.Millisecond))
	return cursor
}

// reports waits until the problem or a warning contains words.
func reports(f *storetest.Fixture, words string) (h redisx.Health) {
	f.T.Helper()
	testenv.Eventually(f.T, "Check to say "+words, func() error {
		if h = f.DB.Check(f.T.Context()); !strings.Contains(fmt.Sprint(h), words) {
			return fmt.Errorf("it says %+v", h)
		}
		return nil
	})
	return h
}

func awaitHealth(f *storetest.Fixture) {
	f.T.Helper()
	testenv.Eventually(f.T, "every master to answer", func() error {
		if h := f.DB.Check(f.T.Context()); h.Problem != "" {
			return errors.New(h.Problem)
		}
		return nil
	})
}

// streamOn finds a topic that a shard holds.
func streamOn(c *testenv.Cluster, s *testenv.Shard) string {
	for i := 0; ; i++ {
		if topic := fmt.Sprint("topic:", i); c.ShardOf(topic) == s {
			return topic
		}
	}
}

func TestClosedIdleConnectionsFailNoCall(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	f := storetest.New(t, connect(t, server.URL+"?max_retries=-1"), storetest.Limits)
	for round := range 3 {
		var senders errgroup.Group
		for i := range 200 {
			senders.Go(func() error {
				_, err := f.Streams.Append(t.Context(), f.Message("topic:t", fmt.Sprint(round, "-", i), ""))
				return err
			})
		}
		f.OK(senders.Wait())
		expectHealthy(f)
		server.Do("CLIENT", "KILL", "TYPE", "normal")
	}
}

// The pools grow when Redis stalls. Blocking commands stand in for that here.
func TestPoolsShrinkAfterABurst(t *testing.T) {
	t.Parallel()
	const burst, kept = 8, 5 // in each of the two pools
	for mode, start := range map[string]func(*testing.T) (url string, master *testenv.RedisServer){
		redisx.Single: func(t *testing.T) (string, *testenv.RedisServer) {
			server := testenv.Redis(t)
			return server.URL + "?max_retries=-1" + storetest.LongTimeouts, server
		},
		redisx.Sentinel: func(t *testing.T) (string, *testenv.RedisServer) {
			set := testenv.RedisSentinel(t)
			return set.URL + storetest.LongTimeouts, set.Master
		},
		redisx.Cluster: func(t *testing.T) (string, *testenv.RedisServer) {
			cluster := testenv.RedisCluster(t)
			return cluster.URL + storetest.LongTimeouts, cluster.ShardOf("topic:t").Master
		},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			url, master := start(t)
			f := storetest.New(t, storetest.Dial(t, redisx.Connection{Mode: mode, URL: url + "&pool_size=20"}), storetest.Limits)
			ctx, list := t.Context(), f.Key("topic:t", "burst")
			awaitConnections := func(least, most int) {
				t.Helper()
				testenv.Eventually(t, fmt.Sprintf("%d to %d connections of the burst", least, most), func() error {
					if n := strings.Count(fmt.Sprint(master.Do("CLIENT", "LIST")), "cmd=blpop"); n < least || n > most {
						return fmt.Errorf("there are %d", n)
					}
					return nil
				})
			}

			returned := make(chan error, 2*burst)
			for range burst {
				go func() { returned <- f.Client.BLPop(ctx, 0, list).Err() }()
				go func() {
					_, err := f.Client.Pipelined(ctx, func(p redis.Pipeliner) error { return p.BLPop(ctx, 0, list).Err() })
					returned <- err
				}()
			}
			awaitConnections(2*burst, 2*burst)
			for range 2 * burst { // One at a time, since a pool may keep too many of those that come back together.
				master.Do("RPUSH", list, "go on")
				f.OK(<-returned)
			}
			awaitConnections(kept, 2*kept)

			master.Do("CLIENT", "KILL", "TYPE", "normal")
			expectHealthy(f)
			_, err := f.Streams.Append(ctx, f.Message("topic:t", "after Redis has closed them all", ""))
			f.OK(err)
		})
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	set := testenv.RedisSentinel(t)
	client := storetest.Dial(t, redisx.Connection{Mode: redisx.Sentinel, URL: set.URL})
	f, confirmed := storetest.New(t, client, storetest.Limits), storetest.New(t, client, storetest.Limits, waitForOne)
	first := send(confirmed, "topic:t", "before")

	set.Failover()
	send(f, "topic:t", "after the failover")
	set.Rejoin()
	f.Equal("a repeat from before", send(confirmed, "topic:t", "before"), first)

	set.Master.Do("SCRIPT", "FLUSH")
	send(f, "topic:t", "after the scripts were flushed")

	// A machine that is lost takes a sentinel with it, and refuses no connection. The sentinel that the client listens
	// to is the one that lists it as a subscriber.
	frozen := 0
	for _, sentinel := range set.Sentinels {
		if frozen < 2 && strings.Contains(fmt.Sprint(sentinel.Do("CLIENT", "LIST")), "flags=P") {
			sentinel.Process().Signal(syscall.SIGSTOP)
			frozen++
		}
	}
	f.Equal("a sentinel is frozen", frozen > 0, true)
	set.Master.Do("CLIENT", "KILL", "TYPE", "normal")
	send(f, "topic:t", "after its sentinel froze")
	f.Begins(f.Open("", first), "RESUMED after 1: [2 3 4]")
}

// A managed Redis fails over by pointing its name at another server. The old one keeps its connections.
func TestHealthLeavesADemotedMaster(t *testing.T) {
	t.Parallel()
	old, promoted := testenv.Redis(t), testenv.Redis(t)
	var master atomic.Pointer[testenv.RedisServer]
	master.Store(old)
	client := connect(t, old.URL)
	client.AddHook(resolver(func() string { return master.Load().Addr }))
	f := storetest.New(t, client, storetest.Limits)
	send(f, "topic:t", "before")
	awaitHealth(f)

	host, port, _ := strings.Cut(promoted.Addr, ":")
	old.Do("REPLICAOF", host, port)
	reports(f, "is a replica")
	master.Store(promoted)
	awaitHealth(f)
	send(f, "topic:t", "after")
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
	f := storetest.New(t, storetest.Dial(t, redisx.Connection{Mode: redisx.Sentinel, URL: set.URL}), storetest.Limits)
	awaitHealth(f)

	set.Replica.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru") // which tells the two apart
	set.Promote()
	host, port, _ := strings.Cut(set.Master.Addr, ":")
	set.Replica.Do("REPLICAOF", host, port)
	f.Equal("problem", reports(f, "allkeys-lru").Problem, "")
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := testenv.RedisCluster(t)
	client := storetest.Dial(t, redisx.Connection{Mode: redisx.Cluster, URL: cluster.URL})
	f, confirmed := storetest.New(t, client, storetest.Limits), storetest.New(t, client, storetest.Limits, waitForOne)
	shard := cluster.Shards[0]
	topic, other := streamOn(cluster, shard), streamOn(cluster, cluster.Shards[1])
	first := send(confirmed, topic, "before")
	send(f, other, "before")

	for _, s := range cluster.Shards {
		s.Master.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
		reports(f, s.Master.Addr+" has maxmemory-policy allkeys-lru")
	}

	// Calls to the frozen shard are queued ahead of those to the other.
	shard.Master.Process().Signal(syscall.SIGSTOP)
	streams := make([]string, 1000, 1001)
	for i := range streams {
		streams[i] = topic
	}
	heads, err := f.Streams.Follow(t.Context(), "gw", append(streams, other))
	f.Fails(err, codes.Unavailable, "cannot be reached")
	f.Equal("heads from the other shard", len(heads), 1)
	f.Equal("reached", reports(f, shard.Master.Addr+" cannot be reached").Reached, true)

	cluster.Failover(shard)
	send(f, topic, "after the failover")
	awaitHealth(f)
	shard.Rejoin()
	f.Equal("a repeat from before", send(confirmed, topic, "before"), first)

	shard.Master.Do("SCRIPT", "FLUSH")
	send(f, topic, "after the scripts were flushed")

	cluster.MoveSlot(topic, cluster.Shards[2], func() {
		_, err := f.Streams.Append(t.Context(), f.Message(topic, "after resharding", ""))
		f.Fails(err, codes.Unavailable, "cannot be reached")
	})
	send(confirmed, topic, "after resharding")
	f.Begins(f.Open("", first), "RESUMED after 1: [2 3 4]")
}

func TestWaitForReplicas(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *testenv.RedisServer{"redis": testenv.Redis, "valkey": testenv.Valkey} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master := start(t, "--repl-diskless-sync", "no")
			host, port, _ := strings.Cut(master.Addr, ":")
			replica := start(t, "--replicaof", host, port)
			f := storetest.New(t, connect(t, master.URL), storetest.Limits, waitForOne)
			ctx := t.Context()
			send(f, "topic:t", "confirmed")

			// This client's connection has written nothing that the replica lacks, so WAIT alone would pass its repeat.
			another := storetest.New(t, connect(t, master.URL), storetest.Limits, waitForOne)
			send(another, "topic:t", "confirmed")

			replica.Process().Signal(syscall.SIGSTOP)
			m := f.Message("topic:t", "in doubt", "")
			for _, s := range []*storetest.Fixture{f, another} {
				_, err := s.Streams.Append(ctx, m)
				f.Fails(err, codes.Unavailable, "too few replicas")
				f.Equal("is ErrUnavailable", errors.Is(err, redisx.ErrUnavailable), true)
			}
			_, err := f.Sessions.Kick(ctx, "bob", "", time.Hour)
			f.Fails(err, codes.Unavailable, "too few replicas")

			_, err = f.Sessions.Admit(ctx, session.Session{User: "alice", Device: "phone", Connection: 1, Gateway: "gw"}, session.Login)
			f.OK(err)
			_, err = f.Leases.Renew(ctx, "gw", 1, lease.Lease{Address: "address"})
			f.OK(err)
			f.Begins(f.Open("", storetest.Fresh("topic:t")), "FRESH after 0: [1 2]")

			replica.Process().Signal(syscall.SIGCONT)
			f.Equal("seq", send(f, "topic:t", "in doubt").GetSeq(), uint64(2))
			f.Equal("entries on the replica", replica.Do("LLEN", f.Key("topic:t", "log")), int64(2))

			master.Do("CONFIG", "SET", "maxmemory", "1")
			_, err = f.Streams.Append(ctx, f.Message("topic:t", "too much", ""))
			f.Fails(err, codes.ResourceExhausted, "full")
			send(f, "topic:t", "in doubt")

			replica.Stop()
			reports(f, "has 0 of the 1 replicas")
		})
	}
}

func awaitRedis(f *storetest.Fixture) {
	f.T.Helper()
	testenv.Eventually(f.T, "Redis to answer", func() error {
		_, err := f.Leases.PushAddress(f.T.Context(), "nobody")
		return err
	})
}

func TestRedisGoesBackInTime(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	kept := f.Fill("topic:t", 2, "")
	server.Do("SAVE")
	lost := f.Fill("topic:t", 2, "")

	server.Stop()
	_, err := f.Streams.Append(t.Context(), f.Message("topic:t", "while down", ""))
	f.Fails(err, codes.Unavailable, "cannot be reached")
	server.Start()
	awaitRedis(f)

	f.Begins(f.Open("", lost[1]), "DIVERGED after 0: [1 2]")
	f.Fill("topic:t", 3, "")
	f.Equal("broken", f.Broken(lost[1]), true)
	f.Begins(f.Open("", lost[1]), "DIVERGED after 0: [1 2 3 4 5]")
	f.Begins(f.Open("", kept[1]), "RESUMED after 2: [3 4 5]")
}

func TestRedisIsEmptied(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	old := f.Fill("user:bob", 2, "")[1]
	server.Do("FLUSHALL")
	server.Do("SCRIPT", "FLUSH")
	f.Fill("user:bob", 3, "")
	f.Begins(f.Open("bob", old), "NEW_EPOCH after 0: [1 2 3]")
}

func TestRedisIsFrozen(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	f.Fill("topic:t", 1, "")
	server.Process().Signal(syscall.SIGSTOP)
	m := f.Message("topic:t", "in doubt", "")
	_, err := f.Streams.Append(t.Context(), m)
	f.Fails(err, codes.Unavailable, "cannot be reached")

	server.Process().Signal(syscall.SIGCONT)
	awaitRedis(f)
	f.Equal("seq of the retry", f.Append(m).Cursor.GetSeq(), uint64(2))
}

// expectHealthy checks that Redis has no problem.
func expectHealthy(f *storetest.Fixture) {
	f.T.Helper()
	health := f.DB.Check(f.T.Context())
	f.Equal("health", health, redisx.Health{Reached: true, Fingerprint: health.Fingerprint})
	f.Equal("has a fingerprint", health.Fingerprint != "", true)
}

func TestCheck(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	expectHealthy(f)
	server.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	if got := fmt.Sprint(f.DB.Check(t.Context()).Warnings); !strings.Contains(got, "allkeys-lru") || !strings.Contains(got, "noeviction") {
		t.Errorf("warnings: %s", got)
	}

	server.Do("CONFIG", "SET", "requirepass", "p@ss/w#rd")
	wrong := storetest.New(t, connect(t, "redis://:hunter2@"+server.Addr), storetest.Limits)
	f.Equal("problem", wrong.DB.Check(t.Context()).Problem, "Redis refuses the credentials; check the user and password")
	right := storetest.New(t, connect(t, "redis://:p%40ss%2Fw%23rd@"+server.Addr), storetest.Limits)
	f.Equal("problem", right.DB.Check(t.Context()).Problem, "")
}
