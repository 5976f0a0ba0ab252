package store_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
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
	"github.com/holdfast-im/holdfast/internal/testenv"
	"github.com/holdfast-im/holdfast/stateserver/internal/store"
)

var limits = store.Limits{HistorySize: 100, HistoryBytes: 1 << 20, HistoryTTL: time.Hour, MaxDevices: 3}

// TestStore runs every behaviour on each kind of Redis. A cluster of one node
// is enough to refuse a script whose keys are in different slots.
func TestStore(t *testing.T) {
	t.Parallel()
	backends := map[string]func(*testing.T) redis.UniversalClient{
		"single":    func(t *testing.T) redis.UniversalClient { return connect(t, testenv.Redis(t).URL) },
		"miniredis": func(t *testing.T) redis.UniversalClient { return connect(t, "redis://"+miniredis.RunT(t).Addr()) },
		"cluster":   cluster,
	}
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
		"leases":                                  testLeases,
		"usage is counted by the day":             testUsage,
		"notices are handed out until settled":    testNotices,
	}
	for backend, start := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			client := start(t)
			for name, test := range behaviours {
				t.Run(name, func(t *testing.T) { test(newFixture(t, client, limits)) })
			}
		})
	}
}

func connect(t *testing.T, url string) redis.UniversalClient {
	t.Helper()
	client, err := store.NewClient(url, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func cluster(t *testing.T) redis.UniversalClient {
	t.Helper()
	_, busPort, _ := net.SplitHostPort(testenv.FreeAddr(t))
	server := testenv.Redis(t, "--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-announce-ip", "127.0.0.1")
	server.Do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
	testenv.Eventually(t, "the cluster to form", func() error {
		if !strings.Contains(fmt.Sprint(server.Do("CLUSTER", "INFO")), "cluster_state:ok") {
			return errors.New("its state is not ok")
		}
		return nil
	})
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}})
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

func newFixture(t *testing.T, client redis.UniversalClient, limits store.Limits) *fixture {
	t.Helper()
	f := &fixture{t: t, client: client, clock: &atomic.Int64{}}
	f.clock.Store(time.Now().UnixMilli())
	var err error
	f.Store, err = store.New(client, store.Config{
		Limits: limits,
		Name:   t.Name(),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Now:    f.now,
	})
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
