package system

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// runManual runs the commands under a heading of docs/backup.md, in dir.
func (s *site) runManual(dir, heading string) {
	s.t.Helper()
	manual, err := os.ReadFile(filepath.Join(testenv.Root(s.t), "docs", "backup.md"))
	check(s.t, err)
	block := regexp.MustCompile("(?s)\n## " + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(manual)
	if block == nil {
		s.t.Fatalf("the manual has no commands under %q", heading)
	}
	path := []string{filepath.Dir(s.postgres.Tool("pg_dump").Path), filepath.Dir(testenv.Program(s.t, "redis-cli")), os.Getenv("PATH")}
	cmd := exec.CommandContext(s.t.Context(), "sh", "-euc", string(block[1]))
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + strings.Join(path, ":"), "ARCHIVE_URL=" + s.postgres.URL, "REDIS_URL=redis://" + s.Redis.Addr, "REDIS_DIR=" + s.Redis.Dir}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", heading, err, out)
	}
}

// backedUp is a site that has gone on since its backup.
type backedUp struct {
	*site
	flags         []string
	dir           string           // It holds the backup.
	before, after *protocol.Cursor // In the group, these are the heads at the backup and now.
	feed          *rig.Feed        // It has read all.
}

func newBackedUp(t *testing.T, flags ...string) backedUp {
	t.Helper()
	b := backedUp{site: newSite(t, flags...), flags: flags, dir: t.TempDir()}
	add(t, b.server, "bob")
	b.send(to("topic:prices", "only in Redis"))
	b.before = publish(t, b.server, team, 1, 3, 0)
	b.AwaitArchived()
	b.Redis.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0") // Redis would wait 5 s before it sends a dump.
	b.runManual(b.dir, "Back up")
	b.after = publish(t, b.server, team, 4, 6, 0)
	b.feed = b.readFeed(new(rig.Feed))
	return b
}

// restoreArchive stops the StateServer, and restores into another PostgreSQL, whose transaction IDs are unrelated.
func (b backedUp) restoreArchive() {
	b.t.Helper()
	b.server.Terminate()
	b.postgres = b.Archive(b.flags...)
	b.runManual(b.dir, "Restore the archive")
}

func (b backedUp) restoreRedis() {
	b.t.Helper()
	b.Redis.Stop()
	b.runManual(b.dir, "Restore Redis")
	b.Redis.Start()
}

func TestBackupOfRedisBesideACurrentArchive(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t)
	b.restoreRedis()
	b.send(to(team, "7"))
	expect(t, b.login("bob", b.after), team, "BEGIN RESUMED", "7")
	expectEqual(t, "the topic", b.read("topic:prices"), "only in Redis")
	expectEqual(t, "the feed", describeEntries(t, b.readFeed(b.feed).Of(team)), "+[bob] -[], "+numbers(1, 7))
}

func TestBackupOfTheArchiveBesideACurrentRedis(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t)
	b.restoreArchive()
	b.restartServer()
	b.awaitGuarantees()
	expectStatus(t, codes.FailedPrecondition, b.server.API.ReadFeed, &backend.ReadFeedRequest{PageToken: b.feed.Token})
	expectEqual(t, "the feed", describeEntries(t, b.readFeed(new(rig.Feed)).Of(team)), "+[bob] -[], "+numbers(1, 6))
	b.emptyRedis()
	expect(t, b.login("bob", b.after), team, "BEGIN RESUMED", "LIVE")
}

func TestBackupOfTheArchiveLeavesAHoleWhereRedisHasTrimmed(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, "--history-size", "10")
	head := b.bury(team)
	oldest := 101 - int(b.inRedis(team))
	b.restoreArchive()
	b.restartServer()
	b.awaitGuarantees()
	b.emptyRedis()
	expect(t, b.login("bob", head), team, "BEGIN RESUMED", "LIVE")
	bob := b.login("bob", b.before)
	expect(t, bob, team, "BEGIN TRIMMED")
	expectNumbers(t, bob, team, oldest, 100)
	expectEqual(t, "the messages", page(t, bob, messages, &protocol.MessagesCommand{Conversation: team, Limit: 200}), numbers(100, oldest)+", 3, 2, 1")
}

func TestBackupOfBothStores(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t)
	b.restoreArchive()
	b.restoreRedis()
	b.restartServer()
	// The feed grows past the old token's place, which must not make that token good again.
	for n := 104; n <= 110; n++ {
		b.send(to(team, fmt.Sprint(n)))
		b.AwaitArchived()
	}
	expect(t, b.login("bob", b.before), team, "BEGIN RESUMED", "104")
	expect(t, b.login("bob", b.after), team, "BEGIN DIVERGED", "+[bob] -[]", "1", "2", "3", "104")
	expectEqual(t, "the topic", b.read("topic:prices"), "only in Redis")
	expectStatus(t, codes.FailedPrecondition, b.server.API.ReadFeed, &backend.ReadFeedRequest{PageToken: b.feed.Token})
	expectEqual(t, "the feed", describeEntries(t, b.readFeed(new(rig.Feed)).Of(team)), "+[bob] -[], 1, 2, 3, "+numbers(104, 110))
}
