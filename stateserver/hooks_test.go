package stateserver_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// application serves hooks. It checks each call's signature and leaves the answer to the test.
type application struct {
	t     *testing.T
	url   string
	calls chan *hookCall
}

type hookCall struct {
	Hook          string         `json:"hook"`
	ID            string         `json:"id"`
	Token         string         `json:"token"`
	Extra         []byte         `json:"extra"`
	DeviceID      string         `json:"device_id"`
	ClientAddress string         `json:"client_address"`
	UserIDs       []string       `json:"user_ids"`
	Message       map[string]any `json:"message"`
	Cursor        map[string]any `json:"cursor"`

	answers chan func(http.ResponseWriter)
}

func newApplication(t *testing.T) *application {
	t.Helper()
	a := &application{t: t, calls: make(chan *hookCall, 100)}
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	a.url = server.URL
	return a
}

func (a *application) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	mac := hmac.New(sha256.New, []byte(hookSecret))
	fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
	if !slices.Contains(strings.Fields(r.Header.Get("Webhook-Signature")), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil))) {
		a.t.Errorf("the signature is wrong: %v", r.Header)
	}
	call := &hookCall{answers: make(chan func(http.ResponseWriter), 1)}
	if err := json.Unmarshal(body, call); err != nil {
		a.t.Error(err)
	}
	a.calls <- call
	select {
	case answer := <-call.answers:
		answer(w)
	case <-r.Context().Done():
	case <-a.t.Context().Done():
	}
}

func (a *application) next() *hookCall {
	a.t.Helper()
	return receive(a.t, "a call to a hook", a.calls)
}

func (c *hookCall) answer(status int, body string) {
	c.answers <- func(w http.ResponseWriter) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// through runs a command whose hook gives an answer.
func (a *application) through(c *client, payload []byte, status int, body string) (*hookCall, error) {
	a.t.Helper()
	answer := c.begin(c.request(payload))
	call := a.next()
	call.answer(status, body)
	return call, failure(c.apply(receive(a.t, "an answer", answer))[0])
}

func TestAuthHook(t *testing.T) {
	app := newApplication(t)
	c := newCluster(t)
	// Every secret in the file signs, and this one is the usual secret as whsec_ spells it.
	secrets := c.file("the secret to come\nwhsec_" + base64.StdEncoding.EncodeToString([]byte(hookSecret)))
	g := c.server(nil, "--auth-hook-url", app.url, "--auth-hook-timeout", "1m", "--hook-secret-file", secrets).gateway()
	login := command(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: "opaque", Extra: []byte{0xff}, DeviceId: "phone"})

	alice := g.connect()
	call, err := app.through(alice, login, 200, `{"user_id": "alice", "subscribe": ["news.*"], "expires_at": 4000000000000}`)
	ok(t, err)
	equal(t, "call", []any{call.Hook, call.Token, call.Extra, call.DeviceID, call.ClientAddress},
		[]any{"authenticate", "opaque", []byte{0xff}, "phone", "192.0.2.7"})
	equal(t, "binding", []any{alice.user, alice.last.GetExpiresAt()}, []any{"alice", int64(4000000000000)})
	alice.follow("topic:news.1")

	_, err = app.through(alice, command(protocol.CommandType_REFRESH, &protocol.LoginCommand{}), 200, `{"user_id": "alice"}`)
	ok(t, err)
	equal(t, "expiry and recheck", []any{alice.last.GetExpiresAt(), alice.last.GetRecheck()}, []any{int64(0), true})

	for _, c := range []struct {
		name      string
		status    int
		body      string
		code      codes.Code
		words     string
		closeCode uint32
	}{
		{"refused", 401, "<html>", codes.Unauthenticated, "does not accept", 4001},
		{"refused with a reason", 403, `{"reason": "unpaid"}`, codes.Unauthenticated, "unpaid", 4001},
		{"expired", 401, `{"expired": true}`, codes.Unauthenticated, "expired", 4002},
		{"expiry in the past", 200, `{"user_id": "bob", "expires_at": 1}`, codes.Unauthenticated, "expired", 4002},
		{"down", 503, "", codes.Unavailable, "authentication service", 0},
		{"wrong path", 404, "", codes.Unavailable, "authentication service", 0},
		{"redirect", 307, "", codes.Unavailable, "authentication service", 0},
		{"not JSON", 200, "OK", codes.Unavailable, "authentication service", 0},
		{"no user", 200, "{}", codes.Unavailable, "authentication service", 0},
	} {
		t.Log(c.name)
		client := g.connect()
		_, err := app.through(client, login, c.status, c.body)
		fails(t, err, c.code, c.words)
		client.closed(c.closeCode)
	}
}

func TestBeforeSendHook(t *testing.T) {
	app := newApplication(t)
	s, g := start(t, "--before-send-hook-url", app.url, "--before-send-hook-timeout", "1m")
	alice := g.login("alice", "phone")

	for _, c := range []struct {
		content string
		status  int
		body    string
		code    codes.Code
		words   string
	}{
		{"allowed", 200, `{"action": "allow"}`, codes.OK, ""},
		{"allowed without a body", 204, "", codes.OK, ""},
		{"rude", 200, `{"action": "rewrite", "message": {"content": "****", "receiver_id": "carol", "sender_id": "carol"}}`, codes.OK, ""},
		{"spam", 200, `{"action": "refuse", "reason": "looks like spam"}`, codes.PermissionDenied, "looks like spam"},
		{"allowed", 200, `{"action": "refuse"}`, codes.OK, ""}, // it is stored already
		{"inflated", 200, `{"action": "rewrite", "message": {"content": "` + strings.Repeat("x", 70000) + `"}}`, codes.InvalidArgument, "rewrote"},
		{"no verdict", 200, `{}`, codes.Unavailable, "before-send hook"},
		{"down", 500, "", codes.Unavailable, "before-send hook"},
	} {
		t.Log(c.content)
		call, err := app.through(alice, command(protocol.CommandType_MESSAGE, direct("bob", c.content)), c.status, c.body)
		fails(t, err, c.code, c.words)
		equal(t, "call", []any{call.Hook, call.DeviceID, call.Message["sender_id"], call.Message["content"]},
			[]any{"before_send", "phone", "alice", c.content})
	}
	fails(t, errOf(alice.send(message(protocol.ConversationGroup, "g", "x"))), codes.NotFound, "group")
	fails(t, errOf(alice.send(message(protocol.ConversationTopic, "t", "x"))), codes.PermissionDenied, "publish")
	equal(t, "calls for messages without the right", len(app.calls), 0)
	for _, inbox := range []string{"user:alice", "user:bob"} {
		equal(t, inbox, s.stored(inbox), []string{"allowed", "allowed without a body", "****"})
	}
}

func TestSlowHookDelaysOnlyItsCommand(t *testing.T) {
	app := newApplication(t)
	s, g := start(t, "--before-send-hook-url", app.url, "--before-send-hook-timeout", "1m")
	alice, bob := g.login("alice", ""), g.login("bob", "")
	heartbeat, send := command(protocol.CommandType_HEARTBEAT, nil), command(protocol.CommandType_MESSAGE, direct("bob", "slow"))

	equal(t, "replies that do not wait for a later hook", len(alice.apply(g.call(alice.request(heartbeat, send)))), 1)
	answer := g.begin(alice.request(send))
	held := app.next()

	_, err := app.through(bob, command(protocol.CommandType_MESSAGE, direct("bob", "quick")), 204, "")
	ok(t, err)
	ok(t, errOf(s.Send(t.Context(), &backend.SendRequest{Message: direct("bob", "from the backend")})))
	held.answer(204, "")
	ok(t, failure(alice.apply(receive(t, "an answer", answer))[0]))
	equal(t, "inbox", s.stored("user:bob"), []string{"quick", "from the backend", "slow"})
}

func TestHookTimeouts(t *testing.T) {
	app := newApplication(t)
	c := newCluster(t)
	silent := []string{"--before-send-hook-url", app.url, "--before-send-hook-timeout", "50ms"}

	alice := c.server(nil, silent...).gateway().login("alice", "")
	fails(t, errOf(alice.send(direct("bob", "refused"))), codes.Unavailable, "before-send hook")

	s := c.server(nil, append(silent, "--before-send-hook-on-failure", "allow")...)
	ok(t, errOf(s.gateway().login("alice", "").send(direct("bob", "allowed"))))
	equal(t, "inbox", s.stored("user:bob"), []string{"allowed"})
	s.await("/metrics", http.StatusOK, `holdfast_stateserver_hook_calls_total{hook="before_send",outcome="failed"} 1`)

	g := c.server(nil, "--auth-hook-url", app.url, "--auth-hook-timeout", "50ms").gateway()
	fails(t, errOf(g.tryLogin("opaque")), codes.Unavailable, "authentication service")
}

// drained waits until no notice is queued, and checks that no call was made beyond those taken.
func (a *application) drained(c *cluster) {
	a.t.Helper()
	testenv.Eventually(a.t, "the queue to empty", func() error {
		if n := c.redis.Do("ZCARD", "hf1:holdfast:{offline}:queue"); n != int64(0) {
			return fmt.Errorf("%v notices are queued", n)
		}
		return nil
	})
	equal(a.t, "further calls", len(a.calls), 0)
}

func TestOfflineHook(t *testing.T) {
	app := newApplication(t)
	s, g := start(t, "--offline-hook-url", app.url, "--offline-hook-timeout", "1m")
	alice := g.login("alice", "", "publish", "*")
	g.login("carol", "")

	ok(t, errOf(alice.send(direct("carol", "online"))))
	ok(t, errOf(alice.send(message(protocol.ConversationTopic, "bob", "a topic"))))
	ok(t, errOf(alice.send(&protocol.MessageCommand{ReceiverId: "bob", Ephemeral: true})))
	ok(t, errOf(alice.send(direct("bob", "offline")))) // which does not wait for the hook

	first := app.next()
	equal(t, "call", []any{first.Hook, first.UserIDs, first.Message["content"], first.Cursor["stream"], first.Cursor["seq"]},
		[]any{"offline", []string{"bob"}, "offline", "user:bob", "1"})
	first.answer(500, "")
	retry := app.next()
	equal(t, "ID of the retry", retry.ID, first.ID)
	retry.answer(202, "")
	app.drained(s.cluster)

	ok(t, errOf(alice.send(direct("bob", "offline"))))
	app.drained(s.cluster)
}

func TestOfflineHookForAGroup(t *testing.T) {
	app := newApplication(t)
	s, g := start(t, "--offline-hook-url", app.url, "--offline-hook-timeout", "1m")
	var offline []string
	for i := range 700 {
		offline = append(offline, fmt.Sprintf("user-%03d", i))
	}
	add := func(users ...string) {
		ok(t, errOf(s.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: "g", UserIds: users})))
	}
	add(append([]string{"alice", "bob"}, offline...)...)
	g.login("bob", "")
	m := message(protocol.ConversationGroup, "g", "hello")
	m.SenderId = "alice"
	ok(t, errOf(s.Send(t.Context(), &backend.SendRequest{Message: m})))

	// The second page does not wait for the first, whose retry has the same members.
	first, second := app.next(), app.next()
	if first.UserIDs[0] > second.UserIDs[0] {
		first, second = second, first
	}
	add("a latecomer", "another", "yet another")
	second.answer(200, "")
	first.answer(500, "")
	retry := app.next()
	retry.answer(200, "")
	equal(t, "retry", []any{retry.ID, retry.UserIDs}, []any{first.ID, first.UserIDs})
	equal(t, "users", append(first.UserIDs, second.UserIDs...), offline)
	if first.ID == second.ID {
		t.Error("two pages have the same ID")
	}
	app.drained(s.cluster)
}

func TestOfflineHookSurvivesAStateServer(t *testing.T) {
	app := newApplication(t)
	c := newCluster(t)
	first, process := c.process("--offline-hook-url", app.url, "--offline-hook-timeout", "1m")
	ok(t, errOf(first.Send(t.Context(), &backend.SendRequest{Message: direct("bob", "hello")})))
	interrupted := app.next()
	process.Kill()

	// Make the notice due at once, instead of waiting for the killed server's claim to expire.
	const queue = "hf1:holdfast:{offline}:queue"
	c.redis.Do("ZUNIONSTORE", queue, 1, queue, "WEIGHTS", 0)
	c.server(nil, "--offline-hook-url", app.url, "--offline-hook-timeout", "1m")
	repeated := app.next()
	equal(t, "repeated call", []any{repeated.ID, repeated.Message}, []any{interrupted.ID, interrupted.Message})
	repeated.answer(200, "")
	app.drained(c)
}
