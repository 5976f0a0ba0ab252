package stateserver_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
)

func TestDirectMessage(t *testing.T) {
	c := newCluster(t)
	here, there := c.server(nil).gateway(), c.server(nil).gateway()
	alice, bob := here.login("alice", ""), there.login("bob", "")
	alice.follow("user:alice")
	bob.follow("user:bob")

	m := direct("bob", "hello")
	m.SenderId, m.SentAt = "carol", 1
	before := time.Now().UnixMilli()
	reply := alice.must(protocol.CommandType_MESSAGE, m)
	equal(t, "reply", []any{reply.GetData(), reply.GetCursor().GetStream(), reply.GetCursor().GetSeq()}, []any{[]byte{}, "user:alice", uint64(1)})

	push, received := there.pushed()
	if received.GetSenderId() != "alice" || received.GetSentAt() < before || received.GetContent() != "hello" {
		t.Errorf("bob received %v", received)
	}
	_, echo := here.pushed()
	equal(t, "alice's copy", echo, received)

	// A repeat, on another StateServer, stores nothing and pushes the same again.
	m.Content = "changed"
	again, err := there.login("alice", "").send(m)
	ok(t, err)
	equal(t, "cursor of the repeat", again, reply.GetCursor())
	repeated, _ := there.pushed()
	equal(t, "accepted at", push.GetEntry().GetAcceptedAt(), received.GetSentAt())
	push.Entry.AcceptedAt = 0
	equal(t, "push of the repeat", repeated, push)

	// The same uuid is new for another sender or conversation.
	ok(t, errOf(bob.send(direct("alice", "hello"))))
	ok(t, errOf(alice.send(direct("alice", "hello"))))
	equal(t, "alice's inbox", contents(t, alice.follow("user:alice").GetPage()), []string{"hello", "hello", "hello"})
}

func TestRetryCompletesADirectMessage(t *testing.T) {
	s, g := start(t)
	alice := g.login("alice", "")
	ok(t, errOf(alice.send(direct("bob", "hello"))))
	// Remove the second copy, as if the StateServer had died before storing it.
	s.redis.Do("DEL", "hf1:holdfast:{user:alice}:meta")

	retry := direct("bob", "hello")
	retry.Content = "changed"
	ok(t, errOf(alice.send(retry)))
	equal(t, "alice's inbox", contents(t, alice.follow("user:alice").GetPage()), []string{"hello"})
	equal(t, "bob's inbox", contents(t, g.login("bob", "").follow("user:bob").GetPage()), []string{"hello"})
}

func TestOfflineBacklogResumesInOrder(t *testing.T) {
	_, g := start(t)
	bob := g.login("bob", "")
	cursor := bob.follow("user:bob").GetCursor()

	var want []string
	payloads := [][]byte{command(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token("alice")})}
	for i := range 300 {
		want = append(want, fmt.Sprint(i))
		payloads = append(payloads, command(protocol.CommandType_MESSAGE, direct("bob", want[i])))
	}
	for _, reply := range g.connect().run(payloads...) {
		ok(t, failure(reply))
	}

	var got []string
	for cursor.GetSeq() < 300 {
		page := g.call(&state.Call{Request: &state.Call_Fetch{Fetch: &state.FetchRequest{Cursor: cursor, MaxBytes: 4096}}}).GetFetch()
		got = append(got, contents(t, page)...)
		last := page.GetEntries()[len(page.GetEntries())-1]
		cursor.Seq, cursor.Tag = last.GetSeq(), last.GetTag()
	}
	equal(t, "backlog", got, want)
	equal(t, "heads", g.renew(nil, "user:bob", "group:unknown").GetHeads(), []*protocol.Cursor{cursor, {Stream: "group:unknown"}})

	resumed, err := bob.open(cursor)
	ok(t, err)
	equal(t, "resumed", []any{resumed.GetResumed(), beginOf(t, resumed).GetReason()}, []any{true, protocol.BeginReason_RESUMED})
}

func TestBadCommands(t *testing.T) {
	s, g := start(t)
	ok(t, errOf(s.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: "private", UserIds: []string{"bob"}})))
	alice := g.login("alice", "", "subscribe", "open", "publish", "open")
	head, err := alice.send(message(protocol.ConversationTopic, "open", "first"))
	ok(t, err)

	send := func(m *protocol.MessageCommand) []byte { return command(protocol.CommandType_MESSAGE, m) }
	subscribe := func(stream string, resume *protocol.Cursor) []byte {
		return command(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: stream, Resume: resume})
	}
	history := func(stream string, before uint64) []byte {
		return command(protocol.CommandType_HISTORY, &protocol.HistoryCommand{Stream: stream, BeforeSeq: before})
	}
	for _, c := range []struct {
		name    string
		payload []byte
		code    codes.Code
		words   string
	}{
		{"unreadable envelope", []byte{8, 3, 0xff}, codes.InvalidArgument, "envelope"},
		{"empty envelope", nil, codes.Unimplemented, "unknown command type 0"},
		{"unknown type", command(1234, nil), codes.Unimplemented, "unknown command type 1234"},
		{"a server's type", command(protocol.CommandType_BEGIN, nil), codes.Unimplemented, "type 20"},
		{"unreadable data", encode(&protocol.Command{Type: protocol.CommandType_MESSAGE, Data: []byte{0xff}}), codes.InvalidArgument, "MessageCommand"},
		{"invalid UTF-8", encode(&protocol.Command{Type: protocol.CommandType_MESSAGE, Data: []byte{0x1a, 1, 0xff}}), codes.InvalidArgument, "UTF-8"},
		{"no uuid", send(direct("bob", "")), codes.InvalidArgument, "uuid is empty"},
		{"no receiver", send(direct("", "x")), codes.InvalidArgument, "receiver_id is empty"},
		{"control character", send(direct("b\x1bob", "x")), codes.InvalidArgument, "control character"},
		{"unknown conversation", send(message(-1, "bob", "x")), codes.InvalidArgument, "conversation_type -1"},
		{"too large", send(&protocol.MessageCommand{Uuid: "x", ReceiverId: "bob", Extra: make([]byte, 64<<10)}), codes.InvalidArgument, "limit is 65536"},
		{"send to an unknown group", send(message(2, "nowhere", "x")), codes.NotFound, "group does not exist"},
		{"send to a foreign group", send(message(2, "private", "x")), codes.PermissionDenied, "not a member"},
		{"publish without the right", send(message(3, "opened", "x")), codes.PermissionDenied, "publish"},
		{"follow a bad stream", subscribe("open", nil), codes.InvalidArgument, "must start with"},
		{"follow a foreign inbox", subscribe("user:bob", nil), codes.PermissionDenied, "inbox"},
		{"follow a foreign group", subscribe("group:private", nil), codes.PermissionDenied, "not a member"},
		{"follow an unknown group", subscribe("group:nowhere", nil), codes.NotFound, "group does not exist"},
		{"follow without the right", subscribe("topic:closed", nil), codes.PermissionDenied, "subscribe"},
		{"cursor of another stream", subscribe("user:alice", head), codes.InvalidArgument, "another stream"},
		{"cursor without an epoch", subscribe("topic:open", &protocol.Cursor{Seq: 1}), codes.InvalidArgument, "no epoch"},
		{"cursor from the future", subscribe("topic:open", &protocol.Cursor{Epoch: head.GetEpoch(), Seq: 2}), codes.OutOfRange, "future"},
		{"latest of an inbox", command(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "user:alice", LatestOnly: true}), codes.InvalidArgument, "topics only"},
		{"leave the inbox", command(protocol.CommandType_UNSUBSCRIBE, &protocol.SubscribeCommand{Stream: "user:alice"}), codes.InvalidArgument, "only a topic"},
		{"history of a foreign inbox", history("user:bob", 0), codes.PermissionDenied, "inbox"},
		{"history of a foreign group", history("group:private", 0), codes.PermissionDenied, "not a member"},
		{"history without the right", history("topic:closed", 0), codes.PermissionDenied, "subscribe"},
		{"history of the future", history("topic:open", 3), codes.OutOfRange, "future"},
	} {
		t.Log(c.name)
		keys := s.redis.Do("DBSIZE")
		fails(t, failure(alice.run(c.payload)[0]), c.code, c.words)
		alice.last.ResponsePayload = nil
		equal(t, "effects", alice.last, &state.ReceiveMessageResponse{})
		equal(t, "keys in Redis", s.redis.Do("DBSIZE"), keys)
	}
	equal(t, "type of the reply to an unreadable envelope", alice.run([]byte{8, 3, 0xff})[0].GetType(), protocol.CommandType_UNKNOWN)

	stranger := g.connect()
	fails(t, errOf(stranger.send(direct("bob", "x"))), codes.Unauthenticated, "LOGIN")
	stranger.closed(0)
	fails(t, errOf(alice.open(&protocol.Cursor{Stream: "user:bob"})), codes.PermissionDenied, "inbox")
	fails(t, errOf(alice.open(&protocol.Cursor{Stream: "nonsense"})), codes.InvalidArgument, "must start with")
	equal(t, "answer to an unknown call", receive(t, "an answer", g.begin(&state.Call{})).GetUnavailable(), "the StateServer is too old for this call")

	largest := &protocol.MessageCommand{Uuid: "x", ReceiverId: "bob", Extra: make([]byte, 64<<10-12)}
	equal(t, "size", proto.Size(largest), protocol.MaxMessageBytes)
	ok(t, errOf(alice.send(largest)))
}

func TestTopics(t *testing.T) {
	s, g := start(t, "--history-size", "3")
	c := g.login("alice", "", "subscribe", "stock.*", "publish", "stock.a")
	var sent []*protocol.Cursor
	for i := range 5 {
		cursor, err := c.send(message(protocol.ConversationTopic, "stock.a", fmt.Sprint(i+1)))
		ok(t, err)
		sent = append(sent, cursor)
	}
	ok(t, errOf(s.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: sent[3], Data: []byte("four")})))

	// A real cursor beyond the head is let through, so that Open can call it diverged.
	ahead := &protocol.Cursor{Stream: "topic:stock.a", Epoch: sent[0].GetEpoch(), Seq: 9, Tag: 1}
	c.must(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:stock.a", Resume: ahead, LatestOnly: true})
	equal(t, "changes", c.last.GetChanges(), []*state.SubscriptionChange{{Cursor: ahead, LatestOnly: true}})
	c.must(protocol.CommandType_UNSUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:stock.a"})
	equal(t, "changes", c.last.GetChanges(), []*state.SubscriptionChange{{Cursor: &protocol.Cursor{Stream: "topic:stock.a"}, Stop: true}})

	for reason, cursor := range map[protocol.BeginReason]*protocol.Cursor{protocol.BeginReason_TRIMMED: sent[0], protocol.BeginReason_DIVERGED: ahead} {
		opened, err := c.open(cursor)
		ok(t, err)
		equal(t, "beginning", []any{beginOf(t, opened), opened.GetCursor(), opened.GetResumed(), contents(t, opened.GetPage())},
			[]any{&protocol.Begin{Reason: reason, Snapshot: []byte("four")}, sent[3], false, []string{"5"}})
	}
	s.await("/metrics", http.StatusOK, `holdfast_stateserver_continuity_lost_total{reason="trimmed"} 1`)

	reply := c.must(protocol.CommandType_HISTORY, &protocol.HistoryCommand{Stream: "topic:stock.a", BeforeSeq: 5, Limit: 1})
	page := decode(t, reply.GetData(), &protocol.HistoryReply{})
	equal(t, "history", []any{len(page.GetEntries()), page.GetEntries()[0].GetCursor(), page.GetMore()}, []any{1, sent[3], true})
}

func TestGroups(t *testing.T) {
	s, g := start(t)
	ctx := t.Context()
	alice, bob := g.login("alice", ""), g.login("bob", "")
	inbox := bob.follow("user:bob").GetCursor()
	marked := func(stream string, marks ...string) *state.Push {
		t.Helper()
		push, _ := g.pushed()
		equal(t, "push", []any{push.GetStream(), push.GetEntry().GetMarks()}, []any{stream, marks})
		return push
	}

	ok(t, errOf(s.AddMembers(ctx, &backend.AddMembersRequest{GroupId: "g", UserIds: []string{"bob", "alice"}})))
	marked("user:bob", "bob")
	opened, err := bob.open(inbox)
	ok(t, err)
	equal(t, "also follow", opened.GetAlsoFollow(), []string{"group:g"})
	alice.follow("group:g")
	bob.follow("group:g")

	behind, err := alice.send(message(protocol.ConversationGroup, "g", "before"))
	ok(t, err)
	marked("group:g") // once for the gateway, not for each member
	ok(t, errOf(s.RemoveMembers(ctx, &backend.RemoveMembersRequest{GroupId: "g", UserIds: []string{"bob"}})))
	removal := marked("group:g", "bob")
	marked("user:bob", "bob")

	typing := &protocol.MessageCommand{ConversationType: protocol.ConversationGroup, ReceiverId: "g", Ephemeral: true}
	fails(t, errOf(bob.send(typing)), codes.PermissionDenied, "not a member")
	cursor, err := alice.send(typing)
	ok(t, err)
	push := marked("group:g")
	delivery := decode(t, push.GetEntry().GetPayload(), &protocol.Command{})
	equal(t, "ephemeral", []any{cursor == nil, delivery.GetCursor() == nil, push.GetEphemeral(), push.GetEpoch(), push.GetEntry().GetSeq()},
		[]any{true, true, true, behind.GetEpoch(), removal.GetEntry().GetSeq()})

	ok(t, errOf(alice.send(message(protocol.ConversationGroup, "g", "between"))))
	opened, err = bob.open(behind)
	ok(t, err)
	removal.Entry.AcceptedAt = 0
	equal(t, "what a removed member gets", opened.GetPage().GetEntries(), []*state.Entry{removal.GetEntry()})
	atRemoval := &protocol.Cursor{Stream: "group:g", Epoch: behind.GetEpoch(), Seq: 3, Tag: removal.GetEntry().GetTag()}
	fails(t, errOf(bob.open(atRemoval)), codes.PermissionDenied, "not a member")
	fails(t, errOf(bob.do(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "group:g", Resume: atRemoval})), codes.PermissionDenied, "not a member")

	ok(t, errOf(s.AddMembers(ctx, &backend.AddMembersRequest{GroupId: "g", UserIds: []string{"bob"}})))
	ok(t, errOf(alice.send(message(protocol.ConversationGroup, "g", "after"))))
	opened, err = bob.open(behind)
	ok(t, err)
	equal(t, "rejoining", []any{beginOf(t, opened).GetReason(), contents(t, opened.GetPage())}, []any{protocol.BeginReason_REJOINED, []string{"after"}})

	ok(t, errOf(s.DeleteGroup(ctx, &backend.DeleteGroupRequest{GroupId: "g"})))
	equal(t, "head", receive(t, "a head", g.heads), &protocol.Cursor{Stream: "group:g"})
	fails(t, errOf(bob.open(behind)), codes.NotFound, "group does not exist")
	equal(t, "also follow", bob.follow("user:bob").GetAlsoFollow(), []string{})
}

func TestSenderQuota(t *testing.T) {
	c := newCluster(t)
	// Room for four of these messages with their overhead, or seven without.
	s := c.server(nil, "--sender-quota", "7KiB")
	senders := []*client{s.gateway().login("alice", ""), c.server(nil, "--sender-quota", "7KiB").gateway().login("alice", "")}
	large := func(i int) *protocol.MessageCommand {
		return &protocol.MessageCommand{Uuid: fmt.Sprint(i), ReceiverId: "bob", Content: strings.Repeat("x", 900)}
	}
	for i := range 4 {
		ok(t, errOf(senders[i%2].send(large(i))))
		ok(t, errOf(senders[i%2].send(large(i)))) // a repeat costs nothing, and is never refused
	}
	for _, alice := range senders {
		fails(t, errOf(alice.send(large(4))), codes.ResourceExhausted, "quota")
	}
	ok(t, errOf(senders[0].send(&protocol.MessageCommand{ReceiverId: "bob", Content: strings.Repeat("x", 900), Ephemeral: true})))

	bob := senders[0].login("bob", "")
	equal(t, "head", bob.follow("user:bob").GetPage().GetHeadSeq(), uint64(4))
	ok(t, errOf(bob.send(large(0))))
	exempt := large(4)
	exempt.SenderId = "alice"
	ok(t, errOf(s.Send(t.Context(), &backend.SendRequest{Message: exempt})))
}
