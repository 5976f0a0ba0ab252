package testenv

import (
	"fmt"
	"net"
	"slices"
	"testing"
)

// Cluster is a Redis Cluster of three shards, each a master and a replica. So that a starved master is not taken for a
// dead one, it fails over only when told to. The other shards go on while one is down.
type Cluster struct {
	URL    string // for --redis-mode cluster
	Shards []*Shard

	t     testing.TB
	moved map[int64]*Shard // the slots that have left their first shard
}

// Shard is a part of a [Cluster].
type Shard struct{ Master, Replica *RedisServer }

const (
	slots         = 16384
	slotsPerShard = slots/3 + 1
)

// RedisCluster starts a cluster, and waits until it serves every slot and could fail over. args are as for [Redis],
// and go to every server.
func RedisCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	return RedisClusterFrom(t, Program(t, "redis-server"), true, args...)
}

// RedisClusterFrom is [RedisCluster] with the program at the given path. Without replicas, only URL and each shard's
// Master are of use.
func RedisClusterFrom(t testing.TB, program string, replicas bool, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, moved: map[int64]*Shard{}}
	var nodes []*RedisServer
	node := func(firstSlot int) *RedisServer { // -1 for a replica
		if firstSlot < 0 && !replicas {
			return nil
		}
		host, bus, _ := net.SplitHostPort(FreeAddr(t))
		r := RedisFrom(t, program, slices.Concat(replicating, []string{
			"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", host,
			"--cluster-require-full-coverage", "no", "--cluster-replica-no-failover", "yes",
			"--cluster-allow-replica-migration", "no",
		}, args)...)
		r.Do("CLUSTER", "SET-CONFIG-EPOCH", len(nodes)+1)
		if firstSlot >= 0 {
			r.Do("CLUSTER", "ADDSLOTSRANGE", firstSlot, min(firstSlot+slotsPerShard, slots)-1)
		}
		// Each server is introduced to the new one, which is quicker than waiting for gossip.
		_, port, _ := net.SplitHostPort(r.Addr)
		for _, other := range nodes {
			other.Do("CLUSTER", "MEET", host, port, bus)
		}
		nodes = append(nodes, r)
		return r
	}
	for first := 0; first < slots; first += slotsPerShard {
		c.Shards = append(c.Shards, &Shard{Master: node(first), Replica: node(-1)})
	}
	for _, r := range nodes {
		r.await(fmt.Sprint("cluster_slots_ok:", slots), "CLUSTER", "INFO")
	}
	for _, s := range c.Shards {
		if replicas {
			s.Replica.await("OK", "CLUSTER", "REPLICATE", nodeID(s.Master))
		}
	}
	for _, s := range c.Shards {
		if replicas {
			s.Master.awaitReplica()
		}
		s.Master.await("cluster_state:ok", "CLUSTER", "INFO")
	}
	c.URL = seedURL(nodes)
	return c
}

// ShardOf returns the shard that holds a key.
func (c *Cluster) ShardOf(key string) *Shard {
	c.t.Helper()
	slot := c.slot(key)
	if s := c.moved[slot]; s != nil {
		return s
	}
	return c.Shards[slot/slotsPerShard]
}

// Failover kills a shard's master, and returns once every server that runs knows the replica in its place. The shard's
// Master and Replica are then swapped, and Replica is down until [Shard.Rejoin].
func (c *Cluster) Failover(s *Shard) {
	c.t.Helper()
	s.Master.Stop()
	s.Master, s.Replica = s.Replica, s.Master
	s.Master.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	for _, r := range c.running() {
		Eventually(c.t, r.Addr+" to learn of the failover", func() error {
			_, err := r.do("CLUSTER", "REPLICAS", nodeID(s.Master)) // It fails while r takes that server for a replica.
			return err
		})
	}
	s.Master.await("cluster_state:ok", "CLUSTER", "INFO")
}

// Rejoin starts the stopped Replica, and waits until it has caught up.
func (s *Shard) Rejoin() {
	s.Master.t.Helper()
	s.Replica.Start()
	s.Master.awaitReplica()
}

// MoveSlot moves the slot of a key to another shard, as resharding does. It calls halfway, if that is not nil, when one
// of the slot's keys has moved.
func (c *Cluster) MoveSlot(key string, to *Shard, halfway func()) {
	c.t.Helper()
	slot, source, target := c.slot(key), c.ShardOf(key).Master, to.Master
	target.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", nodeID(source))
	source.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", nodeID(target))
	host, port, _ := net.SplitHostPort(target.Addr)
	for {
		keys, _ := source.Do("CLUSTER", "GETKEYSINSLOT", slot, 1).([]any)
		if len(keys) == 0 {
			break
		}
		source.Do("MIGRATE", host, port, keys[0], 0, waitLimit.Milliseconds())
		if halfway != nil {
			halfway()
			halfway = nil
		}
	}
	target.Do("CLUSTER", "SETSLOT", slot, "NODE", nodeID(target))
	source.Do("CLUSTER", "SETSLOT", slot, "NODE", nodeID(target))
	c.moved[slot] = to
}

func (c *Cluster) running() (servers []*RedisServer) {
	for _, s := range c.Shards {
		servers = append(servers, s.Master, s.Replica)
	}
	return slices.DeleteFunc(servers, func(r *RedisServer) bool { return r.process.Exited() })
}

func (c *Cluster) slot(key string) int64 {
	c.t.Helper()
	slot, _ := c.running()[0].Do("CLUSTER", "KEYSLOT", key).(int64)
	return slot
}

func nodeID(r *RedisServer) any {
	r.t.Helper()
	return r.Do("CLUSTER", "MYID")
}
