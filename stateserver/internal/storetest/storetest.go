// Package storetest gives the tests of each stored thing every store on a real Redis, with a clock that stands still.
// Only tests import it. Its own tests are those that cover all the stores at once.
package storetest

import (
	"crypto/rand"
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
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/notice"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/stateserver/internal/userdata"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// Limits are small enough for a test to reach.
var Limits = stream.Limits{HistorySize: 100, HistoryBytes: 1 << 20, HistoryTTL: time.Hour}

// LongTimeouts ends the Sentinel and Cluster URLs of tests that are not about timeouts.
const LongTimeouts = "&read_timeout=1m&dial_timeout=1m"

// Run runs every test on each kind of Redis. The single one grants only the documented access rules, which shows that
// they are enough. "holdfast dev" embeds miniredis.
func Run(t *testing.T, tests map[string]func(*Fixture)) {
	run(t, tests, func(t *testing.T, client redis.UniversalClient) *Fixture { return New(t, client, Limits) })
}

func run(t *testing.T, tests map[string]func(*Fixture), fixture func(*testing.T, redis.UniversalClient) *Fixture) {
	t.Parallel()
	for kind, start := range map[string]func(*testing.T) (mode, url string){
		"single":    func(t *testing.T) (_, _ string) { return "", testenv.RestrictedRedis(t).URL },
		"valkey":    func(t *testing.T) (_, _ string) { return "", testenv.Valkey(t).URL },
		"miniredis": func(t *testing.T) (_, _ string) { return "", "redis://" + miniredis.RunT(t).Addr() },
		"sentinel":  func(t *testing.T) (_, _ string) { return redisx.Sentinel, testenv.RedisSentinel(t).URL + LongTimeouts },
		"cluster":   func(t *testing.T) (_, _ string) { return redisx.Cluster, testenv.RedisCluster(t).URL + LongTimeouts },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			mode, url := start(t)
			client := Dial(t, redisx.Connection{Mode: mode, URL: url})
			for name, test := range tests {
				t.Run(name, func(t *testing.T) { test(fixture(t, client)) })
			}
		})
	}
}

// Dial returns a client that is closed when the test ends.
func Dial(t *testing.T, c redisx.Connection) redis.UniversalClient {
	client, err := redisx.NewClient(c)
	(&Fixture{T: t}).OK(err)
	t.Cleanup(func() { client.Close() })
	return client
}

// Fixture is the stores under the name of one test. A user may have three sessions.
type Fixture struct {
	T             *testing.T
	Client        redis.UniversalClient
	DB            *redisx.DB
	Streams       *stream.Store
	Groups        *group.Store
	Leases        *lease.Store
	Sessions      *session.Store
	Notices       *notice.Store
	Conversations *conversation.Store
	Users         *userdata.Service
	Archive       *archive.Store     // nil unless the Fixture is from [Archived]
	Archiver      *archiver.Archiver // likewise
	Clock         atomic.Int64       // Unix ms
}

// New returns a Fixture that ends with the test.
func New(t *testing.T, client redis.UniversalClient, limits stream.Limits, configure ...func(*redisx.Config)) *Fixture {
	f := &Fixture{T: t, Client: client}
	f.makeStores(limits, configure)
	f.attach(archiver.New(nil, archiver.Policy{}, f.DB.Logger)) // It only declares its scripts, for the linter.
	return f
}

func (f *Fixture) makeStores(limits stream.Limits, configure []func(*redisx.Config)) {
	t, client := f.T, f.Client
	f.Clock.Store(time.Now().UnixMilli())
	cfg := redisx.Config{Name: t.Name(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), Now: f.Now}
	for _, change := range configure {
		change(&cfg)
	}
	db, err := redisx.New(client, cfg)
	f.OK(err)
	t.Cleanup(db.Close)
	f.DB, f.Streams, f.Leases, f.Notices = db, stream.New(db, limits, f.Archiver), lease.New(db), notice.New(db)
	f.Groups, f.Sessions = group.New(db, f.Streams), session.New(db, f.Leases, 3)
	f.Conversations = conversation.New(db, f.Streams, Ignore)
	f.Users = userdata.New(userdata.Deps{
		DB: db, Streams: f.Streams, Groups: f.Groups, Conversations: f.Conversations, Sessions: f.Sessions, Evict: func([]session.Eviction) {},
		Archive: f.Archive, Archiver: f.Archiver,
	})
}

// OnRedis is [New] on a Redis of the test's own, started with args.
func OnRedis(t *testing.T, limits stream.Limits, args ...string) (*Fixture, *testenv.RedisServer) {
	server := testenv.Redis(t, args...)
	return New(t, Dial(t, redisx.Connection{URL: server.URL}), limits), server
}

// Now returns the time that the stores see.
func (f *Fixture) Now() time.Time { return time.UnixMilli(f.Clock.Load()) }

// Advance moves the clock on. It does not move Redis's own, by which keys expire.
func (f *Fixture) Advance(d time.Duration) { f.Clock.Add(d.Milliseconds()) }

// Key spells out a key in the stored format, which must not change.
func (f *Fixture) Key(slot, part string) string {
	return "hf1:" + f.T.Name() + ":{" + slot + "}:" + part
}

// OK ends the test if there is an error.
func (f *Fixture) OK(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// Equal compares two values, and takes an empty slice for a nil one.
func (f *Fixture) Equal(what string, got, want any) {
	f.T.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform(), cmpopts.EquateEmpty()); diff != "" {
		f.T.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Fails checks that an error has a code and contains words.
func (f *Fixture) Fails(err error, code codes.Code, words string) {
	f.T.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), words) {
		f.T.Errorf("got error %v, want %v with %q", err, code, words)
	}
}

// Message returns a message from alice.
func (f *Fixture) Message(name, uuid, data string) stream.Message {
	return stream.Message{Stream: name, Digest: stream.NewDigest("alice", name, uuid), Data: []byte(data), Time: f.Now()}
}

// Append stores a message.
func (f *Fixture) Append(m stream.Message) stream.Appended {
	f.T.Helper()
	a, err := f.Streams.Append(f.T.Context(), m)
	f.OK(err)
	return a
}

// Fill appends n messages and returns their cursors.
func (f *Fixture) Fill(name string, n int, data string) (cursors []*protocol.Cursor) {
	f.T.Helper()
	for range n {
		cursors = append(cursors, f.Append(f.Message(name, rand.Text(), data)).Cursor)
	}
	return cursors
}

// Open opens a stream for the gateway "gw".
func (f *Fixture) Open(user string, c *protocol.Cursor) stream.Opened {
	f.T.Helper()
	o, err := f.Streams.Open(f.T.Context(), user, stream.Read{Gateway: "gw", Cursor: c})
	f.OK(err)
	return o
}

// Begins checks the start of a subscription, given as "REASON after SEQ: SEQS".
func (f *Fixture) Begins(o stream.Opened, want string) {
	f.T.Helper()
	var seqs []uint64
	for _, e := range o.Page.GetEntries() {
		if seqs = append(seqs, e.GetSeq()); len(seqs) == 1 {
			f.Equal("the first entry's previous tag", e.GetPreviousTag(), o.Cursor.GetTag())
		}
	}
	f.Equal("beginning", fmt.Sprintf("%v after %d: %v", o.Begin.GetReason(), o.Cursor.GetSeq(), seqs), want)
}

// Broken reports whether a fetch finds that a stream does not continue from a cursor.
func (f *Fixture) Broken(c *protocol.Cursor) bool {
	f.T.Helper()
	page, err := f.Streams.Fetch(f.T.Context(), stream.Read{Gateway: "gw", Cursor: c})
	f.OK(err)
	return page.GetBroken()
}

// History describes a page of history as "SEQS MORE".
func (f *Fixture) History(user, name string, before uint64, limit uint32) string {
	f.T.Helper()
	h, err := f.Streams.History(f.T.Context(), user, name, before, limit)
	f.OK(err)
	var seqs []uint64
	for _, e := range h.Entries {
		seqs = append(seqs, e.Cursor.GetSeq())
	}
	return fmt.Sprint(seqs, h.More)
}

// Release ends a session.
func (f *Fixture) Release(s session.Session) {
	f.T.Helper()
	_, err := f.Sessions.Release(f.T.Context(), []session.Session{s})
	f.OK(err)
}

// Fresh returns the cursor of a client that has seen nothing of a stream.
func Fresh(name string) *protocol.Cursor { return &protocol.Cursor{Stream: name} }

// Ignore stands for a function that publishes updates.
func Ignore(stream.Update) {}
