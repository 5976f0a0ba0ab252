package stream_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

func TestStreams(t *testing.T) {
	storetest.Run(t, map[string]func(*storetest.Fixture){
		"append numbers and chains entries":      testAppend,
		"dedupe lasts for the window":            testDedupe,
		"concurrent appends leave no hole":       testConcurrentAppends,
		"awkward IDs do not collide":             testAwkwardIDs,
		"open judges a cursor":                   testOpen,
		"retention by count, bytes and age":      testRetention,
		"pages keep to their budget":             testPages,
		"routes expire unless renewed":           testRoutes,
		"latest only skips":                      testLatestOnly,
		"snapshots":                              testSnapshots,
		"history pages backwards":                testHistory,
		"an empty topic lasts while followed":    testEmptyTopics,
		"a snapshot uses up history":             testSnapshotUsesUpHistory,
		"resuming agrees with opening":           testResume,
		"only a member is at a group's head":     testAtHead,
		"a login does not wait for a large page": testOnlySmall,
	})
}

func testAppend(f *storetest.Fixture) {
	before := f.Open("bob", storetest.Fresh("user:bob"))
	f.Begins(before, "FRESH after 0: []")

	first, second := f.Append(f.Message("user:bob", "1", "\x00\xff\r\n")), f.Append(f.Message("user:bob", "2", "two"))
	f.Equal("epoch", first.Cursor.GetEpoch(), before.Cursor.GetEpoch())
	f.Equal("seqs", []uint64{first.Cursor.GetSeq(), second.Cursor.GetSeq()}, []uint64{1, 2})
	f.Equal("previous tags", []uint32{first.Entry.PreviousTag, second.Entry.PreviousTag}, []uint32{0, first.Cursor.GetTag()})
	f.Equal("gateways", first.Gateways, []string{"gw"})

	page := fetch(f, stream.Read{Cursor: before.Cursor})
	f.Equal("what is fetched against what is pushed", page,
		&state.Page{HeadSeq: 2, Entries: []*state.Entry{first.Entry.Proto(), second.Entry.Proto()}})
	var delivery protocol.Command
	f.OK(proto.Unmarshal(page.GetEntries()[0].GetPayload(), &delivery))
	f.Equal("delivery", &delivery, &protocol.Command{Type: protocol.CommandType_MESSAGE, Data: []byte("\x00\xff\r\n"), Cursor: first.Cursor})
}

func testDedupe(f *storetest.Fixture) {
	// Wherever in a generation a message falls, it is known for the whole window.
	var sent []stream.Appended
	for minute := range 40 {
		sent = append(sent, f.Append(f.Message("topic:t", fmt.Sprint(minute), "first")))
		if earlier := minute - int(stream.DedupeWindow.Minutes()); earlier >= 0 {
			again := f.Append(f.Message("topic:t", fmt.Sprint(earlier), "second"))
			f.Equal("repeat", again, stream.Appended{Cursor: sent[earlier].Cursor, Update: stream.Update{Entry: sent[earlier].Entry, Repeat: true}})
		}
		f.Advance(time.Minute)
	}
	f.Equal("a uuid from long ago is a repeat", f.Append(f.Message("topic:t", "0", "")).Repeat, false)

	f.Fill("topic:t", storetest.Limits.HistorySize, "")
	trimmed := f.Append(f.Message("topic:t", "39", ""))
	f.Equal("repeat of a trimmed message", trimmed, stream.Appended{Cursor: sent[39].Cursor, Update: stream.Update{Repeat: true}})

	probe := f.Message("topic:t", "never sent", "")
	probe.Mode = stream.OnlyRepeat
	if _, err := f.Streams.Append(f.T.Context(), probe); !errors.Is(err, stream.ErrNoRepeat) {
		f.T.Errorf("probing for a new message: %v", err)
	}
}

func testConcurrentAppends(f *storetest.Fixture) {
	var senders sync.WaitGroup
	for i := range 100 {
		senders.Go(func() {
			if _, err := f.Streams.Append(f.T.Context(), f.Message("topic:t", fmt.Sprint(i/2), "")); err != nil {
				f.T.Error(err)
			}
		})
	}
	senders.Wait()
	entries, tag := f.Open("", storetest.Fresh("topic:t")).Page.GetEntries(), uint32(0)
	f.Equal("entries", len(entries), 50)
	for _, e := range entries {
		f.Equal("previous tag", e.GetPreviousTag(), tag)
		tag = e.GetTag()
	}
}

func testAwkwardIDs(f *storetest.Fixture) {
	for _, id := range []string{"a", "a}", "a%7D", "}", "{}", "{a}", "a}:log", "a:meta", "a b", "名前", "*", "%"} {
		f.Equal("seq in the inbox of "+id, f.Fill("user:"+id, 1, "")[0].GetSeq(), uint64(1))
		f.OK(f.Groups.AddMembers(f.T.Context(), id, []string{id}, storetest.Ignore))
		f.Equal("groups", f.Open(id, storetest.Fresh("user:"+id)).Groups, []string{id})
		f.Begins(f.Open(id, storetest.Fresh("group:"+id)), "FRESH after 0: [1]")
	}
}

func testOpen(f *storetest.Fixture) {
	f = storetest.New(f.T, f.Client, stream.Limits{HistorySize: 3, HistoryBytes: 1 << 20, HistoryTTL: time.Hour})
	sent := f.Fill("topic:t", 6, "") // 4, 5 and 6 are kept
	at := func(seq uint64, tag uint32) *protocol.Cursor {
		return &protocol.Cursor{Stream: "topic:t", Epoch: sent[0].GetEpoch(), Seq: seq, Tag: tag}
	}
	for _, c := range []struct {
		name   string
		cursor *protocol.Cursor
		want   string
	}{
		{"none", storetest.Fresh("topic:t"), "FRESH after 3: [4 5 6]"},
		{"at the head", sent[5], "RESUMED after 6: []"},
		{"inside", sent[3], "RESUMED after 4: [5 6]"},
		{"without a tag", at(4, 0), "RESUMED after 4: [5 6]"},
		{"just before the oldest", sent[2], "RESUMED after 3: [4 5 6]"},
		{"older", sent[1], "TRIMMED after 3: [4 5 6]"},
		{"another epoch", &protocol.Cursor{Stream: "topic:t", Epoch: "other", Seq: 5}, "NEW_EPOCH after 3: [4 5 6]"},
		{"wrong tag at the head", at(6, sent[0].GetTag()), "DIVERGED after 3: [4 5 6]"},
		{"wrong tag of a trimmed entry", at(3, sent[0].GetTag()), "DIVERGED after 3: [4 5 6]"},
		{"beyond the head", at(7, 1), "DIVERGED after 3: [4 5 6]"},
		{"the largest seq", at(1<<64-1, 0), "DIVERGED after 3: [4 5 6]"},
	} {
		f.T.Log("cursor:", c.name)
		f.Begins(f.Open("", c.cursor), c.want)
		f.Equal("broken", f.Broken(c.cursor), !strings.HasPrefix(c.want, "RESUMED"))
	}
	f.Equal("an unknown stream is broken", f.Broken(&protocol.Cursor{Stream: "topic:u", Epoch: "e"}), true)
}

func testRetention(f *storetest.Fixture) {
	f = storetest.New(f.T, f.Client, stream.Limits{HistorySize: 4, HistoryBytes: 1000, HistoryTTL: time.Hour})
	f.Fill("topic:t", 6, "small")
	f.Begins(f.Open("", storetest.Fresh("topic:t")), "FRESH after 2: [3 4 5 6]")
	f.Fill("topic:t", 3, strings.Repeat("x", 400))
	f.Begins(f.Open("", storetest.Fresh("topic:t")), "FRESH after 7: [8 9]")
	f.Fill("topic:t", 1, strings.Repeat("x", 2000))
	f.Begins(f.Open("", storetest.Fresh("topic:t")), "FRESH after 9: [10]")

	old := f.Fill("topic:t", 2, "small")
	f.Advance(40 * time.Minute)
	last := f.Fill("topic:t", 1, "small")[0]
	f.Advance(40 * time.Minute)
	f.Begins(f.Open("", old[0]), "TRIMMED after 12: [13]")
	f.Advance(40 * time.Minute)
	f.Begins(f.Open("", old[1]), "TRIMMED after 13: []")
	f.Begins(f.Open("", last), "RESUMED after 13: []")

	// The log's key may also expire as a whole, and must take its bytes along.
	last = f.Fill("topic:t", 1, strings.Repeat("x", 900))[0]
	f.OK(f.Client.Del(f.T.Context(), f.Key("topic:t", "log")).Err())
	f.Fill("topic:t", 2, strings.Repeat("x", 400))
	f.Begins(f.Open("", last), "RESUMED after 14: [15 16]")
}

func testPages(f *storetest.Fixture) {
	cursor := f.Open("", storetest.Fresh("topic:t")).Cursor
	f.Fill("topic:t", 80, strings.Repeat("x", 1000))
	f.Equal("a page of one byte", seqs(fetch(f, stream.Read{Cursor: cursor, MaxBytes: 1})), []uint64{1})

	page, size := fetch(f, stream.Read{Cursor: cursor, MaxBytes: 50000}), 0
	for i, e := range page.GetEntries() {
		f.Equal("seq", e.GetSeq(), uint64(i+1))
		size += len(e.GetPayload())
	}
	if size > 50000 || size < 45000 {
		f.T.Errorf("a page of 50000 bytes has %d", size)
	}
	f.Equal("head", page.GetHeadSeq(), uint64(80))
}

func testRoutes(f *storetest.Fixture) {
	ctx := f.T.Context()
	heads, err := f.Streams.Follow(ctx, "early", []string{"topic:t"})
	f.OK(err)
	f.Equal("head of an unknown stream", heads, []*protocol.Cursor{storetest.Fresh("topic:t")})
	sent := f.Append(f.Message("topic:t", "1", ""))
	f.Equal("gateways", sent.Gateways, []string{"early"})

	f.Advance(state.RenewTTL / 2)
	heads, err = f.Streams.Follow(ctx, "late", []string{"topic:t"})
	f.OK(err)
	f.Equal("head", heads, []*protocol.Cursor{sent.Cursor})
	f.Advance(state.RenewTTL / 2)
	f.Equal("gateways", f.Append(f.Message("topic:t", "2", "")).Gateways, []string{"late"})

	fetch(f, stream.Read{Cursor: sent.Cursor})
	f.Equal("routes kept", f.Client.HLen(ctx, f.Key("topic:t", "routes")).Val(), int64(2))
}

func testLatestOnly(f *storetest.Fixture) {
	f = storetest.New(f.T, f.Client, stream.Limits{HistorySize: 3, HistoryBytes: 1 << 20, HistoryTTL: time.Hour})
	open := func(c *protocol.Cursor) stream.Opened {
		o, err := f.Streams.Open(f.T.Context(), "", stream.Read{Gateway: "gw", Cursor: c, LatestOnly: true})
		f.OK(err)
		return o
	}
	f.Begins(open(storetest.Fresh("topic:t")), "FRESH after 0: []")
	sent := f.Fill("topic:t", 6, "")
	f.Begins(open(storetest.Fresh("topic:t")), "FRESH after 5: [6]")
	f.Begins(open(sent[0]), "RESUMED after 5: [6]")
	f.Begins(open(sent[5]), "RESUMED after 6: []")
	f.Equal("fetch behind history", seqs(fetch(f, stream.Read{Cursor: sent[0], LatestOnly: true})), []uint64{6})
	f.Equal("fetch at the head", fetch(f, stream.Read{Cursor: sent[5], LatestOnly: true}), &state.Page{HeadSeq: 6})

	f.Advance(2 * time.Hour)
	f.Equal("broken once the newest is gone", fetch(f, stream.Read{Cursor: sent[0], LatestOnly: true}).GetBroken(), true)
	f.Begins(open(sent[0]), "TRIMMED after 6: []")
}

func testSnapshots(f *storetest.Fixture) {
	f = storetest.New(f.T, f.Client, stream.Limits{HistorySize: 3, HistoryBytes: 1 << 20, HistoryTTL: time.Hour})
	ctx := f.T.Context()
	f.OK(f.Streams.PutSnapshot(ctx, f.Open("", storetest.Fresh("topic:t")).Cursor, nil))
	if f.Open("", storetest.Fresh("topic:t")).Begin.Snapshot == nil {
		f.T.Error("an empty snapshot is absent")
	}

	sent := f.Fill("topic:t", 6, "")
	f.Fails(f.Streams.PutSnapshot(ctx, sent[1], nil), codes.OutOfRange, "left history")
	f.OK(f.Streams.PutSnapshot(ctx, sent[4], []byte("five")))
	epoch := sent[0].GetEpoch()
	f.Fails(f.Streams.PutSnapshot(ctx, sent[3], nil), codes.FailedPrecondition, "before the stored")
	f.Fails(f.Streams.PutSnapshot(ctx, &protocol.Cursor{Stream: "topic:t", Epoch: epoch, Seq: 7}, nil), codes.OutOfRange, "future")
	f.Fails(f.Streams.PutSnapshot(ctx, &protocol.Cursor{Stream: "topic:t", Epoch: epoch, Seq: 6, Tag: sent[0].GetTag()}, nil), codes.FailedPrecondition, "tag")
	f.Fails(f.Streams.PutSnapshot(ctx, &protocol.Cursor{Stream: "topic:t", Epoch: "other", Seq: 6}, nil), codes.FailedPrecondition, "epoch")

	for _, c := range []struct {
		cursor         *protocol.Cursor
		want, snapshot string
	}{
		{storetest.Fresh("topic:t"), "FRESH after 5: [6]", "five"},
		{sent[0], "TRIMMED after 5: [6]", "five"},
		{sent[3], "RESUMED after 4: [5 6]", ""},
	} {
		o := f.Open("", c.cursor)
		f.Begins(o, c.want)
		f.Equal("snapshot", string(o.Begin.GetSnapshot()), c.snapshot)
	}

	f.Fill("topic:t", 3, "")
	f.OK(f.Streams.PutSnapshot(ctx, sent[4], []byte("five")))
	o := f.Open("", storetest.Fresh("topic:t"))
	f.Begins(o, "FRESH after 6: [7 8 9]")
	f.Equal("a snapshot that history no longer reaches", o.Begin, &protocol.Begin{Reason: protocol.BeginReason_FRESH, Truncated: true})
}

func testHistory(f *storetest.Fixture) {
	f.Equal("empty", f.History("", "topic:t", 0, 0), "[] false")
	sent := f.Fill("topic:t", 5, "")
	f.Equal("from the head", f.History("", "topic:t", 0, 2), "[5 4] true")
	f.Equal("just past the head", f.History("", "topic:t", 6, 1), "[5] true")
	f.Equal("the rest", f.History("", "topic:t", 4, 3), "[3 2 1] false")
	f.Equal("before the first", f.History("", "topic:t", 1, 0), "[] false")
	_, err := f.Streams.History(f.T.Context(), "", "topic:t", 7, 0)
	f.Fails(err, codes.OutOfRange, "future")

	e, err := f.Streams.EntryAt(f.T.Context(), sent[2])
	f.OK(err)
	f.Equal("entry", e.Cursor, sent[2])

	f.Fill("topic:large", 10, strings.Repeat("x", 64<<10))
	f.Equal("cut by size", f.History("", "topic:large", 0, 0), "[10 9 8 7 6 5 4] true")
}

func testEmptyTopics(f *storetest.Fixture) {
	ctx := f.T.Context()
	meta := func(name string) string { return f.Key(name, "meta") }
	lasts := func(name string, least, most time.Duration) {
		f.T.Helper()
		if ttl := f.Client.PTTL(ctx, meta(name)).Val(); ttl < least || ttl > most {
			f.T.Errorf("%s lasts %v, want %v to %v", name, ttl, least, most)
		}
	}
	const day, forGood = 24 * time.Hour, -1

	f.Equal("history", f.History("bob", "topic:t", 0, 0), "[] false")
	_, err := f.Streams.Peek(ctx, "bob", "topic:t")
	f.OK(err)
	f.Equal("keys that reading has made", f.Client.Exists(ctx, meta("topic:t")).Val(), int64(0))

	expired := f.Open("bob", storetest.Fresh("topic:t")).Cursor
	f.Begins(f.Open("bob", expired), "RESUMED after 0: []")
	lasts("topic:t", 1, state.RenewTTL)
	f.OK(f.Client.PExpire(ctx, meta("topic:t"), state.RenewTTL/2).Err())
	_, err = f.Streams.Follow(ctx, "gw", []string{"topic:t"})
	f.OK(err)
	lasts("topic:t", state.RenewTTL/2+time.Second, state.RenewTTL)

	f.OK(f.Client.Del(ctx, meta("topic:t")).Err())
	f.Begins(f.Open("bob", expired), "NEW_EPOCH after 0: []")
	f.Fill("topic:t", 1, "")
	lasts("topic:t", 90*day, 91*day)

	f.OK(f.Streams.PutSnapshot(ctx, f.Open("bob", storetest.Fresh("topic:snapshot")).Cursor, nil))
	f.Open("bob", storetest.Fresh("topic:snapshot"))
	lasts("topic:snapshot", forGood, forGood)

	// The application may take its time over the snapshot for a head that it has read.
	f.Open("bob", storetest.Fresh("topic:read"))
	f.History("", "topic:read", 0, 0)
	f.Open("bob", storetest.Fresh("topic:read"))
	lasts("topic:read", 90*day, 91*day)
}

func fetch(f *storetest.Fixture, read stream.Read) *state.Page {
	f.T.Helper()
	read.Gateway = "gw"
	page, err := f.Streams.Fetch(f.T.Context(), read)
	f.OK(err)
	return page
}

func seqs(page *state.Page) (list []uint64) {
	for _, e := range page.GetEntries() {
		list = append(list, e.GetSeq())
	}
	return list
}
