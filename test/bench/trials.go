//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast-im/holdfast/internal/bench"
)

// A trial is one load on fresh processes. CPU figures are microseconds, and
// memory figures are bytes.
type trial struct {
	name             string
	run              func(*stage)
	holdfastOnly     bool
	gateways, shards int // 0 means 1
}

var trials = []trial{
	{name: "idle", run: idle},
	{name: "topics", run: saturated(bench.Topics)},
	{name: "direct", run: saturated(bench.Direct)},
	{name: "paced", run: paced},
	{name: "fanout", run: fanout},
	{name: "resume", run: resume},
	{name: "storage", run: storage},
	{name: "handover", run: handover, holdfastOnly: true},
	{name: "small", run: growth(1500), holdfastOnly: true},
	{name: "large", run: growth(15000), holdfastOnly: true},
	{name: "four", run: growth(15000), holdfastOnly: true, gateways: 4},
	{name: "shards", run: shards, holdfastOnly: true, shards: 3},
}

func trialNames() (names []string) {
	for _, t := range trials {
		names = append(names, t.name)
	}
	return names
}

// idle measures over about one cycle of pings, heartbeats and renewals, from the
// time at which both products start on them. RSS is the mean over that cycle, as it
// swings with the garbage collector.
func idle(s *stage) {
	const readings = 10
	connections := s.count(15000)
	empty := s.read(residentBytes)
	fleet := s.fleet(bench.Idle, connections)
	s.connect(fleet)
	s.hold(fleet, s.seconds(15))

	mean := usage{}
	s.cpu("hold", s.seconds(30), func() (connectionSeconds float64) {
		for range readings {
			connectionSeconds += s.hold(fleet, s.seconds(30)/readings).Seconds * float64(connections)
			for role, bytes := range s.read(residentBytes) {
				mean[role] += bytes / readings
			}
		}
		return connectionSeconds
	})
	s.recordRSS("rss", mean.minus(empty), connections)
}

// traffic connects 1,000 pairs, warms up and measures a load, each for so many seconds.
func traffic(s *stage, layout bench.Layout, load bench.Load, warmup, window float64) {
	fleet := s.fleet(layout, s.count(1000))
	s.connect(fleet)
	load.Duration = s.seconds(warmup)
	s.send(fleet, load)

	load.Duration = s.seconds(window)
	s.cpu("message", load.Duration, func() float64 {
		result := s.send(fleet, load)
		s.figures["rate"] = float64(result.Sent) / result.Seconds
		s.figures["p50"], s.figures["p99"], s.figures["lag.p99"] = result.Latency.P50, result.Latency.P99, result.Lag.P99
		return float64(result.Sent)
	})
}

func saturated(layout bench.Layout) func(*stage) {
	return func(s *stage) { traffic(s, layout, bench.Load{InFlight: s.count(1000)}, 2, 5) }
}

// paced has the window of idle, since at this rate the cost of liveness shows.
func paced(s *stage) { traffic(s, bench.Topics, bench.Load{Rate: float64(s.count(5000))}, 15, 30) }

// fanout sends a message, or a burst, when the last has reached everyone. So no
// product can save writes by falling behind, and the faster is sent no more.
func fanout(s *stage) {
	fleet := s.fleet(bench.Fanout, s.count(5000))
	s.connect(fleet)
	s.send(fleet, bench.Load{Messages: 3})
	s.cpu("single", s.seconds(2), func() float64 {
		return float64(s.send(fleet, bench.Load{Messages: 15}).Delivered)
	})
	s.cpu("burst", s.seconds(1), func() float64 {
		return float64(s.send(fleet, bench.Load{Messages: 10 * 20, Burst: 20}).Delivered)
	})
}

// resume has each user come back to one missed message.
func resume(s *stage) {
	users := s.count(5000)
	fleet := s.fleet(bench.Inboxes, users)
	s.connect(fleet)
	fleet.DropReceivers()
	s.send(fleet, bench.Load{Messages: users, InFlight: 100})
	s.pause(s.seconds(1.5)) // Centrifugo leaves a channel in Redis a second after its last client.
	s.cpu("resume", s.seconds(2), func() float64 {
		result := s.connect(fleet)
		s.figures["rate"] = float64(users) / result.Seconds
		return float64(users)
	})
}

func storage(s *stage) {
	growthPerMessage := func(fleet *bench.Fleet, messages int) float64 {
		before := s.redisBytes()
		s.send(fleet, bench.Load{Messages: messages, InFlight: 100})
		return (s.redisBytes() - before) / float64(messages)
	}
	topics := s.fleet(bench.Topics, s.count(200))
	s.connect(topics)
	s.figures["message"] = growthPerMessage(topics, 100*s.count(200))

	// These receivers have never connected. The sender's copy is not their cost.
	inboxes := s.fleet(bench.Inboxes, s.count(5000))
	must(s, func() (bench.Result, error) { return inboxes.ConnectSenders(s.ctx) })
	s.figures["offline"] = growthPerMessage(inboxes, s.count(5000)) - s.figures["message"]
}

// handover replaces the gateway under traffic. A connection's pause shows as the
// latency of the messages that meet it, so the longest latency stands for it.
func handover(s *stage) {
	pairs := s.count(7500)
	fleet := s.fleet(bench.Direct, pairs)
	s.connect(fleet)
	load := bench.Load{Rate: float64(s.count(2000)), Duration: s.seconds(1.5)}
	s.figures["undisturbed"] = s.send(fleet, load).Latency.Max
	if s.err != nil {
		return
	}

	stop := make(chan struct{})
	load.Duration, load.Stop = 0, stop
	var (
		sending sync.WaitGroup
		result  bench.Result
		sendErr error
	)
	sending.Go(func() { result, sendErr = fleet.Send(s.ctx, load) })
	s.figures["moved"] = must(s, func() (time.Duration, error) { return s.replaceGateway(2 * pairs) }).Seconds()
	s.pause(s.seconds(2)) // Subscriptions catch up after they have moved.
	close(stop)
	sending.Wait()
	s.err = errors.Join(s.err, sendErr)

	// A message to and from everyone shows that each connection still works.
	s.send(fleet, bench.Load{Messages: pairs, InFlight: s.count(1000)})
	s.figures["pause"], s.figures["dropped"] = result.Latency.Max, float64(fleet.Faults().Dropped)
}

// replaceGateway returns the time from starting the new process until it has every connection.
func (s *stage) replaceGateway(connections int) (time.Duration, error) {
	old, began := s.withRole(roleGateway)[0], time.Now()
	next, err := s.launchGateway(s.ctx, s.gateways[0], "--takeover")
	if err != nil {
		return 0, err
	}
	if err := next.await(s.ctx, "the connections", func() error {
		s.pause(75 * time.Millisecond) // Scraping without a rest would take more CPU than the handover.
		metrics, err := next.get(s.ctx, "/metrics")
		if err != nil {
			return err
		}
		held, err := numberAfter(string(metrics), "\nholdfast_gateway_connections ")
		if err == nil && int(held) != connections {
			err = fmt.Errorf("it has %.0f of %d", held, connections)
		}
		return err
	}); err != nil {
		return 0, err
	}
	return time.Since(began), old.cmd.Process.Signal(syscall.SIGTERM)
}

// growth gives each gateway so many connections, and the same number of direct
// messages in flight. Pairs are split between gateways.
func growth(each int) func(*stage) {
	return func(s *stage) {
		pairs, gateways := s.count(each/2), len(s.gateways)
		connections := 2 * pairs * gateways
		crew := must(s, func() (crew, error) { return hire(gateways, job{s.target, bench.Direct, pairs}) })
		defer crew.dismiss()
		order := func(load *bench.Load) float64 {
			return float64(must(s, func() (int64, error) { return crew.run(s.ctx, load) }))
		}

		s.pause(s.seconds(1)) // The kernel is still freeing the last trial's sockets.
		empty, kernel := s.read(residentBytes), must(s, kernelBytes)
		s.cpu("login", s.seconds(float64(connections)/5000), func() float64 {
			order(nil)
			return float64(connections)
		})
		s.recordRSS("rss", s.read(residentBytes).minus(empty), connections)
		s.figures["kernel"] = (must(s, kernelBytes) - kernel) / float64(2*connections) // both ends are here

		// A stream's first message costs more than the rest.
		order(&bench.Load{Messages: pairs, InFlight: s.count(750)})
		load := &bench.Load{Duration: s.seconds(3), InFlight: s.count(750)}
		s.cpu("message", load.Duration, func() float64 { return order(load) })
		for _, name := range []string{"login", "message"} {
			delete(s.figures, name+".generator") // which is not this process
		}
	}
}

// shards compares the busiest shard of a Redis Cluster with the mean.
func shards(s *stage) {
	meters := map[string]func(*shard) float64{
		"commands": func(r *shard) float64 { return s.redisInfo(r, "total_commands_processed") },
		"memory":   func(r *shard) float64 { return s.redisInfo(r, "used_memory") },
		"cpu": func(r *shard) float64 {
			return must(s, func() (float64, error) { return cpuSeconds(r.cmd.Process.Pid) })
		},
	}
	before := map[string][]float64{}
	for name, meter := range meters {
		for _, r := range s.shards {
			before[name] = append(before[name], meter(r))
		}
	}

	fleet := s.fleet(bench.Direct, s.count(1500))
	s.connect(fleet)
	s.send(fleet, bench.Load{Duration: s.seconds(2), InFlight: s.count(1000)})

	for name, meter := range meters {
		var used []float64
		var total float64
		for i, r := range s.shards {
			used = append(used, meter(r)-before[name][i])
			total += used[i]
		}
		s.figures[name] = 100 * (slices.Max(used)/(total/float64(len(used))) - 1)
	}
}
