package compat

import (
	"fmt"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

func expectEqual(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func TestAnInboxThatTheReleaseStoredShowsTheRightList(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	released, today := startDeployment(cluster.Of(rig.Released)), startDeployment(cluster)
	addMembers(t, released.StateServer, "long", "alice", "bob")
	alice, bob := cluster.Login(released.gateway, "alice"), cluster.Login(released.gateway, "bob")
	for n := range 25 { // The joining is trimmed, and so are five of these.
		alice.Must(protocol.CommandType_MESSAGE, message(group, "long", fmt.Sprint(n)))
	}
	addMembers(t, released.StateServer, "short", "alice")
	alice.Must(protocol.CommandType_MESSAGE, message(group, "short", "before bob"))
	addMembers(t, released.StateServer, "short", "bob")
	alice.Must(protocol.CommandType_MESSAGE, message(group, "short", "for bob"))
	alice.Must(protocol.CommandType_MESSAGE, message(direct, "bob", "answered"))
	bob.Must(protocol.CommandType_MESSAGE, message(direct, "alice", "an answer"))
	alice.Must(protocol.CommandType_MESSAGE, message(direct, "bob", "unread"))

	device := cluster.Login(today.gateway, "bob")
	expectEqual(t, "the list", device.List(), "22: group:long 20 24, group:short 1 for bob, user:alice 1 unread")

	// The release goes on beside the checkpoint. It serves what it cannot read as type 0, and a recalled text is gone there too.
	device.Must(protocol.CommandType_MARK, &protocol.MarkCommand{Conversation: "group:long", ReadSeq: 26})
	device.Must(protocol.CommandType_AMEND, &protocol.AmendCommand{Conversation: "user:alice", Seq: 4, Change: &protocol.AmendCommand_Recall{Recall: true}})
	alice.Must(protocol.CommandType_MESSAGE, message(group, "long", "later"))
	expectEqual(t, "the list then", device.List(), "3: group:long 1 later, group:short 1 for bob, user:alice 1 unread")
	replay{"bob", "user:bob", nil, []string{"BEGIN FRESH", "+[bob] -[]", "+[bob] -[]", "answered", "", "unread", "UNKNOWN", "UNKNOWN", "LIVE"}}.read(t, released)
}

func TestAReleasedGatewayCarriesConversations(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Of(rig.Released).Gateway()
	addMembers(t, server, "g", "alice", "bob")
	bob := cluster.Login(g, "bob")
	bob.Must(protocol.CommandType_MESSAGE, message(direct, "alice", "hello"))
	bob.Must(protocol.CommandType_MESSAGE, message(group, "g", "old"))

	alice := rig.Dial(t, g.URL)
	alice.Must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: cluster.Token("alice"), FromHead: true})
	bob.Must(protocol.CommandType_MESSAGE, message(group, "g", "new"))
	expectMessage(t, alice, "group:g", "new")
	expectEqual(t, "the list", alice.List(), "3: group:g 2 new, user:bob 1 hello")

	alice.Must(protocol.CommandType_WATCH, &protocol.WatchCommand{Add: []string{"bob"}})
	expectEqual(t, "presence", alice.NextPresence()+", "+alice.NextPresence(), "bob online, LIVE")
	cluster.TakeOver(g)
	check(t, bob.Conn.Close())
	expectEqual(t, "presence after an upgrade", alice.NextPresence(), "bob seen")
}
