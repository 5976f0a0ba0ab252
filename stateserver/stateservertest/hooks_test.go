package stateservertest_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/stateservertest"
)

func TestAuthenticateHook(t *testing.T) {
	t.Parallel()
	s := stateservertest.NewServer(t, stateservertest.Config{AuthenticateHook: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call struct{ Token string }
		_ = json.NewDecoder(r.Body).Decode(&call)
		switch call.Token {
		case "good":
			fmt.Fprint(w, `{"user_id": "ann", "subscribe": ["news"]}`)
		case "unreadable":
			fmt.Fprint(w, `{"user": "ann"}`)
		default:
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"reason": "who are you?", "expired": %t}`, call.Token == "old")
		}
	})})

	ann := s.Login(t, "good")
	equal(t, "the user", ann.UserID(), "ann")
	_, err := ann.CallProto(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:news"})
	ok(t, err)
	_, err = ann.CallProto(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:other"})
	fails(t, err, codes.PermissionDenied, "no right")

	for token, want := range map[string]struct {
		code      codes.Code
		words     string
		closeCode int
	}{
		"bad":        {codes.Unauthenticated, "who are you?", protocol.CloseTokenRefused},
		"old":        {codes.Unauthenticated, "expired", protocol.CloseTokenExpired},
		"unreadable": {codes.Unavailable, "", 0},
	} {
		c := s.Connect()
		fails(t, login(c, token, ""), want.code, want.words)
		equal(t, "the close code after "+token, c.CloseCode(), want.closeCode)
	}
}

func TestCallsAreSignedWithTheSecret(t *testing.T) {
	t.Parallel()
	const key = "a key of 16 bytes or more"
	for secret, want := range map[string]codes.Code{
		"whsec_" + base64.StdEncoding.EncodeToString([]byte(key)) + "\n": codes.OK,
		"the key that comes next\n" + key:                                codes.OK,
		"another key altogether":                                         codes.Unavailable,
		"":                                                               codes.Unavailable,
	} {
		s := stateservertest.NewServer(t, stateservertest.Config{BeforeSendHook: noLinks([]byte(key)), HookSecret: secret})
		_, err := s.Login(t, "ann").Send(direct("bob", "hello"))
		fails(t, err, want, "")
	}
}

type offlineCall struct {
	ID      string
	UserIDs []string `json:"user_ids"`
	Badges  map[string]int
	Unread  bool
}

// offlineHook records its calls, and fails them if it is broken.
type offlineHook struct {
	mu     sync.Mutex
	calls  []offlineCall
	broken bool
}

func (h *offlineHook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var call offlineCall
	if json.NewDecoder(r.Body).Decode(&call) != nil || h.broken {
		w.WriteHeader(http.StatusInternalServerError)
	}
	h.calls = append(h.calls, call)
}

// told makes the waiting calls, and returns whom they name.
func (h *offlineHook) told(t *testing.T, s *stateservertest.Server) (users []string) {
	t.Helper()
	h.calls = nil
	ok(t, s.CallOfflineHook())
	for _, call := range h.calls {
		users = append(users, call.UserIDs...)
	}
	slices.Sort(users)
	return users
}

func TestOfflineHookHearsOfThoseWhoAreOffline(t *testing.T) {
	t.Parallel()
	hook := &offlineHook{}
	s := stateservertest.NewServer(t, stateservertest.Config{OfflineHook: hook})
	_, err := s.Backend.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: "team", UserIds: []string{"ann", "bob", "cat", "dan"}})
	ok(t, err)
	ann, bob := s.Login(t, "ann"), s.Login(t, "bob")
	told := func(m *protocol.MessageCommand) []string {
		_, err := ann.Send(m)
		ok(t, err)
		return hook.told(t, s)
	}

	equal(t, "for an online user", told(direct("bob", "1")), []string(nil))
	equal(t, "for a group", told(toGroup("team", "2")), []string{"cat", "dan"})
	bob.Close()
	equal(t, "for a user who has gone", told(direct("bob", "3")), []string{"bob"})
	equal(t, "with nothing new", hook.told(t, s), []string(nil))
}

func TestAFailedOfflineCallIsRepeated(t *testing.T) {
	t.Parallel()
	hook := &offlineHook{broken: true}
	s := stateservertest.NewServer(t, stateservertest.Config{OfflineHook: hook})
	_, err := s.Login(t, "ann").Send(direct("bob", "hello"))
	ok(t, err)
	fails(t, s.CallOfflineHook(), codes.Unknown, "has not taken 1 of its calls")
	first := hook.calls[0]

	hook.broken = false
	hook.told(t, s)
	equal(t, "the repeat", hook.calls, []offlineCall{first})
	fails(t, stateservertest.NewServer(t, stateservertest.Config{}).CallOfflineHook(), codes.Unknown, "no OfflineHook")
}

func TestOfflineHookHearsOfUnreadMessages(t *testing.T) {
	t.Parallel()
	hook := &offlineHook{}
	s := stateservertest.NewServer(t, stateservertest.Config{OfflineHook: hook, OfflineHookUnread: true})
	_, err := s.Backend.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: "team", UserIds: []string{"ann", "bob", "cat"}})
	ok(t, err)
	ann, bob := s.Login(t, "ann"), s.Login(t, "bob")
	s.Login(t, "cat")
	cursor, err := ann.Send(toGroup("team", "hello"))
	ok(t, err)
	_, err = bob.CallProto(protocol.CommandType_MARK, &protocol.MarkCommand{Conversation: "group:team", ReadSeq: cursor.GetSeq()})
	ok(t, err)

	if users := hook.told(t, s); !slices.Equal(users, []string{"cat"}) {
		t.Fatalf("the hook was told of %q", users)
	}
	equal(t, "unread and badges", []any{hook.calls[0].Unread, hook.calls[0].Badges}, []any{true, map[string]int{"cat": 1}})
}
