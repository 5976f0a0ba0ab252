package system

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

// join adds a user to the groups numbered from first to last.
func join(t *testing.T, s *rig.StateServer, user string, first, last int) {
	t.Helper()
	for n := first; n <= last; n++ {
		_, err := s.API.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: fmt.Sprint(n), UserIds: []string{user}})
		check(t, err)
	}
}

// awaitStreams reads until so many streams are live or have ended, and returns how each got there.
func awaitStreams(t *testing.T, c *rig.Client, count int) map[string]string {
	t.Helper()
	outcomes := map[string]string{}
	for len(outcomes) < count {
		if command := c.Next(); command.GetType() == protocol.CommandType_LIVE || command.GetType() == protocol.CommandType_END {
			outcomes[command.GetCursor().GetStream()] = rig.Describe(t, command)
		}
	}
	return outcomes
}

func TestEveryCurrentGroupIsFollowed(t *testing.T) {
	t.Parallel()
	const changed, topics = 150, protocol.MaxStreams - protocol.MaxGroups - 1
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	join(t, server, "ann", 1, protocol.MaxGroups)
	ann := cluster.Login(g, "ann")
	var resume []*protocol.Cursor
	for stream := range awaitStreams(t, ann, 1+protocol.MaxGroups) {
		resume = append(resume, ann.Cursor(stream))
	}
	for n := range topics {
		resume = append(resume, &protocol.Cursor{Stream: fmt.Sprint("topic:", n)})
	}
	check(t, ann.Conn.Close())

	for n := 1; n <= changed; n++ {
		_, err := server.API.RemoveMembers(t.Context(), &backend.RemoveMembersRequest{GroupId: fmt.Sprint(n), UserIds: []string{"ann"}})
		check(t, err)
	}
	join(t, server, "ann", protocol.MaxGroups+1, protocol.MaxGroups+changed)

	// The second login also has the cursors of the new groups, and still those of the old.
	for range 2 {
		ann = cluster.Login(g, "ann", resume...)
		for stream, got := range awaitStreams(t, ann, protocol.MaxStreams+changed) {
			var n int
			want := "LIVE"
			if _, err := fmt.Sscanf(stream, "group:%d", &n); err == nil && n <= changed {
				want = "END 7"
			} else if n > protocol.MaxGroups {
				resume = append(resume, ann.Cursor(stream))
			}
			if got != want {
				t.Errorf("%s: got %s, want %s", stream, got, want)
			}
		}
	}
	if reply := ann.Call(subscribe, &protocol.SubscribeCommand{Stream: "topic:one too many"}); reply.GetCode() != int32(codes.ResourceExhausted) {
		t.Errorf("a topic beyond the limit got %v", reply)
	}
}

func TestTopicsLeaveRoomForANewGroup(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	var resume []*protocol.Cursor
	for n := range protocol.MaxStreams - 1 {
		resume = append(resume, &protocol.Cursor{Stream: fmt.Sprint("topic:", n)})
	}
	ann := cluster.Login(g, "ann", resume...)
	awaitStreams(t, ann, protocol.MaxStreams)
	join(t, server, "ann", 1, 1)
	expect(t, ann, "group:1", "BEGIN FRESH", "+[ann] -[]", "LIVE")
}

func TestLoginWithTooManyCursorsIsRefused(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	g := cluster.Gateway()
	var resume []*protocol.Cursor
	for n := range protocol.MaxCursors {
		resume = append(resume, &protocol.Cursor{Stream: fmt.Sprint("group:", n)})
	}
	for stream, got := range awaitStreams(t, cluster.Login(g, "ann", resume...), 1+len(resume)) {
		if got != "END 5" && stream != "user:ann" {
			t.Errorf("at the limit, %s got %s", stream, got)
		}
	}

	ann := rig.Dial(t, g.URL)
	reply := ann.Call(login, &protocol.LoginCommand{Token: cluster.Token("ann"), Resume: append(resume, &protocol.Cursor{})})
	if reply.GetCode() != int32(codes.InvalidArgument) || !strings.Contains(reply.GetMsg(), "1901 cursors") {
		t.Errorf("beyond the limit, the login got %v", reply)
	}
	expectClose(t, ann, protocol.CloseTokenRefused)
}

func TestPausedStreamWaitsForSubscribe(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, old := cluster.StateServer(), cluster.Gateway()
	join(t, server, "ann", 1, 1)
	ann := cluster.Login(old, "ann")
	expect(t, ann, "group:1", "BEGIN FRESH", "+[ann] -[]", "LIVE")
	ann.Must(protocol.CommandType_PAUSE, &protocol.SubscribeCommand{Stream: "group:1"})
	publish(t, server, "group:1", 1, 3, 0)

	// A handover and a new group each open the inbox again, which names all of the user's groups.
	cluster.TakeOver(old)
	join(t, server, "ann", 2, 2)
	expect(t, ann, "group:2", "BEGIN FRESH", "+[ann] -[]", "LIVE")

	ann.Must(subscribe, &protocol.SubscribeCommand{Stream: "group:1", Resume: ann.Cursor("group:1")})
	expect(t, ann, "group:1", "BEGIN RESUMED", "1", "2", "3", "LIVE")
}

func TestBeginSaysWhenEntriesAreMissing(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer("--history-size", "5"), cluster.Gateway()
	ann := cluster.Login(g, "ann")
	const stream = "topic:stock"
	begins := func(command *protocol.SubscribeCommand, want string) {
		t.Helper()
		command.Stream = stream
		ann.Must(subscribe, command)
		first := ann.NextOf(stream)
		var begin protocol.Begin
		check(t, proto.Unmarshal(first.GetData(), &begin))
		if got := fmt.Sprint(rig.Describe(t, first), " at ", first.GetCursor().GetSeq(), ", truncated: ", begin.GetTruncated()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		for command := first; command.GetType() != protocol.CommandType_LIVE; {
			command = ann.NextOf(stream)
		}
		ann.Must(protocol.CommandType_UNSUBSCRIBE, command)
	}
	snapshot := func(at *protocol.Cursor) {
		t.Helper()
		_, err := server.API.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: at, Data: []byte("total")})
		check(t, err)
	}

	second := publish(t, server, stream, 1, 2, 0)
	begins(&protocol.SubscribeCommand{}, "BEGIN FRESH at 0, truncated: false")
	snapshot(second)
	begins(&protocol.SubscribeCommand{}, "BEGIN FRESH total at 2, truncated: false")

	kept := publish(t, server, stream, 3, 17, 0)
	head := publish(t, server, stream, 18, 20, 0)
	begins(&protocol.SubscribeCommand{}, "BEGIN FRESH at 15, truncated: true")
	begins(&protocol.SubscribeCommand{Resume: second}, "BEGIN TRIMMED at 15, truncated: true")
	begins(&protocol.SubscribeCommand{Resume: &protocol.Cursor{Epoch: "other", Seq: 17}}, "BEGIN NEW_EPOCH at 15, truncated: true")
	begins(&protocol.SubscribeCommand{Resume: kept}, "BEGIN RESUMED at 17, truncated: false")
	begins(&protocol.SubscribeCommand{Resume: kept, LatestOnly: true}, "BEGIN RESUMED at 19, truncated: true")

	snapshot(head)
	begins(&protocol.SubscribeCommand{Resume: second}, "BEGIN TRIMMED total at 20, truncated: false")
}

func TestStreamsBeginAgainOnceAScriptErrorIsMended(t *testing.T) {
	t.Parallel()
	const groups = 10
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	join(t, server, "ann", 1, groups)
	var resume []*protocol.Cursor
	for n := 1; n <= groups; n++ {
		resume = append(resume, &protocol.Cursor{Stream: fmt.Sprint("group:", n)})
	}
	cluster.Redis.Do("ACL", "SETUSER", "holdfast", "-lindex")
	ann := cluster.Login(g, "ann", resume...)
	all := func(want string) {
		t.Helper()
		for stream, got := range awaitStreams(t, ann, 1+groups) {
			if got != want {
				t.Errorf("%s: got %s, want %s", stream, got, want)
			}
		}
	}
	all("END 13")
	server.AwaitLog("no permissions to run the 'lindex' command")
	g.AwaitMetric(0, "holdfast_gateway_subscriptions_behind") // They are not opened over and over.

	cluster.Redis.Do("ACL", "SETUSER", "holdfast", "+lindex")
	all("LIVE")
}

func TestGroupThatWasLeftIsFinishedOnceAScriptErrorIsMended(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	add(t, server, "ann")
	ann := cluster.Login(g, "ann")
	expect(t, ann, team, "BEGIN FRESH", "+[ann] -[]", "LIVE")
	check(t, ann.Conn.Close())
	publish(t, server, team, 1, 2, 0)
	remove(t, server, "ann")

	cluster.Redis.Do("ACL", "SETUSER", "holdfast", "-lindex")
	ann = cluster.Login(g, "ann", ann.Cursor(team))
	expect(t, ann, team, "END 13")
	cluster.Redis.Do("ACL", "SETUSER", "holdfast", "+lindex")
	expect(t, ann, team, "BEGIN RESUMED", "1", "2", "+[] -[ann]", "END 7")
}

func TestPausedGroupBeginsAgainAfterARejoin(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	join(t, server, "ann", 1, 1)
	ann := cluster.Login(g, "ann")
	expect(t, ann, "group:1", "BEGIN FRESH", "+[ann] -[]", "LIVE")
	ann.Must(protocol.CommandType_PAUSE, &protocol.SubscribeCommand{Stream: "group:1"})
	_, err := server.API.DeleteGroup(t.Context(), &backend.DeleteGroupRequest{GroupId: "1"})
	check(t, err)
	join(t, server, "ann", 2, 2)
	expect(t, ann, "group:2", "BEGIN FRESH") // so the gateway has seen a list without the first

	join(t, server, "ann", 1, 1)
	expect(t, ann, "group:1", "BEGIN NEW_EPOCH", "+[ann] -[]", "LIVE")
}

func TestRefusedRestartEndsAPause(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	join(t, server, "ann", 1, 1)
	ann := cluster.Login(g, "ann")
	expect(t, ann, "group:1", "BEGIN FRESH", "+[ann] -[]", "LIVE")
	// With the inbox paused too, the gateway never sees a list without the group.
	for _, stream := range []string{"user:ann", "group:1"} {
		ann.Must(protocol.CommandType_PAUSE, &protocol.SubscribeCommand{Stream: stream})
	}
	_, err := server.API.DeleteGroup(t.Context(), &backend.DeleteGroupRequest{GroupId: "1"})
	check(t, err)
	if reply := ann.Call(subscribe, &protocol.SubscribeCommand{Stream: "group:1"}); reply.GetCode() != int32(codes.NotFound) {
		t.Fatalf("the restart got %v", reply)
	}

	join(t, server, "ann", 1, 1)
	ann.Must(subscribe, &protocol.SubscribeCommand{Stream: "user:ann"})
	expect(t, ann, "group:1", "BEGIN NEW_EPOCH", "+[ann] -[]", "LIVE")
}
