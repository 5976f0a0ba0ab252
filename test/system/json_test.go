package system

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

// jsonClient sends text as a person would type it.
type jsonClient struct {
	t      *testing.T
	conn   *websocket.Conn
	unread []rig.JSON
}

// take returns the first command that ok accepts, and keeps the others.
func (c *jsonClient) take(ok func(rig.JSON) bool) rig.JSON {
	c.t.Helper()
	for i := 0; ; i++ {
		if i == len(c.unread) {
			var command rig.JSON
			check(c.t, c.conn.SetReadDeadline(time.Now().Add(time.Minute)))
			check(c.t, c.conn.ReadJSON(&command))
			c.unread = append(c.unread, command)
		}
		if command := c.unread[i]; ok(command) {
			c.unread = append(c.unread[:i], c.unread[i+1:]...)
			return command
		}
	}
}

// call sends a command, and checks that its reply, as Go prints it, has want in it.
func (c *jsonClient) call(kind, data, want string) {
	c.t.Helper()
	check(c.t, c.conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"type": %q, "request_id": 1, "data": %s}`, kind, data)))
	reply := c.take(func(command rig.JSON) bool { return command["request_id"] != nil })
	if got := fmt.Sprint(reply); reply["type"] != kind || !strings.Contains(got, want) || (reply["code"] != nil) != strings.HasPrefix(want, "code:") {
		c.t.Fatalf("%s gave %.1000s, want %q", kind, got, want)
	}
}

func (c *jsonClient) expect(kind, want string) {
	c.t.Helper()
	c.take(func(command rig.JSON) bool {
		return command["type"] == kind && strings.Contains(fmt.Sprint(command), want)
	})
}

func TestEveryCommandWorksInJSON(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	server, g := cluster.StateServer(), cluster.Gateway()
	_, err := server.API.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: "team", UserIds: []string{"alice", "bob"}})
	check(t, err)
	snapshot := []byte(strings.Repeat("state", 40000))
	_, err = server.API.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: publish(t, server, "topic:news", 1, 1, 0), Data: snapshot})
	check(t, err)
	bob := cluster.Login(g, "bob")
	bob.Must(message, to("user:alice", "from protobuf 😀"))

	alice, token := &jsonClient{t: t, conn: rig.DialJSON(t, g.URL)}, fmt.Sprintf(`{"token": %q}`, cluster.Token("alice"))
	alice.call("LOGIN", `{"tokn": "alice"}`, "code:3 msg:data.tokn")
	alice.call("LOGIN", token, "user_id:alice")
	alice.expect("MEMBERSHIP", "group_id:team")
	alice.expect("MESSAGE", "content:from protobuf 😀")
	alice.expect("LIVE", "stream:user:alice")
	alice.call("HEARTBEAT", `{"timestamp": 1767225600000}`, "")
	alice.call("REFRESH", token, "user_id:alice")
	alice.call("MESSAGE", `{"uuid": "1", "receiverId": "bob", "content": "from JSON"}`, "seq:3")
	alice.call("MESSAGE", `{"uuid": "2", "content": "to nobody"}`, "code:3")
	alice.call("AMEND", `{"uuid": "3", "conversation": "user:bob", "seq": 3, "edit": {"content": "edited"}}`, "")
	alice.expect("EVENT", "content:edited")
	alice.call("MARK", `{"conversation": "user:bob", "read_seq": "2"}`, "")
	alice.call("CONFIGURE", `{"conversation": "user:bob", "pinned": true, "muted": false}`, "")
	alice.call("CONVERSATIONS", `{}`, "data:map[content:edited")
	alice.call("MESSAGES", `{"conversation": "user:bob", "after_seq": 0, "limit": 1}`, "content:from protobuf")
	alice.call("HISTORY", `{"stream": "user:alice"}`, "group_id:team")
	alice.call("MEMBERS", `{"conversation": "group:team"}`, "user_id:bob")
	alice.call("WATCH", `{"add": ["bob"]}`, "")
	alice.expect("PRESENCE", "online:true")
	alice.call("SUBSCRIBE", `{"stream": "topic:news"}`, "")
	alice.expect("BEGIN", "snapshot:"+base64.StdEncoding.EncodeToString(snapshot))
	alice.call("PAUSE", `{"stream": "topic:news"}`, "")
	alice.call("UNSUBSCRIBE", `{"stream": "topic:news"}`, "")
	alice.call("LEAVE", `{"conversation": "group:team"}`, "")
	alice.expect("END", "stream:group:team")

	if page := bob.Must(protocol.CommandType_MESSAGES, &protocol.MessagesCommand{Conversation: "user:alice"}); !strings.Contains(string(page.GetData()), "edited") {
		t.Errorf("bob has %q", page.GetData())
	}
}
