package store_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/store"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var roomy = store.Limits{HistorySize: 10000, HistoryBytes: 16 << 20, HistoryTTL: time.Hour}

// logReads returns how many entries Redis reads during work, and in how many commands.
func logReads(f *fixture, server *testenv.RedisServer, work func()) (entries, commands int) {
	f.t.Helper()
	conn, err := new(net.Dialer).DialContext(f.t.Context(), "tcp", server.Addr)
	f.ok(err)
	defer conn.Close()
	_, err = conn.Write([]byte("MONITOR\r\n"))
	f.ok(err)
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, 1<<20)
	lines.Scan()

	work()
	server.Do("ECHO", "done")
	read := regexp.MustCompile(`"(?:LINDEX|LRANGE)" "[^"]*" "(-?\d+)"(?: "(-?\d+)")?`)
	for lines.Scan() && !strings.HasSuffix(lines.Text(), `"ECHO" "done"`) {
		if found := read.FindStringSubmatch(lines.Text()); found != nil {
			entries, commands = entries+1, commands+1
			if last, err := strconv.Atoi(found[2]); err == nil {
				first, _ := strconv.Atoi(found[1])
				entries += last - first
			}
		}
	}
	if commands == 0 {
		f.t.Fatal("MONITOR showed no read")
	}
	return entries, commands
}

func TestReplayReadsEachEntryOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name                      string
		before, count, size, most int
	}{
		{"large entries", 1, 100, 60000, 105},
		{"large entries after many small ones", 3000, 100, 60000, 110},
		{"small entries", 1, 2000, 100, 2005},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f, server := onRedis(t, roomy)
			read := store.Read{Gateway: "gw", Cursor: f.fill("topic:t", c.before, "")[c.before-1], MaxBytes: 32 << 10}
			head := f.fill("topic:t", c.count, strings.Repeat("x", c.size))[c.count-1]

			entries, _ := logReads(f, server, func() {
				opened, err := f.Open(t.Context(), "ann", read)
				f.ok(err)
				for page := opened.Page; ; page = f.fetch(read) {
					for _, e := range page.GetEntries() {
						f.equal("seq", e.GetSeq(), read.Cursor.GetSeq()+1)
						read.Cursor.Seq, read.Cursor.Tag = e.GetSeq(), e.GetTag()
					}
					if read.Cursor.GetSeq() == head.GetSeq() {
						return
					}
				}
			})
			t.Logf("Redis read %d entries", entries)
			if entries < c.count || entries > c.most {
				t.Errorf("want from %d to %d", c.count, c.most)
			}
		})
	}
}

func TestHistoryReadsRanges(t *testing.T) {
	t.Parallel()
	f, server := onRedis(t, roomy)
	f.fill("topic:t", 3000, "small")
	page := func(limit uint32, want int) (entries, commands int) {
		return logReads(f, server, func() {
			h, err := f.History(t.Context(), "ann", "topic:t", 0, limit)
			f.ok(err)
			f.equal("entries and more", []any{len(h.Entries), h.More}, []any{want, true})
		})
	}
	if entries, commands := page(500, 500); entries > 505 || commands > 25 {
		t.Errorf("for 500 entries, Redis read %d in %d commands", entries, commands)
	}

	// The stream's average says nothing about these.
	f.fill("topic:t", 20, strings.Repeat("x", 60000))
	if entries, _ := page(50, 8); entries > 15 {
		t.Errorf("for 8 large entries, Redis read %d", entries)
	}
	page(1, 1)
}

func TestUnwrittenTopicsCannotFillRedis(t *testing.T) {
	t.Parallel()
	open := func(f *fixture, user string, first, count int) (opened int) {
		for n := range count {
			_, err := f.Open(f.t.Context(), user, store.Read{Gateway: "gw", Cursor: fresh(fmt.Sprint("topic:", user, first+n))})
			if err != nil {
				f.fails(err, codes.ResourceExhausted, "topics that have no messages")
				break
			}
			opened++
		}
		return opened
	}

	t.Run("one user", func(t *testing.T) {
		t.Parallel()
		f, _ := onRedis(t, limits)
		before := stat(f, "memory", "used_memory")
		f.equal("topics started", open(f, "ann", 0, 3000), 2000)
		t.Logf("%d bytes each", (stat(f, "memory", "used_memory")-before)/2000)
		f.equal("topics opened again", open(f, "ann", 0, 10), 10)
		f.ok(f.client.PExpire(t.Context(), f.key("topic:ann0", "meta"), state.RenewTTL/4).Err())
		f.equal("topics prolonged after their followers have gone", open(f, "ann", 0, 1), 0)
		f.fill("topic:ann5000", 1, "")
		f.equal("written topics opened", open(f, "ann", 5000, 1), 1)
		f.equal("topics started by another", open(f, "bob", 0, 1), 1)
		f.advance(state.RenewTTL)
		f.equal("topics started later", open(f, "ann", 2000, 1), 1)
	})
	t.Run("many users", func(t *testing.T) {
		t.Parallel()
		f, _ := onRedis(t, limits, "--maxmemory", "16mb")
		var users sync.WaitGroup
		for user := range 72 {
			users.Go(func() {
				if opened := open(f, fmt.Sprint("user", user, "."), 0, protocol.MaxStreams-1); opened < 100 {
					t.Errorf("user %d could start only %d topics", user, opened)
				}
			})
		}
		users.Wait()
		f.fill("user:bob", 100, "a bystander's message")
		t.Logf("Redis uses %d bytes", stat(f, "memory", "used_memory"))
	})
}

func testSnapshotUsesUpHistory(f *fixture) {
	f = newFixture(f.t, f.client, store.Limits{HistorySize: 100, HistoryBytes: 10000, HistoryTTL: time.Hour})
	used := func(want string) {
		f.t.Helper()
		s, err := f.GetSnapshot(f.t.Context(), "topic:t", false)
		f.ok(err)
		f.equal("history used", fmt.Sprintf("%.2f %t", s.HistoryUsed, s.Usable), want)
	}
	put := func() { f.ok(f.PutSnapshot(f.t.Context(), f.fill("topic:t", 1, "")[0], nil)) }

	put()
	f.advance(50 * time.Minute)
	used("0.00 true")
	f.fill("topic:t", 10, "")
	used("0.10 true")
	f.fill("topic:t", 2, strings.Repeat("x", 1925))
	used("0.40 true")
	f.advance(45 * time.Minute)
	used("0.75 true")
	f.advance(16 * time.Minute)
	used("1.00 false")
	put()
	used("0.00 true")
}

func testStreamsTakeTurnsWithNotices(f *fixture) {
	add := func(stream string, count int) {
		for _, cursor := range f.fill(stream, count, "") {
			f.advance(time.Millisecond)
			f.ok(f.AddNotice(f.t.Context(), store.Notice{Cursor: cursor, Time: f.now()}))
		}
	}
	claim := func(c store.Claim, want ...string) {
		f.t.Helper()
		c.Hold = time.Hour
		notices, err := f.ClaimNotices(f.t.Context(), c)
		f.ok(err)
		var got []string
		for _, n := range notices {
			got = append(got, fmt.Sprint(n.Cursor.GetStream(), "@", n.Cursor.GetSeq()))
		}
		f.equal("notices", got, want)
	}

	add("topic:a", 20)
	add("topic:a b", 2)
	claim(store.Claim{Limit: 5}, "topic:a@1", "topic:a b@1", "topic:a@2", "topic:a b@2", "topic:a@3")
	add("topic:c", 1)
	claim(store.Claim{Limit: 10, Reserved: 9, Held: map[string]int{"topic:a": 3}}, "topic:a@4", "topic:c@1")

	// The first release takes notices from the queue, and leaves the index as it is.
	queue := f.key("offline", "queue")
	for _, notice := range f.client.ZRange(f.t.Context(), queue, 0, 15).Val() {
		if !strings.Contains(notice, " 20 ") {
			f.ok(f.client.ZRem(f.t.Context(), queue, notice).Err())
		}
	}
	claim(store.Claim{Limit: 10}, "topic:a@20")
	f.equal("keys of the index", f.client.Exists(f.t.Context(), f.key("offline", "due"), f.key("offline", "turns")).Val(), int64(0))
}

// A script's rarer branches may run in no other test.
func TestDocumentedACLHasEveryCommandOfTheScripts(t *testing.T) {
	t.Parallel()
	rules := testenv.DocumentedACL(t, 0, "")
	scripts, _ := filepath.Glob("lua/*.lua")
	shared, _ := filepath.Glob("lua/lib/*.lua")
	calls := 0
	for _, path := range append(scripts, shared...) {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, call := range regexp.MustCompile(`call\('(\w+)'`).FindAllSubmatch(source, -1) {
			if calls++; !slices.Contains(rules, "+"+strings.ToLower(string(call[1]))) {
				t.Errorf("%s calls %s, which the rules in docs/redis.md lack", path, call[1])
			}
		}
	}
	if calls == 0 {
		t.Error("found no calls")
	}
}
