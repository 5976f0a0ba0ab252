package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// site is a StateServer, and a database for followers.
type site struct {
	t       *testing.T
	cluster *rig.Cluster
	server  *rig.StateServer
	feed    string // the example's binary
	path    string
	index   *index
}

func openSite(t *testing.T, cluster *rig.Cluster) *site {
	s := &site{t: t, cluster: cluster, server: cluster.StateServer(), feed: testenv.Build(t, "./examples/feed")}
	s.path, s.index = tempIndex(t)
	return s
}

func (s *site) follow() *testenv.Process {
	return testenv.Start(s.t, s.feed, "follow", "-api", "http://"+s.server.APIAddr, "-api-key", s.cluster.APIKey, "-db", s.path, "-pause", "20ms")
}

// call repeats a call of the backend API until it succeeds, as it may not just after PostgreSQL has started.
func call[Request, Response any](s *site, method func(context.Context, Request, ...grpc.CallOption) (Response, error), req Request) (resp Response) {
	s.t.Helper()
	testenv.Eventually(s.t, "the backend API", func() (err error) {
		resp, err = method(s.t.Context(), req)
		return err
	})
	return resp
}

// send returns the message's seq, which for a direct one is in the receiver's inbox.
func (s *site) send(sender string, kind int32, receiver, content string) uint64 {
	s.t.Helper()
	m := &protocol.MessageCommand{Uuid: content, SenderId: sender, ConversationType: kind, ReceiverId: receiver, Content: content}
	return call(s, s.server.API.Send, &backend.SendRequest{Message: m}).GetCursor().GetSeq()
}

func (s *site) await(word string, want ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the index", func() error { return finds(s.t, s.index, word, want...) })
}

func TestIndexFollowsEveryChange(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.Archive("--archive-topics", "menu")
	s := openSite(t, cluster)
	api := s.server.API
	s.follow()

	call(s, api.AddMembers, &backend.AddMembersRequest{GroupId: "team", UserIds: []string{"alice", "bob"}})
	direct := s.send("alice", protocol.ConversationDirect, "bob", "tea at noon")
	group := s.send("alice", protocol.ConversationGroup, "team", "tea is cold")
	s.await("tea", "alice group:team tea is cold", "alice user:bob tea at noon")

	edit := &backend.AmendRequest_Edit{Edit: &protocol.Edit{Content: "coffee at noon"}}
	call(s, api.Amend, &backend.AmendRequest{UserId: "bob", Conversation: "user:alice", Seq: direct, Change: edit})
	call(s, api.Amend, &backend.AmendRequest{Conversation: "group:team", Seq: group, Change: &backend.AmendRequest_Recall{Recall: true}})
	s.await("tea")
	s.await("coffee", "alice user:bob coffee at noon")

	s.send("alice", protocol.ConversationGroup, "team", "coffee is hot")
	s.await("hot", "alice group:team coffee is hot")
	call(s, api.DeleteGroup, &backend.DeleteGroupRequest{GroupId: "team"})
	s.await("hot")

	s.send("bob", protocol.ConversationDirect, "alice", "no coffee")
	s.send("bob", protocol.ConversationTopic, "menu", "coffee is off")
	s.await("coffee", "alice user:bob coffee at noon", "bob topic:menu coffee is off", "bob user:alice no coffee")
	testenv.Eventually(t, "bob's erasure", func() error {
		if !call(s, api.EraseUser, &backend.EraseUserRequest{UserId: "bob"}).GetDone() {
			return errors.New("it is not done")
		}
		return nil
	})
	s.await("coffee", "alice user:bob coffee at noon") // Alice still has her own copy.

	search := testenv.Start(t, s.feed, "search", "-db", s.path, "noon", "coffee")
	if code := search.Wait(); code != 0 || !strings.HasSuffix(search.Log(), `  alice to user:bob: "coffee at noon"`+"\n") {
		t.Errorf("exit code %d after:\n%s", code, search.Log())
	}
}

func TestFollowerOutlastsAKillAndAnOutage(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	postgres := cluster.Archive()
	s := openSite(t, cluster)
	first := s.follow()
	s.send("", protocol.ConversationDirect, "bob", "tea 1")
	s.await("tea", " user:bob tea 1")
	first.Kill()

	postgres.Stop()
	s.send("", protocol.ConversationDirect, "bob", "tea 2")
	second := s.follow()
	awaitLog(t, second, "will try again: unavailable")
	postgres.Start()
	awaitLog(t, second, "read 1 entries") // It would have read both without its token.
	s.await("tea", " user:bob tea 1", " user:bob tea 2")
}

func TestFollowerExitsWithoutAnArchive(t *testing.T) {
	t.Parallel()
	follower := openSite(t, rig.New(t)).follow()
	if code := follower.Wait(); code != 1 || !strings.Contains(follower.Log(), "failed_precondition") {
		t.Errorf("exit code %d after:\n%s", code, follower.Log())
	}
}

func awaitLog(t *testing.T, p *testenv.Process, text string) {
	t.Helper()
	testenv.Eventually(t, text+" in the follower's output", func() error {
		if !strings.Contains(p.Log(), text) {
			return errors.New("not yet")
		}
		return nil
	})
}
