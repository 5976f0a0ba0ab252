//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

type product string

const (
	holdfast   product = "holdfast"
	base       product = "base" // another build of Holdfast
	centrifugo product = "centrifugo"
	// In a trial of the archive, holdfast has one that works. These are the same build otherwise.
	withoutArchive product = "without"
	archiveDown    product = "down"
)

// Figures and logs are filed under the role of a process. The peer's role is its name.
const (
	roleGateway     = "gateway"
	roleStateServer = "stateserver"
	roleRedis       = "redis"
	rolePostgres    = "postgres"
)

// What both products are given.
const (
	messageBytes = 128
	historySize  = 1000
	historyTTL   = "24h"
)

// waitLimit bounds the waits that only a broken run sees the end of.
const waitLimit = 30 * time.Second

// start starts a product and its Redis, which is a Redis Cluster if there is more than one shard.
func (s *trialRun) start() {
	p, t := s.product, s.trial
	s.target = load.Config{
		Sources:      []netip.Addr{netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.3")},
		MessageBytes: messageBytes,
		Timeout:      waitLimit,
	}
	args, mode := []string{"--appendonly", "no", "--maxmemory-policy", "noeviction"}, []string(nil)
	if t.shards <= 1 {
		s.shards = append(s.shards, testenv.RedisFrom(s.t, s.redis, args...))
	} else {
		mode = []string{"--redis-mode", "cluster"}
		for _, shard := range testenv.RedisClusterFrom(s.t, s.redis, false, args...).Shards {
			s.shards = append(s.shards, shard.Master)
		}
	}
	for _, r := range s.shards {
		s.add(roleRedis, rig.Node{Process: r.Process()})
	}

	binary := s.holdfast
	if p == base {
		binary = s.base
	}
	s.cluster = rig.NewFrom(s.t, binary, append(mode, "--redis", s.shards[0].URL)...)
	s.target.Signer = s.cluster.Signer
	if t.tls {
		s.target.TLS, s.tlsFlags = testenv.ClientTLS(), rig.TLSFlags(s.t, s.t.TempDir())
	}
	if p == centrifugo {
		s.startCentrifugo()
		return
	}
	if t.archive && p != withoutArchive {
		s.database = testenv.DurablePostgresFrom(s.t, s.postgres)
		s.saveLog(rolePostgres+"1", s.database.Process())
		s.cluster.ArchiveTo(s.database.URL, t.archiveFlags...)
	}
	flags := []string{"--history-size", strconv.Itoa(cmp.Or(t.history, historySize)), "--history-ttl", historyTTL, s.pprofFlag()}
	if !t.api { // The peer's is off too.
		flags = append(flags, "--api-key-file=")
	}
	s.server = s.cluster.StateServer(append(flags, s.stateserverFlags...)...)
	s.add(roleStateServer, s.server.Node)
	s.cluster.Reroute(func(string) string { return s.server.Addr }) // Gateways would keep dialling the unused addresses.
	for range max(t.gateways, 1) {
		g := s.launchGateway(testenv.FreeAddr(s.t), t.gatewayFlags...)
		g.AwaitReady()
		s.gateways, s.target.URLs = append(s.gateways, g), append(s.target.URLs, g.URL)
	}
	if s.database != nil {
		s.server.AwaitMetric(1, rig.ArchiveMetric+"up") // A StateServer is ready before it has made its tables.
	}
}

func (s *trialRun) pprofFlag() string { return fmt.Sprint("--pprof=", s.profile) }

func (s *trialRun) launchGateway(addr string, flags ...string) *rig.Gateway {
	g := s.cluster.LaunchGateway(addr, slices.Concat(flags, s.tlsFlags, []string{s.pprofFlag()}, s.gatewayFlags)...)
	s.add(roleGateway, g.Node)
	return g
}

func (s *trialRun) startCentrifugo() {
	addr := testenv.FreeAddr(s.t)
	settings := centrifugoConfig(netip.MustParseAddrPort(addr), s.shards[0].Addr, string(s.target.Signer.Secret))
	scheme, adminAddr := "ws://", addr
	if s.trial.tls {
		scheme, adminAddr = "wss://", testenv.FreeAddr(s.t)
		addCentrifugoTLS(settings, netip.MustParseAddrPort(adminAddr), s.tlsFlags[1], s.tlsFlags[3])
	}
	config, err := json.Marshal(settings)
	testenv.Check(s.t, err)
	path := filepath.Join(s.t.TempDir(), "config.json")
	testenv.Check(s.t, os.WriteFile(path, config, 0o600))
	node := rig.StartNode(s.t, adminAddr, s.peer, "--config", path)
	s.add(string(centrifugo), node)
	node.AwaitPage("/metrics")
	s.target.Protocol, s.target.URLs = centrifugoProtocol{}, []string{scheme + addr + "/connection/websocket"}
}

// add has a process measured, and its log saved when the trial ends.
func (s *trialRun) add(role string, node rig.Node) {
	s.nodes[role] = append(s.nodes[role], node)
	s.saveLog(fmt.Sprint(role, len(s.nodes[role])), node.Process)
}

func (s *trialRun) saveLog(name string, process *testenv.Process) {
	path := filepath.Join(s.out, s.name+"."+name+".log")
	s.t.Cleanup(func() { testenv.Check(s.t, os.WriteFile(path, []byte(process.Log()), 0o644)) })
}
