package store_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/store"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var save = flag.String("save", "", "save what this version stores as `testdata/NAME`.redis and .read")

// releases are the data sets in testdata. Add to them, and never change one.
//
// NAME.redis has plain commands, which unlike a dump every Redis can load.
// NAME.read is what its own release read from it. Expiries are relative and the
// store's clock is set to savedAt, so they do not age.
var releases = []string{"first-release"}

var (
	savedAt      = time.UnixMilli(1_800_000_000_000)
	savedStreams = []string{"user:alice", "user:bob", "user:carol", "user:{é%}", "group:g", "topic:t"}
	savedSession = store.Session{User: "alice", Device: "phone", Connection: 7, Gateway: "gw", LoginAt: savedAt.UnixMilli()}
)

func released(t *testing.T, client redis.UniversalClient, name string) *fixture {
	t.Helper()
	f := newFixture(t, client, limits, func(cfg *store.Config) { cfg.Name = name })
	f.clock.Store(savedAt.UnixMilli())
	return f
}

func TestReleasedDataOpens(t *testing.T) {
	if *save != "" {
		saveRelease(t, *save)
	}
	t.Parallel()
	for _, name := range releases {
		for _, backend := range []string{"single", "valkey"} {
			t.Run(name+"/"+backend, func(t *testing.T) {
				t.Parallel()
				f := released(t, backends[backend](t), name)
				f.load("testdata/" + name + ".redis")
				want, err := os.ReadFile("testdata/" + name + ".read")
				f.ok(err)
				f.equal("what is read", f.readAll(), string(want))
				f.carryOn()
			})
		}
	}
}

// writeAll leaves a key of every kind but a lease, which lasts only seconds.
func (f *fixture) writeAll() {
	ctx := f.t.Context()
	f.advance(-12 * time.Minute)
	f.append(f.chat("user:bob", "old", "an old message"))
	f.advance(10 * time.Minute)
	f.append(f.chat("user:bob", "older generation", "hello"))
	f.advance(2 * time.Minute)
	direct := f.append(f.chat("user:bob", "newer generation", "two\nlines"))
	f.append(f.chat("user:{é%}", "awkward", "braces"))
	f.ok(f.AddNotice(ctx, store.Notice{Cursor: direct.Cursor, Time: f.now()}))

	f.add("alice", "bob", "carol")
	f.append(f.chat("group:g", "with carol", "to three"))
	f.remove("carol")
	without := f.append(f.chat("group:g", "without carol", "to two"))
	f.ok(f.AddNotice(ctx, store.Notice{Cursor: without.Cursor, Time: f.now(), After: "alice"}))

	f.append(f.chat("topic:t", "1", "first"))
	watermark := f.append(f.chat("topic:t", "2", "second")).Cursor
	f.append(f.chat("topic:t", "3", "third"))
	f.ok(f.PutSnapshot(ctx, watermark, []byte("the state at 2")))
	f.open("", fresh("topic:t"))
	f.login(savedSession)
	_, err := f.Kick(ctx, "banned", "", 24*time.Hour)
	f.ok(err)
	_, err = f.Charge(ctx, "alice", 1234)
	f.ok(err)
}

// chat is a message from alice, encoded as a StateServer stores it.
func (f *fixture) chat(stream, uuid, content string) store.Message {
	kind, receiver, err := protocol.ParseStream(stream)
	f.ok(err)
	data, err := proto.Marshal(&protocol.MessageCommand{
		Uuid: uuid, SenderId: "alice", ReceiverId: receiver, Content: content, SentAt: f.now().UnixMilli(),
		ConversationType: map[protocol.StreamKind]int32{protocol.KindGroup: protocol.ConversationGroup, protocol.KindTopic: protocol.ConversationTopic}[kind],
	})
	f.ok(err)
	return f.message(stream, uuid, string(data))
}

// readAll lists the streams, with the positions that clients hold.
func (f *fixture) readAll() string {
	var text strings.Builder
	for _, stream := range savedStreams {
		h, err := f.History(f.t.Context(), "", stream, 0, 0)
		f.ok(err)
		fmt.Fprintf(&text, "%s epoch %s head %d tag %d\n", stream, h.Head.GetEpoch(), h.Head.GetSeq(), h.Head.GetTag())
		for _, e := range slices.Backward(h.Entries) {
			fmt.Fprintf(&text, "  %d tag %d after %d at %d %v %q %q\n",
				e.Cursor.GetSeq(), e.Cursor.GetTag(), e.PreviousTag, e.Time.UnixMilli(), e.Type, e.Data, e.Marks)
		}
	}
	return text.String()
}

// carryOn checks that the rest of what writeAll stored still takes effect.
func (f *fixture) carryOn() {
	ctx := f.t.Context()
	audience, err := f.Audience(ctx, "topic:t", "")
	f.ok(err)
	f.equal("routes", audience.Gateways, []string{"gw"})

	for uuid, seq := range map[string]uint64{"older generation": 2, "newer generation": 3} {
		a := f.append(f.message("user:bob", uuid, ""))
		f.equal(uuid, []any{a.Repeat, a.Cursor.GetSeq()}, []any{true, seq})
	}
	head, err := f.Peek(ctx, "", "user:bob")
	f.ok(err)
	f.append(f.message("user:bob", "new", ""))
	inbox := f.open("bob", head.Head)
	f.begins(inbox, "RESUMED after 4: [5]")
	f.equal("bob's groups", inbox.Groups, []string{"g"})
	f.equal("carol's groups", f.open("carol", fresh("user:carol")).Groups, []string{})

	members, err := f.Members(ctx, "g", "", 10, 0)
	f.ok(err)
	f.equal("members", members, store.Members{Users: []string{"alice", "bob"}, Total: 2})
	f.begins(f.open("bob", fresh("group:g")), "FRESH after 0: [1 2 3 4]")
	f.begins(f.open("carol", fresh("group:g")), "FRESH after 0: [1 2 3]")
	m := f.message("group:g", "from carol", "")
	m.Member = "carol"
	_, err = f.Append(ctx, m)
	f.fails(err, codes.PermissionDenied, "not a member")

	topic := f.open("", fresh("topic:t"))
	f.begins(topic, "FRESH after 2: [3]")
	f.equal("snapshot", string(topic.Begin.GetSnapshot()), "the state at 2")

	ban, err := f.Login(ctx, store.Session{User: "banned", Connection: 8, Gateway: "gw", LoginAt: savedAt.UnixMilli() + 1})
	f.ok(err)
	f.equal("ban", ban, store.Admission{Closed: protocol.CloseKicked, BannedUntil: savedAt.Add(24 * time.Hour)})
	evictions, err := f.Kick(ctx, "alice", "phone", 0)
	f.ok(err)
	f.equal("sessions", evictions, []store.Eviction{{Connection: 7, Gateway: "gw", Code: protocol.CloseKicked}})
	usage, err := f.Charge(ctx, "alice", 0)
	f.ok(err)
	f.equal("usage", usage.Bytes, int64(1234))

	notices, err := f.ClaimNotices(ctx, store.Claim{Limit: 10, Hold: time.Minute})
	f.ok(err)
	queued := map[string]string{}
	for _, n := range notices {
		e, err := f.EntryAt(ctx, n.Cursor)
		f.ok(err)
		var m protocol.MessageCommand
		f.ok(proto.Unmarshal(e.Data, &m))
		queued[n.Cursor.GetStream()+" after "+n.After] = m.GetContent()
	}
	f.equal("offline queue", queued, map[string]string{"user:bob after ": "two\nlines", "group:g after alice": "to two"})
}

// load runs a file that has a command on each line, as quoted words between tabs.
func (f *fixture) load(path string) {
	text, err := os.ReadFile(path)
	f.ok(err)
	for line := range strings.Lines(string(text)) {
		var command []any
		for quoted := range strings.SplitSeq(strings.TrimSpace(line), "\t") {
			word, err := strconv.Unquote(quoted)
			f.ok(err)
			command = append(command, word)
		}
		f.ok(f.client.Do(f.t.Context(), command...).Err())
	}
}

func saveRelease(t *testing.T, name string) {
	f := released(t, connect(t, testenv.Redis(t).URL), name)
	f.writeAll()

	var text strings.Builder
	write := func(words ...string) {
		for i, word := range words {
			words[i] = strconv.Quote(word)
		}
		text.WriteString(strings.Join(words, "\t") + "\n")
	}
	ctx, client := t.Context(), f.client
	for _, key := range slices.Sorted(slices.Values(client.Keys(ctx, "*").Val())) {
		switch kind := client.Type(ctx, key).Val(); kind {
		case "string":
			write("SET", key, client.Get(ctx, key).Val())
		case "list":
			for _, entry := range client.LRange(ctx, key, 0, -1).Val() {
				write("RPUSH", key, entry)
			}
		case "hash":
			hash := client.HGetAll(ctx, key).Val()
			for _, field := range slices.Sorted(maps.Keys(hash)) {
				write("HSET", key, field, hash[field])
			}
		case "zset":
			for _, z := range client.ZRangeWithScores(ctx, key, 0, -1).Val() {
				write("ZADD", key, strconv.FormatFloat(z.Score, 'f', -1, 64), fmt.Sprint(z.Member))
			}
		default:
			t.Fatalf("cannot save %s, which is a %s", key, kind)
		}
		if ttl := client.PTTL(ctx, key).Val(); ttl > 0 {
			write("PEXPIRE", key, fmt.Sprint(ttl.Milliseconds()))
		}
	}

	for extension, content := range map[string]string{".redis": text.String(), ".read": f.readAll()} {
		file, err := os.OpenFile("testdata/"+name+extension, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		f.ok(err)
		_, err = file.WriteString(content)
		f.ok(err)
		f.ok(file.Close())
	}
}
