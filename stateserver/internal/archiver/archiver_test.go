package archiver_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// The history of these fixtures is 4 entries.
func TestArchiver(t *testing.T) {
	storetest.RunArchived(t, map[string]func(*storetest.Fixture){
		"readers cross into the archive":           testReaders,
		"a lost stream is restored":                testRestore,
		"a rewind is put back":                     testPutBack,
		"reused seqs keep a removal":               testDivergedGroup,
		"reused seqs keep blocks bans and recalls": testDivergedInbox,
		"a deleted group stays deleted":            testDeletion,
		"a lost change is not confirmed":           testLostChange,
		"retention":                                testRetention,
	})
}

func testReaders(f *storetest.Fixture) {
	sent := send(f, news, "a b c d e f g h i j")
	f.Equal("entries held for the archive", inRedis(f, news), int64(10))
	f.Flush(news)
	f.Equal("entries left in Redis", inRedis(f, news), int64(4))

	f.Equal("the log", log(f, news), "a b c d e f g h i j")
	f.Equal("history across the boundary", f.History("", news, 9, 5), "[8 7 6 5 4] true")
	f.Equal("history up to the boundary", f.History("", news, 0, 4), "[10 9 8 7] true")
	f.Equal("the oldest history", f.History("", news, 4, 5), "[3 2 1] false")
	f.Begins(f.Open("", storetest.Fresh(news)), "FRESH after 0: [1 2 3 4 5 6]")
	f.Begins(f.Open("", sent[3]), "RESUMED after 4: [5 6]")
	wrong := &protocol.Cursor{Stream: news, Epoch: sent[3].GetEpoch(), Seq: 4, Tag: sent[3].GetTag() + 1}
	f.Begins(f.Open("", wrong), "DIVERGED after 0: [1 2 3 4 5 6]")
	f.Equal("whether fetches break", []bool{f.Broken(sent[1]), f.Broken(wrong)}, []bool{false, true})

	f.Fails(f.Streams.PutSnapshot(f.T.Context(), wrong, nil), codes.FailedPrecondition, "tag")
	f.OK(f.Streams.PutSnapshot(f.T.Context(), sent[2], []byte("abc")))
	f.Flush(news)
	f.Lose(news)
	f.Begins(f.Open("", storetest.Fresh(news)), "FRESH after 3: [4 5 6]")
	snapshot, err := f.Streams.GetSnapshot(f.T.Context(), news, true)
	f.OK(err)
	f.Equal("the snapshot", []any{snapshot.Watermark, string(snapshot.Data), snapshot.Usable}, []any{sent[2], "abc", true})
}

func banned(f *storetest.Fixture) bool {
	f.T.Helper()
	f.Advance(time.Millisecond)
	a, err := f.Sessions.Admit(f.T.Context(), session.Session{User: "bob", Connection: uint64(f.Clock.Load()), Gateway: "gw"}, session.Try)
	f.OK(err)
	return !a.BannedUntil.IsZero()
}

func ban(f *storetest.Fixture) {
	f.T.Helper()
	_, err := f.Sessions.Kick(f.T.Context(), "bob", "", time.Hour)
	f.OK(err)
}

func testRestore(f *storetest.Fixture) {
	join(f, "alice", "bob")
	archived := send(f, team, "a b \x00 d e f")
	block(f, "eve", true)
	ban(f)
	f.Flush(team, inbox)
	lost := send(f, team, "g")[0]
	f.Lose(team, inbox)

	f.Begins(f.Open("bob", archived[4]), "RESUMED after 6: [7]")
	f.Begins(f.Open("bob", lost), "DIVERGED after 0: [1 2 3]")
	f.Equal("a repeat", send(f, team, "a"), archived[:1])
	f.Equal("the log", log(f, team), "+alice+bob a b \x00 d e f")
	f.Equal("members", members(f), "alice bob")
	f.Equal("bob's groups", f.Open("bob", storetest.Fresh(inbox)).Groups, []string{"team"})
	f.Equal("block and ban", []bool{blocked(f, "eve"), banned(f)}, []bool{true, true})
}

func testPutBack(f *storetest.Fixture) {
	join(f, "alice", "bob")
	f.Flush(team, inbox)
	rewind := f.Remember(team, inbox)
	send(f, team, "a b")
	f.OK(f.Groups.RemoveMembers(f.T.Context(), "team", []string{"alice"}, storetest.Ignore))
	ban(f) // It leaves no entry.
	f.Flush(team, inbox)

	rewind()
	f.Flush(team, inbox)
	f.Equal("the log", log(f, team), "+alice+bob a b -alice")
	f.Equal("the feed", feed(f, team), "+alice+bob a b -alice")
	f.Equal("members and ban", []any{members(f), banned(f)}, []any{"bob", true})
}

func testDivergedGroup(f *storetest.Fixture) {
	join(f, "alice", "bob", "carol")
	send(f, team, "a")
	f.Flush(team)
	rewind := f.Remember(team)
	send(f, team, "lost")
	f.OK(f.Groups.RemoveMembers(f.T.Context(), "team", []string{"bob"}, storetest.Ignore))
	f.Flush(team)

	rewind()
	send(f, team, "x")
	f.Flush(team)
	f.Lose(team)
	f.Equal("the log", log(f, team), "+alice+bob+carol a x -bob")
	f.Equal("the feed", feed(f, team), "+alice+bob+carol a lost -bob x -bob")
	f.Equal("members", members(f), "alice carol")
}

func testDivergedInbox(f *storetest.Fixture) {
	sent := send(f, inbox, "secret")
	block(f, "ann", true)
	f.Flush(inbox)
	rewind := f.Remember(inbox)
	send(f, inbox, "resent")
	recall(f, sent[0])
	block(f, "ann", false)
	block(f, "eve", true)
	ban(f)
	f.Flush(inbox)

	rewind()
	resent := send(f, inbox, "x resent")[1]
	f.OK(f.Conversations.Configure(f.T.Context(), conversation.Direct("bob", "ann"), &protocol.ConfigureCommand{Muted: new(true)}))
	f.Flush(inbox)
	f.Equal("ann's and eve's blocks, and the ban", []bool{blocked(f, "ann"), blocked(f, "eve"), banned(f)}, []bool{false, true, true})
	f.Equal("the log", log(f, inbox), "recalled event x resent event event event amend(1:)")
	recall(f, resent)
	f.Flush(inbox)
	if all := feed(f, inbox); strings.Contains(all, "secret") || strings.Contains(all, "resent") || !strings.Contains(all, "x") {
		f.T.Errorf("the feed is %q, want x and no recalled text", all)
	}
}

func testDeletion(f *storetest.Fixture) {
	join(f, "alice")
	send(f, team, "a")
	f.Flush(team)
	rewind := f.Remember(team)
	f.OK(f.Groups.Delete(f.T.Context(), "team", storetest.Ignore))
	f.Flush(team)

	rewind()
	send(f, team, "late")
	f.Flush(team)
	_, err := f.Streams.Audience(f.T.Context(), team, "")
	f.Fails(err, codes.NotFound, "does not exist")
	join(f, "bob")
	f.Flush(team)
	f.Lose(team)
	f.Equal("the new group", []string{log(f, team), members(f)}, []string{"+bob", "bob"})
	if all := feed(f, team); all != "+alice a deleted +bob" && all != "+alice a +bob deleted" { // A page has its deletions last.
		f.T.Errorf("the feed is %q", all)
	}
}

func testLostChange(f *storetest.Fixture) {
	join(f, "alice", "bob")
	f.Flush(team)
	remove := func(then func()) error {
		return f.Archiver.Confirm(f.T.Context(), func(ctx context.Context) error {
			defer then()
			return f.Groups.RemoveMembers(ctx, "team", []string{"bob"}, storetest.Ignore)
		})
	}
	f.Fails(remove(func() { f.Lose(team) }), codes.Unavailable, "not archived")
	f.Equal("members after the loss", members(f), "alice bob")
	f.Fails(remove(f.Remember(team)), codes.Unavailable, "not archived")
	f.OK(remove(func() {}))
	f.Lose(team)
	f.Equal("members", members(f), "alice")
}

func testRetention(f *storetest.Fixture) {
	old := send(f, news, "a b c")
	f.Flush(news)
	early, err := f.Archive.Feed(f.T.Context(), "", 1)
	f.OK(err)
	f.Advance(time.Minute)
	send(f, news, "d e f g h i")
	f.Flush(news)

	names, _, err := f.Archive.Expire(f.T.Context(), f.Now().Add(-time.Second))
	f.OK(err)
	f.Equal("streams", names, []string{news})
	f.Begins(f.Open("", old[0]), "TRIMMED after 3: [4 5]") // Redis has not heard of it yet.
	f.Flush(news)
	f.Begins(f.Open("", old[2]), "RESUMED after 3: [4 5]")
	f.Equal("history", f.History("", news, 6, 2), "[5 4] false")
	f.Equal("the feed", feed(f, news), "d e f g h i")
	next, err := f.Archive.Feed(f.T.Context(), early.Next, 1)
	f.OK(err)
	f.Equal("the page of a reader who was too slow", []any{describe(next.Entries), next.Truncated}, []any{"d", true})
	next, err = f.Archive.Feed(f.T.Context(), next.Next, 1)
	f.OK(err)
	f.Equal("their next", []any{describe(next.Entries), next.Truncated}, []any{"e", false})
}

// The backlog is larger than a transaction holds in memory, and than a page of the feed.
func TestLongBacklogIsArchivedWhole(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnPostgres(t)
	var words []string
	for i := range 150 {
		words = append(words, fmt.Sprint(i, strings.Repeat("x", 60<<10)))
	}
	all := strings.Join(words, " ")
	send(f, inbox, all)
	f.Flush(inbox)
	f.Lose(inbox)
	page, err := f.Archive.Feed(t.Context(), "", 1000)
	f.OK(err)
	if len(page.Entries) > 20 || log(f, inbox) != all || feed(f, inbox) != all {
		t.Errorf("a page of the feed has %d entries, or the log or the feed differs from what was sent", len(page.Entries))
	}
}

func TestWhatWasTakenBackWhileTheArchiveWasOffStaysSo(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnPostgres(t)
	secret := send(f, inbox, "secret")[0]
	join(f, "alice")
	f.Flush(inbox, team)

	off := storetest.New(t, f.Client, stream.Limits{HistorySize: 2, HistoryBytes: 1 << 20, HistoryTTL: time.Hour})
	recall(off, secret)
	send(off, inbox, "a")
	off.OK(off.Groups.Delete(t.Context(), "team", storetest.Ignore))
	if left := f.Client.TTL(t.Context(), f.Key(team, "meta")).Val(); left < 30*24*time.Hour {
		t.Errorf("the group's tombstone lasts for only %v", left)
	}

	f.Flush(inbox, team)
	f.Equal("the feed", []string{feed(f, inbox), feed(f, team)}, []string{"recalled amend(1:) a", "+alice deleted"})
}

func TestBlockOfAnEpochThatBeganWhileTheArchiveWasOffStays(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnPostgres(t)
	send(f, inbox, "a")
	f.Flush(inbox)
	f.Lose(inbox)

	off := storetest.New(t, f.Client, stream.Limits{HistorySize: 2, HistoryBytes: 1 << 20, HistoryTTL: time.Hour})
	block(off, "eve", true)
	_, err := off.Conversations.TotalUnread(t.Context(), "bob") // This folds the block's event, so that it can be trimmed.
	off.OK(err)
	send(off, inbox, "b c")

	f.Flush(inbox)
	f.Equal("the feed and the block", []any{feed(f, inbox), blocked(f, "eve")}, []any{"a b c", true})
}

func TestNamingAStreamStoresNothing(t *testing.T) {
	t.Parallel()
	f, postgres := storetest.OnPostgres(t)
	f.Open("bob", storetest.Fresh(news))
	_, err := f.Streams.Append(t.Context(), stream.Message{Stream: team, Sender: "bob"})
	f.Fails(err, codes.NotFound, "does not exist")
	f.Flush(news, team, "user:nobody")
	f.Equal("rows", postgres.Value(`SELECT count(*) FROM holdfast_streams`), int64(0))
}
