//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-im/holdfast/internal/bench"
)

type product string

const (
	holdfast   product = "holdfast"
	centrifugo product = "centrifugo"
)

// Roles of processes. The peer's is its name.
const (
	roleGateway     = "gateway"
	roleStateServer = "stateserver"
	roleRedis       = "redis"
)

// What both products are given.
const (
	messageBytes = 128
	historySize  = 1000
	historyTTL   = "24h"
)

// servers is one product and its Redis, started for one trial.
type servers struct {
	settings
	name string // starts the names of logs and profiles
	dir  string // secrets, configuration and the processes' working directory

	processes   []*process
	shards      []*shard
	stateserver string   // address
	gateways    []string // clients' addresses
	target      bench.Config
}

type shard struct {
	*process
	addr, bus string
	client    *redis.Client
}

func (s *servers) start(ctx context.Context, p product, gateways, shards int) (err error) {
	if s.dir, err = os.MkdirTemp("", "holdfast-bench-"); err != nil {
		return err
	}
	s.target = bench.Config{
		Signer:       bench.Signer{Secret: []byte(rand.Text() + rand.Text())},
		Sources:      []netip.Addr{netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.3")},
		MessageBytes: messageBytes,
		Timeout:      patience,
	}
	if err := s.startRedis(ctx, shards); err != nil {
		return err
	}
	if p == centrifugo {
		return s.startCentrifugo(ctx)
	}
	return s.startHoldfast(ctx, gateways)
}

func (s *servers) stop() {
	for _, p := range slices.Backward(s.processes) {
		p.kill()
	}
	for _, shard := range s.shards {
		_ = shard.client.Close()
	}
	_ = os.RemoveAll(s.dir)
}

func (s *servers) launch(role, program string, args ...string) (*process, error) {
	log, err := os.Create(filepath.Join(s.out, fmt.Sprintf("%s.%s%d.log", s.name, role, len(s.withRole(role))+1)))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	p, err := startProcess(role, cmd)
	if err == nil {
		s.processes = append(s.processes, p)
	}
	return p, err
}

func (s *servers) withRole(role string) []*process {
	return slices.DeleteFunc(slices.Clone(s.processes), func(p *process) bool { return p.role != role })
}

func (s *servers) write(name string, content []byte) error {
	return os.WriteFile(filepath.Join(s.dir, name), content, 0o600)
}

// startRedis starts a Redis Cluster if there is more than one shard.
func (s *servers) startRedis(ctx context.Context, shards int) (err error) {
	for i := range shards {
		r := &shard{addr: freeAddr(), bus: freeAddr()}
		args := []string{"--bind", "127.0.0.1", "--port", portOf(r.addr), "--save", "", "--appendonly", "no", "--maxmemory-policy", "noeviction"}
		if shards > 1 {
			args = append(args, "--cluster-enabled", "yes", "--cluster-port", portOf(r.bus), "--cluster-config-file", fmt.Sprintf("nodes%d.conf", i))
		}
		if r.process, err = s.launch(roleRedis, s.redis, args...); err != nil {
			return err
		}
		r.client = redis.NewClient(&redis.Options{Addr: r.addr, PoolSize: 1})
		s.shards = append(s.shards, r)
		// Dialled by hand, as go-redis would log each refusal.
		if err := r.await(ctx, "the port", func() error {
			conn, err := net.DialTimeout("tcp", r.addr, time.Second)
			if err != nil {
				return err
			}
			return conn.Close()
		}); err != nil {
			return err
		}
	}
	if shards == 1 {
		return nil
	}
	return s.formCluster(ctx)
}

func (s *servers) formCluster(ctx context.Context) error {
	const slots = 16384
	n, first := len(s.shards), s.shards[0]
	for i, r := range s.shards {
		if err := errors.Join(
			r.client.ClusterAddSlotsRange(ctx, i*slots/n, (i+1)*slots/n-1).Err(),
			r.client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", portOf(first.addr), portOf(first.bus)).Err(),
		); err != nil {
			return fmt.Errorf("form a Redis Cluster: %w", err)
		}
	}
	for _, r := range s.shards {
		if err := r.await(ctx, "the cluster state", func() error {
			info, err := r.client.ClusterInfo(ctx).Result()
			if state := lineAfter(info, "cluster_state:"); err == nil && state != "ok" {
				err = fmt.Errorf("it is %q", state)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// info returns a number from Redis's INFO.
func (r *shard) info(ctx context.Context, field string) (float64, error) {
	text, err := r.client.Info(ctx).Result()
	if err != nil {
		return 0, err
	}
	return numberAfter(text, "\n"+field+":")
}

func (s *servers) startHoldfast(ctx context.Context, gateways int) error {
	if err := errors.Join(s.write("cluster-key", []byte(rand.Text()+rand.Text())), s.write("jwt-secret", s.target.Signer.Secret)); err != nil {
		return err
	}
	s.stateserver = freeAddr()
	args := []string{
		"--listen", s.stateserver, "--redis", "redis://" + s.shards[0].addr, "--jwt-secret-file", "jwt-secret",
		"--history-size", strconv.Itoa(historySize), "--history-ttl", historyTTL,
	}
	if len(s.shards) > 1 {
		args = append(args, "--redis-mode", "cluster")
	}
	if _, err := s.launchHoldfast(ctx, roleStateServer, args, s.stateserverFlags); err != nil {
		return err
	}

	s.target.Dialect = bench.Holdfast()
	for range gateways {
		addr := freeAddr()
		if _, err := s.launchGateway(ctx, addr); err != nil {
			return err
		}
		s.gateways, s.target.URLs = append(s.gateways, addr), append(s.target.URLs, "ws://"+addr)
	}
	return nil
}

func (s *servers) launchGateway(ctx context.Context, addr string, flags ...string) (*process, error) {
	args := []string{"--listen", addr, "--push-listen", freeAddr(), "--stateserver", s.stateserver, "--drain-lead", "0s"}
	return s.launchHoldfast(ctx, roleGateway, append(args, flags...), s.gatewayFlags)
}

// launchHoldfast waits until the process is ready.
func (s *servers) launchHoldfast(ctx context.Context, command string, args, extra []string) (*process, error) {
	admin := freeAddr()
	common := []string{command, "--admin-listen", admin, "--cluster-key-file", "cluster-key"}
	if s.profile {
		common = append(common, "--pprof")
	}
	p, err := s.launch(command, s.holdfast, slices.Concat(common, args, extra)...)
	if err != nil {
		return nil, err
	}
	p.admin = admin
	return p, p.awaitPage(ctx, "/readyz")
}

func (s *servers) startCentrifugo(ctx context.Context) error {
	addr := freeAddr()
	config, err := json.Marshal(centrifugoConfig(netip.MustParseAddrPort(addr), s.shards[0].addr, string(s.target.Signer.Secret)))
	if err != nil {
		return err
	}
	if err := s.write("config.json", config); err != nil {
		return err
	}
	p, err := s.launch(string(centrifugo), s.peer, "--config", "config.json")
	if err != nil {
		return err
	}
	p.admin = addr
	s.target.Dialect, s.target.URLs = centrifugoDialect{}, []string{"ws://" + addr + "/connection/websocket"}
	return p.awaitPage(ctx, "/metrics")
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }
