package store_test

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/store"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var limits = store.Limits{HistorySize: 100, HistoryBytes: 1 << 20, HistoryTTL: time.Hour, MaxDevices: 3}

// backends start each kind of Redis. "holdfast dev" embeds miniredis.
var backends = map[string]func(*testing.T) redis.UniversalClient{
	"single":    func(t *testing.T) redis.UniversalClient { return connect(t, testenv.Redis(t).URL) },
	"valkey":    func(t *testing.T) redis.UniversalClient { return connect(t, testenv.Valkey(t).URL) },
	"miniredis": func(t *testing.T) redis.UniversalClient { return connect(t, "redis://"+miniredis.RunT(t).Addr()) },
	"sentinel": func(t *testing.T) redis.UniversalClient {
		return dial(t, store.Connection{Mode: store.Sentinel, URL: testenv.RedisSentinel(t).URL + patient})
	},
	"cluster": func(t *testing.T) redis.UniversalClient {
		return dial(t, store.Connection{Mode: store.Cluster, URL: testenv.RedisCluster(t).URL + patient})
	},
}

// patient ends the URLs of tests that are not about timeouts.
const patient = "&read_timeout=1m&dial_timeout=1m"

// TestStore runs every behaviour on each kind of Redis.
func TestStore(t *testing.T) {
	t.Parallel()
	for backend, start := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			behave(t, start(t))
		})
	}
}

func behave(t *testing.T, client redis.UniversalClient, configure ...func(*store.Config)) {
	behaviours := map[string]func(*fixture){
		"append numbers and chains entries":       testAppend,
		"dedupe lasts for the window":             testDedupe,
		"concurrent appends leave no hole":        testConcurrentAppends,
		"awkward IDs do not collide":              testAwkwardIDs,
		"open judges a cursor":                    testOpen,
		"retention by count, bytes and age":       testRetention,
		"pages keep to their budget":              testPages,
		"routes lapse unless renewed":             testRoutes,
		"latest only skips":                       testLatestOnly,
		"snapshots":                               testSnapshots,
		"history pages backwards":                 testHistory,
		"a member sees from joining to removal":   testMemberRange,
		"membership changes are safe to repeat":   testMembershipRepeats,
		"a retry completes a half-made change":    testHalfMadeChange,
		"members are listed in pages":             testListMembers,
		"former members are forgotten":            testFormerMembers,
		"a deleted group starts anew":             testDeleteGroup,
		"a login replaces the same device":        testReplacement,
		"a login evicts the oldest live session":  testMaxDevices,
		"renewal recreates by the rules of login": testRecreation,
		"release names one connection":            testRelease,
		"kicks and bans":                          testKick,
		"an empty topic lasts while followed":     testEmptyTopics,
		"a retry passes the limit of groups":      testHalfMadeAdditionAtTheLimit,
		"deletion completes a half-made removal":  testHalfMadeRemovalAndDeletion,
		"concurrent additions keep to the limit":  testGroupLimit,
		"a repeated change tells the heads":       testRepeatTellsTheHeads,
		"a login as another device is checked":    testLoginAsAnotherDevice,
		"a snapshot uses up history":              testSnapshotUsesUpHistory,
		"streams take turns with notices":         testStreamsTakeTurnsWithNotices,
		"leases":                                  testLeases,
		"usage is counted by the day":             testUsage,
		"notices are handed out until settled":    testNotices,
	}
	for name, test := range behaviours {
		t.Run(name, func(t *testing.T) { test(newFixture(t, client, limits, configure...)) })
	}
}

func connect(t *testing.T, url string) redis.UniversalClient {
	t.Helper()
	return dial(t, store.Connection{URL: url})
}

func dial(t *testing.T, c store.Connection) redis.UniversalClient {
	t.Helper()
	client, err := store.NewClient(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

// fixture is a store under a name of its own, with a clock that stands still.
type fixture struct {
	*store.Store
	t      *testing.T
	client redis.UniversalClient
	clock  *atomic.Int64
	uuids  atomic.Int64
}

func newFixture(t *testing.T, client redis.UniversalClient, limits store.Limits, configure ...func(*store.Config)) *fixture {
	t.Helper()
	f := &fixture{t: t, client: client, clock: &atomic.Int64{}}
	f.clock.Store(time.Now().UnixMilli())
	cfg := store.Config{
		Limits: limits,
		Name:   t.Name(),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Now:    f.now,
	}
	for _, change := range configure {
		change(&cfg)
	}
	var err error
	f.Store, err = store.New(client, cfg)
	f.ok(err)
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) now() time.Time          { return time.UnixMilli(f.clock.Load()) }
func (f *fixture) advance(d time.Duration) { f.clock.Add(d.Milliseconds()) }

// key spells out the stored format, which must not change.
func (f *fixture) key(slot, suffix string) string {
	return "hf1:" + f.t.Name() + ":{" + slot + "}:" + suffix
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform(), cmpopts.EquateEmpty()); diff != "" {
		f.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) fails(err error, code codes.Code, words string) {
	f.t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), words) {
		f.t.Errorf("got error %v, want %v with %q", err, code, words)
	}
}

func (f *fixture) message(stream, uuid, data string) store.Message {
	return store.Message{Stream: stream, Digest: store.NewDigest("alice", stream, uuid), Data: []byte(data), Time: f.now()}
}

func (f *fixture) append(m store.Message) store.Appended {
	f.t.Helper()
	a, err := f.Append(f.t.Context(), m)
	f.ok(err)
	return a
}

// fill appends n messages and returns their cursors.
func (f *fixture) fill(stream string, n int, data string) (cursors []*protocol.Cursor) {
	f.t.Helper()
	for range n {
		cursors = append(cursors, f.append(f.message(stream, fmt.Sprint("fill-", f.uuids.Add(1)), data)).Cursor)
	}
	return cursors
}

func (f *fixture) open(user string, c *protocol.Cursor) store.Opened {
	f.t.Helper()
	o, err := f.Open(f.t.Context(), user, store.Read{Gateway: "gw", Cursor: c})
	f.ok(err)
	return o
}

func (f *fixture) fetch(read store.Read) *state.Page {
	f.t.Helper()
	read.Gateway = "gw"
	page, err := f.Fetch(f.t.Context(), read)
	f.ok(err)
	return page
}

// begins checks a beginning, given as "REASON after SEQ: SEQS".
func (f *fixture) begins(o store.Opened, want string) {
	f.t.Helper()
	f.equal("beginning", fmt.Sprintf("%v after %d: %v", o.Begin.GetReason(), o.Cursor.GetSeq(), seqs(o.Page)), want)
	if entries := o.Page.GetEntries(); len(entries) > 0 {
		f.equal("the first entry's previous tag", entries[0].GetPreviousTag(), o.Cursor.GetTag())
	}
}

func seqs(page *state.Page) (list []uint64) {
	for _, e := range page.GetEntries() {
		list = append(list, e.GetSeq())
	}
	return list
}

func fresh(stream string) *protocol.Cursor { return &protocol.Cursor{Stream: stream} }

func ignore(store.News) {}
