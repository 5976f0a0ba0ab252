package system

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

var (
	readerCount = flag.Int("reads.clients", 300, "clients who make a large read at once")
	readServers = flag.String("reads.servers", string(rig.Today), "version of the StateServer and the gateway: today or release")
)

// The test bounds memory, and logs a bystander's latency for whoever wants to compare.
func TestManyLargeReadsStayWithinMemory(t *testing.T) {
	t.Parallel()
	const topic = "topic:large"
	snapshot := bytes.Repeat([]byte("0123456789abcdef"), protocol.MaxSnapshotBytes/16)
	withSnapshot := func(t *testing.T, s *rig.StateServer) {
		_, err := s.API.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: publish(t, s, topic, 1, 1, 0), Data: snapshot})
		check(t, err)
	}
	withHistory := func(t *testing.T, s *rig.StateServer) { publish(t, s, topic, 1, 2000, 4000) }

	for _, c := range []struct {
		name    string
		fill    func(*testing.T, *rig.StateServer)
		kind    protocol.CommandType
		command func(client int) proto.Message
	}{
		{"one snapshot", withSnapshot, subscribe, func(int) proto.Message { return &protocol.SubscribeCommand{Stream: topic} }},
		{"one page", withHistory, protocol.CommandType_HISTORY, func(int) proto.Message {
			return &protocol.HistoryCommand{Stream: topic, Limit: 500}
		}},
		{"a page each", withHistory, protocol.CommandType_HISTORY, func(client int) proto.Message {
			return &protocol.HistoryCommand{Stream: topic, Limit: 500, BeforeSeq: uint64(2000 - client%1500)}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster := rig.New(t).Of(rig.Version(*readServers))
			server, g := cluster.StateServer(), cluster.Gateway()
			c.fill(t, server)
			var clients []*rig.Client
			for i := range *readerCount {
				clients = append(clients, cluster.Login(g, fmt.Sprint("reader", i)))
			}
			ann, bob := cluster.Login(g, "ann"), cluster.Login(g, "bob")
			expect(t, bob, "user:bob", "BEGIN FRESH", "LIVE")
			usual := latencies(t, ann, bob, func(sent int) bool { return sent == 200 })

			var readers errgroup.Group
			done := make(chan error, 1)
			for i, reader := range clients {
				reader.Write(c.kind, c.command(i))
				readers.Go(func() error { return readLargeMessage(reader) })
			}
			go func() { done <- readers.Wait() }()
			started := time.Now()
			// The first 150 ms are timed apart, since so many commands of any kind delay the bystander's as they arrive.
			arrival := latencies(t, ann, bob, func(int) bool { return time.Since(started) > 150*time.Millisecond })
			during := latencies(t, ann, bob, func(int) bool { return len(done) > 0 })
			check(t, <-done)

			// Unlike the process's size, this does not count the race detector's memory.
			heap, redis := server.Metric("go_memstats_heap_sys_bytes"), redisPeak(t, cluster)
			t.Logf("served in %v; StateServer: heap %.0f MB, resident %.0f MB; Redis %.0f MB",
				time.Since(started).Round(time.Millisecond), heap/1e6, server.Metric("process_resident_memory_bytes")/1e6, redis/1e6)
			t.Logf("bystander: usually p99 %v; worst %v as the commands arrive; then p99 %v of %d",
				p99(usual), slices.Max(arrival).Round(time.Millisecond), p99(during), len(during))
			if heap > 180e6 || redis > 32e6 {
				t.Error("that is too much memory")
			}
			server.AwaitMetric(0, "holdfast_stateserver_read_bytes")
		})
	}
}

// readLargeMessage discards messages up to and including one of at least 500 kB.
func readLargeMessage(c *rig.Client) error {
	_ = c.Conn.SetReadDeadline(time.Now().Add(5 * time.Minute))
	for size := int64(0); size < 500e3; {
		_, message, err := c.Conn.NextReader()
		if err == nil {
			size, err = io.Copy(io.Discard, message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// latencies times direct messages, one after another and within the sender's rate, until enough says so.
func latencies(t *testing.T, from, receiver *rig.Client, enough func(sent int) bool) (times []time.Duration) {
	t.Helper()
	for pace := time.Tick(10 * time.Millisecond); len(times) == 0 || !enough(len(times)); <-pace {
		sent := time.Now()
		from.Must(message, to("user:bob", "hello"))
		expect(t, receiver, "user:bob", "hello")
		times = append(times, time.Since(sent))
	}
	return times
}

func p99(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)*99/100].Round(10 * time.Microsecond)
}

func redisPeak(t *testing.T, c *rig.Cluster) float64 {
	t.Helper()
	peak, err := strconv.ParseFloat(regexp.MustCompile(`used_memory_peak:(\d+)`).FindStringSubmatch(fmt.Sprint(c.Redis.Do("INFO", "memory")))[1], 64)
	check(t, err)
	return peak
}

func TestLargeMessagesArriveWhole(t *testing.T) {
	t.Parallel()
	for _, gateways := range []rig.Version{rig.Today, rig.Released} {
		t.Run("gateways of "+string(gateways), func(t *testing.T) {
			t.Parallel()
			cluster := rig.New(t)
			server, g := cluster.StateServer(), cluster.Of(gateways).Gateway()
			snapshots := map[string]string{}
			var resume []*protocol.Cursor
			for i, size := range []int{10, 20 << 10, 200 << 10, 1 << 20, 1 << 20, 1 << 20} {
				topic, data := fmt.Sprint("topic:", i), bytes.Repeat([]byte{'a' + byte(i)}, size)
				_, err := server.API.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: publish(t, server, topic, 1, 1, 0), Data: data})
				check(t, err)
				publish(t, server, topic, 2, 11, 30000)
				snapshots[topic], resume = string(data), append(resume, &protocol.Cursor{Stream: topic})
			}

			var clients []*rig.Client
			for i := range 5 {
				clients = append(clients, cluster.Login(g, fmt.Sprint("reader", i), resume...))
			}
			for _, c := range clients {
				var page protocol.HistoryReply
				check(t, proto.Unmarshal(c.Must(protocol.CommandType_HISTORY, &protocol.HistoryCommand{Stream: "topic:0"}).GetData(), &page))
				if len(page.GetEntries()) != 11 {
					t.Errorf("the page has %d entries", len(page.GetEntries()))
				}
				for topic, snapshot := range snapshots {
					if next(t, c, topic) != "BEGIN FRESH "+snapshot {
						t.Errorf("the snapshot of %s is not what was stored", topic)
					}
					expectNumbers(t, c, topic, 2, 11)
				}
			}
		})
	}
}
