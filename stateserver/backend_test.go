package stateserver_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
)

// curl posts as "curl -d" does, and returns the status and the decoded body.
func (s *server) curl(method, key, body string) (int, map[string]any) {
	s.t.Helper()
	code, text, err := request(s.t, http.MethodPost, "http://"+s.apiAddr+"/holdfast.backend.v1.Backend/"+method, body,
		"Authorization", key, "Content-Type", "application/x-www-form-urlencoded")
	ok(s.t, err)
	var decoded map[string]any
	ok(s.t, json.Unmarshal([]byte(text), &decoded))
	return code, decoded
}

func (s *server) stored(stream string) (list []string) {
	s.t.Helper()
	response, err := s.GetHistory(s.t.Context(), &backend.GetHistoryRequest{Stream: stream, Limit: 500})
	ok(s.t, err)
	for _, e := range slices.Backward(response.GetEntries()) {
		if change := e.GetMembership(); change != nil {
			list = append(list, fmt.Sprintf("+%v -%v", change.GetAdded(), change.GetRemoved()))
		} else {
			list = append(list, e.GetMessage().GetContent())
		}
	}
	return list
}

func TestBackendAsJSON(t *testing.T) {
	s, g := start(t)
	g.login("bob", "phone")
	post := func(method, body string) map[string]any {
		t.Helper()
		code, reply := s.curl(method, "bearer "+apiKey, body)
		if code != http.StatusOK {
			t.Fatalf("%s: status %d: %v", method, code, reply)
		}
		return reply
	}

	sent := post("Send", `{"message": {"uuid": "1", "conversation_type": 3, "receiverId": "stock", "content": "+5"}}`)
	watermark, err := json.Marshal(sent["cursor"])
	ok(t, err)
	post("PutSnapshot", `{"cursor": `+string(watermark)+`, "data": "NQ=="}`)
	equal(t, "head", post("GetHistory", `{"stream": "topic:stock"}`)["head"], sent["cursor"])
	equal(t, "presence", post("GetPresence", `{"user_ids": ["bob", "alice"]}`), map[string]any{"users": []any{
		map[string]any{"user_id": "bob", "online": true, "devices": []any{"phone"}, "last_seen": "0"},
		map[string]any{"user_id": "alice", "online": false, "devices": []any{}, "last_seen": "0"},
	}})
	post("Kick", `{"user_id": "alice", "ban": "60s"}`)

	for _, c := range []struct {
		name, key, body string
		code            int
		words           string
	}{
		{"no key", "", `{"user_id": "bob"}`, http.StatusUnauthorized, "API key is missing"},
		{"wrong key", "Bearer " + apiKey + "x", `{"user_id": "bob"}`, http.StatusUnauthorized, "API key is wrong"},
		{"misspelt field", "Bearer " + apiKey, `{"user_id": "bob", "device": "laptop"}`, http.StatusBadRequest, `unknown field "device"`},
		{"no body", "Bearer " + apiKey, "", http.StatusBadRequest, "body is empty"},
		{"broken JSON", "Bearer " + apiKey, `{"user_id": "bob"`, http.StatusBadRequest, "unexpected EOF"},
	} {
		code, reply := s.curl("Kick", c.key, c.body)
		if code != c.code || !strings.Contains(fmt.Sprint(reply["message"]), c.words) {
			t.Errorf("%s: status %d: %v", c.name, code, reply)
		}
	}
	equal(t, "devices", s.devices("bob"), []string{"phone"})
}

func TestBackendSend(t *testing.T) {
	s, _ := start(t)
	ctx := t.Context()
	m := direct("bob", "hello")
	m.SenderId = "alice"
	first, err := s.Send(ctx, &backend.SendRequest{Message: m})
	ok(t, err)
	again, err := s.Send(ctx, &backend.SendRequest{Message: m})
	ok(t, err)
	equal(t, "cursors", []any{first.GetCursor().GetStream(), again}, []any{"user:bob", first})
	equal(t, "inboxes", [][]string{s.stored("user:alice"), s.stored("user:bob")}, [][]string{{"hello"}, {"hello"}})

	ok(t, errOf(s.AddMembers(ctx, &backend.AddMembersRequest{GroupId: "g", UserIds: []string{"bob"}})))
	batch := &backend.BatchSendRequest{Messages: []*protocol.MessageCommand{message(protocol.ConversationGroup, "g", "notice")}}
	want := map[string][]string{"group:g": {"+[bob] -[]", "notice"}}
	for i := 1; i < backend.MaxBatch; i++ {
		topic, content := fmt.Sprint(i%10), fmt.Sprint(i)
		batch.Messages = append(batch.Messages, message(protocol.ConversationTopic, topic, content))
		want["topic:"+topic] = append(want["topic:"+topic], content)
	}
	results, err := s.BatchSend(ctx, batch)
	ok(t, err)
	equal(t, "last result", results.GetResults()[999].GetCursor().GetSeq(), uint64(100))

	// With Redis full, the repeats still succeed, and what is new fails on its own.
	s.redis.Do("CONFIG", "SET", "maxmemory", "1")
	batch.Messages[999].Uuid = "new"
	repeated, err := s.BatchSend(ctx, batch)
	ok(t, err)
	results.Results[999] = &backend.SendResult{Code: int32(codes.ResourceExhausted), Msg: "the message store is full"}
	equal(t, "results of the repeat", repeated, results)
	for stream, contents := range want {
		equal(t, stream, s.stored(stream), contents)
	}
}

func TestListMembers(t *testing.T) {
	s, _ := start(t)
	users := []string{"a b", "alice", "bob", "{c}", "名前"}
	ok(t, errOf(s.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: "g", UserIds: users})))

	var pages [][]string
	for request := (&backend.ListMembersRequest{GroupId: "g", Limit: 2}); len(pages) == 0 || request.GetPageToken() != ""; {
		page, err := s.ListMembers(t.Context(), request)
		ok(t, err)
		equal(t, "total", page.GetTotal(), uint32(5))
		pages, request.PageToken = append(pages, page.GetUserIds()), page.GetNextPageToken()
	}
	equal(t, "pages", pages, [][]string{users[:2], users[2:4], users[4:]})
}

func TestBadBackendRequests(t *testing.T) {
	s := newCluster(t).server(nil)
	ctx := t.Context()
	good := message(protocol.ConversationTopic, "t", "first")
	sent, err := s.Send(ctx, &backend.SendRequest{Message: good})
	ok(t, err)
	keys := s.redis.Do("DBSIZE")

	send := func(m *protocol.MessageCommand) error { return errOf(s.Send(ctx, &backend.SendRequest{Message: m})) }
	batch := func(m ...*protocol.MessageCommand) error {
		return errOf(s.BatchSend(ctx, &backend.BatchSendRequest{Messages: m}))
	}
	snapshot := func(stream, epoch string, seq uint64, size int) error {
		watermark := &protocol.Cursor{Stream: stream, Epoch: epoch, Seq: seq}
		return errOf(s.PutSnapshot(ctx, &backend.PutSnapshotRequest{Cursor: watermark, Data: make([]byte, size)}))
	}
	add := func(group string, users ...string) error {
		return errOf(s.AddMembers(ctx, &backend.AddMembersRequest{GroupId: group, UserIds: users}))
	}
	epoch, tooMany := sent.GetCursor().GetEpoch(), slices.Repeat([]string{"bob"}, backend.MaxBatch+1)
	wrongKey := metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer wrong")

	for _, c := range []struct {
		name  string
		err   error
		code  codes.Code
		words string
	}{
		{"wrong key", errOf(s.Send(wrongKey, &backend.SendRequest{Message: direct("bob", "x")})), codes.Unauthenticated, "API key is wrong"},
		{"no message", send(nil), codes.InvalidArgument, "message is missing"},
		{"bad sender", send(&protocol.MessageCommand{Uuid: "x", ReceiverId: "bob", SenderId: "a\n"}), codes.InvalidArgument, "sender_id"},
		{"send to an unknown group", send(message(2, "nowhere", "x")), codes.NotFound, "group does not exist"},
		{"empty batch", batch(), codes.InvalidArgument, "messages is empty"},
		{"oversized batch", batch(slices.Repeat([]*protocol.MessageCommand{direct("bob", "x")}, 1001)...), codes.InvalidArgument, "limit is 1000"},
		{"oversized request", batch(&protocol.MessageCommand{Extra: make([]byte, 8<<20)}), codes.ResourceExhausted, "larger than"},
		{"bad message in a batch", batch(direct("bob", "x"), direct("bob", "")), codes.InvalidArgument, "messages[1]: uuid is empty"},
		{"unknown group in a batch", batch(direct("bob", "x"), message(2, "nowhere", "x")), codes.NotFound, "messages[1]: the group"},
		{"watermark from the future", snapshot("topic:t", epoch, 2, 1), codes.OutOfRange, "future"},
		{"watermark of another epoch", snapshot("topic:t", "other", 1, 1), codes.FailedPrecondition, "epoch"},
		{"watermark without an epoch", snapshot("topic:t", "", 1, 1), codes.InvalidArgument, "no epoch"},
		{"watermark in an unknown topic", snapshot("topic:u", epoch, 0, 1), codes.FailedPrecondition, "epoch"},
		{"snapshot of an inbox", snapshot("user:bob", epoch, 1, 1), codes.InvalidArgument, "only a topic"},
		{"oversized snapshot", snapshot("topic:t", epoch, 1, 1<<20+1), codes.InvalidArgument, "limit is 1048576"},
		{"history of a bad stream", errOf(s.GetHistory(ctx, &backend.GetHistoryRequest{Stream: "t"})), codes.InvalidArgument, "must start with"},
		{"history of an unknown group", errOf(s.GetHistory(ctx, &backend.GetHistoryRequest{Stream: "group:g"})), codes.NotFound, "group"},
		{"no group ID", add("", "bob"), codes.InvalidArgument, "group_id is empty"},
		{"no members", add("g"), codes.InvalidArgument, "user_ids is empty"},
		{"bad member", add("g", "bob", "a\tb"), codes.InvalidArgument, "user_ids[1]"},
		{"too many members", add("g", tooMany...), codes.InvalidArgument, "limit is 1000"},
		{"remove from an unknown group", errOf(s.RemoveMembers(ctx, &backend.RemoveMembersRequest{GroupId: "g", UserIds: []string{"bob"}})), codes.NotFound, "group"},
		{"list an unknown group", errOf(s.ListMembers(ctx, &backend.ListMembersRequest{GroupId: "g"})), codes.NotFound, "group"},
		{"bad page token", errOf(s.ListMembers(ctx, &backend.ListMembersRequest{GroupId: "g", PageToken: "?"})), codes.InvalidArgument, "page_token"},
		{"presence of too many", errOf(s.GetPresence(ctx, &backend.GetPresenceRequest{UserIds: tooMany})), codes.InvalidArgument, "limit is 1000"},
		{"kick nobody", errOf(s.Kick(ctx, &backend.KickRequest{})), codes.InvalidArgument, "user_id is empty"},
		{"negative ban", errOf(s.Kick(ctx, &backend.KickRequest{UserId: "bob", Ban: durationpb.New(-time.Second)})), codes.InvalidArgument, "negative"},
		{"unban nobody", errOf(s.Unban(ctx, &backend.UnbanRequest{})), codes.InvalidArgument, "user_id is empty"},
	} {
		t.Log(c.name)
		fails(t, c.err, c.code, c.words)
	}
	equal(t, "keys in Redis", s.redis.Do("DBSIZE"), keys)
	ok(t, snapshot("topic:t", epoch, 1, 1<<20))
}
