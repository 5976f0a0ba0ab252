package store_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/store"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func onRedis(t *testing.T, limits store.Limits, args ...string) (*fixture, *testenv.RedisServer) {
	t.Helper()
	server := testenv.Redis(t, args...)
	return newFixture(t, connect(t, server.URL), limits), server
}

func (f *fixture) awaitRedis() {
	f.t.Helper()
	testenv.Eventually(f.t, "Redis to answer", func() error {
		_, err := f.PushAddress(f.t.Context(), "nobody")
		return err
	})
}

func TestRedisGoesBackInTime(t *testing.T) {
	t.Parallel()
	f, server := onRedis(t, limits)
	kept := f.fill("topic:t", 2, "")
	server.Do("SAVE")
	lost := f.fill("topic:t", 2, "")

	server.Stop()
	_, err := f.Append(t.Context(), f.message("topic:t", "while down", ""))
	f.fails(err, codes.Unavailable, "cannot be reached")
	server.Start()
	f.awaitRedis()

	f.begins(f.open("", lost[1]), "DIVERGED after 0: [1 2]")
	f.fill("topic:t", 3, "")
	f.equal("broken", f.fetch(store.Read{Cursor: lost[1]}).GetBroken(), true)
	f.begins(f.open("", lost[1]), "DIVERGED after 0: [1 2 3 4 5]")
	f.begins(f.open("", kept[1]), "RESUMED after 2: [3 4 5]")
}

func TestPushAddressOutlastsItsShard(t *testing.T) {
	t.Parallel()
	f, server := onRedis(t, limits)
	ctx := t.Context()
	for _, lease := range [][2]string{{"alive", "a:1"}, {"gone", "b:1"}, {"gone", ""}} {
		_, err := f.Lease(ctx, lease[0], 1, lease[1])
		f.ok(err)
	}
	server.Stop()

	address, err := f.PushAddress(ctx, "alive")
	f.ok(err)
	f.equal("address", address, "a:1")
	_, err = f.PushAddress(ctx, "gone")
	f.fails(err, codes.Unavailable, "cannot be reached")
}

func TestRedisIsEmptied(t *testing.T) {
	t.Parallel()
	f, server := onRedis(t, limits)
	old := f.fill("user:bob", 2, "")[1]
	server.Do("FLUSHALL")
	server.Do("SCRIPT", "FLUSH")
	f.fill("user:bob", 3, "")
	f.begins(f.open("bob", old), "NEW_EPOCH after 0: [1 2 3]")
}

func TestRedisIsFrozen(t *testing.T) {
	t.Parallel()
	f, server := onRedis(t, limits)
	f.fill("topic:t", 1, "")
	server.Process().Signal(syscall.SIGSTOP)
	m := f.message("topic:t", "in doubt", "")
	_, err := f.Append(t.Context(), m)
	f.fails(err, codes.Unavailable, "cannot be reached")

	server.Process().Signal(syscall.SIGCONT)
	f.awaitRedis()
	f.equal("seq of the retry", f.append(m).Cursor.GetSeq(), uint64(2))
}

func TestRedisIsFull(t *testing.T) {
	t.Parallel()
	f, server := onRedis(t, limits)
	ctx := t.Context()
	f.add("alice", "bob")
	stored := f.message("user:bob", "stored", "")
	cursor := f.append(stored).Cursor
	server.Do("CONFIG", "SET", "maxmemory", "1")

	for _, stream := range []string{"user:bob", "topic:new", "group:g"} {
		_, err := f.Append(ctx, f.message(stream, "new", ""))
		f.fails(err, codes.ResourceExhausted, "full")
	}
	f.fails(f.AddMembers(ctx, "g", []string{"carol"}, ignore), codes.ResourceExhausted, "full")
	f.equal("repeat", f.append(stored).Cursor, cursor)
	second := f.message("user:alice", "second copy", "")
	second.Mode = store.Force
	f.append(second)

	s := f.session(1, "phone")
	f.login(s)
	f.renew(s)
	f.devices("phone")
	f.begins(f.open("bob", fresh("user:bob")), "FRESH after 0: [1 2]")
	f.begins(f.open("new", fresh("user:new")), "FRESH after 0: []")
	f.equal("broken", f.fetch(store.Read{Cursor: cursor}).GetBroken(), false)
	f.equal("history", f.history("bob", "group:g", 0, 0), "[1] false")
	_, err := f.Follow(ctx, "other", []string{"user:bob"})
	f.ok(err)
	_, err = f.Kick(ctx, "alice", "", time.Hour)
	f.ok(err)
	f.ok(f.Release(ctx, []store.Session{s}))
	f.ok(f.AddNotice(ctx, store.Notice{Cursor: cursor, Time: f.now()}))
	f.remove("bob")
	f.ok(f.DeleteGroup(ctx, "g", func([]string) {}, ignore))
	f.equal("warnings", len(f.Check(ctx).Warnings), 1)
}

func TestGroupLimit(t *testing.T) {
	t.Parallel()
	f, _ := onRedis(t, limits)
	for i := range protocol.MaxGroups {
		f.ok(f.AddMembers(t.Context(), fmt.Sprint(i), []string{"bob"}, ignore))
	}
	f.ok(f.AddMembers(t.Context(), "0", []string{"bob"}, ignore))
	f.fails(f.AddMembers(t.Context(), "g", []string{"alice", "bob"}, ignore), codes.FailedPrecondition, `"bob" is in 900 groups`)
	f.refused("alice", fresh("group:g"), codes.NotFound)
}

// The cost is counted in Redis commands, which unlike time is exact.
func TestLargeGroupCostsTheSenderNoMore(t *testing.T) {
	t.Parallel()
	f, server := onRedis(t, limits)
	f.add("alice", "bob")
	cost := func() any {
		m := f.message("group:g", rand.Text(), "")
		m.Member = "alice"
		before := stat(f, "stats", "total_commands_processed")
		f.append(m)
		return stat(f, "stats", "total_commands_processed") - before
	}
	cost() // which loads the script, and starts a dedupe generation
	small := cost()

	for batch := range 3 {
		users := make([]string, 1000)
		for i := range users {
			users[i] = fmt.Sprint(batch, "-", i)
		}
		f.add(users...)
	}
	f.equal("commands for a message", cost(), small)

	f.ok(f.DeleteGroup(t.Context(), "g", func([]string) {}, ignore))
	f.equal("lists of groups left", server.Do("KEYS", "*:groups"), []any{})
}

func stat(f *fixture, section, name string) (value int64) {
	f.t.Helper()
	_, text, _ := strings.Cut(f.client.Info(f.t.Context(), section).Val(), "\n"+name+":")
	_, err := fmt.Sscanf(text, "%d", &value)
	f.ok(err)
	return value
}

func TestMemory(t *testing.T) {
	t.Parallel()
	const n = 10000
	data, _ := proto.Marshal(&protocol.MessageCommand{
		Uuid: "0b9f2c1e-6d4a-4c57-9a63-2f8e7d5b1c40", Content: strings.Repeat("x", 128),
		ReceiverId: "user-12345", SenderId: "user-54321", SentAt: time.Now().UnixMilli(),
	})
	for _, c := range []struct {
		name           string
		streams, limit int64
	}{{"a message", 10, 350}, {"an offline user", n, 1500}} {
		t.Run(c.name, func(t *testing.T) {
			f, _ := onRedis(t, store.Limits{HistorySize: n, HistoryBytes: 16 << 20, HistoryTTL: time.Hour})
			f.fill("topic:warm-up", 1, "")
			used := func() int64 { return stat(f, "memory", "used_memory") - stat(f, "memory", "mem_clients_normal") }
			before := used()
			var senders sync.WaitGroup
			for sender := range int64(20) {
				senders.Go(func() {
					for i := sender; i < n; i += 20 {
						if _, err := f.Append(t.Context(), f.message(fmt.Sprint("user:user-", i%c.streams), fmt.Sprint(i), string(data))); err != nil {
							t.Error(err)
						}
					}
				})
			}
			senders.Wait()
			each := (used() - before) / n
			t.Logf("%d bytes each", each)
			if each > c.limit {
				t.Errorf("%d bytes each, want at most %d", each, c.limit)
			}
		})
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	f, server := onRedis(t, limits)
	f.equal("health", f.Check(t.Context()), store.Health{Reached: true})
	server.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	if got := fmt.Sprint(f.Check(t.Context()).Warnings); !strings.Contains(got, "allkeys-lru") || !strings.Contains(got, "noeviction") {
		t.Errorf("warnings: %s", got)
	}

	server.Do("CONFIG", "SET", "requirepass", "p@ss/w#rd")
	wrong := newFixture(t, connect(t, "redis://:hunter2@"+server.Addr), limits)
	f.equal("problem", wrong.Check(t.Context()).Problem, "Redis refuses the credentials; check the user and password")
	right := newFixture(t, connect(t, "redis://:p%40ss%2Fw%23rd@"+server.Addr), limits)
	f.equal("problem", right.Check(t.Context()).Problem, "")
}
