package compat

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// awaitFeed waits until the feed has the given messages of a stream, and no others.
func awaitFeed(t *testing.T, s *rig.StateServer, stream string, want ...string) {
	t.Helper()
	var feed rig.Feed
	testenv.Eventually(t, fmt.Sprint("the feed to have ", want), func() error {
		if err := feed.CatchUp(t.Context(), s.API); err != nil {
			return err
		}
		var got []string
		for _, entry := range feed.Of(stream) {
			if m := entry.GetMessage(); m != nil {
				got = append(got, m.GetContent())
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("it has %q", got)
		}
		return nil
	})
}

func TestWhatAReleasedStateServerWritesIsArchived(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.Archive()
	released, today := cluster.Of(rig.Released).StateServer(), cluster.StateServer()
	g := cluster.Gateway()
	today.AwaitArchiveStatus(func(status rig.ArchiveStatus) bool { return status.Mixed })

	// The release writes streams of its own, and one by turns with today's StateServer.
	send(t, released, message(direct, "carol", "only the release"))
	addMembers(t, released, "team", "bob", "removed")
	send(t, today, message(group, "team", "1"))
	send(t, released, message(group, "team", "2"))
	send(t, today, message(group, "team", "3"))
	awaitFeed(t, today, "user:carol", "only the release")
	awaitFeed(t, today, "group:team", "1", "2", "3")

	// Its last writes come just before it leaves.
	_, err := released.API.RemoveMembers(t.Context(), &backend.RemoveMembersRequest{GroupId: "team", UserIds: []string{"removed"}})
	check(t, err)
	_, err = released.API.Kick(t.Context(), &backend.KickRequest{UserId: "carol", Ban: durationpb.New(time.Hour)})
	check(t, err)
	head := send(t, released, message(group, "team", "4"))
	released.Terminate()
	today.AwaitArchiveStatus(func(status rig.ArchiveStatus) bool { return !status.Mixed })
	cluster.AwaitArchived()

	cluster.Redis.Do("FLUSHALL")
	awaitFeed(t, today, "group:team", "1", "2", "3", "4")
	expectEqual(t, "the group", rig.Describe(t, cluster.Login(g, "bob", head).NextOf("group:team")), "BEGIN RESUMED")
	refused := cluster.Login(g, "removed").Call(protocol.CommandType_MESSAGE, message(group, "team", "hello"))
	expectEqual(t, "a removed member's send", codes.Code(refused.GetCode()).String(), "PermissionDenied")
	refused = rig.Dial(t, g.URL).Call(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: cluster.Token("carol")})
	expectEqual(t, "a banned user's login", codes.Code(refused.GetCode()).String(), "PermissionDenied")
}

func TestTheReleaseResumesClientsAfterARevertFromTheArchive(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	postgres := cluster.Archive("--archive-evict-after", "1s", "--archive-topics", "*")
	today, g := cluster.StateServer(), cluster.Gateway()
	addMembers(t, today, "team", "bob")
	cursors := map[string]*protocol.Cursor{}
	for conversation, receiver := range map[int32]string{direct: "bob", group: "team", topic: "prices"} {
		cursor := send(t, today, message(conversation, receiver, "seen"))
		cursors[cursor.GetStream()] = cursor
		send(t, today, message(conversation, receiver, "missed"))
	}
	_, err := today.API.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: cursors["topic:prices"], Data: []byte("total")})
	check(t, err)
	testenv.Eventually(t, "every stream to be evicted", func() error {
		if keys := cluster.Redis.Do("KEYS", "*:log").([]any); len(keys) > 0 {
			return fmt.Errorf("Redis has %v", keys)
		}
		return nil
	})

	today.Terminate()
	cluster.ArchiveTo(postgres.URL, "--archive-evict-after", "0", "--archive-topics", "*")
	today = cluster.StateServer()
	today.AwaitArchiveStatus(func(status rig.ArchiveStatus) bool { return status.AllInRedis })
	today.Terminate()
	g.Terminate()
	postgres.Stop()

	released := startDeployment(cluster.Of(rig.Released))
	for stream, cursor := range cursors {
		replay{"bob", stream, cursor, []string{"BEGIN RESUMED", "missed", "LIVE"}}.read(t, released)
	}
	replay{"bob", "topic:prices", nil, []string{"BEGIN FRESH total", "missed", "LIVE"}}.read(t, released)
	repeat := send(t, released.StateServer, message(group, "team", "seen"))
	expectEqual(t, "the seq of a repeat", fmt.Sprint(repeat.GetSeq()), "2")
	send(t, released.StateServer, message(group, "team", "after"))
	replay{"bob", "group:team", nil, []string{"BEGIN FRESH", "+[bob] -[]", "seen", "missed", "after", "LIVE"}}.read(t, released)
}
