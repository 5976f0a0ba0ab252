package system

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

// grantRights stores what revokeRights takes away.
func grantRights(s *site) {
	s.t.Helper()
	s.send(from("alice", bobsInbox, "regretted text"))
	s.send(from("pest", bobsInbox, "nuisance"))
	s.send(from("forgiven", bobsInbox, "sorry"))
	for _, user := range []string{"banned", "pardoned"} {
		s.send(to("user:"+user, "welcome"))
	}
	addMembers(s.t, s.server, "team", "alice", "removed")
	addMembers(s.t, s.server, "doomed", "alice")
	call(s.t, s.server.API.Configure, blockRequest("bob", "forgiven", true))
	call(s.t, s.server.API.Kick, banRequest("pardoned"))
}

// revokeRights makes each kind of change that the archive must never undo, and gives verify the outcome of each.
func revokeRights(s *site, verify func(error)) {
	s.t.Helper()
	ctx, api := s.t.Context(), s.server.API
	outcome := func(_ any, err error) error { return err }
	changes := map[string]func() error{
		"a removal": func() error {
			return outcome(api.RemoveMembers(ctx, &backend.RemoveMembersRequest{GroupId: "team", UserIds: []string{"removed"}}))
		},
		"a deletion": func() error { return outcome(api.DeleteGroup(ctx, &backend.DeleteGroupRequest{GroupId: "doomed"})) },
		"a block":    func() error { return outcome(api.Configure(ctx, blockRequest("bob", "pest", true))) },
		"an unblock": func() error { return outcome(api.Configure(ctx, blockRequest("bob", "forgiven", false))) },
		"a ban":      func() error { return outcome(api.Kick(ctx, banRequest("banned"))) },
		"an unban":   func() error { return outcome(api.Unban(ctx, &backend.UnbanRequest{UserId: "pardoned"})) },
		"a recall":   func() error { return outcome(api.Amend(ctx, recallRequest("alice", bobsInbox, 1))) },
	}
	// They run side by side, since each may wait for an archive that is down.
	outcomes := make(chan error)
	for name, change := range changes {
		go func() {
			if err := change(); err != nil {
				outcomes <- fmt.Errorf("%s: %w", name, err)
			} else {
				outcomes <- nil
			}
		}()
	}
	var all []error
	for range changes {
		all = append(all, <-outcomes)
	}
	for _, err := range all {
		verify(err)
	}
}

// rightsRevoked is what describeRights gives after revokeRights.
const rightsRevoked = "members [alice], deleted group NotFound, blocked PermissionDenied, unblocked OK, " +
	"banned PermissionDenied, unbanned OK, recalled for alice true, recalled for bob true"

// describeRights tries each of the rights that revokeRights changes.
func describeRights(s *site) string {
	s.t.Helper()
	send := func(m *protocol.MessageCommand) codes.Code {
		_, err := s.server.API.Send(s.t.Context(), &backend.SendRequest{Message: m})
		return status.Code(err)
	}
	recalled := func(stream string) bool {
		entries := call(s.t, s.server.API.ReadStream, &backend.ReadStreamRequest{Stream: stream, Limit: 1}).GetEntries()
		return len(entries) == 1 && entries[0].GetMessage().GetRecalled() && entries[0].GetMessage().GetContent() == ""
	}
	return fmt.Sprintf("members %s, deleted group %v, blocked %v, unblocked %v, banned %v, unbanned %v, recalled for alice %t, recalled for bob %t",
		s.members("team"), send(to("group:doomed", "anyone?")), send(from("pest", bobsInbox, "again")), send(from("forgiven", bobsInbox, "thanks")),
		codes.Code(s.tryLogin("banned").GetCode()), codes.Code(s.tryLogin("pardoned").GetCode()), recalled(alicesInbox), recalled(bobsInbox))
}

func expectRightsRevoked(s *site) {
	s.t.Helper()
	expectEqual(s.t, "the rights", describeRights(s), rightsRevoked)
}

func TestArchiveHasAChangeOfRightsOnceItIsAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	grantRights(s)
	s.AwaitArchived()
	revokeRights(s, func(err error) { check(t, err) })
	s.server.Kill()
	s.Redis.Do("FLUSHALL")
	s.restartServer()
	expectRightsRevoked(s)
}

func TestArchiveOutageDoesNotDelayAChangeOfRights(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	grantRights(s)
	addMembers(t, s.server, "left", "alice")
	alice := s.login("alice")
	s.AwaitArchived()

	s.postgres.Kill()
	unavailable := func(err error) {
		if status.Code(err) != codes.Unavailable {
			t.Errorf("a change that is not archived got %v", err)
		}
	}
	revokeRights(s, unavailable)
	revokeRights(s, unavailable) // A repeat changes nothing, and still must not be acknowledged.
	leave := &protocol.LeaveCommand{Conversation: "group:left"}
	expectCode(t, alice.Call(protocol.CommandType_LEAVE, leave), codes.Unavailable)
	expectCode(t, alice.Call(message, to("group:left", "hello")), codes.PermissionDenied)
	expectRightsRevoked(s)

	s.postgres.Start()
	s.AwaitArchived()
	revokeRights(s, func(err error) { check(t, err) })
	s.emptyRedis()
	expectRightsRevoked(s)
	expectEqual(t, "the group that was left", s.members("left"), "[]")
}

func TestArchivePutsBackWhatARewoundRedisLost(t *testing.T) {
	t.Parallel()
	const inbox = "user:carol"
	s := newSite(t)
	grantRights(s)
	publish(t, s.server, inbox, 1, 5, 0)
	s.Redis.Do("SAVE")
	seen := publish(t, s.server, inbox, 6, 10, 0)
	newer := publish(t, s.server, "user:dave", 1, 2, 0)
	revokeRights(s, func(err error) { check(t, err) })
	feed := s.readFeed(new(rig.Feed))

	s.Redis.Stop()
	s.Redis.Start()
	expectEqual(t, "the first seq after the rewind", s.send(to(inbox, "11")).GetSeq(), 11)
	expectRightsRevoked(s)
	expect(t, s.login("carol", seen), inbox, "BEGIN RESUMED", "11", "LIVE")
	expect(t, s.login("dave", newer), "user:dave", "BEGIN RESUMED", "LIVE")
	expectEqual(t, "the inbox", s.read(inbox), numbers(1, 11))
	expectEqual(t, "the feed", describeEntries(t, s.readFeed(feed).Of(inbox)), numbers(1, 11))
	expectEqual(t, "streams were put back", s.server.Metric(rig.ArchiveMetric+"rewinds_total", `outcome="put_back"`) > 0, true)
	expectEqual(t, "the streams that diverged", s.server.Metric(rig.ArchiveMetric+"rewinds_total", `outcome="diverged"`), 0)
}

func TestArchiveRevokesRightsAgainAfterSeqsWereReused(t *testing.T) {
	t.Parallel()
	const inbox = "user:carol"
	s := newSite(t)
	grantRights(s)
	common := publish(t, s.server, inbox, 1, 3, 0)
	s.AwaitArchived()
	s.Redis.Do("SAVE")
	orphan := publish(t, s.server, inbox, 4, 6, 0)
	revokeRights(s, func(err error) { check(t, err) })
	feed := s.readFeed(new(rig.Feed))

	s.postgres.Kill()
	s.Redis.Stop()
	s.Redis.Start()
	expectEqual(t, "the first seq after the rewind", s.send(to(inbox, "104")).GetSeq(), 4)
	for _, stream := range []string{alicesInbox, bobsInbox, team, "group:doomed", "user:banned", "user:pardoned"} {
		s.send(to(stream, "reuses a seq"))
	}

	s.postgres.Start()
	awaitEqual(t, "the rights", func() string { return describeRights(s) }, rightsRevoked)
	publish(t, s.server, inbox, 105, 107, 0)
	expectEqual(t, "the feed", describeEntries(t, s.readFeed(feed).Of(inbox)), numbers(1, 6)+", "+numbers(104, 107))
	expectEqual(t, "streams diverged", s.server.Metric(rig.ArchiveMetric+"rewinds_total", `outcome="diverged"`) > 0, true)

	s.emptyRedis()
	expectRightsRevoked(s)
	expect(t, s.login("carol", orphan), inbox, "BEGIN DIVERGED", "1", "2", "3", "104", "105", "106", "107", "LIVE")
	expect(t, s.login("carol", common), inbox, "BEGIN RESUMED", "104")
}
