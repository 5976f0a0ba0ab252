//go:build linux

package main

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// A trial is one load on fresh processes. CPU figures are microseconds, and memory figures are bytes.
type trial struct {
	name             string
	run              func(*trialRun)
	holdfastOnly     bool // the peer cannot run it
	withoutBase      bool // it needs what an earlier build may lack
	api              bool // the backend API is on
	tls              bool // clients use wss://
	gateways, shards int  // 0 means 1
	history          int  // entries that a stream keeps; 0 means historySize
	gatewayFlags     []string
	archive          bool // Holdfast has one, in a PostgreSQL of its own
	archiveFlags     []string
	variants         []product // the other ways to run the same build, which take turns with it
	once             bool      // it is too long to run in every round
}

var trials = []trial{
	{name: "idle", run: idle},
	{name: "topics", run: saturated(load.Topics)},
	{name: "direct", run: saturated(load.Direct)},
	{name: "paced", run: paced},
	{name: "fanout", run: fanout},
	{name: "resume", run: resume},
	{name: "groups", run: groups, holdfastOnly: true, api: true, gateways: 2},
	{name: "storage", run: storage},
	{name: "handover", run: handover, holdfastOnly: true},
	{name: "small", run: growth(1500), holdfastOnly: true},
	{name: "large", run: growth(15000), holdfastOnly: true},
	{name: "four", run: growth(15000), holdfastOnly: true, gateways: 4},
	{name: "shards", run: shards, holdfastOnly: true, shards: 3},
}

// idle measures over about one cycle of pings, heartbeats and renewals, from the time at which both products start on
// them. RSS is the mean over that cycle, as it swings with the garbage collector.
func idle(s *trialRun) {
	const readings = 10
	connections := s.count(15000)
	empty := s.read(residentBytes)
	gen := s.generator(load.Idle, connections)
	s.connect(gen)
	s.hold(gen, s.seconds(15))

	mean := usage{}
	s.cpu("hold", s.seconds(30), func() (connectionSeconds float64) {
		for range readings {
			connectionSeconds += s.hold(gen, s.seconds(30)/readings).Seconds * float64(connections)
			for role, bytes := range s.read(residentBytes) {
				mean[role] += bytes / readings
			}
		}
		return connectionSeconds
	})
	s.recordRSS("rss", mean.minus(empty), connections)
}

// traffic connects a generator's users, warms up and measures a load, each for so many seconds.
func traffic(s *trialRun, gen *load.Generator, plan load.Plan, warmup, window float64) {
	s.connect(gen)
	plan.Duration = s.seconds(warmup)
	s.send(gen, plan)

	plan.Duration = s.seconds(window)
	s.cpu("message", plan.Duration, func() float64 {
		result := s.send(gen, plan)
		s.recordTraffic(result)
		return float64(result.Sent)
	})
}

func (s *trialRun) recordTraffic(result load.Result) {
	s.figures["rate"] = float64(result.Sent) / result.Seconds
	s.figures["p50"], s.figures["p99"], s.figures["lag.p99"] = result.Latency.P50, result.Latency.P99, result.Lag.P99
}

func saturated(layout load.Layout) func(*trialRun) {
	return func(s *trialRun) {
		traffic(s, s.generator(layout, s.count(1000)), load.Plan{InFlight: s.count(1000)}, 2, 5)
	}
}

// paced sends at a fixed rate. It measures for as long as idle does, since at this rate the cost of liveness shows.
func paced(s *trialRun) {
	traffic(s, s.generator(load.Topics, s.count(1000)), load.Plan{Rate: float64(s.count(5000))}, 15, 30)
}

// fanout sends a message, or a burst, when the last has reached everyone. So no product can save writes by falling
// behind, and the faster is sent no more.
func fanout(s *trialRun) {
	gen := s.generator(load.Fanout, s.count(5000))
	s.connect(gen)
	s.send(gen, load.Plan{Messages: 3})
	s.cpu("single", s.seconds(2), func() float64 {
		return float64(s.send(gen, load.Plan{Messages: 15}).Delivered)
	})
	s.cpu("burst", s.seconds(1), func() float64 {
		return float64(s.send(gen, load.Plan{Messages: 10 * 20, Burst: 20}).Delivered)
	})
}

// resume has each user come back to one missed message.
func resume(s *trialRun) {
	users := s.count(5000)
	gen := s.generator(load.Inboxes, users)
	s.connect(gen)
	gen.DropReceivers()
	s.send(gen, load.Plan{Messages: users, InFlight: 100})
	s.pause(s.seconds(1.5)) // Centrifugo leaves a channel in Redis a second after its last client.
	s.cpu("resume", s.seconds(2), func() float64 {
		result := s.connect(gen)
		s.figures["rate"] = float64(users) / result.Seconds
		return float64(users)
	})
}

// groups has users come back to inboxes and groups in which nothing has happened: first to the gateway that they have left,
// and then to one that has never seen them.
func groups(s *trialRun) {
	const groupsOfUser, members, returns = 100, 10, 2
	s.target.URLs = s.target.URLs[:1]
	loners, joiners := s.generator(load.Idle, s.count(1000)), s.generator(load.Idle, s.count(1000))
	var additions errgroup.Group
	additions.SetLimit(32)
	for users := range slices.Chunk(joiners.Users, members) {
		for n := range groupsOfUser {
			request := &backend.AddMembersRequest{GroupId: fmt.Sprint(users[0].ID, "-g", n)}
			for _, u := range users {
				request.UserIds, u.Groups = append(request.UserIds, u.ID), append(u.Groups, request.GetGroupId())
			}
			additions.Go(func() error {
				_, err := s.server.API.AddMembers(s.t.Context(), request)
				return err
			})
		}
	}
	testenv.Check(s.t, additions.Wait())

	comeBack := func(name string, gen *load.Generator, times int) {
		gen.DropReceivers()
		s.pause(s.seconds(0.5)) // The servers clear up after the connections.
		s.cpu(name, s.seconds(1), func() float64 {
			s.connect(gen)
			return float64(times * len(gen.Users))
		})
	}
	s.connect(loners)
	s.connect(joiners)
	for range returns {
		comeBack("none", loners, returns)
		comeBack("same", joiners, returns)
	}
	joiners.URLs = []string{s.gateways[1].URL}
	comeBack("other", joiners, 1)
	for _, name := range []string{"same", "other"} {
		s.figures[name+".times"] = s.figures[name] / s.figures["none"]
	}
}

func storage(s *trialRun) {
	growthPerMessage := func(gen *load.Generator, messages int) float64 {
		before := s.redisBytes()
		s.send(gen, load.Plan{Messages: messages, InFlight: 100})
		return (s.redisBytes() - before) / float64(messages)
	}
	topics := s.generator(load.Topics, s.count(200))
	s.connect(topics)
	s.figures["message"] = growthPerMessage(topics, 100*s.count(200))

	// These receivers have never connected. The sender's copy is not their cost.
	inboxes := s.generator(load.Inboxes, s.count(5000))
	s.result(inboxes.ConnectSenders(s.t.Context()))
	s.figures["offline"] = growthPerMessage(inboxes, s.count(5000)) - s.figures["message"]
}

// handover replaces the gateway under traffic. A connection's pause shows as the latency of the messages that meet it,
// so the longest latency stands for it.
func handover(s *trialRun) {
	pairs := s.count(7500)
	gen := s.generator(load.Direct, pairs)
	s.connect(gen)
	plan := load.Plan{Rate: float64(s.count(2000)), Duration: s.seconds(1.5)}
	s.figures["undisturbed"] = s.send(gen, plan).Latency.Max

	plan.Duration = 0
	stop := gen.Start(s.t.Context(), plan)
	s.t.Cleanup(func() { _, _ = stop() })
	s.figures["moved"] = s.replaceGateway(2 * pairs).Seconds()
	s.pause(s.seconds(2)) // Subscriptions catch up after they have moved.
	result := s.result(stop())

	// A message to and from everyone shows that each connection still works.
	s.send(gen, load.Plan{Messages: pairs, InFlight: s.count(1000)})
	s.figures["pause"], s.figures["dropped"] = result.Latency.Max, float64(gen.Faults().Dropped)
}

// replaceGateway returns the time from starting the new process until it has every connection.
func (s *trialRun) replaceGateway(connections int) time.Duration {
	old, began := s.gateways[0], time.Now()
	next := s.launchGateway(old.Addr, "--takeover")
	poll := func(every time.Duration, done func() bool) {
		for s.pause(every); !done(); s.pause(every) {
			if time.Since(began) > 2*waitLimit {
				s.t.Fatalf("the new gateway has not taken the %d connections", connections)
			}
		}
	}
	poll(25*time.Millisecond, func() bool { _, err := next.Get("/readyz"); return err == nil })
	// Scraping more often would take more CPU than the handover.
	poll(100*time.Millisecond, func() bool { return int(next.Metric("holdfast_gateway_connections")) == connections })
	defer old.Signal(syscall.SIGTERM)
	return time.Since(began)
}

// growth gives each gateway so many connections, and the same number of direct messages in flight. Pairs are split
// between gateways.
func growth(each int) func(*trialRun) {
	return func(s *trialRun) {
		pairs, gateways := s.count(each/2), len(s.gateways)
		connections := 2 * pairs * gateways
		order := s.startWorkers(gateways, job{s.target, load.Direct, pairs})

		s.pause(s.seconds(1)) // The kernel is still freeing the last trial's sockets.
		empty, kernel := s.read(residentBytes), s.number(kernelBytes())
		s.cpu("login", s.seconds(float64(connections)/5000), func() float64 {
			order(nil)
			return float64(connections)
		})
		s.recordRSS("rss", s.read(residentBytes).minus(empty), connections)
		s.figures["kernel"] = (s.number(kernelBytes()) - kernel) / float64(2*connections) // both ends are here

		// A stream's first message costs more than the rest.
		order(&load.Plan{Messages: pairs, InFlight: s.count(750)})
		plan := &load.Plan{Duration: s.seconds(3), InFlight: s.count(750)}
		s.cpu("message", plan.Duration, func() float64 { return order(plan) })
		for _, name := range []string{"login", "message"} {
			delete(s.figures, name+".generator") // The workers' CPU is not measured.
		}
	}
}

// shards compares the busiest shard of a Redis Cluster with the mean.
func shards(s *trialRun) {
	meters := map[string]func(*testenv.RedisServer) float64{
		"commands": func(r *testenv.RedisServer) float64 { return s.redisInfo(r, "total_commands_processed") },
		"memory":   func(r *testenv.RedisServer) float64 { return s.redisInfo(r, "used_memory") },
		"cpu":      func(r *testenv.RedisServer) float64 { return s.number(cpuSeconds(r.Process().Pid())) },
	}
	before := map[string][]float64{}
	for name, meter := range meters {
		for _, r := range s.shards {
			before[name] = append(before[name], meter(r))
		}
	}

	gen := s.generator(load.Direct, s.count(1500))
	s.connect(gen)
	s.send(gen, load.Plan{Duration: s.seconds(2), InFlight: s.count(1000)})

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
