package system

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestArchiveOutageStopsOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct{ begin, end func(*testenv.PostgresServer) }{
		"killed": {(*testenv.PostgresServer).Kill, (*testenv.PostgresServer).Start},
		"frozen": {(*testenv.PostgresServer).Freeze, (*testenv.PostgresServer).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "--history-size", "10")
			add(t, s.server, "absent")
			absent := s.send(to("user:absent", "hello"))
			s.emptyRedis()
			early := s.send(from("alice", bobsInbox, "old"))
			s.send(from("alice", bobsInbox, "0")) // Redis keeps a conversation's last message for the list.
			bob := s.login("bob", s.bury(bobsInbox))
			reader, newcomer := s.login("bob"), rig.Dial(t, s.gateway.URL)
			awaitStreams(t, reader, 1)

			fault.begin(s.postgres)
			publish(t, s.server, bobsInbox, 101, 150, 0) // This is more than --history-size.
			expect(t, bob, bobsInbox, "BEGIN RESUMED")
			expectNumbers(t, bob, bobsInbox, 101, 150)
			expectEqual(t, "the newest page", page(t, bob, history, &protocol.HistoryCommand{Stream: bobsInbox, Limit: 2}), "150, 149, ...")
			waiting := s.login("bob", early)

			var calls sync.WaitGroup
			api := s.server.API
			calls.Go(func() {
				expectStatus(t, codes.Unavailable, api.Send, &backend.SendRequest{Message: to("user:new", "hello")})
			})
			calls.Go(func() { expectStatus(t, codes.Unavailable, api.Send, &backend.SendRequest{Message: to(team, "hello")}) })
			calls.Go(func() {
				expectStatus(t, codes.Unavailable, api.ListMembers, &backend.ListMembersRequest{GroupId: "team"})
			})
			calls.Go(func() {
				expectStatus(t, codes.Unavailable, api.GetHistory, &backend.GetHistoryRequest{Stream: "user:absent"})
			})
			calls.Go(func() {
				expectStatus(t, codes.Unavailable, api.ListConversations, &backend.ListConversationsRequest{UserId: "absent"})
			})
			calls.Go(func() {
				expectStatus(t, codes.Unavailable, api.ReadStream, &backend.ReadStreamRequest{Stream: bobsInbox})
			})
			calls.Go(func() { expectStatus(t, codes.Unavailable, api.ReadFeed, &backend.ReadFeedRequest{}) })
			calls.Go(func() {
				expectStatus(t, codes.Unavailable, api.GetMessages, &backend.GetMessagesRequest{UserId: "bob", Conversation: alicesInbox, BeforeSeq: 2})
			})
			defer calls.Wait()
			expectCode(t, reader.Call(history, &protocol.HistoryCommand{Stream: bobsInbox, BeforeSeq: 5}), codes.Unavailable)
			calls.Wait()
			s.server.AwaitArchiveStatus(func(status rig.ArchiveStatus) bool { return status.Problem != "" && status.LagSeconds > 0 })
			s.server.AwaitMetric(0, rig.ArchiveMetric+"up")
			s.server.AwaitReady()

			fault.end(s.postgres)
			expect(t, waiting, bobsInbox, "BEGIN RESUMED")
			expectNumbers(t, waiting, bobsInbox, 0, 150)
			expectCode(t, callUntilAvailable(t, newcomer, login, &protocol.LoginCommand{Token: s.Token("absent"), Resume: []*protocol.Cursor{absent}}), codes.OK)
			expect(t, newcomer, "user:absent", "BEGIN RESUMED", "LIVE")
			expectEqual(t, "the feed", describeEntries(t, s.readFeed(new(rig.Feed)).Of(bobsInbox)), "old, "+numbers(0, 150))
			s.server.AwaitMetric(1, rig.ArchiveMetric+"up")
			expectEqual(t, "the entries missed", s.server.Metric(rig.ArchiveMetric+"missed_entries_total"), 0)
		})
	}
}

func TestArchiveBacklogIsBounded(t *testing.T) {
	t.Parallel()
	const bound, batches = 1000 + 10_000, 50
	s := newSite(t, "--history-size", "1000")
	s.send(to(bobsInbox, "archived"))
	s.send(to(alicesInbox, "archived"))
	s.AwaitArchived()

	// Batches side by side share their trips to Redis, which makes this several times cheaper than publish.
	s.postgres.Kill()
	uuids := make([]string, 1+bound) // by seq, from 1
	var senders errgroup.Group
	for range batches {
		var batch backend.BatchSendRequest
		for range bound / batches {
			batch.Messages = append(batch.Messages, from("", bobsInbox, "waiting"))
		}
		senders.Go(func() error {
			response, err := s.server.API.BatchSend(t.Context(), &batch)
			for i, result := range response.GetResults() {
				if result.GetCode() != 0 {
					return fmt.Errorf("a send within the bound got %v", result)
				}
				uuids[result.GetCursor().GetSeq()-1] = batch.GetMessages()[i].GetUuid()
			}
			return err
		})
	}
	check(t, senders.Wait())
	refused := &backend.SendRequest{Message: to(bobsInbox, "one too many")}
	expectStatus(t, codes.ResourceExhausted, s.server.API.Send, refused)
	expectEqual(t, "the writes refused", s.server.Metric(rig.ArchiveMetric+"refused_total"), 1)
	s.send(to(alicesInbox, "other streams go on"))

	s.postgres.Start()
	s.AwaitArchived()
	call(t, s.server.API.Send, refused)
	var archived []string
	for _, entry := range s.readFeed(&rig.Feed{Limit: 5000}).Of(bobsInbox)[1:] {
		archived = append(archived, entry.GetMessage().GetUuid())
	}
	expectEqual(t, "the feed has each message once and in order", slices.Equal(archived, append(uuids[1:], refused.GetMessage().GetUuid())), true)
}

func TestArchiveGetsWhatAKilledStateServerLeft(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	survivor := s.StateServer()
	add(t, s.server, "bob")
	s.AwaitArchived()

	s.postgres.Kill()
	publish(t, s.server, team, 1, 20, 0)
	s.server.Kill()
	s.postgres.Start()

	// Nothing starts, and nobody uses the stream, so the survivor has to notice by itself.
	var feed rig.Feed
	awaitEqual(t, "the feed", func() string {
		if err := feed.CatchUp(t.Context(), survivor.API); err != nil {
			return err.Error()
		}
		return describeEntries(t, feed.Of(team))
	}, "+[bob] -[], "+numbers(1, 20))
}
