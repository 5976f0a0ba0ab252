package system

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

func TestArchiveRestoresAnEmptiedRedis(t *testing.T) {
	t.Parallel()
	const orders, unarchived = "topic:orders.1", "topic:prices"
	s := newSite(t, "--archive-topics", "orders.*")
	addMembers(t, s.server, "team", "alice", "bob", "left")
	remove(t, s.server, "left")
	alice, bob := s.login("alice"), s.login("bob")
	repeated := to(bobsInbox, "once")
	stored := alice.Must(message, repeated).GetCursor()
	alice.Must(message, to(bobsInbox, "unread"))
	bob.Must(mark, &protocol.MarkCommand{Conversation: alicesInbox, ReadSeq: 2})
	inGroup := publish(t, s.server, team, 1, 3, 0)
	bob.Must(mark, &protocol.MarkCommand{Conversation: team, ReadSeq: inGroup.GetSeq() - 1})
	bob.Must(configure, &protocol.ConfigureCommand{Conversation: team, Muted: new(true)})
	bob.Must(configure, &protocol.ConfigureCommand{Conversation: alicesInbox, Pinned: new(true)})
	bob.Must(configure, &protocol.ConfigureCommand{Conversation: "user:pest", Blocked: new(true)})
	call(t, s.server.API.Kick, banRequest("banned"))
	inOrders, inUnarchived := publish(t, s.server, orders, 1, 2, 0), publish(t, s.server, unarchived, 1, 2, 0)
	call(t, s.server.API.PutSnapshot, &backend.PutSnapshotRequest{Cursor: inOrders, Data: []byte("total")})
	expect(t, bob, team, "BEGIN FRESH", "+[alice bob left] -[]", "+[] -[left]", "1", "2", "3")
	inInbox := call(t, s.server.API.GetHistory, &backend.GetHistoryRequest{Stream: bobsInbox}).GetHead()
	state := func() []proto.Message {
		return []proto.Message{
			call(t, s.server.API.ListConversations, &backend.ListConversationsRequest{UserId: "bob"}),
			call(t, s.server.API.ListConversations, &backend.ListConversationsRequest{UserId: "bob", Hidden: true}),
			call(t, s.server.API.ListConversations, &backend.ListConversationsRequest{UserId: "alice"}),
			call(t, s.server.API.ListMembers, &backend.ListMembersRequest{GroupId: "team"}),
			call(t, s.server.API.GetHistory, &backend.GetHistoryRequest{Stream: bobsInbox}),
		}
	}
	before := state()

	s.emptyRedis()
	s.Redis.Do("SCRIPT", "FLUSH")
	if diff := cmp.Diff(before, state(), protocmp.Transform()); diff != "" {
		t.Errorf("the lists, members and history (-before +after):\n%s", diff)
	}
	returning := s.login("bob", inInbox, inGroup, inOrders, inUnarchived)
	for _, stream := range []string{bobsInbox, team, orders} {
		expect(t, returning, stream, "BEGIN RESUMED", "LIVE")
	}
	expect(t, returning, unarchived, "BEGIN NEW_EPOCH")
	expectEqual(t, "the list", returning.List(), "1: group:team 1 3, user:alice 1 unread")
	alice.Must(subscribe, &protocol.SubscribeCommand{Stream: orders})
	expect(t, alice, orders, "BEGIN FRESH total", "LIVE")
	expectEqual(t, "the cursor of a repeat", proto.Equal(alice.Must(message, repeated).GetCursor(), stored), true)
	expectCode(t, s.login("pest").Call(message, to(bobsInbox, "hello")), codes.PermissionDenied)
	expectCode(t, s.login("left").Call(message, to(team, "hello")), codes.PermissionDenied)
	expectCode(t, s.tryLogin("banned"), codes.PermissionDenied)

	// The connection that stayed open goes on without a break in continuity.
	alice.Must(message, to(team, "after"))
	expect(t, returning, team, "after")
	for got := next(t, bob, team); got != "after"; got = next(t, bob, team) {
		expectEqual(t, "what the open connection gets first", got, "BEGIN RESUMED")
	}
}

func TestArchiveCannotHideALossOfWhatItLacked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	archived := publish(t, s.server, bobsInbox, 1, 3, 0)
	s.AwaitArchived()
	s.postgres.Kill()
	lost := publish(t, s.server, bobsInbox, 4, 5, 0)
	s.server.Kill() // It might have the entries in its memory.
	s.Redis.Do("FLUSHALL")
	s.postgres.Start()
	s.restartServer()

	expect(t, s.login("bob", lost), bobsInbox, "BEGIN DIVERGED", "1", "2", "3", "LIVE")
	publish(t, s.server, bobsInbox, 104, 106, 0) // Seq 5 exists again, and is another message.
	expect(t, s.login("bob", lost), bobsInbox, "BEGIN DIVERGED", "1", "2", "3", "104", "105", "106")
	expect(t, s.login("bob", archived), bobsInbox, "BEGIN RESUMED", "104", "105", "106")
}

func TestArchiveLetsIdleStreamsLeaveRedis(t *testing.T) {
	t.Parallel()
	const followed, unarchived = "user:carol", "topic:prices"
	s := newSite(t, "--archive-evict-after", "1s")
	carol := s.login("carol")
	s.send(to(followed, "hello"))
	s.send(to(unarchived, "1"))
	add(t, s.server, "bob")
	inGroup, inInbox := publish(t, s.server, team, 1, 3, 0), publish(t, s.server, bobsInbox, 1, 3, 0)
	call(t, s.server.API.Configure, blockRequest("bob", "pest", true))
	awaitEvicted := func() {
		t.Helper()
		for _, stream := range []string{bobsInbox, team} {
			awaitEqual(t, "the keys of "+stream, func() string { return fmt.Sprint(s.Redis.Do("KEYS", "*{"+stream+"}*")) }, "[]")
		}
	}

	awaitEvicted()
	expectEqual(t, "the entries of a topic that is not archived", s.inRedis(unarchived), 1)
	expectStatus(t, codes.PermissionDenied, s.server.API.Send, &backend.SendRequest{Message: from("pest", bobsInbox, "hello")})
	s.send(to(team, "wakes it"))
	awaitEvicted()
	expectEqual(t, "the entries of a followed inbox", s.inRedis(followed), 1)

	bob := s.login("bob", inGroup, inInbox)
	expect(t, bob, team, "BEGIN RESUMED", "wakes it", "LIVE")
	expect(t, bob, bobsInbox, "BEGIN RESUMED", "settings", "LIVE")
	expectEqual(t, "the list", bob.List(), "7: group:team 4 wakes it, user:backend 3 3")
	bob.Must(message, to(followed, "back"))
	expect(t, carol, followed, "BEGIN FRESH", "hello", "back")
	for _, name := range []string{"evictions_total", "restores_total"} {
		if n := s.server.Metric(rig.ArchiveMetric + name); n < 4 {
			t.Errorf("%s is %v, want 4 or more", name, n)
		}
	}
}

func TestArchiveTakesWhatRedisHadBeforeIt(t *testing.T) {
	t.Parallel()
	s := newSiteWithoutArchive(t)
	expectStatus(t, codes.FailedPrecondition, s.server.API.ReadFeed, &backend.ReadFeedRequest{})
	grantRights(s)
	revokeRights(s, func(err error) { check(t, err) })
	publish(t, s.server, bobsInbox, 1, 1200, 0) // A restore brings back fewer.
	before := s.read(bobsInbox)

	s.postgres = s.Archive()
	s.restartServer()
	s.awaitGuarantees()
	s.emptyRedis()
	expectEqual(t, "the inbox", s.read(bobsInbox), before)
	expectEqual(t, "the feed", describeEntries(t, s.readFeed(new(rig.Feed)).Of(bobsInbox)), before)
	expectRightsRevoked(s)
}

func TestArchiveCanBeTurnedOffAndOnAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--archive-evict-after", "1s")
	grantRights(s)
	cursor := publish(t, s.server, "user:carol", 1, 3, 0)
	awaitEqual(t, "the entries in Redis", func() int64 { return s.inRedis("user:carol") + s.inRedis(team) }, 0)
	feed := s.readFeed(new(rig.Feed))

	s.ArchiveTo(s.postgres.URL, "--archive-evict-after", "0")
	s.restartServer()
	s.server.AwaitArchiveStatus(func(status rig.ArchiveStatus) bool { return status.AllInRedis })
	s.ArchiveFlags = nil
	s.restartServer()
	publish(t, s.server, "user:carol", 4, 6, 0)
	expect(t, s.login("carol", cursor), "user:carol", "BEGIN RESUMED", "4", "5", "6")
	revokeRights(s, func(err error) { check(t, err) })

	s.ArchiveTo(s.postgres.URL)
	s.restartServer()
	s.awaitGuarantees()
	s.emptyRedis()
	expectEqual(t, "the inbox", s.read("user:carol"), numbers(1, 6))
	expectEqual(t, "the feed", describeEntries(t, s.readFeed(feed).Of("user:carol")), numbers(1, 6))
	expectRightsRevoked(s)
}
