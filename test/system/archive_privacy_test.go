package system

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

// withAndWithoutArchive runs a test on both kinds of site. The one with an archive keeps little in Redis.
func withAndWithoutArchive(t *testing.T, test func(t *testing.T, s *site)) {
	t.Run("archive", func(t *testing.T) {
		t.Parallel()
		test(t, newSite(t, "--history-size", "10", "--archive-topics", "*"))
	})
	t.Run("no archive", func(t *testing.T) {
		t.Parallel()
		test(t, newSiteWithoutArchive(t))
	})
}

const board, former = "topic:board", "group:former"

// leaveTraces has alice write in each kind of stream. All of her texts contain "private".
func leaveTraces(s *site) (alice *rig.Client) {
	t := s.t
	t.Helper()
	alice, bob := s.login("alice"), s.login("bob")
	alice.Must(message, to(bobsInbox, "private draft"))
	alice.Must(amend, editOf(bobsInbox, 1, "private direct"))
	bob.Must(message, to(alicesInbox, "his answer"))
	alice.Must(amend, reactionTo(bobsInbox, 3, "private+1"))
	alice.Must(configure, &protocol.ConfigureCommand{Conversation: bobsInbox, Pinned: new(true)})
	addMembers(t, s.server, "team", "alice", "bob")
	withExtra := to(team, "private group")
	withExtra.Extra = []byte("private extra")
	alice.Must(message, withExtra)
	alice.Must(amend, reactionTo(team, bob.Must(message, to(team, "his own")).GetCursor().GetSeq(), "private+1"))
	addMembers(t, s.server, "former", "alice", "bob")
	alice.Must(message, to(former, "private former"))
	alice.Must(protocol.CommandType_LEAVE, &protocol.LeaveCommand{Conversation: former})
	alice.Must(message, to(board, "private topic"))
	bob.List() // The list keeps copies of last messages.
	for _, stream := range []string{alicesInbox, bobsInbox, team} {
		if s.postgres != nil {
			s.bury(stream)
		} else {
			publish(t, s.server, stream, 1, 100, 0)
		}
	}
	alice.Must(message, to(team, "private and recent"))
	return alice
}

func TestExportUserGivesAllThatIsTheirs(t *testing.T) {
	t.Parallel()
	withAndWithoutArchive(t, func(t *testing.T, s *site) {
		leaveTraces(s)
		inbox := s.read(alicesInbox)
		if s.postgres != nil {
			s.emptyRedis()
		}
		var exported rig.Feed
		var conversations []string
		for request := (&backend.ExportUserRequest{UserId: "alice", Limit: 30}); ; {
			page := call(t, s.server.API.ExportUser, request)
			exported.Entries = append(exported.Entries, page.GetEntries()...)
			for _, c := range page.GetConversations() {
				conversations = append(conversations, fmt.Sprint(c.GetId(), " ", c.GetPinned()))
			}
			if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
				break
			}
		}
		// Outside the inbox, an export has no order.
		slices.SortStableFunc(exported.Entries, func(a, b *backend.HistoryEntry) int {
			return cmp.Compare(a.GetCursor().GetSeq(), b.GetCursor().GetSeq())
		})
		for stream, want := range map[string]string{
			alicesInbox: inbox, team: "private group, his own, private and recent", former: "private former", board: "private topic", bobsInbox: "",
		} {
			expectEqual(t, stream, describeEntries(t, exported.Of(stream)), want)
		}
		slices.Sort(conversations)
		expectEqual(t, "the conversations", fmt.Sprint(conversations), "[group:team false user:backend false user:bob true]")
	})
}

func TestEraseUserLeavesNoTextAndBreaksNoCursor(t *testing.T) {
	t.Parallel()
	withAndWithoutArchive(t, func(t *testing.T, s *site) {
		alice := leaveTraces(s)
		head := func(stream string) *protocol.Cursor {
			return call(t, s.server.API.GetHistory, &backend.GetHistoryRequest{Stream: stream, Limit: 1}).GetHead()
		}
		hers, his := head(alicesInbox), []*protocol.Cursor{head(bobsInbox), head(team), head(former), head(board)}
		if len(s.redisKeysWith("private")) == 0 || s.postgres != nil && !s.archiveHas("private") {
			t.Fatal("the search does not find her text before the erasure")
		}

		if s.postgres != nil { // An outage interrupts the erasure, so that another StateServer has to finish it.
			s.AwaitArchived()
			s.postgres.Kill()
			expectStatus(t, codes.Unavailable, s.server.API.EraseUser, &backend.EraseUserRequest{UserId: "alice"})
			s.server.Kill()
			s.postgres.Start()
			s.restartServer()
			expectCode(t, s.tryLogin("alice"), codes.PermissionDenied)
		}
		s.erase("alice")
		expectClose(t, alice, protocol.CloseKicked)

		expectEqual(t, "the keys with her text", fmt.Sprint(s.redisKeysWith("private")), "[]")
		if s.postgres != nil {
			expectEqual(t, "PostgreSQL has her text", s.archiveHas("private"), false)
			feed := s.readFeed(new(rig.Feed))
			deleted := slices.ContainsFunc(feed.Deleted, func(c *protocol.Cursor) bool { return c.GetStream() == alicesInbox && c.GetEpoch() == hers.GetEpoch() })
			expectEqual(t, "the feed tells of her inbox", deleted, true)
			s.emptyRedis()
		}
		bob := s.login("bob", his...)
		for _, cursor := range his {
			expect(t, bob, cursor.GetStream(), "BEGIN RESUMED")
		}
		if a := nextEvent(t, bob, former).GetAmendment(); !a.GetRecall() || a.GetSeq() != 2 {
			t.Errorf("the group that she had left goes on with %v, want the recall of her message", a)
		}
		expectEqual(t, "his conversation with her", page(t, bob, messages, &protocol.MessagesCommand{Conversation: alicesInbox}), "his answer, ")
		expectEqual(t, "the group", page(t, bob, messages, &protocol.MessagesCommand{Conversation: team, BeforeSeq: 5}), "his own, ")
		expectEqual(t, "the members", s.members("team"), "[bob]")

		returned := s.login("alice", hers)
		expect(t, returned, alicesInbox, "BEGIN NEW_EPOCH", "LIVE")
		expectEqual(t, "her list", returned.List(), "0: ")
		returned.Must(message, to(bobsInbox, "a new start"))
		expectEqual(t, "a later message", page(t, bob, messages, &protocol.MessagesCommand{Conversation: alicesInbox, Limit: 1}), "a new start, ...")
	})
}

func TestEraseUserOutlastsARewoundRedis(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]bool{"archive up": false, "archive down": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "--history-size", "10", "--archive-topics", "*")
			leaveTraces(s)
			s.AwaitArchived()
			s.Redis.Do("SAVE")
			s.erase("alice")

			if outage {
				s.postgres.Kill()
			}
			s.Redis.Stop()
			s.Redis.Start()
			for _, stream := range []string{bobsInbox, team, board} {
				s.send(to(stream, "after the rewind"))
			}
			if outage {
				s.postgres.Start()
			}
			awaitEqual(t, "the keys with her text", func() string { return fmt.Sprint(s.redisKeysWith("private")) }, "[]")
			awaitEqual(t, "the members", func() string { return s.members("team") }, "[bob]")
			s.AwaitArchived()
			expectEqual(t, "PostgreSQL has her text", s.archiveHas("private"), false)
		})
	}
}

func (s *site) erase(user string) {
	s.t.Helper()
	request := &backend.EraseUserRequest{UserId: user}
	awaitEqual(s.t, "done", func() bool { return call(s.t, s.server.API.EraseUser, request).GetDone() }, true)
}

// redisKeysWith returns the keys whose values contain text.
func (s *site) redisKeysWith(text string) (keys []string) {
	s.t.Helper()
	s.Redis.Do("CONFIG", "SET", "rdbcompression", "no") // DUMP then gives strings as they are.
	for _, key := range s.Redis.Do("KEYS", "*").([]any) {
		if strings.Contains(fmt.Sprint(s.Redis.Do("DUMP", key)), text) {
			keys = append(keys, key.(string))
		}
	}
	return keys
}

// archiveHas reports whether a dump of PostgreSQL contains text, as it is or within a bytea.
func (s *site) archiveHas(text string) bool {
	s.t.Helper()
	dump, err := s.postgres.Tool("pg_dump", "--data-only", "--dbname", s.postgres.AdminURL).Output()
	check(s.t, err)
	return bytes.Contains(dump, []byte(text)) || bytes.Contains(dump, []byte(hex.EncodeToString([]byte(text))))
}
