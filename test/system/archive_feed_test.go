package system

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestArchiveFeedGivesEachEntryOnceAndInOrder(t *testing.T) {
	t.Parallel()
	const streams, each = 8, 100
	s := newSite(t)
	servers := []*rig.StateServer{s.server, s.StateServer(), s.StateServer()}
	inbox := func(n int) string { return fmt.Sprint("user:", n) }

	// Each stream is written through the StateServers in turn, and the feed is read meanwhile through them in turn.
	var writers errgroup.Group
	for stream := range streams {
		writers.Go(func() error {
			for n := 1; n <= each; n++ {
				request := &backend.SendRequest{Message: from("", inbox(stream), fmt.Sprint(n))}
				if _, err := servers[(stream+n)%len(servers)].API.Send(t.Context(), request); err != nil {
					return err
				}
				if n%10 == 0 && !testenv.Sleep(t.Context(), 100*time.Millisecond) { // This spreads them over many commits.
					break
				}
			}
			return nil
		})
	}
	feed, turn := &rig.Feed{Limit: 7}, 0
	written := make(chan error, 1)
	go func() { written <- writers.Wait() }()
	for len(written) == 0 {
		turn++
		check(t, feed.CatchUp(t.Context(), servers[turn%len(servers)].API))
	}
	check(t, <-written)

	for name, reader := range map[string]*rig.Feed{"live": s.readFeed(feed), "later": s.readFeed(new(rig.Feed))} {
		expectEqual(t, "the entries of the "+name+" reader", len(reader.Entries), streams*each)
		for stream := range streams {
			expectEqual(t, inbox(stream)+" for the "+name+" reader", describeEntries(t, reader.Of(inbox(stream))), numbers(1, each))
		}
	}
}

func TestArchiveFeedTellsOfAmendmentsAndDeletions(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--archive-topics", "orders.*,audit")
	feed := s.readFeed(new(rig.Feed))
	expectEqual(t, "an empty feed has a token", feed.Token != "", true)
	expectStatus(t, codes.InvalidArgument, s.server.API.ReadFeed, &backend.ReadFeedRequest{PageToken: "nonsense"})

	add(t, s.server, "alice")
	alice := s.login("alice")
	inGroup := alice.Must(message, to(team, "typo")).GetCursor()
	alice.Must(message, to(team, "regret"))
	typing := to(team, "typing")
	typing.Ephemeral = true
	alice.Must(message, typing)
	for _, topic := range []string{"topic:orders.1", "topic:audit", "topic:prices"} {
		s.send(to(topic, "news"))
	}
	s.readFeed(feed)
	expectEqual(t, "the group", describeEntries(t, feed.Of(team)), "+[alice] -[], typo, regret")
	expectEqual(t, "the topics", fmt.Sprint(len(feed.Of("topic:orders.1")), len(feed.Of("topic:audit")), len(feed.Of("topic:prices"))), "1 1 0")

	// A token lasts beyond its StateServer and Redis, and may be used again.
	token := feed.Token
	alice.Must(amend, editOf(team, 2, "mended"))
	alice.Must(amend, recallOf(team, 3))
	s.emptyRedis()
	s.restartServer()
	const amendments = "2 is mended at revision 1, 3 is recalled at revision 1"
	for range 2 {
		expectEqual(t, "after the token", describeEntries(t, s.readFeed(&rig.Feed{Token: token}).Of(team)), amendments)
	}
	expectEqual(t, "from the start", describeEntries(t, s.readFeed(new(rig.Feed)).Of(team)), "+[alice] -[], mended, , "+amendments)

	call(t, s.server.API.DeleteGroup, &backend.DeleteGroupRequest{GroupId: "team"})
	if deleted := s.readFeed(feed).Deleted; len(deleted) != 1 || deleted[0].GetStream() != team || deleted[0].GetEpoch() != inGroup.GetEpoch() {
		t.Errorf("deleted is %v, want the group in the epoch %s", deleted, inGroup.GetEpoch())
	}
}
