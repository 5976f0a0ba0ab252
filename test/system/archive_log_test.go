package system

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

func TestArchiveAndRedisAreOneLog(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--history-size", "10")
	var old []*protocol.MessageCommand
	for _, content := range []string{"a", "b", "c", "d", "e"} {
		old = append(old, from("alice", bobsInbox, content))
	}
	first := s.send(old[0])
	for _, m := range old[1:] {
		s.send(m)
	}
	s.bury(bobsInbox)
	s.send(from("alice", bobsInbox, "f"))

	fresh, resumed := s.login("bob"), s.login("bob", first)
	expect(t, fresh, bobsInbox, "BEGIN FRESH", "a")
	expect(t, resumed, bobsInbox, "BEGIN RESUMED")
	for _, c := range []*rig.Client{fresh, resumed} {
		expect(t, c, bobsInbox, "b", "c", "d", "e")
		expectNumbers(t, c, bobsInbox, 1, 100)
		expect(t, c, bobsInbox, "f", "LIVE")
	}
	otherTag := &protocol.Cursor{Stream: bobsInbox, Epoch: first.GetEpoch(), Seq: 1, Tag: first.GetTag() ^ 0x55}
	expect(t, s.login("bob", otherTag), bobsInbox, "BEGIN DIVERGED", "a")

	expectEqual(t, "HISTORY across", page(t, fresh, history, &protocol.HistoryCommand{Stream: bobsInbox, Limit: 101}), "f, "+numbers(100, 1)+", ...")
	expectEqual(t, "HISTORY's end", page(t, fresh, history, &protocol.HistoryCommand{Stream: bobsInbox, BeforeSeq: 4}), "c, b, a")
	for want, command := range map[string]*protocol.MessagesCommand{
		"f, e, d, ...":      {Limit: 3},
		"c, b, a":           {BeforeSeq: 4},
		"a, b, ...":         {AfterSeq: new(uint64(0)), Limit: 2},
		"d, e, f":           {AfterSeq: new(uint64(3))},
		"..., d, c, b, ...": {Around: &protocol.MessageRef{SenderId: "alice", Uuid: old[2].GetUuid()}, Limit: 3},
	} {
		command.Conversation = alicesInbox
		expectEqual(t, fmt.Sprint("MESSAGES ", command), page(t, fresh, messages, command), want)
	}
	absent := &protocol.MessagesCommand{Conversation: alicesInbox, Around: &protocol.MessageRef{SenderId: "alice", Uuid: "never sent"}}
	expectCode(t, fresh.Call(messages, absent), codes.NotFound)
	expectEqual(t, "the list", fresh.List(), "106: user:alice 6 f, user:backend 100 100")

	expectEqual(t, "ReadStream", s.read(bobsInbox), "a, b, c, d, e, "+numbers(1, 100)+", f")
	past := call(t, s.server.API.GetHistory, &backend.GetHistoryRequest{Stream: bobsInbox, BeforeSeq: 8, Limit: 4})
	expectEqual(t, "GetHistory", fmt.Sprint(describeEntries(t, past.GetEntries()), " ", past.GetMore()), "2, 1, e, d true")
	conversation := call(t, s.server.API.GetMessages, &backend.GetMessagesRequest{UserId: "bob", Conversation: alicesInbox})
	expectEqual(t, "GetMessages", describeEntries(t, conversation.GetEntries()), "f, e, d, c, b, a")
}

func TestArchivedGroupKeepsItsRights(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--history-size", "10")
	addMembers(t, s.server, "team", "alice", "left")
	secret := to(team, "before bob")
	early := s.send(secret)
	add(t, s.server, "bob")
	s.send(to(team, "for all"))
	remove(t, s.server, "left")
	s.bury(team)

	bob := s.login("bob")
	expect(t, bob, team, "BEGIN FRESH", "+[bob] -[]", "for all", "+[] -[left]", "1")
	oldest := &protocol.MessagesCommand{Conversation: team, BeforeSeq: 6}
	expectEqual(t, "HISTORY", page(t, bob, history, &protocol.HistoryCommand{Stream: team, BeforeSeq: 6}), "+[] -[left], for all, +[bob] -[]")
	expectEqual(t, "MESSAGES", page(t, bob, messages, oldest), "for all")
	expectEqual(t, "MESSAGES forwards", page(t, bob, messages, &protocol.MessagesCommand{Conversation: team, AfterSeq: new(uint64(0)), Limit: 1}), "for all, ...")
	around := &protocol.MessagesCommand{Conversation: team, Around: &protocol.MessageRef{SenderId: "backend", Uuid: secret.GetUuid()}}
	expectCode(t, bob.Call(messages, around), codes.NotFound)
	expectCode(t, bob.Call(amend, reactionTo(team, early.GetSeq(), "+1")), codes.NotFound)

	expect(t, s.login("left", early), team, "BEGIN RESUMED", "+[bob] -[]", "for all", "+[] -[left]", "END 7")
	stranger := s.login("stranger")
	expectCode(t, stranger.Call(history, &protocol.HistoryCommand{Stream: team, BeforeSeq: 6}), codes.PermissionDenied)
	expectCode(t, stranger.Call(messages, oldest), codes.PermissionDenied)

	call(t, s.server.API.ShowHistory, &backend.ShowHistoryRequest{GroupId: "team", UserIds: []string{"bob"}})
	expectEqual(t, "MESSAGES after ShowHistory", page(t, bob, messages, oldest), "for all, before bob")

	call(t, s.server.API.DeleteGroup, &backend.DeleteGroupRequest{GroupId: "team"})
	add(t, s.server, "bob")
	expectEqual(t, "a new group of the same name", s.read(team), "+[bob] -[]")
}

func TestArchivedMessagesCanBeAmendedAndMarked(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--history-size", "10")
	alice, bob := s.login("alice"), s.login("bob")
	for _, content := range []string{"typo", "regret", "plain"} {
		alice.Must(message, to(bobsInbox, content))
	}
	addMembers(t, s.server, "team", "alice", "bob")
	inGroup := alice.Must(message, to(team, "regret")).GetCursor().GetSeq()
	for _, stream := range []string{alicesInbox, bobsInbox, team} {
		s.bury(stream)
	}

	alice.Must(amend, editOf(bobsInbox, 1, "mended"))
	alice.Must(amend, recallOf(bobsInbox, 2))
	alice.Must(amend, recallOf(team, inGroup))
	bob.Must(amend, reactionTo(alicesInbox, 3, "+1"))
	expectCode(t, bob.Call(amend, editOf(alicesInbox, 3, "not his")), codes.PermissionDenied)
	bob.Must(mark, &protocol.MarkCommand{Conversation: alicesInbox, ReadSeq: 1})
	bob.Must(mark, &protocol.MarkCommand{Conversation: team, ReadSeq: inGroup + 10})

	verify := func(when string) {
		expectEqual(t, "bob's copies "+when, page(t, bob, messages, &protocol.MessagesCommand{Conversation: alicesInbox}), "plain, , mended")
		expectEqual(t, "alice's copies "+when, page(t, alice, messages, &protocol.MessagesCommand{Conversation: bobsInbox}), "plain, , mended")
		expectEqual(t, "the list "+when, bob.List(), "191: group:team 90 100, user:alice 1 plain, user:backend 100 100")
		hers := call(t, s.server.API.GetMessages, &backend.GetMessagesRequest{UserId: "alice", Conversation: bobsInbox, Limit: 1})
		if reactions := hers.GetEntries()[0].GetMessage().GetReactions(); len(reactions) != 1 || !slices.Equal(reactions[0].GetUserIds(), []string{"bob"}) {
			t.Errorf("the reactions %s are %v", when, reactions)
		}
		replay := s.login("bob")
		expect(t, replay, bobsInbox, "BEGIN FRESH", "mended", "", "plain")
		expect(t, replay, team, "BEGIN FRESH", "+[alice bob] -[]", "", "1")
	}
	verify("at once")
	s.emptyRedis()
	verify("from the archive")
}

// The event of such an amendment need not have the message, so a client reads that with MESSAGES.
func TestArchivedMessageIsFoundFromItsAmendment(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--history-size", "10")
	s.send(from("alice", bobsInbox, "typo"))
	head := s.bury(bobsInbox)
	s.login("alice").Must(amend, editOf(bobsInbox, 1, "mended"))
	bob := s.login("bob", head)
	expect(t, bob, bobsInbox, "BEGIN RESUMED")
	event := nextEvent(t, bob, bobsInbox)
	expectEqual(t, "the revision", event.GetAmendment().GetRevision(), 1)
	read := &protocol.MessagesCommand{Conversation: event.GetConversation(), BeforeSeq: event.GetAmendment().GetSeq() + 1}
	expectEqual(t, "the message", page(t, bob, messages, read), "mended")
}

func TestArchiveReturnsAnyBytes(t *testing.T) {
	t.Parallel()
	const odd = `{o'dd}\ 100%_é世🙂`
	everyByte := make([]byte, 60_000)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	s := newSite(t, "--archive-topics", "*")
	addMembers(t, s.server, odd, odd)
	streams := []string{"user:" + odd, "group:" + odd, "topic:" + odd}
	stored := map[string]*backend.HistoryEntry{}
	newest := func(stream string) *backend.HistoryEntry {
		return call(t, s.server.API.GetHistory, &backend.GetHistoryRequest{Stream: stream, Limit: 1}).GetEntries()[0]
	}
	for _, stream := range streams {
		m := from(odd+"2", stream, "a\x00b\\u0000 \uFFFD\U0010FFFF")
		m.Uuid, m.Type, m.Extra = odd, -7, everyByte
		s.send(m)
		stored[stream] = newest(stream)
		if got := stored[stream].GetMessage(); got.GetContent() != m.GetContent() || !bytes.Equal(got.GetExtra(), everyByte) {
			t.Fatalf("%s has another message than was sent", stream)
		}
	}
	call(t, s.server.API.PutSnapshot, &backend.PutSnapshotRequest{Cursor: stored[streams[2]].GetCursor(), Data: everyByte})

	s.emptyRedis()
	feed := s.readFeed(new(rig.Feed))
	for _, stream := range streams {
		expectEqual(t, stream+" is as it was", proto.Equal(newest(stream), stored[stream]), true)
		inFeed := slices.ContainsFunc(feed.Of(stream), func(e *backend.HistoryEntry) bool { return proto.Equal(e, stored[stream]) })
		expectEqual(t, "the feed has the message of "+stream, inFeed, true)
	}
	snapshot := call(t, s.server.API.GetSnapshot, &backend.GetSnapshotRequest{Stream: streams[2]})
	expectEqual(t, "the snapshot is as it was", bytes.Equal(snapshot.GetData(), everyByte), true)
}

func TestArchiveDropsWhatHasPassedItsTTL(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--archive-ttl", "3s")
	add(t, s.server, "bob")
	early := s.send(to(team, "short-lived"))
	behind := s.readFeed(new(rig.Feed))
	publish(t, s.server, team, 1, 3, 0)
	s.AwaitArchived()

	awaitEqual(t, "the group's history", func() string { return s.read(team) }, "")
	awaitEqual(t, "the feed", func() string { return describeEntries(t, s.readFeed(new(rig.Feed)).Of(team)) }, "")
	expectEqual(t, "a reader who was behind is told", s.readFeed(behind).Truncated, true)
	awaitEqual(t, "whether PostgreSQL has the text", func() bool { return s.archiveHas("short-lived") }, false)

	s.emptyRedis()
	bob := s.login("bob", early)
	expect(t, bob, team, "BEGIN TRIMMED")
	head := bob.Must(message, to(team, "still a member")).GetCursor()
	expectEqual(t, "the next entry", fmt.Sprint(head.GetEpoch(), " ", head.GetSeq()), fmt.Sprint(early.GetEpoch(), " 6"))
}
