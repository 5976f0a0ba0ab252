package stream_test

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// testResume opens each cursor with its tag, which may take resume.lua, and without, which takes open.lua.
func testResume(f *storetest.Fixture) {
	ctx := f.T.Context()
	for _, name := range []string{"user:bob", "group:g"} {
		cursors := f.Fill("user:bob", 1, "")
		f.OK(f.Groups.AddMembers(ctx, "g", []string{"bob"}, storetest.Ignore))
		cursors = append(cursors[:0], f.Fill(name, 3, "old")...)
		f.Advance(storetest.Limits.HistoryTTL / 2)
		cursors = append(cursors, f.Fill(name, 3, "new")...)
		compare := func(when string) {
			for _, cursor := range cursors {
				untagged := proto.CloneOf(cursor)
				untagged.Tag = 0
				f.Equal(fmt.Sprint(name, " at ", cursor.GetSeq(), " ", when), f.Open("bob", cursor), f.Open("bob", untagged))
			}
		}
		compare("at first")
		f.Advance(storetest.Limits.HistoryTTL/2 + time.Second)
		compare("after some entries have expired")

		for _, cursor := range cursors[4:] {
			diverged := proto.CloneOf(cursor)
			diverged.Tag++
			f.Equal("with another tag", f.Open("bob", diverged).Begin.GetReason(), protocol.BeginReason_DIVERGED)
		}
	}
}

func testOnlySmall(f *storetest.Fixture) {
	read := stream.Read{Gateway: "gateway", Cursor: f.Fill("user:bob", 1, "")[0], OnlySmall: true}
	f.Fill("user:bob", 5, "small")
	opened, err := f.Streams.Open(f.T.Context(), "bob", read)
	f.OK(err)
	f.Equal("small entries", len(opened.Page.GetEntries()), 5)

	f.Fill("user:bob", 1, strings.Repeat("x", 9<<10))
	_, err = f.Streams.Open(f.T.Context(), "bob", read)
	f.Equal("a large page is put off", errors.Is(err, budget.ErrBusy), true)
}

func testAtHead(f *storetest.Fixture) {
	ctx := f.T.Context()
	f.OK(f.Groups.AddMembers(ctx, "g", []string{"bob", "eve"}, storetest.Ignore))
	f.OK(f.Groups.RemoveMembers(ctx, "g", []string{"eve"}, storetest.Ignore))
	g, inbox := f.Fill("group:g", 2, ""), f.Fill("user:carol", 1, "")
	cursors := []*protocol.Cursor{g[1], g[0], inbox[0], storetest.Fresh("group:none"), storetest.Fresh("bad")}
	for user, member := range map[string]bool{"bob": true, "eve": false, "mallory": false} {
		f.Equal(user, f.Streams.AtHead(ctx, user, "gateway of "+user, cursors), []bool{member, false, false, false, false})
	}

	f.Advance(state.LongRenewTTL - time.Second)
	f.Equal("routes", f.Append(f.Message("group:g", "1", "")).Gateways, []string{"gateway of bob"})
	f.Advance(time.Second)
	f.Equal("routes in the end", f.Append(f.Message("group:g", "2", "")).Gateways, []string{})
}
