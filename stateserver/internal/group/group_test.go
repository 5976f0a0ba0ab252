package group_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

func TestGroups(t *testing.T) {
	storetest.Run(t, map[string]func(*storetest.Fixture){
		"a member sees from joining to removal":  testMemberRange,
		"membership changes are safe to repeat":  testMembershipRepeats,
		"a retry completes a half-made change":   testHalfMadeChange,
		"members are listed in pages":            testListMembers,
		"former members are forgotten":           testFormerMembers,
		"a deleted group starts anew":            testDeleteGroup,
		"a retry passes the limit of groups":     testHalfMadeAdditionAtTheLimit,
		"deletion completes a half-made removal": testHalfMadeRemovalAndDeletion,
		"concurrent additions keep to the limit": testGroupLimit,
		"a repeated change publishes the heads":  testRepeatPublishesTheHeads,
	})
}

func add(f *storetest.Fixture, users ...string) {
	f.T.Helper()
	f.OK(f.Groups.AddMembers(f.T.Context(), "g", users, storetest.Ignore))
}

func remove(f *storetest.Fixture, users ...string) {
	f.T.Helper()
	f.OK(f.Groups.RemoveMembers(f.T.Context(), "g", users, storetest.Ignore))
}

func refused(f *storetest.Fixture, user string, c *protocol.Cursor, code codes.Code) {
	f.T.Helper()
	_, err := f.Streams.Open(f.T.Context(), user, stream.Read{Gateway: "gw", Cursor: c})
	f.Fails(err, code, "group")
}

// changes describes the membership entries of a stream, as "GROUP +ADDED -REMOVED".
func changes(f *storetest.Fixture, name string) (list []string) {
	f.T.Helper()
	h, err := f.Streams.History(f.T.Context(), "", name, 0, 0)
	f.OK(err)
	for _, e := range slices.Backward(h.Entries) {
		var m protocol.Membership
		f.OK(proto.Unmarshal(e.Data, &m))
		f.Equal("marks", e.Marks, slices.Concat(m.GetAdded(), m.GetRemoved()))
		list = append(list, fmt.Sprintf("%s +%v -%v", m.GetGroupId(), m.GetAdded(), m.GetRemoved()))
	}
	return list
}

func testMemberRange(f *storetest.Fixture) {
	ctx := f.T.Context()
	send := func(member, uuid string) error {
		m := f.Message("group:g", uuid, "")
		m.Sender = member
		_, err := f.Streams.Append(ctx, m)
		return err
	}
	refused(f, "bob", storetest.Fresh("group:g"), codes.NotFound)
	f.Fails(send("bob", "x"), codes.NotFound, "group")

	add(f, "alice")          // 1
	f.Fill("group:g", 1, "") // 2
	refused(f, "bob", storetest.Fresh("group:g"), codes.PermissionDenied)
	add(f, "bob")                         // 3
	behind := f.Fill("group:g", 1, "")[0] // 4
	f.OK(send("bob", "in time"))          // 5
	f.Begins(f.Open("bob", storetest.Fresh("group:g")), "FRESH after 2: [3 4 5]")
	f.Begins(f.Open("bob", &protocol.Cursor{Stream: "group:g", Epoch: behind.GetEpoch()}), "REJOINED after 2: [3 4 5]")

	remove(f, "bob")         // 6
	f.Fill("group:g", 2, "") // 7, 8
	o := f.Open("bob", behind)
	f.Begins(o, "RESUMED after 4: [5 6]")
	f.Equal("checked seq", o.CheckedSeq, uint64(5))
	f.Equal("history", f.History("bob", "group:g", 0, 0), "[6 5 4 3] false")
	for _, before := range []uint64{8, 1 << 40} {
		_, err := f.Streams.History(ctx, "bob", "group:g", before, 0)
		f.Fails(err, codes.OutOfRange, "ends at seq 6")
	}
	refused(f, "bob", &protocol.Cursor{Stream: "group:g", Epoch: behind.GetEpoch(), Seq: 6}, codes.PermissionDenied)
	f.Fails(send("bob", "too late"), codes.PermissionDenied, "member")
	f.OK(send("bob", "in time"))
	_, err := f.Streams.Audience(ctx, "group:g", "bob")
	f.Fails(err, codes.PermissionDenied, "member")
	audience, err := f.Streams.Audience(ctx, "group:g", "alice")
	f.OK(err)
	f.Equal("audience", audience, stream.Audience{Epoch: behind.GetEpoch(), Seq: 6, Gateways: []string{"gw"}})

	add(f, "bob") // 9
	o = f.Open("bob", behind)
	f.Begins(o, "REJOINED after 8: [9]")
	f.Equal("checked seq", o.CheckedSeq, uint64(9))
	f.Equal("history", f.History("bob", "group:g", 0, 0), "[9] false")
	f.Equal("history from in between", f.History("bob", "group:g", 8, 0), "[] false")
	f.Begins(f.Open("bob", &protocol.Cursor{Stream: "group:g", Epoch: "other"}), "NEW_EPOCH after 8: [9]")
}

func testMembershipRepeats(f *storetest.Fixture) {
	f.Fails(f.Groups.RemoveMembers(f.T.Context(), "g", []string{"bob"}, storetest.Ignore), codes.NotFound, "group")
	add(f, "bob", "alice", "bob")
	add(f, "bob", "alice")
	add(f, "bob", "carol")
	remove(f, "bob", "stranger")
	remove(f, "bob", "stranger")
	f.Equal("group", changes(f, "group:g"), []string{"g +[alice bob] -[]", "g +[carol] -[]", "g +[] -[bob]"})
	f.Equal("inbox", changes(f, "user:bob"), []string{"g +[bob] -[]", "g +[] -[bob]"})
	f.Equal("a stranger's inbox", changes(f, "user:stranger"), []string{})
	f.Equal("bob's groups", f.Open("bob", storetest.Fresh("user:bob")).Groups, []string{})
	f.Equal("alice's groups", f.Open("alice", storetest.Fresh("user:alice")).Groups, []string{"g"})
}

func testHalfMadeChange(f *storetest.Fixture) {
	// The first update is the group's, so this stops between the two writes.
	ctx, cancel := context.WithCancel(f.T.Context())
	f.Fails(f.Groups.AddMembers(ctx, "g", []string{"bob"}, func(stream.Update) { cancel() }), codes.Unavailable, "store")
	f.Equal("groups", f.Open("bob", storetest.Fresh("user:bob")).Groups, []string{})
	add(f, "bob")
	f.Equal("groups", f.Open("bob", storetest.Fresh("user:bob")).Groups, []string{"g"})
	f.Equal("group", changes(f, "group:g"), []string{"g +[bob] -[]"})

	// An addition whose second write comes after a whole removal must lose.
	overtaken := false
	f.OK(f.Groups.AddMembers(f.T.Context(), "g", []string{"carol"}, func(stream.Update) {
		if !overtaken {
			overtaken = true
			remove(f, "carol")
		}
	}))
	f.Equal("groups", f.Open("carol", storetest.Fresh("user:carol")).Groups, []string{})
}

func testListMembers(f *storetest.Fixture) {
	add(f, "d", "B", "é", "a") // 1
	add(f, "c")                // 2
	list := func(after string, limit int, seq uint64) group.Members {
		members, err := f.Groups.Members(f.T.Context(), "g", after, limit, seq)
		f.OK(err)
		return members
	}
	f.Equal("first page", list("", 3, 0), group.Members{Users: []string{"B", "a", "c"}, Next: "c", Total: 5})
	f.Equal("last page", list("c", 2, 0), group.Members{Users: []string{"d", "é"}, Total: 5})
	f.Equal("as of seq 1", list("", 3, 1), group.Members{Users: []string{"B", "a"}, Next: "c", Total: 5})
}

func testFormerMembers(f *storetest.Fixture) {
	add(f, "alice", "bob")
	remove(f, "bob")
	f.Advance(2 * time.Hour)
	refused(f, "bob", storetest.Fresh("group:g"), codes.PermissionDenied)
	add(f, "carol")
	f.Equal("records", f.Client.HLen(f.T.Context(), f.Key("group:g", "ranges")).Val(), int64(2))
}

func testDeleteGroup(f *storetest.Fixture) {
	ctx := f.T.Context()
	add(f, "alice", "bob")
	old := f.Open("bob", storetest.Fresh("group:g")).Cursor
	f.Append(f.Message("group:g", "1", ""))

	cut, cancel := context.WithCancel(ctx)
	var followers []string
	err := f.Groups.Delete(cut, "g", func(u stream.Update) { followers = slices.Concat(followers, u.Gateways); cancel() })
	f.Fails(err, codes.Unavailable, "store")
	f.Equal("followers", followers, []string{"gw"})
	refused(f, "bob", old, codes.NotFound)
	f.Equal("broken", f.Broken(old), true)
	f.Fails(f.Groups.AddMembers(ctx, "g", []string{"bob"}, storetest.Ignore), codes.FailedPrecondition, "being deleted")

	for range 2 {
		f.OK(f.Groups.Delete(ctx, "g", storetest.Ignore))
	}
	f.Equal("groups", f.Open("alice", storetest.Fresh("user:alice")).Groups, []string{})

	add(f, "bob")
	f.Equal("inbox", changes(f, "user:bob"), []string{"g +[bob] -[]", "g +[] -[bob]", "g +[bob] -[]"})
	f.Equal("a uuid of the old group is a repeat", f.Append(f.Message("group:g", "1", "")).Repeat, false)
	f.Begins(f.Open("bob", old), "NEW_EPOCH after 0: [1 2]")
	refused(f, "alice", old, codes.PermissionDenied)
	f.Equal("TTL of the new group", f.Client.PTTL(ctx, f.Key("group:g", "meta")).Val(), time.Duration(-1))
}

// cut stops a change to the group g between its two writes.
func cut(f *storetest.Fixture, change func(context.Context, string, []string, func(stream.Update)) error, users ...string) {
	f.T.Helper()
	ctx, cancel := context.WithCancel(f.T.Context())
	defer cancel()
	f.Fails(change(ctx, "g", users, func(stream.Update) { cancel() }), codes.Unavailable, "store")
}

// fillIndex leaves a user room for only so many more groups.
func fillIndex(f *storetest.Fixture, user string, room int) {
	f.T.Helper()
	groups := map[string]any{}
	for i := range protocol.MaxGroups - room {
		groups[fmt.Sprint("other-", i)] = 1
	}
	f.OK(f.Client.HSet(f.T.Context(), f.Key("user:"+user, "groups"), groups).Err())
}

func groupsOf(f *storetest.Fixture, user string) []string {
	f.T.Helper()
	return f.Open(user, storetest.Fresh("user:"+user)).Groups
}

func testHalfMadeAdditionAtTheLimit(f *storetest.Fixture) {
	cut(f, f.Groups.AddMembers, "alice", "bob")
	f.Advance(time.Hour)
	fillIndex(f, "alice", 0)
	add(f, "alice", "bob")
	f.Equal("alice has the group", slices.Contains(groupsOf(f, "alice"), "g"), true)
	f.Equal("bob's groups", groupsOf(f, "bob"), []string{"g"})
}

func testHalfMadeRemovalAndDeletion(f *storetest.Fixture) {
	ctx := f.T.Context()
	add(f, "alice", "bob", "carol")
	cut(f, f.Groups.RemoveMembers, "carol")
	f.Advance(2 * time.Hour) // the next change forgets carol
	cut(f, f.Groups.RemoveMembers, "bob")
	f.OK(f.Groups.Delete(ctx, "g", storetest.Ignore))
	f.Equal("bob's groups", groupsOf(f, "bob"), []string{})

	f.Fails(f.Groups.RemoveMembers(ctx, "g", []string{"carol"}, storetest.Ignore), codes.NotFound, "group")
	f.Equal("carol's groups", groupsOf(f, "carol"), []string{})
	add(f, "carol")
	f.Equal("carol's groups once it is made again", groupsOf(f, "carol"), []string{"g"})
}

func testGroupLimit(f *storetest.Fixture) {
	ctx := f.T.Context()
	fillIndex(f, "alice", 3)
	var additions sync.WaitGroup
	for i := range 30 {
		additions.Go(func() {
			if err := f.Groups.AddMembers(ctx, fmt.Sprint(i), []string{"alice"}, storetest.Ignore); err != nil {
				f.Fails(err, codes.FailedPrecondition, "limit")
			}
		})
	}
	additions.Wait()
	f.Equal("alice's groups", len(groupsOf(f, "alice")), protocol.MaxGroups)

	// A refused call gives bob's last place back, and one that is cut holds it for a while.
	fillIndex(f, "bob", 1)
	f.Fails(f.Groups.AddMembers(ctx, "refused", []string{"alice", "bob"}, storetest.Ignore), codes.FailedPrecondition, `"alice"`)
	cut(f, f.Groups.AddMembers, "bob")
	f.Fails(f.Groups.AddMembers(ctx, "g", []string{"alice", "bob"}, storetest.Ignore), codes.FailedPrecondition, `"alice"`)
	f.Fails(f.Groups.AddMembers(ctx, "other", []string{"bob"}, storetest.Ignore), codes.FailedPrecondition, `"bob"`)
	f.Advance(2 * time.Minute)
	f.OK(f.Groups.AddMembers(ctx, "other", []string{"bob"}, storetest.Ignore))
}

func testRepeatPublishesTheHeads(f *storetest.Fixture) {
	add(f, "alice", "bob")
	f.Open("alice", storetest.Fresh("group:g"))
	f.Open("bob", storetest.Fresh("user:bob"))
	for _, change := range []func(context.Context, string, []string, func(stream.Update)) error{f.Groups.RemoveMembers, f.Groups.AddMembers} {
		var want, got []stream.Update
		f.OK(change(f.T.Context(), "g", []string{"bob"}, func(u stream.Update) {
			want = append(want, stream.Update{Head: u.Entry.Cursor, Gateways: []string{"gw"}})
		}))
		f.OK(change(f.T.Context(), "g", []string{"bob"}, func(u stream.Update) { got = append(got, u) }))
		f.Equal("streams that changed", len(want), 2)
		f.Equal("updates of the repeat", got, want)
	}
}

func TestGroupLimit(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnRedis(t, storetest.Limits)
	for i := range protocol.MaxGroups {
		f.OK(f.Groups.AddMembers(t.Context(), fmt.Sprint(i), []string{"bob"}, storetest.Ignore))
	}
	f.OK(f.Groups.AddMembers(t.Context(), "0", []string{"bob"}, storetest.Ignore))
	f.Fails(f.Groups.AddMembers(t.Context(), "g", []string{"alice", "bob"}, storetest.Ignore), codes.FailedPrecondition, `"bob" is in 900 groups`)
	refused(f, "alice", storetest.Fresh("group:g"), codes.NotFound)
}

// The cost is counted in Redis commands, which unlike time is exact.
func TestLargeGroupCostsTheSenderNoMore(t *testing.T) {
	t.Parallel()
	f, server := storetest.OnRedis(t, storetest.Limits)
	add(f, "alice", "bob")
	commands := func() int {
		n, err := strconv.Atoi(f.Client.(*redis.Client).InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed"))
		f.OK(err)
		return n
	}
	cost := func() any {
		m := f.Message("group:g", rand.Text(), "")
		m.Sender = "alice"
		before := commands()
		f.Append(m)
		return commands() - before
	}
	cost() // which loads the script, and starts a dedupe generation
	small := cost()

	for batch := range 3 {
		users := make([]string, 1000)
		for i := range users {
			users[i] = fmt.Sprint(batch, "-", i)
		}
		add(f, users...)
	}
	f.Equal("commands for a message", cost(), small)

	f.OK(f.Groups.Delete(t.Context(), "g", storetest.Ignore))
	f.Equal("lists of groups left", server.Do("KEYS", "*:groups"), []any{})
}
