package chaos

import (
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// store is a Redis that must keep what it has acknowledged, behind proxies.
type store struct {
	links  *proxy.Proxy
	flags  []string // for StateServers
	faults []fault
	// extra is what a StateServer may hold for it, beyond what it holds for one master.
	extra usage
	// cutOffReplica stops replication, so that every write from then until the failover is lost. It is nil unless
	// there is just one replica.
	cutOffReplica func() (failOver func())
}

func newStore(t testing.TB, mode string) *store {
	switch links := new(proxy.Proxy); mode {
	case "single":
		return singleStore(t, links)
	case "sentinel":
		return sentinelStore(t, links)
	case "cluster":
		return clusterStore(t, links)
	default:
		t.Fatalf("-chaos.redis has %q, which is none of %s", mode, runs)
		return nil
	}
}

// singleStore is one server that syncs its log before it answers, as the operator's own Redis does.
func singleStore(t testing.TB, links *proxy.Proxy) *store {
	redis := testenv.Redis(t, "--appendonly", "yes", "--appendfsync", "always")
	links.Forward(t, proxied(redis.Addr), redis.Addr, nil)
	return &store{links: links, flags: []string{"--redis", proxied(redis.URL)}, faults: []fault{
		{"Redis restarted", func(time.Duration) func() {
			redis.Stop()
			return redis.Start
		}},
		{"Redis frozen", func(hold time.Duration) func() { return freeze(redis.Process(), hold) }},
	}}
}

// sentinelStore has one replica, which every acknowledgement waits for. Neither has a disk.
func sentinelStore(t testing.TB, links *proxy.Proxy) *store {
	set := testenv.RedisSentinel(t)
	for _, r := range []*testenv.RedisServer{set.Master, set.Replica} {
		links.Forward(t, proxied(r.Addr), r.Addr, nil)
	}
	// Whatever server a sentinel names, StateServers are given the address of its proxy.
	for _, r := range set.Sentinels {
		links.Forward(t, proxied(r.Addr), r.Addr, func(reply []byte) {
			copy(reply, proxied(string(reply)))
		})
	}

	failOver := func() {
		set.Failover()
		set.Rejoin()
	}
	cutOffReplica := func() func() {
		cutOff(set.Replica)
		return failOver
	}
	flags := []string{"--redis", proxied(set.URL), "--redis-mode", "sentinel", "--redis-wait-replicas", "1"}
	extra := usage{descriptors: 2} // Each of the master's two pools asks a sentinel when it dials, and both may do so at once.
	return &store{links: links, flags: flags, extra: extra, cutOffReplica: cutOffReplica, faults: []fault{
		{"Redis failed over", func(time.Duration) func() {
			set.Master.Stop()
			return failOver
		}},
		{"Redis failed over to a replica that is behind", func(time.Duration) func() { return cutOffReplica() }},
		{"Redis frozen", func(hold time.Duration) func() { return freeze(set.Master.Process(), hold) }},
		{"Redis's replica frozen", func(hold time.Duration) func() { return freeze(set.Replica.Process(), hold) }},
	}}
}

// cutOff stops a replica from following its master.
func cutOff(replica *testenv.RedisServer) {
	replica.Do("CONFIG", "SET", "masterauth", "wrong")
	replica.Do("CLIENT", "KILL", "TYPE", "master")
}

// announceProxy has the servers of a cluster give clients the address of their proxy. They reach one another directly.
var announceProxy = []string{"--cluster-announce-hostname", proxyHost, "--cluster-preferred-endpoint-type", "hostname"}

// furtherServers is what a StateServer may hold for n more Redis servers, once it has used them. Each has five workers
// with a connection each, and a connection for the health check.
func furtherServers(n float64) usage {
	return usage{goroutines: n * 5, descriptors: n * 6, heap: n * 2}
}

// clusterStore has three shards, each like the master and replica of sentinelStore. Faults hit the shards in turn, so
// one copy of a direct message, or a group, can go back in time while the rest goes on.
func clusterStore(t testing.TB, links *proxy.Proxy) *store {
	cluster := testenv.RedisCluster(t, announceProxy...)
	for _, shard := range cluster.Shards {
		for _, r := range []*testenv.RedisServer{shard.Master, shard.Replica} {
			links.Forward(t, proxied(r.Addr), r.Addr, nil)
		}
	}

	turn := 0
	next := func() *testenv.Shard {
		turn++
		return cluster.Shards[turn%len(cluster.Shards)]
	}
	failOver := func(shard *testenv.Shard) func() {
		return func() {
			cluster.Failover(shard)
			shard.Rejoin()
		}
	}
	flags := []string{"--redis", proxied(cluster.URL), "--redis-mode", "cluster", "--redis-wait-replicas", "1"}
	return &store{links: links, flags: flags, extra: furtherServers(5), faults: []fault{
		{"Redis shard failed over", func(time.Duration) func() {
			shard := next()
			shard.Master.Stop()
			return failOver(shard)
		}},
		{"Redis shard failed over to a replica that is behind", func(time.Duration) func() {
			shard := next()
			cutOff(shard.Replica)
			return failOver(shard)
		}},
		{"Redis shard frozen", func(hold time.Duration) func() { return freeze(next().Master.Process(), hold) }},
	}}
}
