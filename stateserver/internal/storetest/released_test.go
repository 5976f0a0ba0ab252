package storetest_test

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

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/notice"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/stateserver/internal/usage"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var save = flag.String("save", "", "save what this version stores as `testdata/NAME`.redis and .read")

// releases are the data sets in testdata. Add to them, and never change one.
//
// NAME.redis has plain commands, which unlike a dump every Redis can load. NAME.read is what its own release read from
// it. Expiries are relative and the store's clock is set to savedAt, so they do not age.
var releases = []string{"first-release"}

var (
	savedAt      = time.UnixMilli(1_800_000_000_000)
	savedStreams = []string{"user:alice", "user:bob", "user:carol", "user:{é%}", "group:g", "topic:t"}
	savedSession = session.Session{User: "alice", Device: "phone", Connection: 7, Gateway: "gw", LoginAt: savedAt.UnixMilli()}
)

func released(t *testing.T, server *testenv.RedisServer, name string) *storetest.Fixture {
	t.Helper()
	f := storetest.New(t, storetest.Dial(t, redisx.Connection{URL: server.URL}), storetest.Limits, func(cfg *redisx.Config) { cfg.Name = name })
	f.Clock.Store(savedAt.UnixMilli())
	return f
}

func TestReleasedDataOpens(t *testing.T) {
	if *save != "" {
		saveRelease(t, *save, writeAll, readAll)
	}
	t.Parallel()
	for _, name := range releases {
		for backend, start := range map[string]func(testing.TB, ...string) *testenv.RedisServer{"single": testenv.Redis, "valkey": testenv.Valkey} {
			t.Run(name+"/"+backend, func(t *testing.T) {
				t.Parallel()
				f := released(t, start(t), name)
				load(f, "testdata/"+name+".redis")
				want, err := os.ReadFile("testdata/" + name + ".read")
				f.OK(err)
				f.Equal("what is read", readAll(f), string(want))
				carryOn(f)
			})
		}
	}
}

// writeAll leaves a key of every kind but a lease, which lasts only seconds.
func writeAll(f *storetest.Fixture) {
	ctx := f.T.Context()
	f.Advance(-12 * time.Minute)
	f.Append(chat(f, "user:bob", "old", "an old message"))
	f.Advance(10 * time.Minute)
	f.Append(chat(f, "user:bob", "older generation", "hello"))
	f.Advance(2 * time.Minute)
	direct := f.Append(chat(f, "user:bob", "newer generation", "two\nlines"))
	f.Append(chat(f, "user:{é%}", "awkward", "braces"))
	f.OK(f.Notices.Add(ctx, notice.Notice{Cursor: direct.Cursor, Time: f.Now()}, 0))

	f.OK(f.Groups.AddMembers(ctx, "g", []string{"alice", "bob", "carol"}, storetest.Ignore))
	f.Append(chat(f, "group:g", "with carol", "to three"))
	f.OK(f.Groups.RemoveMembers(ctx, "g", []string{"carol"}, storetest.Ignore))
	without := f.Append(chat(f, "group:g", "without carol", "to two"))
	f.OK(f.Notices.Add(ctx, notice.Notice{Cursor: without.Cursor, Time: f.Now(), After: "alice"}, 0))

	f.Append(chat(f, "topic:t", "1", "first"))
	watermark := f.Append(chat(f, "topic:t", "2", "second")).Cursor
	f.Append(chat(f, "topic:t", "3", "third"))
	f.OK(f.Streams.PutSnapshot(ctx, watermark, []byte("the state at 2")))
	f.Open("", storetest.Fresh("topic:t"))
	_, err := f.Sessions.Admit(ctx, savedSession, session.Login)
	f.OK(err)
	_, err = f.Sessions.Kick(ctx, "banned", "", 24*time.Hour)
	f.OK(err)
	_, err = usage.SentBytes(f.DB).Charge(ctx, "alice", 1234)
	f.OK(err)
}

// chat is a message from alice, encoded as a StateServer stores it.
func chat(f *storetest.Fixture, name, uuid, content string) stream.Message {
	kind, receiver, err := protocol.ParseStream(name)
	f.OK(err)
	data, err := proto.Marshal(&protocol.MessageCommand{
		Uuid: uuid, SenderId: "alice", ReceiverId: receiver, Content: content, SentAt: f.Now().UnixMilli(),
		ConversationType: map[protocol.StreamKind]int32{protocol.KindGroup: protocol.ConversationGroup, protocol.KindTopic: protocol.ConversationTopic}[kind],
	})
	f.OK(err)
	return f.Message(name, uuid, string(data))
}

// readAll lists the streams, with the positions that clients hold.
func readAll(f *storetest.Fixture) string {
	var text strings.Builder
	for _, name := range savedStreams {
		h, err := f.Streams.History(f.T.Context(), "", name, 0, 0)
		f.OK(err)
		fmt.Fprintf(&text, "%s epoch %s head %d tag %d\n", name, h.Head.GetEpoch(), h.Head.GetSeq(), h.Head.GetTag())
		for _, e := range slices.Backward(h.Entries) {
			fmt.Fprintf(&text, "  %d tag %d after %d at %d %v %q %q\n",
				e.Cursor.GetSeq(), e.Cursor.GetTag(), e.PreviousTag, e.Time.UnixMilli(), e.Type, e.Data, e.Marks)
		}
	}
	return text.String()
}

// carryOn checks that the rest of what writeAll stored still takes effect.
func carryOn(f *storetest.Fixture) {
	ctx := f.T.Context()
	audience, err := f.Streams.Audience(ctx, "topic:t", "")
	f.OK(err)
	f.Equal("routes", audience.Gateways, []string{"gw"})

	for uuid, seq := range map[string]uint64{"older generation": 2, "newer generation": 3} {
		a := f.Append(f.Message("user:bob", uuid, ""))
		f.Equal(uuid, []any{a.Repeat, a.Cursor.GetSeq()}, []any{true, seq})
	}
	head, err := f.Streams.Peek(ctx, "", "user:bob")
	f.OK(err)
	f.Append(f.Message("user:bob", "new", ""))
	inbox := f.Open("bob", head.Head)
	f.Begins(inbox, "RESUMED after 4: [5]")
	f.Equal("bob's groups", inbox.Groups, []string{"g"})
	f.Equal("carol's groups", f.Open("carol", storetest.Fresh("user:carol")).Groups, []string{})

	members, err := f.Groups.Members(ctx, "g", "", 10, 0)
	f.OK(err)
	f.Equal("members", members, group.Members{Users: []string{"alice", "bob"}, Total: 2})
	f.Begins(f.Open("bob", storetest.Fresh("group:g")), "FRESH after 0: [1 2 3 4]")
	f.Begins(f.Open("carol", storetest.Fresh("group:g")), "FRESH after 0: [1 2 3]")
	m := f.Message("group:g", "from carol", "")
	m.Sender = "carol"
	_, err = f.Streams.Append(ctx, m)
	f.Fails(err, codes.PermissionDenied, "not a member")

	topic := f.Open("", storetest.Fresh("topic:t"))
	f.Begins(topic, "FRESH after 2: [3]")
	f.Equal("snapshot", string(topic.Begin.GetSnapshot()), "the state at 2")

	ban, err := f.Sessions.Admit(ctx, session.Session{User: "banned", Connection: 8, Gateway: "gw", LoginAt: savedAt.UnixMilli() + 1}, session.Login)
	f.OK(err)
	f.Equal("ban", ban, session.Admission{Closed: protocol.CloseKicked, BannedUntil: savedAt.Add(24 * time.Hour)})
	evictions, err := f.Sessions.Kick(ctx, "alice", "phone", 0)
	f.OK(err)
	f.Equal("sessions", evictions, []session.Eviction{{Connection: 7, Gateway: "gw", Code: protocol.CloseKicked}})
	used, err := usage.SentBytes(f.DB).Charge(ctx, "alice", 0)
	f.OK(err)
	f.Equal("usage", used.Amount, int64(1234))

	notices, err := f.Notices.Claim(ctx, notice.Claim{Limit: 10, Hold: time.Minute})
	f.OK(err)
	queued := map[string]string{}
	for _, n := range notices {
		e, err := f.Streams.EntryAt(ctx, n.Cursor)
		f.OK(err)
		var m protocol.MessageCommand
		f.OK(proto.Unmarshal(e.Data, &m))
		queued[n.Cursor.GetStream()+" after "+n.After] = m.GetContent()
	}
	f.Equal("offline queue", queued, map[string]string{"user:bob after ": "two\nlines", "group:g after alice": "to two"})
}

// load runs a file that has a command on each line, as quoted words between tabs.
func load(f *storetest.Fixture, path string) {
	text, err := os.ReadFile(path)
	f.OK(err)
	for line := range strings.Lines(string(text)) {
		var command []any
		for quoted := range strings.SplitSeq(strings.TrimSpace(line), "\t") {
			word, err := strconv.Unquote(quoted)
			f.OK(err)
			command = append(command, word)
		}
		f.OK(f.Client.Do(f.T.Context(), command...).Err())
	}
}

func saveRelease(t *testing.T, name string, writeAll func(*storetest.Fixture), readAll func(*storetest.Fixture) string) {
	f := released(t, testenv.Redis(t), name)
	writeAll(f)

	var text strings.Builder
	write := func(words ...string) {
		for i, word := range words {
			words[i] = strconv.Quote(word)
		}
		text.WriteString(strings.Join(words, "\t") + "\n")
	}
	ctx, client := t.Context(), f.Client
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

	for extension, content := range map[string]string{".redis": text.String(), ".read": readAll(f)} {
		file, err := os.OpenFile("testdata/"+name+extension, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		f.OK(err)
		_, err = file.WriteString(content)
		f.OK(err)
		f.OK(file.Close())
	}
}
