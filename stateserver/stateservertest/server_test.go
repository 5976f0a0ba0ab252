package stateservertest_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/stateserver/stateservertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestHandlersSeeTheClientAndFailAsInProduction(t *testing.T) {
	t.Parallel()
	large := bytes.Repeat([]byte("x"), 100<<10)
	s := stateservertest.NewServer(t, stateservertest.Config{Options: []stateserver.Option{
		{},
		stateserver.Handle(1000, func(_ context.Context, r *stateserver.Request) (stateserver.Reply, error) {
			return stateserver.Reply{Data: fmt.Appendf(nil, "%s %s %s %s", r.UserID(), r.DeviceID(), r.ClientAddress(), r.Data)}, nil
		}),
		stateserver.Handle(1001, func(context.Context, *stateserver.Request) (stateserver.Reply, error) { panic("on purpose") }),
	}})
	c := s.Connect()
	c.Address = "198.51.100.7"
	_, err := c.Call(1000, nil)
	fails(t, err, codes.Unauthenticated, "not logged in")
	ok(t, login(c, "ann", "phone"))

	reply, err := c.Call(1000, large)
	ok(t, err)
	equal(t, "the reply", string(reply.Data), "ann phone 198.51.100.7 "+string(large))
	_, err = c.Call(1001, nil)
	fails(t, err, codes.Internal, "handler failed")
	_, err = c.Call(1002, nil)
	fails(t, err, codes.Unimplemented, "unknown command")
}

func TestConnectionsClose(t *testing.T) {
	t.Parallel()
	s := stateservertest.NewServer(t, stateservertest.Config{})
	first, second, bob, cat := s.Connect(), s.Connect(), s.Login(t, "bob"), s.Login(t, "cat")
	ok(t, login(first, "ann", "phone"))
	ok(t, login(second, "ann", "phone"))
	_, err := s.Backend.Kick(t.Context(), &backend.KickRequest{UserId: "bob"})
	ok(t, err)
	cat.Close()

	equal(t, "close codes", []int{first.CloseCode(), second.CloseCode(), bob.CloseCode(), cat.CloseCode()},
		[]int{protocol.CloseReplaced, 0, protocol.CloseKicked, 1000})
	_, err = bob.Send(direct("ann", "hello"))
	fails(t, err, codes.Unknown, "closed with code 4003")
	presence, err := s.Backend.GetPresence(t.Context(), &backend.GetPresenceRequest{UserIds: []string{"ann", "bob", "cat"}})
	ok(t, err)
	for _, p := range presence.GetUsers() {
		equal(t, p.GetUserId()+" is online", p.GetOnline(), p.GetUserId() == "ann")
	}
}

func TestMessagesAreAllThatIsStoredAsItStands(t *testing.T) {
	t.Parallel()
	s := stateservertest.NewServer(t, stateservertest.Config{})
	equal(t, "messages of an unused inbox", len(s.Messages(t, "user:bob")), 0)
	_, err := s.Backend.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: "team", UserIds: []string{"ann"}})
	ok(t, err)
	ann := s.Login(t, "ann")
	var want, got []string
	var last *protocol.Cursor
	for i := range 55 { // more than a page
		want = append(want, strconv.Itoa(i))
		last, err = ann.Send(toGroup("team", want[i]))
		ok(t, err)
	}
	want[54] = "edited"
	_, err = ann.CallProto(protocol.CommandType_AMEND, &protocol.AmendCommand{
		Uuid: "edit", Conversation: "group:team", Seq: last.GetSeq(), Change: &protocol.AmendCommand_Edit{Edit: &protocol.Edit{Content: "edited"}},
	})
	ok(t, err)
	for _, m := range s.Messages(t, "group:team") {
		got = append(got, m.GetContent())
	}
	equal(t, "contents", got, want)
}

func TestTheApplicationsOwnClientReachesOneServer(t *testing.T) {
	t.Parallel()
	s, other := stateservertest.NewServer(t, stateservertest.Config{}), stateservertest.NewServer(t, stateservertest.Config{})
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.APIURL+backend.Backend_Send_FullMethodName,
		strings.NewReader(`{"message": {"uuid": "1", "receiver_id": "bob"}}`))
	ok(t, err)
	r.Header = http.Header{"Authorization": {"Bearer " + s.APIKey}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(r)
	ok(t, err)
	defer response.Body.Close()
	equal(t, "messages on each server", []int{len(s.Messages(t, "user:bob")), len(other.Messages(t, "user:bob"))}, []int{1, 0})
}

func TestJWTs(t *testing.T) {
	t.Parallel()
	s := stateservertest.NewServer(t, stateservertest.Config{JWTSecret: "a secret of 16 bytes or more\n"})
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}).SignedString([]byte("a secret of 16 bytes or more"))
	ok(t, err)
	equal(t, "the user", s.Login(t, token).UserID(), "ann")
	fails(t, login(s.Connect(), "ann", ""), codes.Unauthenticated, "")
}

// fatalRecorder is a test whose fatal failure is recorded, and ends only the goroutine.
type fatalRecorder struct {
	testing.TB
	message string
}

func (f *fatalRecorder) Fatal(args ...any) { f.Fatalf("%s", fmt.Sprint(args...)) }

func (f *fatalRecorder) Fatalf(format string, args ...any) {
	f.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestAMistakeFailsTheTest(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]stateservertest.Config{
		"types start at 1000":            {Options: []stateserver.Option{stateserver.Handle(5, vote)}},
		"at most one of":                 {JWTSecret: "a secret of 16 bytes or more", AuthenticateHook: http.NotFoundHandler()},
		"JWTSecret: line 1 has 5 bytes":  {JWTSecret: "short"},
		"HookSecret: line 2 has 5 bytes": {HookSecret: "a secret of 16 bytes or more\nshort"},
		"log in":                         {JWTSecret: "a secret of 16 bytes or more"},
	} {
		test := &fatalRecorder{TB: t}
		var body sync.WaitGroup
		body.Go(func() { stateservertest.NewServer(test, config).Login(test, "ann") })
		if body.Wait(); !strings.Contains(test.message, want) {
			t.Errorf("the test failed with %q, want %q", test.message, want)
		}
	}
}

func login(c *stateservertest.Client, token, device string) error {
	_, err := c.CallProto(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token, DeviceId: device})
	return err
}

// direct and toGroup use the content as the uuid.
func direct(receiver, content string) *protocol.MessageCommand {
	return &protocol.MessageCommand{Uuid: content, ReceiverId: receiver, Content: content}
}

func toGroup(group, content string) *protocol.MessageCommand {
	return &protocol.MessageCommand{Uuid: content, ConversationType: protocol.ConversationGroup, ReceiverId: group, Content: content}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t *testing.T, err error, code codes.Code, words string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), words) {
		t.Errorf("got error %v, want %v with %q", err, code, words)
	}
}
