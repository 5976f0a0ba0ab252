package conversation_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// expectNowhere checks that no key that can hold a message has a text.
func (c *chat) expectNowhere(text string) {
	c.T.Helper()
	for name := range c.pushed {
		keys, ctx := c.DB.Keys(name, "log", "saved", "rows"), c.T.Context()
		all := fmt.Sprint(c.Client.LRange(ctx, keys[0], 0, -1), c.Client.ZRange(ctx, keys[1], 0, -1), c.Client.HGetAll(ctx, keys[2]))
		if strings.Contains(all, text) || strings.Contains(all, "NOPERM") {
			c.T.Errorf("%s has %q in %q", name, text, all)
		}
	}
}

func testRecall(c *chat) {
	c.join("g", "alice", "bob")
	for _, to := range []string{"user:bob", "group:g"} {
		m := message(to, "1", "secret")
		m.Extra, m.ReplyTo = []byte("secret"), &protocol.MessageRef{Uuid: "secret"}
		sent, err := c.service.SendFrom(c.T.Context(), messaging.Client{User: "alice"}, m)
		c.OK(err)
		seq := sent.Sender.GetSeq()
		c.OK(c.amend("alice", to, seq, edit("secret, edited")))
		c.OK(c.amend("alice", to, seq, react("secret", false)))
		c.Equal("the edit", c.page("alice", to, nil), "secret, edited")
		c.OK(c.amend("alice", to, seq, recall))
		c.OK(c.amend("alice", to, seq, recall))
		c.Fails(c.amend("alice", to, seq, edit("secret again")), codes.FailedPrecondition, "recalled")
		_, err = c.service.SendFrom(c.T.Context(), messaging.Client{User: "alice"}, message(to, "1", "secret"))
		c.OK(err)
	}
	c.expectNowhere("secret")
	c.Equal("the list", c.screen("bob"), "0: group:g 0 recalled, user:alice 0 recalled")
	for _, name := range []string{"user:bob", "group:g"} {
		var replay []string
		for _, e := range c.events("bob", name) {
			a := e.GetAmendment()
			replay = append(replay, fmt.Sprint(a.GetRevision(), a.GetRecall(), a.GetMessage().GetRevision(), a.GetMessage().GetRecalled()))
		}
		c.Equal("the replay of "+name, replay, []string{"1 false 3 true", "2 false 3 true", "3 true 3 true"})
		var size int
		for _, entry := range c.Client.LRange(c.T.Context(), c.Key(name, "log"), 0, -1).Val() {
			size += len(entry)
		}
		c.Equal("the size of "+name, c.Client.HGet(c.T.Context(), c.Key(name, "meta"), "bytes").Val(), fmt.Sprint(size))
	}
}

func testConcurrentAmendments(c *chat) {
	c.send("alice", "user:bob", "1")
	other := newChat(&storetest.Fixture{T: c.T, DB: c.DB, Streams: c.Streams}) // A second StateServer shares no lock.
	var calls sync.WaitGroup
	for n := range 8 {
		calls.Go(func() { c.Equal("an edit", c.amend("alice", "user:bob", 1, edit(fmt.Sprint("edit ", n))), nil) })
		calls.Go(func() { c.Equal("a reaction", other.amend("bob", "user:alice", 1, react(fmt.Sprint(n), false)), nil) })
	}
	calls.Wait()
	bobs, alices := c.decode(c.list("bob", nil).GetConversations()[0].GetLast()), c.decode(c.list("alice", nil).GetConversations()[0].GetLast())
	c.Equal("the two copies", alices, bobs)
	c.Equal("revision and reactions", []int{int(bobs.GetRevision()), len(bobs.GetReactions())}, []int{16, 8})
}

func testRepeatedAmendments(c *chat) {
	c.service.AmendWindow = time.Minute
	c.send("alice", "user:bob", "1")
	first, removal := edit("first"), react("+1", true)
	c.OK(c.amend("alice", "user:bob", 1, first))
	c.OK(c.amend("alice", "user:bob", 1, removal))
	c.OK(c.amend("alice", "user:bob", 1, edit("second")))
	c.OK(c.amend("alice", "user:bob", 1, react("+1", false)))
	c.Advance(2 * time.Minute)
	c.OK(c.amend("alice", "user:bob", 1, first))
	c.OK(c.amend("alice", "user:bob", 1, removal))
	m := c.decode(c.list("bob", nil).GetConversations()[0].GetLast())
	c.Equal("the message", fmt.Sprint(m.GetContent(), m.GetRevision(), m.GetReactions()[0].GetUserIds()), "second3 [alice]")

	c.Fails(c.amend("alice", "user:bob", 1, edit("late")), codes.FailedPrecondition, "only for 1m0s")
	c.Fails(c.amend("alice", "user:bob", 1, recall), codes.FailedPrecondition, "only for 1m0s")
	c.OK(c.service.Amend(c.T.Context(), c.ref("bob", "user:alice"), &protocol.AmendCommand{Seq: 1, Change: recall.GetChange()}))
	c.Equal("after moderation", c.page("alice", "user:bob", nil), "recalled")
}

func testBadAmendments(c *chat) {
	c.join("g", "alice")
	c.send("alice", "user:bob", "1")
	for n := range 32 {
		c.OK(c.amend("bob", "user:alice", 1, react(fmt.Sprint(n), false)))
	}
	before := c.list("bob", nil)
	c.Fails(c.amend("bob", "user:alice", 1, react("one more", false)), codes.FailedPrecondition, "32 keys")
	c.Fails(c.amend("bob", "user:alice", 1, react(strings.Repeat("x", 65), false)), codes.InvalidArgument, "the limit is 64")
	c.Fails(c.amend("bob", "user:alice", 1, react("", false)), codes.InvalidArgument, "empty")
	c.Fails(c.amend("bob", "user:alice", 1, edit("mine now")), codes.PermissionDenied, "author")
	c.Fails(c.amend("bob", "user:alice", 1, recall), codes.PermissionDenied, "author")
	c.Fails(c.amend("bob", "user:alice", 1, &protocol.AmendCommand{Change: &protocol.AmendCommand_Recall{}}), codes.InvalidArgument, "one of")
	c.Fails(c.amend("bob", "user:alice", 2, react("0", false)), codes.InvalidArgument, "not a message")
	c.Fails(c.amend("bob", "user:carol", 1, react("0", false)), codes.NotFound, "no message")
	c.Fails(c.amend("bob", "user:alice", 0, react("0", false)), codes.NotFound, "no message")
	c.Fails(c.amend("bob", "user:alice", 1000, recall), codes.OutOfRange, "future")
	c.Fails(c.amend("bob", "group:g", 1, recall), codes.PermissionDenied, "not a member")
	c.Fails(c.amend("alice", "group:g", 1, recall), codes.InvalidArgument, "not a message")
	c.Fails(c.amend("alice", "user:bob", 2, edit(strings.Repeat("x", protocol.MaxMessageBytes))), codes.InvalidArgument, "too large")
	c.Equal("the list", c.list("bob", nil), before)
}

// halfSend stores only the receiver's copy of a message from alice to bob, and returns the append that is still to come.
func (c *chat) halfSend(content string) stream.Message {
	m := message("user:bob", fmt.Sprint(len(content)), content)
	m.SenderId, m.SentAt = "alice", c.Now().UnixMilli()
	data, err := m.MarshalVT()
	c.OK(err)
	copied := c.Message("user:bob", m.GetUuid(), string(data))
	c.Append(copied)
	copied.Stream = "user:alice"
	return copied
}

func testLateCopy(c *chat) {
	late := c.halfSend("secret")
	c.OK(c.service.Amend(c.T.Context(), c.ref("bob", "user:alice"), &protocol.AmendCommand{Seq: 1, Change: recall.GetChange()}))
	c.Equal("the late append is a repeat", c.Append(late).Repeat, true)
	c.expectNowhere("secret")

	c.halfSend("read at once")
	c.OK(c.mark("bob", "user:alice", 3))
	c.Equal("alice's messages", c.page("alice", "user:bob", nil), "read at once recalled")
	c.Equal("the receipt", c.list("alice", nil).GetConversations()[0].GetPeerReadSeq(), uint64(2))
}

func testTrimmedCopy(f *storetest.Fixture) {
	c := withLimits(f, limitsOf(10))
	c.send("alice", "user:bob", "1")
	c.send("alice", "user:bob", "2")
	for n := range 20 {
		c.send("", "user:bob", fmt.Sprint(n))
	}
	c.OK(c.amend("alice", "user:bob", 1, recall))
	c.OK(c.amend("alice", "user:bob", 1, recall))
	c.Equal("the list", c.screen("bob"), "21: system 20 19, user:alice 1 2")
	c.Equal("the events", c.events("bob", "user:bob"), []*protocol.Event{
		{Conversation: "user:alice", Change: &protocol.Event_Amendment{Amendment: &protocol.Amendment{Seq: 1, Revision: 1, Recall: true}}},
	})
}

func testAmendmentBeforeJoining(c *chat) {
	c.join("g", "alice")
	c.send("alice", "group:g", "not for bob")
	c.join("g", "bob")
	c.OK(c.amend("alice", "group:g", 2, react("+1", false)))
	c.Fails(c.amend("bob", "group:g", 2, react("+1", false)), codes.NotFound, "no message")
	if pushed := c.pushed["group:g"][3].Data; strings.Contains(string(pushed), "not for bob") {
		c.T.Errorf("the push is %q", pushed)
	}
	c.Equal("bob's replay", c.events("bob", "group:g"), []*protocol.Event{
		{Conversation: "group:g", Change: &protocol.Event_Amendment{Amendment: &protocol.Amendment{Seq: 2, Revision: 1}}},
	})
	c.OK(c.amend("alice", "group:g", 2, recall))
	c.send("alice", "group:g", "for bob")
	c.Equal("bob's list", c.screen("bob"), "1: group:g 1 for bob")
}

func testBlocks(c *chat) {
	c.send("alice", "user:bob", "before")
	c.send("bob", "user:alice", "bob's")
	c.OK(c.configure("bob", "user:alice", &protocol.ConfigureCommand{Blocked: yes}))
	_, err := c.trySend("alice", "user:bob", "after")
	c.Fails(err, codes.PermissionDenied, "blocked")
	for _, ephemeral := range []bool{false, true} {
		_, err = c.service.Send(c.T.Context(), &protocol.MessageCommand{Uuid: "2", SenderId: "alice", ReceiverId: "bob", Ephemeral: ephemeral})
		c.Fails(err, codes.PermissionDenied, "blocked")
	}
	c.Fails(c.amend("alice", "user:bob", 1, edit("after")), codes.PermissionDenied, "blocked")
	c.Fails(c.amend("alice", "user:bob", 2, react("+1", false)), codes.PermissionDenied, "blocked")
	c.send("alice", "user:bob", "before") // A repeat of what was stored is still acknowledged.
	c.OK(c.amend("alice", "user:bob", 1, recall))
	c.Equal("alice's copies", c.page("alice", "user:bob", nil), "bob's recalled")

	c.OK(c.configure("bob", "user:alice", &protocol.ConfigureCommand{Blocked: no}))
	c.send("alice", "user:bob", "after")
}

func TestAnotherServerFinishesAnAmendment(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnRedis(t, storetest.Limits)
	c := newChat(f)
	c.send("alice", "user:bob", "1")
	c.OK(c.amend("alice", "user:bob", 1, edit("secret")))

	ctx, die := context.WithCancel(t.Context())
	c.onPush = die // The receiver's event is pushed before the sender's copy is touched.
	err := c.service.Amend(ctx, c.ref("bob", "user:alice"), &protocol.AmendCommand{Seq: 1, Change: recall.GetChange()})
	c.Fails(err, codes.Unavailable, "")
	c.Equal("the copies", c.page("bob", "user:alice", nil)+", "+c.page("alice", "user:bob", nil), "recalled, secret")

	c.Advance(time.Minute)
	c.OK(c.Conversations.FinishOwed(t.Context()))
	c.expectNowhere("secret")
	c.Equal("what is owed", c.Client.Exists(t.Context(), c.Key("amendments", "owed")).Val(), int64(0))
}

func TestMarksBlocksAndRecallsWorkWhenRedisIsFull(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	c := newChat(f)
	c.join("g", "alice", "bob")
	c.send("alice", "group:g", "1")
	c.send("alice", "user:bob", "1")
	server.Do("CONFIG", "SET", "maxmemory", "1")
	c.Fails(c.amend("alice", "user:bob", 2, edit("more")), codes.ResourceExhausted, "full")
	c.Fails(c.service.Amend(t.Context(), c.ref("", "group:g"), &protocol.AmendCommand{Seq: 2, Change: edit("more").GetChange()}), codes.ResourceExhausted, "full")
	c.Fails(c.configure("bob", "user:made up", &protocol.ConfigureCommand{Blocked: yes}), codes.ResourceExhausted, "full")
	c.OK(c.mark("bob", "group:g", 2))
	c.OK(c.configure("bob", "user:alice", &protocol.ConfigureCommand{Blocked: yes}))
	c.OK(c.amend("alice", "user:bob", 2, recall))
	c.Equal("the list", c.screen("bob"), "0: group:g 0 1, user:alice 0 recalled")
}

func TestAmendmentsNeedLSET(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	c := newChat(f)
	c.send("alice", "user:bob", "1")
	server.Do("ACL", "SETUSER", "default", "-lset")
	c.Fails(c.amend("alice", "user:bob", 1, recall), codes.Internal, "log has the cause")
	c.Equal("the list", c.screen("bob"), "1: user:alice 1 1")
}

func TestRepeatsWaitForReplicasAndReadsDoNot(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnRedis(t, storetest.Limits)
	c := newChat(f)
	c.join("g", "alice", "bob")
	c.send("alice", "group:g", "1")
	alone := newChat(storetest.New(t, f.Client, storetest.Limits, func(cfg *redisx.Config) { cfg.WaitReplicas = 1 }))
	c.Equal("the list", alone.screen("bob"), "1: group:g 1 1")

	for _, change := range []func(*chat) error{
		func(c *chat) error { return c.configure("bob", "user:alice", &protocol.ConfigureCommand{Blocked: yes}) },
		func(c *chat) error { return c.mark("bob", "group:g", 2) },
		func(c *chat) error { return c.amend("alice", "group:g", 2, recall) },
	} {
		c.OK(change(c))
		c.Fails(change(alone), codes.Unavailable, "replicas")
	}
}

func testReplayOfALargeMessage(c *chat) {
	c.send("alice", "user:bob", strings.Repeat("x", 60_000))
	for n := range 20 {
		c.OK(c.amend("alice", "user:bob", 1, react("+1", n%2 == 1)))
	}
	c.Equal("a push has the message", len(c.pushed["user:bob"][1].Data) > 60_000, true)
	events := c.events("bob", "user:bob")
	c.Equal("the replay", []any{len(events), events[19].GetAmendment()}, []any{20, &protocol.Amendment{Seq: 1, Revision: 20}})
}
