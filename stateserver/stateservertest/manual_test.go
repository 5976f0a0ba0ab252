package stateservertest_test

// The manual quotes the functions of this file.

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/stateserver/stateservertest"
)

func TestTheManualQuotesTestedCode(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		ok(t, err)
		return string(text)
	}
	tested := read("manual_test.go") + read("../../examples/custom-command/main.go") + read("../../examples/custom-command/main_test.go")
	for _, page := range []string{"extending.md", "hooks.md"} {
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../docs/"+page), -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no Go", page)
		}
		for _, block := range blocks {
			if !strings.Contains(tested, block[1]) {
				t.Errorf("%s has code that is in no tested file:\n%s", page, block[1])
			}
		}
	}
}

func vote(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
	cursor, err := r.Send(ctx, &protocol.MessageCommand{
		Uuid:             "vote", // A repeat has the same sender, receiver and uuid, so it stores nothing.
		SenderId:         r.UserID(),
		ConversationType: protocol.ConversationTopic,
		ReceiverId:       "votes",
		Extra:            r.Data,
	})
	return stateserver.Reply{Cursor: cursor}, err
}

func TestVoteMayRunTwice(t *testing.T) {
	alice := &stateservertest.Recorder{UserID: "alice"}
	for range 2 {
		if _, err := vote(t.Context(), alice.NewRequest([]byte("yes"))); err != nil {
			t.Fatal(err)
		}
	}
	if sent := alice.Sent(); len(sent) != 1 || sent[0].GetReceiverId() != "votes" {
		t.Errorf("sent %v", sent)
	}
}

func noGuests(next stateserver.Handler) stateserver.Handler {
	return func(ctx context.Context, r *stateserver.Request) (stateserver.Reply, error) {
		if strings.HasPrefix(r.UserID(), "guest-") {
			return stateserver.Reply{}, status.Error(codes.PermissionDenied, "guests cannot send")
		}
		return next(ctx, r)
	}
}

var options = []stateserver.Option{
	stateserver.Handle(1000, vote),
	stateserver.Wrap(protocol.CommandType_MESSAGE, noGuests),
}

func TestGuestsMayVoteButNotSend(t *testing.T) {
	s := stateservertest.NewServer(t, stateservertest.Config{Options: options})
	guest := s.Login(t, "guest-1")

	if _, err := guest.Call(1000, []byte("yes")); err != nil {
		t.Fatal(err)
	}
	if votes := s.Messages(t, "topic:votes"); len(votes) != 1 {
		t.Errorf("the votes are %v", votes)
	}
	_, err := guest.Send(&protocol.MessageCommand{Uuid: "1", ReceiverId: "bob", Content: "hello"})
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("a guest's message got %v", err)
	}
}

func genuine(h http.Header, body, key []byte) bool {
	sent, err := strconv.ParseInt(h.Get("Webhook-Timestamp"), 10, 64)
	if err != nil || time.Since(time.Unix(sent, 0)).Abs() > 5*time.Minute {
		return false
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%d.%s", h.Get("Webhook-Id"), sent, body)
	want := "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return slices.ContainsFunc(strings.Fields(h.Get("Webhook-Signature")), func(got string) bool {
		return hmac.Equal([]byte(got), []byte(want))
	})
}

func noLinks(key []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var call struct{ Message struct{ Content string } }
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		switch {
		case err != nil || !genuine(r.Header, body, key) || json.Unmarshal(body, &call) != nil:
			w.WriteHeader(http.StatusBadRequest)
		case strings.Contains(call.Message.Content, "://"):
			fmt.Fprint(w, `{"action": "refuse", "reason": "links are not allowed"}`)
		default:
			w.WriteHeader(http.StatusNoContent)
		}
	}
}

func TestLinksAreRefused(t *testing.T) {
	s := stateservertest.NewServer(t, stateservertest.Config{
		BeforeSendHook: noLinks([]byte("a secret of 16 bytes or more")),
		HookSecret:     "a secret of 16 bytes or more",
	})
	alice := s.Login(t, "alice")

	_, err := alice.Send(&protocol.MessageCommand{Uuid: "1", ReceiverId: "bob", Content: "see https://example.com"})
	if status.Convert(err).Message() != "links are not allowed" {
		t.Errorf("a link got %v", err)
	}
	if _, err := alice.Send(&protocol.MessageCommand{Uuid: "2", ReceiverId: "bob", Content: "hello"}); err != nil {
		t.Errorf("plain text got %v", err)
	}
}

func TestAnOfflineUserGetsAPush(t *testing.T) {
	var pushed []string
	push := func(w http.ResponseWriter, r *http.Request) { // This stands for your own hook.
		var call struct {
			UserIDs []string `json:"user_ids"`
		}
		if json.NewDecoder(r.Body).Decode(&call) != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		pushed = call.UserIDs
	}
	s := stateservertest.NewServer(t, stateservertest.Config{OfflineHook: http.HandlerFunc(push)})

	if _, err := s.Login(t, "alice").Send(&protocol.MessageCommand{Uuid: "1", ReceiverId: "bob"}); err != nil {
		t.Fatal(err)
	}
	if err := s.CallOfflineHook(); err != nil || !slices.Equal(pushed, []string{"bob"}) {
		t.Errorf("pushed to %q: %v", pushed, err)
	}
}
