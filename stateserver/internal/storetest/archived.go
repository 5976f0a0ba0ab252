package storetest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// RunArchived is [Run] with fixtures from [Archived], whose history is short.
func RunArchived(t *testing.T, tests map[string]func(*Fixture)) {
	postgres := testenv.Postgres(t)
	limits := Limits
	limits.HistorySize = 4
	run(t, tests, func(t *testing.T, client redis.UniversalClient) *Fixture {
		return Archived(t, client, limits, postgres.NewDatabase(t).URL)
	})
}

// OnPostgres is [Archived] on a Redis and a PostgreSQL of the test's own.
func OnPostgres(t *testing.T) (*Fixture, *testenv.PostgresServer) {
	plain, _ := OnRedis(t, Limits)
	postgres := testenv.Postgres(t)
	return Archived(t, plain.Client, Limits, postgres.URL), postgres
}

// Archived is [New] with an archive of every stream. Nothing runs in the background: a stream is copied only when the test flushes
// it, or a change is confirmed.
func Archived(t *testing.T, client redis.UniversalClient, limits stream.Limits, url string) *Fixture {
	f, log := &Fixture{T: t, Client: client}, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	var err error
	f.Archive, err = archive.Open(archive.Config{URL: func() string { return url }, Name: "test", Logger: log})
	f.OK(err)
	t.Cleanup(f.Archive.Close)
	_, err = f.Archive.Check(t.Context())
	f.OK(err)

	f.Archiver = archiver.New(f.Archive, archiver.Policy{Topics: func(string) bool { return true }, EvictAfter: limits.HistoryTTL}, log)
	f.makeStores(limits, []func(*redisx.Config){func(cfg *redisx.Config) { cfg.Backing = f.Archiver }})
	f.attach(f.Archiver)
	return f
}

func (f *Fixture) attach(a *archiver.Archiver) {
	stores := archiver.Stores{DB: f.DB, Streams: f.Streams, Groups: f.Groups, Conversations: f.Conversations, Sessions: f.Sessions}
	if f.Archive != nil { // The archiver's own reads must not wait for a flush.
		stores.Streams = stream.New(f.DB, f.Streams.Limits, f.Archive)
		stores.Groups, stores.Conversations = group.New(f.DB, stores.Streams), conversation.New(f.DB, stores.Streams, Ignore)
	}
	a.Attach(stores, archiver.Server{Evict: func([]session.Eviction) {}}, nil)
}

// Flush archives some streams.
func (f *Fixture) Flush(names ...string) {
	f.T.Helper()
	f.OK(f.Archiver.Flush(f.T.Context(), names...))
}

// Lose deletes all that Redis has of some streams.
func (f *Fixture) Lose(names ...string) {
	f.T.Helper()
	for _, name := range names {
		f.OK(f.Client.Del(f.T.Context(), f.slotKeys(name)...).Err())
	}
}

// Remember returns a function that puts Redis back to what it has of some streams now.
func (f *Fixture) Remember(names ...string) (rewind func()) {
	f.T.Helper()
	ctx := f.T.Context()
	var commands [][]any
	for _, name := range names {
		for _, key := range f.slotKeys(name) {
			for _, value := range f.Client.LRange(ctx, key, 0, -1).Val() {
				commands = append(commands, []any{"rpush", key, value})
			}
			for field, value := range f.Client.HGetAll(ctx, key).Val() {
				commands = append(commands, []any{"hset", key, field, value})
			}
			for _, member := range f.Client.ZRangeWithScores(ctx, key, 0, -1).Val() {
				commands = append(commands, []any{"zadd", key, member.Score, member.Member})
			}
		}
	}
	return func() {
		f.Lose(names...)
		for _, command := range commands {
			f.OK(f.Client.Do(ctx, command...).Err())
		}
		f.Advance(time.Second)
	}
}

func (f *Fixture) slotKeys(name string) []string {
	return f.DB.Keys(name, "meta", "log", "routes", "dedupe", "dedupe-older", "snapshot", "ranges", "members", "former", "groups", "left",
		"rows", "order", "index", "saved", "marks", "amended", "kicks", "journal", "rewritten", "receipts")
}
