//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/internal/bench"
)

// A stage is one trial under way on one product.
type stage struct {
	*servers
	ctx     context.Context
	figures map[string]float64
	fleets  []*bench.Fleet
	// err is the first failure. After it every step does nothing, so that a trial
	// reads as its method and checks nothing itself.
	err error
}

func runTrial(ctx context.Context, config settings, t trial, p product, round int) sample {
	began := time.Now()
	s := &stage{
		servers: &servers{settings: config, name: fmt.Sprintf("%s.%s.%d", t.name, p, round)},
		ctx:     ctx,
		figures: map[string]float64{},
	}
	if s.err = s.start(ctx, p, max(t.gateways, 1), max(t.shards, 1)); s.err == nil {
		t.run(s)
	}
	for _, fleet := range s.fleets {
		fleet.Close()
	}
	s.stop()

	result := sample{Trial: t.name, Product: p, Round: round, Seconds: time.Since(began).Seconds(), Figures: s.figures}
	if s.err != nil {
		result.Figures, result.Error = nil, s.err.Error()
	}
	return result
}

// must runs a step, unless an earlier one has failed.
func must[T any](s *stage, step func() (T, error)) (value T) {
	if s.err == nil {
		value, s.err = step()
	}
	return value
}

func (s *stage) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func (s *stage) count(n int) int { return max(int(float64(n)*s.scale), 1) }

func (s *stage) seconds(n float64) time.Duration {
	return time.Duration(n * s.scale * float64(time.Second))
}

func (s *stage) fleet(layout bench.Layout, size int) *bench.Fleet {
	fleet := bench.NewFleet(s.target, layout, size)
	s.fleets = append(s.fleets, fleet)
	return fleet
}

func (s *stage) connect(f *bench.Fleet) bench.Result {
	return must(s, func() (bench.Result, error) { return f.Connect(s.ctx) })
}

func (s *stage) send(f *bench.Fleet, load bench.Load) bench.Result {
	return must(s, func() (bench.Result, error) { return f.Send(s.ctx, load) })
}

func (s *stage) hold(f *bench.Fleet, d time.Duration) bench.Result {
	return must(s, func() (bench.Result, error) { return f.Hold(s.ctx, d) })
}

// pause lets the servers finish what they do unasked, such as clearing up after a client.
func (s *stage) pause(d time.Duration) {
	s.do(func() error {
		select {
		case <-time.After(d):
		case <-s.ctx.Done():
		}
		return s.ctx.Err()
	})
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

func (s *stage) read(meter func(pid int) (float64, error)) usage {
	u := usage{}
	for _, p := range s.processes {
		u[p.role] += must(s, func() (float64, error) { return meter(p.cmd.Process.Pid) })
	}
	return u
}

// record files a usage, divided, as name, and each role's share as name.ROLE.
func (s *stage) record(name string, u usage, divisor float64) {
	for role, amount := range u {
		s.figures[name+"."+role] = amount / divisor
		s.figures[name] += amount / divisor
	}
}

// recordRSS also files the sum without Redis, as name.servers.
func (s *stage) recordRSS(name string, u usage, connections int) {
	s.record(name, u, float64(connections))
	s.figures[name+".servers"] = s.figures[name] - s.figures[name+"."+roleRedis]
}

// cpu records the microseconds of CPU for each of the units that work returns. The
// time that work is expected to take is only for profiles, which must know it ahead.
func (s *stage) cpu(name string, expected time.Duration, work func() (units float64)) {
	if s.err != nil {
		return
	}
	var profiles errgroup.Group
	s.saveProfiles(&profiles, name+".cpu", fmt.Sprintf("profile?seconds=%.0f", math.Ceil(expected.Seconds())))

	own := func() (float64, error) { return cpuSeconds(os.Getpid()) }
	before, ownBefore := s.read(cpuSeconds), must(s, own)
	units := work()
	s.record(name, s.read(cpuSeconds).minus(before), units/1e6)
	s.figures[name+".generator"] = (must(s, own) - ownBefore) / (units / 1e6)

	s.err = errors.Join(s.err, profiles.Wait())
	s.saveProfiles(&profiles, name+".heap", "heap?gc=1")
	s.err = errors.Join(s.err, profiles.Wait())
}

// saveProfiles starts to save one from the first gateway and the StateServer.
func (s *stage) saveProfiles(group *errgroup.Group, name, page string) {
	for _, role := range []string{roleGateway, roleStateServer} {
		if all := s.withRole(role); s.profile && len(all) > 0 {
			group.Go(func() error {
				profile, err := all[0].get(s.ctx, "/debug/pprof/"+page)
				if err != nil {
					return err
				}
				return os.WriteFile(filepath.Join(s.out, fmt.Sprintf("%s.%s.%s.prof", s.name, role, name)), profile, 0o600)
			})
		}
	}
}

// redisBytes is what Redis has allocated, without its clients' buffers.
func (s *stage) redisBytes() float64 {
	r := s.shards[0]
	s.pause(s.seconds(1.1)) // It counts those only once a second.
	return s.redisInfo(r, "used_memory") - s.redisInfo(r, "mem_clients_normal")
}

func (s *stage) redisInfo(r *shard, field string) float64 {
	return must(s, func() (float64, error) { return r.info(s.ctx, field) })
}
