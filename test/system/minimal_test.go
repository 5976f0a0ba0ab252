package system

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/gorilla/websocket"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

// fields is a protobuf message by field number, so that the minimal client owes nothing to our generated code.
type fields map[protowire.Number]any

func (f fields) encode() (b []byte) {
	for number, value := range f {
		switch value := value.(type) {
		case int:
			b = protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(value))
		case string:
			b = protowire.AppendString(protowire.AppendTag(b, number, protowire.BytesType), value)
		}
	}
	return b
}

func decodeFields(b []byte) fields {
	f := fields{}
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeTag(b)
		b = b[n:]
		if kind == protowire.BytesType {
			f[number], _ = protowire.ConsumeString(b)
		} else if value, _ := protowire.ConsumeVarint(b); kind == protowire.VarintType {
			f[number] = int(value)
		}
		b = b[protowire.ConsumeFieldValue(number, kind, b):]
	}
	return f
}

func TestMinimalClient(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	alice, bob := rig.Dial(t, cluster.Gateway().URL+"/ws").Conn, rig.Dial(t, cluster.Gateway().URL).Conn
	send := func(conn *websocket.Conn, kind int, data fields) {
		check(t, conn.WriteMessage(websocket.BinaryMessage, fields{1: kind, 2: string(data.encode())}.encode()))
	}
	// receive returns the data of the next command of a type, with or without any.
	receive := func(conn *websocket.Conn, kind int, withData bool) fields {
		check(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
		for {
			_, payload, err := conn.ReadMessage()
			check(t, err)
			command := decodeFields(payload)
			if command[3] != nil {
				t.Fatalf("error reply: %v", command)
			}
			if data, _ := command[2].(string); command[1] == kind && (data != "") == withData {
				return decodeFields([]byte(data))
			}
		}
	}

	send(alice, 1, fields{1: cluster.Token("alice")})
	send(alice, 3, fields{1: "m1", 2: 1, 3: "while you were out", 4: "bob", 5: 1})
	receive(alice, 3, false)
	send(bob, 1, fields{1: cluster.Token("bob"), 2: "extra"})
	send(bob, 2, fields{1: 1700000000000})
	receive(bob, 1, true)
	send(alice, 3, fields{1: "m2", 3: "and now", 4: "bob", 6: "extra"})
	for _, want := range []string{"while you were out", "and now"} {
		if got := receive(bob, 3, true); got[3] != want || got[4] != "bob" {
			t.Errorf("bob got %v, want %q", got, want)
		}
	}
	send(alice, 2, fields{1: 1700000000000})
	receive(alice, 2, false)
}

func TestBadInputIsExplainedAndHarmsNobody(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	cluster.StateServer()
	g := cluster.Gateway()
	bystander := cluster.Login(g, "bob")
	expectError := func(reply *protocol.Command, kind protocol.CommandType, code codes.Code, cause string) {
		t.Helper()
		if reply.GetType() != kind || reply.GetCode() != int32(code) || !strings.Contains(strings.ToLower(reply.GetMsg()), cause) {
			t.Errorf("got %v, want %v %v about %q", reply, kind, code, cause)
		}
	}

	c := rig.Dial(t, g.URL)
	check(t, c.Conn.WriteMessage(websocket.BinaryMessage, []byte{0xff, 0xff}))
	expectError(c.Next(), protocol.CommandType_UNKNOWN, codes.InvalidArgument, "command")
	expectError(c.Call(message, to("user:bob", "too early")), message, codes.Unauthenticated, "log")
	c.Must(login, &protocol.LoginCommand{Token: "Bearer " + cluster.Token("alice")})
	expectError(c.Call(77, &protocol.HeartbeatCommand{}), 77, codes.Unimplemented, "77")
	expectError(c.Call(message, to("user:bob", strings.Repeat("x", 70000))), message, codes.InvalidArgument, "limit")
	expectError(c.Call(message, to("group:nowhere", "hello")), message, codes.NotFound, "group")
	expectError(c.Call(subscribe, &protocol.SubscribeCommand{Stream: "user:bob"}), subscribe, codes.PermissionDenied, "inbox")
	c.Must(message, to("user:bob", "fine"))
	c.Write(message, to("user:bob", strings.Repeat("x", 300000)))
	expectClose(t, c, websocket.CloseMessageTooBig)

	for token, code := range map[string]int{
		"nonsense": protocol.CloseTokenRefused,
		cluster.Sign(jwt.MapClaims{"sub": "alice"}):           protocol.CloseTokenRefused,
		cluster.Sign(jwt.MapClaims{"sub": "alice", "exp": 1}): protocol.CloseTokenExpired,
	} {
		c := rig.Dial(t, g.URL)
		expectError(c.Call(login, &protocol.LoginCommand{Token: token}), login, codes.Unauthenticated, "token")
		expectClose(t, c, code)
	}

	response, err := http.Get("http://" + g.Addr) //nolint:noctx // The gateway hangs up.
	check(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusUpgradeRequired || !strings.Contains(string(body), "WebSocket") {
		t.Errorf("plain HTTP got %s %q", response.Status, body)
	}

	bystander.Must(message, to("user:bob", "to myself"))
	expect(t, bystander, "user:bob", "BEGIN FRESH", "fine", "to myself")
}
