package conversation_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

func TestConversations(t *testing.T) {
	storetest.Run(t, map[string]func(*storetest.Fixture){
		"order and pages":            on(testOrder),
		"only and except":            on(testOnlyAndExcept),
		"large last messages":        on(testLargeLasts),
		"a talkative peer":           testTalkativePeer,
		"expiry before anyone asks":  on(testExpiry),
		"changes that nobody reads":  on(testChangesThatNobodyReads),
		"a large message's replay":   on(testReplayOfALargeMessage),
		"a group that starts again":  on(testDeletedGroup),
		"pages of messages":          testMessages,
		"bad marks":                  on(testBadMarks),
		"receipts":                   on(testReceipts),
		"concurrent marks and sends": on(testConcurrentMarks),
		"a row holds at its as_of":   on(testRowHoldsAtItsPosition),
		"settings":                   on(testSettings),
		"earlier history":            on(testShowHistory),
		"recalled means gone":        on(testRecall),
		"amendments at once":         on(testConcurrentAmendments),
		"repeated amendments":        on(testRepeatedAmendments),
		"bad amendments":             on(testBadAmendments),
		"a late sender's copy":       on(testLateCopy),
		"a trimmed receiver's copy":  testTrimmedCopy,
		"amendments and new members": on(testAmendmentBeforeJoining),
		"blocks":                     on(testBlocks),
	})
}

var yes, no = new(true), new(false)

func limitsOf(entries int) stream.Limits {
	return stream.Limits{HistorySize: entries, HistoryBytes: 1 << 20, HistoryTTL: time.Hour, SpareSize: 100, SpareBytes: 1 << 20}
}

func (c *chat) ids(user string, command *protocol.ConversationsCommand) (pages []string) {
	for {
		reply := c.list(user, command)
		var ids []string
		for _, row := range reply.GetConversations() {
			ids = append(ids, row.GetId())
		}
		if pages, command.PageToken = append(pages, strings.Join(ids, " ")), reply.GetNextPageToken(); command.GetPageToken() == "" {
			return pages
		}
	}
}

func testOrder(c *chat) {
	c.Equal("a user without an inbox", c.screen("bob"), "0: ")
	c.join("g", "alice", "bob")
	c.send("pinned", "user:bob", "1")
	c.Advance(time.Second)
	c.send("alice", "group:g", "2")
	c.Advance(time.Second)
	for _, peer := range []string{"a", "{é%}", "", "system", "b"} { // These tie in time.
		c.send(peer, "user:bob", "3")
	}
	c.Advance(-time.Minute) // A StateServer's clock may be behind.
	c.send("slow", "user:bob", "4")
	c.OK(c.configure("bob", "user:pinned", &protocol.ConfigureCommand{Pinned: yes}))
	c.Equal("pages", c.ids("bob", &protocol.ConversationsCommand{Limit: 2}),
		[]string{"user:pinned user:b", "user:system system", "user:{é%} user:a", "group:g user:slow"})

	_, err := c.Conversations.List(c.T.Context(), "bob", &protocol.ConversationsCommand{PageToken: "page 2"})
	c.Fails(err, codes.InvalidArgument, "page_token")
}

func testOnlyAndExcept(c *chat) {
	c.join("g", "alice", "bob")
	c.send("alice", "group:g", "1")
	for _, peer := range []string{"a", "b", "c"} {
		c.Advance(time.Second)
		c.send(peer, "user:bob", "1")
	}
	c.OK(c.configure("bob", "user:a", &protocol.ConfigureCommand{Hidden: yes}))
	only := &protocol.ConversationsCommand{Only: []string{"user:a", "group:g", "user:nobody", "group:none", "user:a"}}
	c.Equal("only", c.ids("bob", only), []string{"user:a group:g"})

	except := &protocol.ConversationsCommand{Limit: 1, Except: []string{"user:c", "group:g"}}
	for n := range protocol.MaxExcept - 2 {
		except.Except = append(except.Except, fmt.Sprint("user:", n))
	}
	c.Equal("except", c.ids("bob", except), []string{"user:b"})
	c.Equal("their total", c.list("bob", except).GetTotalUnread(), uint32(2))

	except.Except = append(except.Except, "user:last")
	_, err := c.Conversations.List(c.T.Context(), "bob", except)
	c.Fails(err, codes.InvalidArgument, "the limit is 1000")
	_, err = c.Conversations.List(c.T.Context(), "bob", &protocol.ConversationsCommand{Only: []string{"user:a", "topic:t"}})
	c.Fails(err, codes.InvalidArgument, "only[1]")
}

func testLargeLasts(c *chat) {
	for n := range 10 {
		c.send(fmt.Sprint(n), "user:bob", strings.Repeat("x", 60_000))
	}
	c.Equal("pages", c.ids("bob", &protocol.ConversationsCommand{}),
		[]string{"user:9 user:8 user:7 user:6 user:5 user:4 user:3 user:2", "user:1 user:0"})
}

func testTalkativePeer(f *storetest.Fixture) {
	c := withLimits(f, limitsOf(10))
	c.send("quiet", "user:bob", "first")
	c.send("quiet", "user:bob", "second")
	c.OK(c.amend("quiet", "user:bob", 2, edit("secret")))
	for n := range 200 {
		c.send("loud", "user:bob", fmt.Sprint(n))
	}
	c.Equal("the log", c.History("bob", "user:bob", 0, 50), "[203 202 201 200 199 198 197 196 195 194] false")
	c.Equal("the list", c.screen("bob"), "202: user:loud 200 199, user:quiet 2 secret")
	c.Equal("the messages", c.page("bob", "user:quiet", nil), "secret")
	c.OK(c.mark("bob", "user:loud", 53))
	c.OK(c.mark("bob", "user:quiet", 1))
	c.Equal("after marks on trimmed messages", c.screen("bob"), "151: user:loud 150 199, user:quiet 1 secret")

	c.OK(c.amend("quiet", "user:bob", 2, recall))
	c.Equal("after a recall", c.screen("bob"), "150: user:loud 150 199, user:quiet 0 recalled")
	c.expectNowhere("secret")
	c.Advance(2 * time.Hour)
	c.Equal("after expiry", c.screen("bob"), "150: user:loud 150 none, user:quiet 0 none")
}

func testExpiry(c *chat) {
	c.join("g", "alice")
	c.send("alice", "group:g", "before bob")
	c.send("alice", "user:bob", "asked for")
	c.OK(c.configure("bob", "user:carol", &protocol.ConfigureCommand{Blocked: yes}))
	c.Equal("alice's list", c.screen("alice"), "0: group:g 0 before bob, user:bob 0 asked for")
	c.send("alice", "user:bob", "never asked for")
	c.join("g", "bob")
	c.Advance(2 * time.Hour)
	c.send("alice", "group:g", "fresh")
	c.Equal("bob's list", c.screen("bob"), "2: group:g 1 fresh, user:alice 1 none")
	_, err := c.trySend("carol", "user:bob", "still blocked")
	c.Fails(err, codes.PermissionDenied, "blocked")
}

func testChangesThatNobodyReads(c *chat) {
	c.join("left", "bob")
	c.join("g", "alice", "bob")
	c.OK(c.configure("bob", "group:left", &protocol.ConfigureCommand{Pinned: yes, Muted: yes}))
	c.send("alice", "group:g", "1")
	c.send("alice", "user:bob", "1")
	c.Equal("unread", c.list("bob", nil).GetTotalUnread(), uint32(2))
	c.OK(c.service.Leave(c.T.Context(), c.ref("bob", "group:left")))
	c.Advance(2 * time.Hour)
	c.send("bob", "group:g", "an answer")
	c.send("bob", "user:alice", "an answer")
	c.Conversations.FoldSent(c.T.Context())
	c.Advance(2 * time.Hour)
	c.join("left", "bob")
	c.send("", "group:left", "not muted")
	c.Equal("the list", c.screen("bob"), "1: group:left 1 not muted, user:alice 0 none, group:g 0 none")
}

func TestAGroupThatGoesBackInTime(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnRedis(t, storetest.Limits)
	c, ctx := newChat(f), t.Context()
	c.join("g", "alice", "bob")
	c.send("alice", "group:g", "kept")
	c.Equal("at first", c.screen("bob"), "1: group:g 1 kept")
	dumps := map[string]string{}
	for _, key := range c.Client.Keys(ctx, c.Key("group:g", "*")).Val() {
		dumps[key] = c.Client.Dump(ctx, key).Val()
	}
	c.send("alice", "group:g", "lost")
	lost := c.send("alice", "group:g", "lost too").Receiver
	c.OK(c.mark("bob", "group:g", lost.GetSeq()))
	c.OK(c.configure("bob", "group:g", &protocol.ConfigureCommand{Hidden: yes, Muted: yes}))
	for key, dump := range dumps {
		c.OK(c.Client.RestoreReplace(ctx, key, 0, dump).Err())
	}

	c.Advance(time.Second)
	c.send("alice", "group:g", "new")
	c.send("alice", "group:g", "new too")
	c.Fails(c.Conversations.Mark(ctx, c.ref("bob", "group:g"), lost.GetSeq(), lost), codes.FailedPrecondition, "no longer has")
	c.Equal("afterwards", c.screen("bob"), "0: group:g 3 new too")
	readers, err := c.Conversations.Readers(ctx, "", "g", []string{"bob"})
	c.OK(err)
	c.Equal("the group's copy of the setting", readers[0].Muted, true)
}

func testDeletedGroup(c *chat) {
	c.join("g", "alice", "bob")
	c.send("alice", "group:g", "old")
	c.OK(c.mark("bob", "group:g", 2))
	c.OK(c.configure("bob", "group:g", &protocol.ConfigureCommand{Muted: yes, Hidden: yes}))
	c.OK(c.Groups.Delete(c.T.Context(), "g", storetest.Ignore))
	c.Equal("without the group", c.screen("bob"), "0: ")
	c.Equal("its keys", c.Client.Exists(c.T.Context(), c.Key("group:g", "rows"), c.Key("group:g", "marks")).Val(), int64(0))
	c.join("g", "alice", "bob")
	c.send("alice", "group:g", "new")
	c.Equal("in the new group", c.screen("bob"), "1: group:g 1 new")
}

func testMessages(f *storetest.Fixture) {
	c := withLimits(f, limitsOf(1000))
	for n := 1; n <= 300; n++ { // The seq of n is 2n - 1.
		c.send("alice", "user:bob", fmt.Sprint(n))
		c.send("other", "user:bob", fmt.Sprint("other ", n))
	}
	around := func(uuid string) *protocol.MessageRef { return &protocol.MessageRef{SenderId: "alice", Uuid: uuid} }
	for want, command := range map[string]*protocol.MessagesCommand{
		"300 299 298 ...":   {},
		"100 99 98 ...":     {BeforeSeq: 201},
		"3 2 1":             {BeforeSeq: 6},
		"1 2 3 ...":         {AfterSeq: new(uint64(0))},
		"298 299 300":       {AfterSeq: new(uint64(593))},
		"":                  {AfterSeq: new(uint64(600))},
		"... 51 50 49 ...":  {Around: around("50")},
		"... 3 2 1":         {Around: around("1")},
		"300 299 298 ... ":  {Around: around("300")},
		"300 299 298 ...  ": {BeforeSeq: 601},
	} {
		command.Limit = 3
		c.Equal(command.String(), c.page("bob", "user:alice", command), strings.TrimSpace(want))
	}
	for command, want := range map[*protocol.MessagesCommand]codes.Code{
		{BeforeSeq: 602}:                         codes.OutOfRange,
		{AfterSeq: new(uint64(601))}:             codes.OutOfRange,
		{BeforeSeq: 5, AfterSeq: new(uint64(0))}: codes.InvalidArgument,
		{Around: around("other 1")}:              codes.NotFound,
	} {
		_, err := c.Conversations.Messages(c.T.Context(), c.ref("bob", "user:alice"), command)
		c.Fails(err, want, "")
	}
}

func testBadMarks(c *chat) {
	c.join("g", "alice")
	c.send("alice", "group:g", "before")
	c.join("g", "bob")
	first := c.send("alice", "user:bob", "1").Receiver
	c.send("carol", "user:bob", "2")
	before := c.list("bob", nil)

	c.Fails(c.mark("bob", "user:alice", 0), codes.InvalidArgument, "missing")
	c.Fails(c.mark("bob", "user:alice", 3), codes.NotFound, "no message at seq 3")
	c.Fails(c.mark("bob", "user:alice", 1<<63), codes.OutOfRange, "future")
	c.Fails(c.mark("bob", "user:nobody", 2), codes.NotFound, "no message")
	c.Fails(c.mark("bob", "group:g", 2), codes.NotFound, "no message")
	c.Fails(c.mark("carol", "group:g", 2), codes.PermissionDenied, "not a member")
	c.Fails(c.mark("bob", "group:none", 1), codes.NotFound, "does not exist")
	for _, at := range []*protocol.Cursor{{Epoch: "other", Seq: 2}, {Epoch: first.GetEpoch(), Seq: 2, Tag: first.GetTag() + 1}} {
		c.Fails(c.Conversations.Mark(c.T.Context(), c.ref("bob", "user:alice"), 2, at), codes.FailedPrecondition, "no longer has")
	}
	c.Equal("the list", c.list("bob", nil), before)
	c.OK(c.Conversations.Mark(c.T.Context(), c.ref("bob", "user:alice"), 2, first))
}

func testReceipts(c *chat) {
	peerRead := func() uint64 {
		return c.list("alice", &protocol.ConversationsCommand{Only: []string{"user:bob"}}).GetConversations()[0].GetPeerReadSeq()
	}
	c.send("carol", "user:alice", "so that the seqs differ")
	c.send("alice", "user:bob", "1")
	c.send("alice", "user:bob", "2")
	c.OK(c.mark("bob", "user:alice", 1))
	c.OK(c.mark("bob", "user:alice", 1))
	c.Equal("after a mark", peerRead(), uint64(2))
	c.Equal("alice's events", c.events("alice", "user:alice"), []*protocol.Event{
		{Conversation: "user:bob", Change: &protocol.Event_Receipt{Receipt: &protocol.Receipt{PeerReadSeq: 2}}},
	})
	c.Equal("bob's events", len(c.events("bob", "user:bob")), 1)
	c.send("bob", "user:alice", "an answer")
	c.Equal("after an answer", peerRead(), uint64(3))
}

func testConcurrentMarks(c *chat) {
	members := []string{"m1", "m2", "m3", "m4"}
	c.join("g", append(members, "alice")...)
	var calls sync.WaitGroup
	for n := range 10 {
		direct, inGroup := c.send("alice", "user:m1", fmt.Sprint(n)).Receiver, c.send("alice", "group:g", fmt.Sprint(n)).Receiver
		for _, user := range members {
			calls.Go(func() { c.Equal("a mark", c.mark(user, "group:g", inGroup.GetSeq()), nil) })
		}
		calls.Go(func() { c.Equal("a mark", c.mark("m1", "user:alice", direct.GetSeq()), nil) })
	}
	calls.Wait()
	c.Equal("unread", c.list("m1", nil).GetTotalUnread(), uint32(0))
	page, err := c.service.Members(c.T.Context(), c.ref("m2", "group:g"), 2, "")
	c.OK(err)
	c.Equal("members", page.GetMembers(), []*protocol.Member{{UserId: "alice", ReadSeq: 11}, {UserId: "m1", ReadSeq: 11}})
	c.Equal("the group's entries", len(c.pushed["group:g"]), 11)
	_, err = c.service.Members(c.T.Context(), c.ref("stranger", "group:g"), 0, "")
	c.Fails(err, codes.PermissionDenied, "not a member")
}

func testRowHoldsAtItsPosition(c *chat) {
	c.send("alice", "user:bob", "first")
	var writers sync.WaitGroup
	writers.Go(func() {
		for n := range 60 {
			_, err := c.trySend("alice", "user:bob", fmt.Sprint(n))
			c.Equal("a send", err, nil)
		}
	})
	writers.Go(func() {
		for n := range 30 {
			c.Equal("a setting", c.configure("bob", "user:alice", &protocol.ConfigureCommand{Pinned: new(n%2 == 0)}), nil)
		}
	})
	var rows []*protocol.Conversation
	for range 60 {
		rows = append(rows, c.list("bob", nil).GetConversations()...)
	}
	writers.Wait()
	for _, row := range rows {
		events := uint64(0)
		for _, e := range c.pushed["user:bob"] {
			if e.Type == protocol.CommandType_EVENT && e.Cursor.GetSeq() <= row.GetAsOf().GetSeq() {
				events++
			}
		}
		c.Equal("pinned and unread", []any{row.GetPinned(), uint64(row.GetUnread())}, []any{events%2 == 1, row.GetAsOf().GetSeq() - events})
	}
}

func testSettings(c *chat) {
	c.join("g", "alice", "bob")
	for _, name := range []string{"group:g", "user:bob"} {
		c.Advance(time.Second)
		c.send("alice", name, "1")
	}
	c.OK(c.configure("bob", "group:g", &protocol.ConfigureCommand{Hidden: yes, Muted: yes}))
	c.OK(c.configure("bob", "user:alice", &protocol.ConfigureCommand{Hidden: yes}))
	c.OK(c.configure("bob", "user:alice", &protocol.ConfigureCommand{Hidden: yes, Muted: no}))
	c.Equal("events", len(c.events("bob", "user:bob")), 2)
	c.OK(c.amend("alice", "group:g", 2, edit("an edit is no next message")))
	c.Equal("hidden", c.screen("bob"), "1: ")
	c.send("alice", "group:g", "2")
	c.send("alice", "user:bob", "2")
	c.Equal("back", c.screen("bob"), "2: user:alice 2 2, group:g 2 2")

	lasts := func() bool { return c.Client.PTTL(c.T.Context(), c.Key("user:bob", "rows")).Val() < 0 }
	c.Open("bob", c.list("bob", nil).GetInboxAsOf())
	c.Equal("settings are kept for good", lasts() && c.Client.PTTL(c.T.Context(), c.Key("user:bob", "meta")).Val() < 0, true)
	c.OK(c.configure("bob", "group:g", &protocol.ConfigureCommand{Muted: no}))
	c.Equal("an inbox without any is", lasts(), false)

	for n := range 100 {
		c.OK(c.configure("bob", fmt.Sprint("user:", n), &protocol.ConfigureCommand{Pinned: yes}))
	}
	c.Fails(c.configure("bob", "user:alice", &protocol.ConfigureCommand{Pinned: yes, Muted: yes}), codes.FailedPrecondition, "the limit")
	c.Equal("the total after a refusal", c.list("bob", nil).GetTotalUnread(), uint32(4))
}

func testShowHistory(c *chat) {
	c.join("g", "alice")
	c.send("alice", "group:g", "before")
	c.join("g", "bob")
	c.Equal("the list", c.screen("bob"), "0: group:g 0 none")
	c.Fails(c.Conversations.ShowHistory(c.T.Context(), "g", []string{"bob", "stranger"}), codes.FailedPrecondition, `"stranger"`)
	c.Equal("the messages", c.page("bob", "group:g", nil), "")

	c.OK(c.Conversations.ShowHistory(c.T.Context(), "g", []string{"bob"}))
	c.Equal("the list then", c.screen("bob"), "0: group:g 0 before")
	c.Begins(c.Open("bob", storetest.Fresh("group:g")), "FRESH after 0: [1 2 3]")
	c.OK(c.service.Leave(c.T.Context(), c.ref("bob", "group:g")))
	c.OK(c.service.Leave(c.T.Context(), c.ref("bob", "group:g")))
	c.send("alice", "group:g", "after")
	c.Equal("after leaving", c.page("bob", "group:g", nil), "before")
	_, err := c.Conversations.Messages(c.T.Context(), c.ref("bob", "group:g"), &protocol.MessagesCommand{BeforeSeq: 100})
	c.Fails(err, codes.OutOfRange, "ends at seq 4")
	c.join("g", "bob")
	c.Equal("after joining again", c.page("bob", "group:g", nil), "")
}

func TestABacklogIsFoldedInLargePages(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnRedis(t, limitsOf(10_000))
	c := newChat(f)
	for n := range 900 {
		c.send("", "user:bob", fmt.Sprint(n, strings.Repeat("x", 100)))
	}
	c.OK(c.Client.ConfigResetStat(t.Context()).Err())
	c.Equal("unread", c.list("bob", nil).GetTotalUnread(), uint32(900))
	if stats := c.Client.Info(t.Context(), "commandstats").Val(); !regexp.MustCompile(`cmdstat_evalsha:calls=\d,`).MatchString(stats) {
		t.Errorf("it took ten scripts or more: %s", stats)
	}
}

func TestRowsAreBounded(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnRedis(t, limitsOf(1000))
	c := newChat(f)
	c.OK(c.configure("bob", "user:0", &protocol.ConfigureCommand{Muted: yes}))
	for n := range 11_000 {
		_, err := c.service.Send(t.Context(), &protocol.MessageCommand{Uuid: "1", SenderId: fmt.Sprint(n), ReceiverId: "bob"})
		c.OK(err)
	}
	c.OK(c.configure("bob", "user:last", &protocol.ConfigureCommand{Muted: yes}))
	if total := c.list("bob", nil).GetTotalUnread(); total < 9_990 || total > 10_500 {
		t.Errorf("%d conversations are unread, want about 10,000", total)
	}
	rows := c.list("bob", &protocol.ConversationsCommand{Only: []string{"user:0", "user:1"}}).GetConversations()
	if len(rows) != 1 || !rows[0].GetMuted() || rows[0].GetLastSeq() != 0 {
		t.Errorf("the oldest are %v, want only a setting", rows)
	}
}
