package system

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

const (
	amend     = protocol.CommandType_AMEND
	configure = protocol.CommandType_CONFIGURE
	mark      = protocol.CommandType_MARK
)

func addMembers(t *testing.T, s *rig.StateServer, group string, users ...string) {
	t.Helper()
	_, err := s.API.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: group, UserIds: users})
	check(t, err)
}

// loginWith connects a user whose token has further claims.
func loginWith(t *testing.T, cluster *rig.Cluster, g *rig.Gateway, user string, claims jwt.MapClaims) *rig.Client {
	t.Helper()
	claims["sub"], claims["exp"] = user, time.Now().Add(time.Hour).Unix()
	c := rig.Dial(t, g.URL)
	c.Must(login, &protocol.LoginCommand{Token: cluster.Sign(claims)})
	return c
}

func expectCode(t *testing.T, reply *protocol.Command, want codes.Code) {
	t.Helper()
	if got := codes.Code(reply.GetCode()); got != want {
		t.Fatalf("%v: got %v (%s), want %v", reply.GetType(), got, reply.GetMsg(), want)
	}
}

func editOf(conversation string, seq uint64, content string) *protocol.AmendCommand {
	return &protocol.AmendCommand{Conversation: conversation, Seq: seq, Change: &protocol.AmendCommand_Edit{Edit: &protocol.Edit{Content: content}}}
}

func recallOf(conversation string, seq uint64) *protocol.AmendCommand {
	return &protocol.AmendCommand{Conversation: conversation, Seq: seq, Change: &protocol.AmendCommand_Recall{Recall: true}}
}

func TestANewDeviceStartsAtTheHead(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	addMembers(t, server, "old", "bob")
	addMembers(t, server, "resumed", "bob")
	resume := publish(t, server, "group:resumed", 1, 1, 0)
	for _, stream := range []string{"user:bob", "group:old", "group:resumed"} {
		publish(t, server, stream, 2, 100, 0)
	}

	bob := rig.Dial(t, g.URL)
	bob.Must(login, &protocol.LoginCommand{Token: cluster.Token("bob"), FromHead: true, Resume: []*protocol.Cursor{resume}})
	publish(t, server, "group:old", 101, 101, 0) // This may come before the group has been opened.
	addMembers(t, server, "new", "bob")
	expect(t, bob, "user:bob", "BEGIN FRESH", "+[bob] -[]")
	expect(t, bob, "group:old", "BEGIN FRESH", "101")
	expect(t, bob, "group:resumed", "BEGIN RESUMED", "2")
	expect(t, bob, "group:new", "BEGIN FRESH", "+[bob] -[]")
	if got, want := bob.List(), "299: group:new 0, group:old 100 101, group:resumed 100 100, user:backend 99 100"; got != want {
		t.Errorf("the list is %q, want %q", got, want)
	}
}

func TestChangesReachEveryDevice(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	alice, phone, laptop := cluster.Login(g, "alice"), cluster.Login(g, "bob"), cluster.Login(cluster.Gateway(), "bob")
	forged := to("user:bob", "one")
	forged.Revision, forged.Recalled, forged.Reactions = 7, true, []*protocol.Reaction{{Key: "forged"}}
	alice.Must(message, forged)
	alice.Must(message, to("user:bob", "two"))
	phone.Must(mark, &protocol.MarkCommand{Conversation: "user:alice", ReadSeq: 1})
	alice.Must(amend, editOf("user:bob", 2, "edited"))
	phone.Must(configure, &protocol.ConfigureCommand{Conversation: "user:alice", Pinned: new(true)})
	_, err := server.API.Amend(t.Context(), &backend.AmendRequest{
		UserId: "bob", Conversation: "user:alice", Seq: 1, Change: &backend.AmendRequest_Recall{Recall: true},
	})
	check(t, err)

	changes := []string{"read 1, unread 1", "2 is edited at revision 1", "settings pinned", "1 is recalled at revision 1"}
	expect(t, laptop, "user:bob", append([]string{"BEGIN FRESH", "one", "two"}, changes...)...)
	expect(t, alice, "user:alice", "BEGIN FRESH", "one", "two", "peer read 1", changes[1], changes[3])
	expect(t, cluster.Login(g, "bob"), "user:bob", append([]string{"BEGIN FRESH", "", "edited"}, changes...)...)

	page, err := server.API.ReadStream(t.Context(), &backend.ReadStreamRequest{Stream: "user:bob", AfterSeq: 2, Limit: 2})
	check(t, err)
	if entries := page.GetEntries(); len(entries) != 2 || !page.GetMore() || page.GetTruncated() ||
		entries[0].GetEvent().GetMark() == nil || entries[1].GetEvent().GetAmendment().GetMessage().GetContent() != "edited" {
		t.Errorf("ReadStream gives %v", page)
	}
}

func TestTheClaimSend(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	addMembers(t, server, "g", "guest")
	guest := loginWith(t, cluster, g, "guest", jwt.MapClaims{"send": []string{"support-*"}})
	guest.Must(message, to("user:support-1", "hello"))
	guest.Must(message, to("group:g", "hello"))
	typing := to("user:bob", "")
	typing.Ephemeral = true
	expectCode(t, guest.Call(message, typing), codes.PermissionDenied)
	expectCode(t, guest.Call(message, to("user:bob", "hello")), codes.PermissionDenied)

	silenced := loginWith(t, cluster, g, "guest", jwt.MapClaims{"send": []string{}})
	expectCode(t, silenced.Call(message, to("user:support-1", "hello")), codes.PermissionDenied)
	expectCode(t, silenced.Call(amend, editOf("user:support-1", 2, "edited")), codes.PermissionDenied)
	silenced.Must(amend, recallOf("user:support-1", 2))
}

// hookCall is the body of a call to any hook.
type hookCall struct {
	UserIDs []string `json:"user_ids"`
	Badges  map[string]int
	Unread  bool
	Message struct {
		Content  string
		Revision int
	}
}

// startHook serves a hook, and returns the flags that name it.
func startHook(t *testing.T, cluster *rig.Cluster, name string, answer func(hookCall) string) []string {
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call hookCall
		if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
			t.Error(err)
		}
		fmt.Fprint(w, answer(call))
	}))
	t.Cleanup(hook.Close)
	return []string{"--" + name + "-hook-url", hook.URL, "--hook-secret-file", cluster.File(strings.Repeat("k", 32))}
}

func TestEditsPassTheHookAndTheQuota(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer(append(startHook(t, cluster, "before-send", func(call hookCall) string {
		switch call.Message.Content {
		case "rude":
			return fmt.Sprintf(`{"action": "rewrite", "message": {"content": "**** %d"}}`, call.Message.Revision)
		case "spam":
			return `{"action": "refuse"}`
		}
		return `{"action": "allow"}`
	}), "--sender-quota", "50KiB")...)
	alice := cluster.Login(cluster.Gateway(), "alice")
	alice.Must(message, to("user:bob", "hello"))
	expectCode(t, alice.Call(amend, editOf("user:bob", 1, "spam")), codes.PermissionDenied)
	alice.Must(amend, editOf("user:bob", 1, "rude"))
	expect(t, alice, "user:alice", "BEGIN FRESH", "hello", "1 is **** 1 at revision 1")

	alice.Must(amend, editOf("user:bob", 1, strings.Repeat("a", 30<<10)))
	expectCode(t, alice.Call(amend, editOf("user:bob", 1, strings.Repeat("b", 30<<10))), codes.ResourceExhausted)
	alice.Must(amend, recallOf("user:bob", 1))
}

func TestTheOfflineHookReachesASleepingPhone(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	calls := make(chan string, 100)
	flags := append(startHook(t, cluster, "offline", func(call hookCall) string {
		calls <- fmt.Sprint(call.Message.Content, " ", call.UserIDs, call.Badges, call.Unread)
		return ""
	}), "--offline-hook-unread-after", "5s")
	server, g := cluster.StateServer(flags...), cluster.Gateway()
	expectCalls := func(wants ...string) {
		t.Helper()
		for _, want := range wants {
			select {
			case got := <-calls:
				if got != want {
					t.Fatalf("the hook got %q, want %q", got, want)
				}
			case <-time.After(time.Minute):
				t.Fatalf("the hook did not get %q", want)
			}
		}
	}
	addMembers(t, server, "g", "alice", "asleep", "awake", "away", "left", "muted", "muted-away")
	alice, awake, left := cluster.Login(g, "alice"), cluster.Login(g, "awake"), cluster.Login(g, "left")
	cluster.Login(g, "asleep")
	cluster.Login(g, "muted")
	for _, user := range []string{"muted", "muted-away"} {
		for _, conversation := range []string{"group:g", "user:alice"} {
			_, err := server.API.Configure(t.Context(), &backend.ConfigureRequest{UserId: user, Conversation: conversation, Muted: new(true)})
			check(t, err)
		}
	}

	read := func(c *rig.Client, conversation string, seq uint64) {
		c.Must(mark, &protocol.MarkCommand{Conversation: conversation, ReadSeq: seq})
	}
	alice.Must(amend, recallOf("user:asleep", alice.Must(message, to("user:asleep", "recalled")).GetCursor().GetSeq()))
	alice.Must(message, to("user:muted", "muted"))
	alice.Must(message, to("user:muted-away", "muted"))
	alice.Must(message, to("user:awake", "read"))
	read(awake, "user:alice", 2)
	read(awake, "group:g", alice.Must(message, to("group:g", "to all")).GetCursor().GetSeq())
	expectCalls("to all [away] map[away:1] false")
	left.Must(protocol.CommandType_LEAVE, &protocol.LeaveCommand{Conversation: "group:g"})
	expectCalls("to all [asleep] map[asleep:1] true")

	alice.Must(message, to("user:asleep", "direct"))
	expectCalls("direct [asleep] map[asleep:2] true")
}
