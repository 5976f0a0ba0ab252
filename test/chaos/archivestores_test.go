package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/chaos/check"
	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// archiveStores are a PostgreSQL, and a Redis with neither log nor replicas, behind proxies.
type archiveStores struct {
	t         testing.TB
	postgres  *testenv.PostgresServer
	shards    []*testenv.RedisServer // one, or the masters of a cluster
	flags     []string               // for StateServers
	extra     usage                  // as in store
	record    *archiveRecord
	dumpBegan time.Duration // of the shards' last dump

	postgresLinks, redisLinks proxy.Proxy
}

func newArchiveStores(t testing.TB, onCluster bool) *archiveStores {
	s := &archiveStores{t: t, postgres: testenv.Postgres(t)}
	s.flags = []string{"--archive", proxied(s.postgres.URL), "--archive-topics", "topic*,news", "--archive-evict-after", evictAfter.String()}
	if onCluster {
		cluster := testenv.RedisClusterFrom(t, testenv.Program(t, "redis-server"), false, announceProxy...)
		for _, shard := range cluster.Shards {
			s.shards = append(s.shards, shard.Master)
		}
		s.flags = append(s.flags, "--redis", proxied(cluster.URL), "--redis-mode", "cluster")
	} else {
		s.shards = []*testenv.RedisServer{testenv.Redis(t)}
		s.flags = append(s.flags, "--redis", proxied(s.shards[0].URL))
	}

	s.postgresLinks.Forward(t, proxied(s.postgres.Addr), s.postgres.Addr, nil)
	for _, shard := range s.shards {
		s.redisLinks.Forward(t, proxied(shard.Addr), shard.Addr, nil)
	}
	// The pool of connections to PostgreSQL grows to 10, and the archive has connections of its own to Redis.
	s.extra = furtherServers(float64(2*len(s.shards) - 1)).plus(usage{descriptors: 8, heap: 4})
	return s
}

// layers are those of the other runs, with one more for the links to PostgreSQL and one for both stores.
func (s *archiveStores) layers(r *rand.Rand) []*layer {
	top, noted := s.record.top, s.record.noted
	return []*layer{
		{faults: noted(0, top.linkFaults(r, "client", &top.clientLinks)...)},
		{faults: noted(0, top.innerLinkFaults(r)...)},
		{faults: noted(check.Redis, top.linkFaults(r, "Redis", &s.redisLinks)...)},
		{faults: s.postgresLinkFaults(r)},
		// The replays after a loss grow with the run, so a longer run spaces its losses further apart.
		{faults: s.faults(r), every: max(2, int(runDuration()/(3*time.Minute)))},
		{faults: noted(check.StateServer, top.serverFaults()...)},
		{faults: noted(0, top.gatewayFaults(r)...)},
	}
}

func (s *archiveStores) postgresLinkFaults(r *rand.Rand) []fault {
	return s.record.noted(check.Postgres, s.record.top.linkFaults(r, "PostgreSQL", &s.postgresLinks)...)
}

// faults are those of either store, and each loss of data during a fault of PostgreSQL. They hit the shards in turn.
func (s *archiveStores) faults(r *rand.Rand) []fault {
	turn := 0
	next := func() *testenv.RedisServer {
		turn++
		return s.shards[turn%len(s.shards)]
	}
	emptied := fault{"Redis emptied", func(time.Duration) func() { return s.empty(next()) }}
	rewound := fault{"Redis rewound", func(time.Duration) func() { return s.rewind(next()) }}
	frozen := s.record.noted(check.Redis, fault{"Redis frozen", func(hold time.Duration) func() {
		s.dump() // so that dumps differ in age, and some follow no loss
		return freeze(next().Process(), hold)
	}})[0]

	outages := &layer{faults: slices.Concat([]fault{s.killPostgres(), s.freezePostgres()}, s.postgresLinkFaults(r))}
	inOutage := func(loss fault) fault {
		return fault{loss.name + " during a fault of PostgreSQL", func(hold time.Duration) func() {
			outage := outages.next(r)
			s.t.Logf("%v: %s", s.record.top.now().Round(time.Millisecond), outage.name)
			endOutage := outage.inject(hold + hold/2)
			time.Sleep(hold / 2) // for a backlog to form
			endLoss := loss.inject(hold)
			return func() {
				endOutage()
				endLoss()
			}
		}}
	}
	return []fault{s.killPostgres(), s.freezePostgres(), frozen, emptied, rewound, inOutage(emptied), inOutage(rewound)}
}

func (s *archiveStores) killPostgres() fault {
	return s.record.noted(check.Postgres, fault{"PostgreSQL killed", func(time.Duration) func() {
		s.postgres.Kill()
		return s.postgres.Start
	}})[0]
}

func (s *archiveStores) freezePostgres() fault {
	return s.record.noted(check.Postgres, fault{"PostgreSQL frozen", func(time.Duration) func() {
		s.postgres.Freeze()
		return s.postgres.Thaw
	}})[0]
}

// dump saves what the next rewind goes back to.
func (s *archiveStores) dump() {
	s.dumpBegan = s.record.top.now()
	for _, shard := range s.shards {
		shard.Do("SAVE")
	}
}

func (s *archiveStores) empty(shards ...*testenv.RedisServer) (repair func()) {
	defer s.noteLoss(false)()
	for _, shard := range shards {
		shard.Do("FLUSHALL")
	}
	return s.dump
}

// rewind restarts shards from their last dump. As for empty, the repair takes a new one, so that no rewind brings back
// what an earlier loss took.
func (s *archiveStores) rewind(shards ...*testenv.RedisServer) (repair func()) {
	defer s.noteLoss(true)()
	for _, shard := range shards {
		shard.Stop()
		shard.Start()
	}
	if len(s.shards) > 1 {
		testenv.Eventually(s.t, "the cluster to serve again", func() error {
			for _, shard := range shards {
				if info := fmt.Sprint(shard.Do("CLUSTER", "INFO")); !strings.Contains(info, "cluster_state:ok") {
					return fmt.Errorf("%s says %s", shard.Addr, info)
				}
			}
			return nil
		})
	}
	return s.dump
}

// noteLoss records a loss from now until end. It is also a fault of Redis, after which the archive has to catch up.
func (s *archiveStores) noteLoss(rewound bool) (end func()) {
	r := s.record
	loss, repaired := check.Loss{Span: check.Span{From: r.top.now()}, Rewound: rewound, Dumped: s.dumpBegan}, r.broke(check.Redis)
	return func() {
		repaired()
		loss.To = r.top.now()
		r.locked(func() { r.Losses = append(r.Losses, loss) })
	}
}
