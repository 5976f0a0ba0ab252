//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// A trialRun is one trial under way on one product. The first failure ends it, as it would a test.
type trialRun struct {
	settings
	t       testing.TB
	trial   trial
	product product
	name    string // starts the names of logs and profiles
	figures map[string]float64

	cluster  *rig.Cluster
	nodes    map[string][]rig.Node // by role
	shards   []*testenv.RedisServer
	database *testenv.PostgresServer // nil without an archive
	server   *rig.StateServer
	gateways []*rig.Gateway
	tlsFlags []string
	target   load.Config
}

func runTrial(ctx context.Context, config settings, t trial, p product, round int) sample {
	began := time.Now()
	s := &trialRun{
		settings: config, trial: t, product: p, name: fmt.Sprintf("%s.%s.%d", t.name, p, round),
		figures: map[string]float64{}, nodes: map[string][]rig.Node{},
	}
	err := testenv.Run(ctx, func(tb testing.TB) {
		s.t = tb
		s.start()
		t.run(s)
	})
	result := sample{Trial: t.name, Product: p, Round: round, Seconds: time.Since(began).Seconds(), Figures: s.figures}
	if err != nil {
		result.Figures, result.Error = nil, err.Error()
	}
	return result
}

// twin starts a second set of the trial's processes, whose figures go to the same sample.
func (s *trialRun) twin(name string) *trialRun {
	twin := &trialRun{
		settings: s.settings, t: s.t, trial: s.trial, product: s.product, name: s.name + "." + name,
		figures: s.figures, nodes: map[string][]rig.Node{},
	}
	twin.start()
	return twin
}

// result returns a phase's result, or ends the trial with its error.
func (s *trialRun) result(r load.Result, err error) load.Result {
	testenv.Check(s.t, err)
	return r
}

// number returns a meter's reading, or ends the trial with its error.
func (s *trialRun) number(n float64, err error) float64 {
	testenv.Check(s.t, err)
	return n
}

func (s *trialRun) count(n int) int { return max(int(float64(n)*s.scale), 1) }

func (s *trialRun) seconds(n float64) time.Duration {
	return time.Duration(n * s.scale * float64(time.Second))
}

func (s *trialRun) generator(layout load.Layout, size int) *load.Generator {
	g := load.New(s.target).Arrange(layout, size)
	s.t.Cleanup(g.Close)
	return g
}

func (s *trialRun) connect(g *load.Generator) load.Result { return s.result(g.Connect(s.t.Context())) }

func (s *trialRun) send(g *load.Generator, plan load.Plan) load.Result {
	return s.result(g.Send(s.t.Context(), plan))
}

func (s *trialRun) hold(g *load.Generator, d time.Duration) load.Result {
	return s.result(g.Hold(s.t.Context(), d))
}

// pause lets the servers finish what they do unasked, such as clearing up after a client.
func (s *trialRun) pause(d time.Duration) {
	if !testenv.Sleep(s.t.Context(), d) {
		s.t.Fatal("interrupted")
	}
}

// usage is an amount for each role.
type usage map[string]float64

func (u usage) minus(earlier usage) usage {
	difference := maps.Clone(u)
	for role := range difference {
		difference[role] -= earlier[role]
	}
	return difference
}

func (s *trialRun) read(meter func(pid int) (float64, error)) usage {
	u := usage{}
	for role, nodes := range s.nodes {
		for _, n := range nodes {
			u[role] += s.number(meter(n.Pid()))
		}
	}
	return u
}

// readCPU is the seconds of CPU that each role has used.
func (s *trialRun) readCPU() usage {
	u := s.read(cpuSeconds)
	if s.archiveIsUp() {
		u[rolePostgres] = s.number(familyCPUSeconds(s.database.Pids))
	}
	return u
}

// record adds a usage, divided, to the figure name, and each role's share to name.ROLE.
func (s *trialRun) record(name string, u usage, divisor float64) {
	for role, amount := range u {
		s.figures[name+"."+role] += amount / divisor
		s.figures[name] += amount / divisor
	}
}

// recordRSS also files the sum without Redis, as name.servers.
func (s *trialRun) recordRSS(name string, u usage, connections int) {
	s.record(name, u, float64(connections))
	s.figures[name+".servers"] = s.figures[name] - s.figures[name+"."+roleRedis]
}

// cpu records the microseconds of CPU for each of the units that work returns. The time that work is expected to take
// is only for profiles, which must know it ahead.
func (s *trialRun) cpu(name string, expected time.Duration, work func() (units float64)) {
	profiles := s.saveProfiles(name+".cpu", fmt.Sprintf("profile?seconds=%.0f", math.Ceil(expected.Seconds())))
	before, ownBefore := s.readCPU(), s.number(cpuSeconds(os.Getpid()))
	units := work()
	s.record(name, s.readCPU().minus(before), units/1e6)
	s.figures[name+".generator"] += (s.number(cpuSeconds(os.Getpid())) - ownBefore) / (units / 1e6)

	testenv.Check(s.t, profiles.Wait())
	testenv.Check(s.t, s.saveProfiles(name+".heap", "heap?gc=1").Wait())
}

// saveProfiles starts to save one from the first gateway and one from the StateServer.
func (s *trialRun) saveProfiles(name, page string) *errgroup.Group {
	group := new(errgroup.Group)
	for _, role := range []string{roleGateway, roleStateServer} {
		if nodes := s.nodes[role]; s.profile && len(nodes) > 0 {
			group.Go(func() error {
				profile, err := nodes[0].Get("/debug/pprof/" + page)
				if err != nil {
					return err
				}
				return os.WriteFile(filepath.Join(s.out, fmt.Sprintf("%s.%s.%s.prof", s.name, role, name)), []byte(profile), 0o600)
			})
		}
	}
	return group
}

// redisBytes is what Redis has allocated, without its clients' buffers.
func (s *trialRun) redisBytes() float64 {
	s.pause(s.seconds(1.1)) // It counts those only once a second.
	return s.redisInfo(s.shards[0], "used_memory") - s.redisInfo(s.shards[0], "mem_clients_normal")
}

func (s *trialRun) redisInfo(r *testenv.RedisServer, field string) float64 {
	return s.number(numberAfter(fmt.Sprint(r.Do("INFO")), "\n"+field+":"))
}
