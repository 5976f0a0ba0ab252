package storetest_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/notice"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

func TestRedisIsFull(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	ctx := t.Context()
	f.OK(f.Groups.AddMembers(ctx, "g", []string{"alice", "bob"}, storetest.Ignore))
	stored := f.Message("user:bob", "stored", "")
	cursor := f.Append(stored).Cursor
	server.Do("CONFIG", "SET", "maxmemory", "1")

	for _, name := range []string{"user:bob", "topic:new", "group:g"} {
		_, err := f.Streams.Append(ctx, f.Message(name, "new", ""))
		f.Fails(err, codes.ResourceExhausted, "full")
	}
	f.Fails(f.Groups.AddMembers(ctx, "g", []string{"carol"}, storetest.Ignore), codes.ResourceExhausted, "full")
	f.Equal("repeat", f.Append(stored).Cursor, cursor)
	second := f.Message("user:alice", "second copy", "")
	second.Mode = stream.Force
	f.Append(second)

	s := session.Session{User: "alice", Device: "phone", Connection: 1, Gateway: "gw", LoginAt: f.Now().UnixMilli()}
	_, err := f.Leases.Renew(ctx, "gw", 1, lease.Lease{Address: "127.0.0.1:1"})
	f.OK(err)
	_, err = f.Sessions.Admit(ctx, s, session.Login)
	f.OK(err)
	_, err = f.Sessions.Renew(ctx, []session.Session{s})
	f.OK(err)
	devices, err := f.Sessions.Devices(ctx, []string{"alice"})
	f.OK(err)
	f.Equal("devices", devices, [][]string{{"phone"}})
	f.Begins(f.Open("bob", storetest.Fresh("user:bob")), "FRESH after 0: [1 2]")
	f.Begins(f.Open("new", storetest.Fresh("user:new")), "FRESH after 0: []")
	f.Equal("broken", f.Broken(cursor), false)
	f.Equal("history", f.History("bob", "group:g", 0, 0), "[1] false")
	_, err = f.Streams.Follow(ctx, "other", []string{"user:bob"})
	f.OK(err)
	_, err = f.Sessions.Kick(ctx, "alice", "", time.Hour)
	f.OK(err)
	f.Release(s)
	f.OK(f.Notices.Add(ctx, notice.Notice{Cursor: cursor, Time: f.Now()}, 0))
	f.OK(f.Groups.RemoveMembers(ctx, "g", []string{"bob"}, storetest.Ignore))
	f.OK(f.Groups.Delete(ctx, "g", storetest.Ignore))
	f.Equal("warnings", len(f.DB.Check(ctx).Warnings), 1)
}
