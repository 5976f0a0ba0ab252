package testenv

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// SentinelSet is a master, its replica and three sentinels. So that a starved master is not taken for a dead one, they
// fail over only when told to.
type SentinelSet struct {
	URL             string // for --redis-mode sentinel
	Master, Replica *RedisServer
	Sentinels       []*RedisServer

	args []string
}

const masterName = "main"

// RedisSentinel starts a set, and waits until it could fail over. args are as for [Redis], and go to the master and the
// replica.
func RedisSentinel(t testing.TB, args ...string) *SentinelSet {
	t.Helper()
	s := &SentinelSet{args: slices.Concat(replicating, args)}
	s.Master = Redis(t, s.args...)
	s.Replica = Redis(t, s.replicaArgs()...)
	s.Master.awaitReplica()

	host, port, _ := net.SplitHostPort(s.Master.Addr)
	config := fmt.Sprintf("sentinel monitor %[1]s %[2]s %[3]s 2\n"+
		"sentinel down-after-milliseconds %[1]s 3600000\n"+
		"sentinel failover-timeout %[1]s 10000\n", masterName, host, port)
	for range 3 {
		path := filepath.Join(t.TempDir(), "sentinel.conf")
		Check(t, os.WriteFile(path, []byte(config), 0o600))
		s.Sentinels = append(s.Sentinels, startRedis(t, []string{Program(t, "redis-server"), path, "--sentinel"}, nil))
	}
	for _, sentinel := range s.Sentinels {
		sentinel.await("master-link-status ok", "SENTINEL", "REPLICAS", masterName)
	}
	s.URL = seedURL(s.Sentinels) + "&master_name=" + masterName
	return s
}

// Failover kills the master, and returns once every sentinel that runs names the replica in its place. Master and
// Replica are then swapped, and Replica is down until [SentinelSet.Rejoin].
func (s *SentinelSet) Failover() {
	s.Master.t.Helper()
	s.Master.Stop()
	s.Promote()
}

// Promote is [SentinelSet.Failover] that leaves the old master running.
func (s *SentinelSet) Promote() {
	t := s.Master.t
	t.Helper()
	s.Master, s.Replica = s.Replica, s.Master

	running := slices.DeleteFunc(slices.Clone(s.Sentinels), func(r *RedisServer) bool { return r.process.Exited() })
	_, port, _ := net.SplitHostPort(s.Master.Addr)
	Eventually(t, "a sentinel to promote the replica", func() error {
		if strings.Contains(fmt.Sprint(running[0].Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", masterName)), port) {
			return nil
		}
		// A sentinel refuses during a failover, and until it has reached a replica that has just rejoined.
		reply, err := running[0].do("SENTINEL", "FAILOVER", masterName)
		return fmt.Errorf("SENTINEL FAILOVER says %v", []any{reply, err})
	})
	for _, sentinel := range running {
		sentinel.await(port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", masterName)
	}
}

// Rejoin starts the stopped Replica, and waits until it has caught up.
func (s *SentinelSet) Rejoin() {
	s.Master.t.Helper()
	s.Replica.args = s.replicaArgs()
	s.Replica.Start()
	s.Master.awaitReplica()
}

func (s *SentinelSet) replicaArgs() []string {
	host, port, _ := net.SplitHostPort(s.Master.Addr)
	return slices.Concat(s.args, []string{"--replicaof", host, port})
}

// seedURL names several servers in one URL.
func seedURL(servers []*RedisServer) string {
	var others []string
	for _, r := range servers[1:] {
		others = append(others, "addr="+r.Addr)
	}
	return servers[0].URL + "?" + strings.Join(others, "&")
}
