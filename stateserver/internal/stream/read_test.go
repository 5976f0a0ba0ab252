package stream_test

import (
	"bufio"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var roomy = stream.Limits{HistorySize: 10000, HistoryBytes: 16 << 20, HistoryTTL: time.Hour}

// logReads returns how many entries Redis reads during work, and in how many commands.
func logReads(f *storetest.Fixture, server *testenv.RedisServer, work func()) (entries, commands int) {
	f.T.Helper()
	conn, err := new(net.Dialer).DialContext(f.T.Context(), "tcp", server.Addr)
	f.OK(err)
	defer conn.Close()
	_, err = conn.Write([]byte("MONITOR\r\n"))
	f.OK(err)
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
		f.T.Fatal("MONITOR showed no read")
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
			f, server := storetest.OnRedis(t, roomy)
			read := stream.Read{Gateway: "gw", Cursor: f.Fill("topic:t", c.before, "")[c.before-1], MaxBytes: 32 << 10}
			head := f.Fill("topic:t", c.count, strings.Repeat("x", c.size))[c.count-1]

			entries, _ := logReads(f, server, func() {
				opened, err := f.Streams.Open(t.Context(), "ann", read)
				f.OK(err)
				for page := opened.Page; ; page = fetch(f, read) {
					for _, e := range page.GetEntries() {
						f.Equal("seq", e.GetSeq(), read.Cursor.GetSeq()+1)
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
	f, server := storetest.OnRedis(t, roomy)
	f.Fill("topic:t", 3000, "small")
	page := func(limit uint32, want int) (entries, commands int) {
		return logReads(f, server, func() {
			h, err := f.Streams.History(t.Context(), "ann", "topic:t", 0, limit)
			f.OK(err)
			f.Equal("entries and more", []any{len(h.Entries), h.More}, []any{want, true})
		})
	}
	if entries, commands := page(500, 500); entries > 505 || commands > 25 {
		t.Errorf("for 500 entries, Redis read %d in %d commands", entries, commands)
	}

	// The stream's average says nothing about these.
	f.Fill("topic:t", 20, strings.Repeat("x", 60000))
	if entries, _ := page(50, 8); entries > 15 {
		t.Errorf("for 8 large entries, Redis read %d", entries)
	}
	page(1, 1)
}

func TestUnwrittenTopicsCannotFillRedis(t *testing.T) {
	t.Parallel()
	open := func(f *storetest.Fixture, user string, first, count int) (opened int) {
		for n := range count {
			_, err := f.Streams.Open(f.T.Context(), user, stream.Read{Gateway: "gw", Cursor: storetest.Fresh(fmt.Sprint("topic:", user, first+n))})
			if err != nil {
				f.Fails(err, codes.ResourceExhausted, "topics that have no messages")
				break
			}
			opened++
		}
		return opened
	}

	t.Run("one user", func(t *testing.T) {
		t.Parallel()
		f, _ := storetest.OnRedis(t, storetest.Limits)
		before := stat(f, "memory", "used_memory")
		f.Equal("topics started", open(f, "ann", 0, 3000), 2000)
		t.Logf("%d bytes each", (stat(f, "memory", "used_memory")-before)/2000)
		f.Equal("topics opened again", open(f, "ann", 0, 10), 10)
		f.OK(f.Client.PExpire(t.Context(), f.Key("topic:ann0", "meta"), state.RenewTTL/4).Err())
		f.Equal("topics prolonged after their followers have gone", open(f, "ann", 0, 1), 0)
		f.Fill("topic:ann5000", 1, "")
		f.Equal("written topics opened", open(f, "ann", 5000, 1), 1)
		f.Equal("topics started by another", open(f, "bob", 0, 1), 1)
		f.Advance(state.RenewTTL)
		f.Equal("topics started later", open(f, "ann", 2000, 1), 1)
	})
	t.Run("many users", func(t *testing.T) {
		t.Parallel()
		f, _ := storetest.OnRedis(t, storetest.Limits, "--maxmemory", "16mb")
		var users sync.WaitGroup
		for user := range 72 {
			users.Go(func() {
				if opened := open(f, fmt.Sprint("user", user, "."), 0, protocol.MaxStreams-1); opened < 100 {
					t.Errorf("user %d could start only %d topics", user, opened)
				}
			})
		}
		users.Wait()
		f.Fill("user:bob", 100, "a bystander's message")
		t.Logf("Redis uses %d bytes", stat(f, "memory", "used_memory"))
	})
}

func testSnapshotUsesUpHistory(f *storetest.Fixture) {
	f = storetest.New(f.T, f.Client, stream.Limits{HistorySize: 100, HistoryBytes: 10000, HistoryTTL: time.Hour})
	used := func(want string) {
		f.T.Helper()
		s, err := f.Streams.GetSnapshot(f.T.Context(), "topic:t", false)
		f.OK(err)
		f.Equal("history used", fmt.Sprintf("%.2f %t", s.HistoryUsed, s.Usable), want)
	}
	put := func() { f.OK(f.Streams.PutSnapshot(f.T.Context(), f.Fill("topic:t", 1, "")[0], nil)) }

	put()
	f.Advance(50 * time.Minute)
	used("0.00 true")
	f.Fill("topic:t", 10, "")
	used("0.10 true")
	f.Fill("topic:t", 2, strings.Repeat("x", 1925))
	used("0.40 true")
	f.Advance(45 * time.Minute)
	used("0.75 true")
	f.Advance(16 * time.Minute)
	used("1.00 false")
	put()
	used("0.00 true")
}

func TestMemory(t *testing.T) {
	t.Parallel()
	const n = 10000
	data, _ := proto.Marshal(&protocol.MessageCommand{
		Uuid: "0b9f2c1e-6d4a-4c57-9a63-2f8e7d5b1c40", Content: strings.Repeat("x", 128),
		ReceiverId: "user-12345", SenderId: "user-54321", SentAt: time.Now().UnixMilli(),
	})
	for _, c := range []struct {
		name           string
		streams, limit int64
	}{{"a message", 10, 350}, {"an offline user", n, 1500}} {
		t.Run(c.name, func(t *testing.T) {
			f, _ := storetest.OnRedis(t, stream.Limits{HistorySize: n, HistoryBytes: 16 << 20, HistoryTTL: time.Hour})
			f.Fill("topic:warm-up", 1, "")
			used := func() int64 { return stat(f, "memory", "used_memory") - stat(f, "memory", "mem_clients_normal") }
			before := used()
			var senders sync.WaitGroup
			for sender := range int64(20) {
				senders.Go(func() {
					for i := sender; i < n; i += 20 {
						if _, err := f.Streams.Append(t.Context(), f.Message(fmt.Sprint("user:user-", i%c.streams), fmt.Sprint(i), string(data))); err != nil {
							t.Error(err)
						}
					}
				})
			}
			senders.Wait()
			each := (used() - before) / n
			t.Logf("%d bytes each", each)
			if each > c.limit {
				t.Errorf("%d bytes each, want at most %d", each, c.limit)
			}
		})
	}
}

func stat(f *storetest.Fixture, section, name string) (value int64) {
	f.T.Helper()
	_, text, _ := strings.Cut(f.Client.Info(f.T.Context(), section).Val(), "\n"+name+":")
	_, err := fmt.Sscanf(text, "%d", &value)
	f.OK(err)
	return value
}
