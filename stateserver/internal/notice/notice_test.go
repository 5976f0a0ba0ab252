package notice_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/notice"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
)

func TestNotices(t *testing.T) {
	storetest.Run(t, map[string]func(*storetest.Fixture){
		"notices are handed out until settled": testNotices,
		"streams take turns with notices":      testStreamsTakeTurnsWithNotices,
	})
}

func testNotices(f *storetest.Fixture) {
	ctx := f.T.Context()
	claim := func(want ...notice.Notice) {
		f.T.Helper()
		got, err := f.Notices.Claim(ctx, notice.Claim{Limit: 10, Hold: time.Minute})
		f.OK(err)
		f.Equal("notices", got, want)
	}
	n := notice.Notice{Cursor: f.Fill("user:bob b", 1, "")[0], Time: f.Now()}
	f.OK(f.Notices.Add(ctx, n, 0))
	claim(n)
	claim()
	f.Advance(time.Minute)
	claim(n)

	next := notice.Notice{Cursor: n.Cursor, Time: n.Time, After: "carol c"}
	f.OK(f.Notices.Settle(ctx, n, &next, time.Second))
	claim()
	f.Advance(time.Second)
	claim(next)
	f.OK(f.Notices.Settle(ctx, next, nil, 0))
	f.OK(f.Notices.Add(ctx, n, 0))
	f.Advance(time.Hour)
	claim()
}

func testStreamsTakeTurnsWithNotices(f *storetest.Fixture) {
	add := func(name string, count int) {
		for _, cursor := range f.Fill(name, count, "") {
			f.Advance(time.Millisecond)
			f.OK(f.Notices.Add(f.T.Context(), notice.Notice{Cursor: cursor, Time: f.Now()}, 0))
		}
	}
	claim := func(c notice.Claim, want ...string) {
		f.T.Helper()
		c.Hold = time.Hour
		notices, err := f.Notices.Claim(f.T.Context(), c)
		f.OK(err)
		var got []string
		for _, n := range notices {
			got = append(got, fmt.Sprint(n.Cursor.GetStream(), "@", n.Cursor.GetSeq()))
		}
		f.Equal("notices", got, want)
	}

	add("topic:a", 20)
	add("topic:a b", 2)
	claim(notice.Claim{Limit: 5}, "topic:a@1", "topic:a b@1", "topic:a@2", "topic:a b@2", "topic:a@3")
	add("topic:c", 1)
	claim(notice.Claim{Limit: 10, Reserved: 9, Held: map[string]int{"topic:a": 3}}, "topic:a@4", "topic:c@1")

	// The first release takes notices from the queue, and leaves the index as it is.
	queue := f.Key("offline", "queue")
	for _, notice := range f.Client.ZRange(f.T.Context(), queue, 0, 15).Val() {
		if !strings.Contains(notice, " 20 ") {
			f.OK(f.Client.ZRem(f.T.Context(), queue, notice).Err())
		}
	}
	claim(notice.Claim{Limit: 10}, "topic:a@20")
	f.Equal("keys of the index", f.Client.Exists(f.T.Context(), f.Key("offline", "due"), f.Key("offline", "turns")).Val(), int64(0))
}
