//go:build pgbouncer

package system

import (
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestArchiveWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	s := &site{Cluster: rig.New(t), t: t, postgres: testenv.Postgres(t)}
	s.ArchiveTo(s.postgres.URLVia(testenv.PgBouncer(t, s.postgres)), "--history-size", "10", "--archive-topics", "*")
	// Both run the migrations at once, whose lock must not rely on a session.
	other := s.LaunchStateServer()
	s.server, s.gateway = s.StateServer(), s.Gateway()
	other.AwaitReady()
	s.awaitGuarantees()

	leaveTraces(s)
	inbox := s.read(bobsInbox)
	s.emptyRedis()
	expectEqual(t, "the restored inbox", s.read(bobsInbox), inbox)
	expectEqual(t, "the feed", describeEntries(t, s.readFeed(&rig.Feed{Limit: 20}).Of(bobsInbox)), inbox)
	expectEqual(t, "an old page", page(t, s.login("bob"), messages, &protocol.MessagesCommand{Conversation: alicesInbox}), "his answer, private direct")
	s.erase("alice")
	expectEqual(t, "PostgreSQL has her text", s.archiveHas("private"), false)
	expectEqual(t, "the errors", s.server.Metric(rig.ArchiveMetric+"errors_total")+other.Metric(rig.ArchiveMetric+"errors_total"), 0)
}
