package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestDevWithAnApplicationsTokensAndHooks(t *testing.T) {
	t.Parallel()
	const secret = "a secret that signs the tokens and calls of this test"
	file := filepath.Join(t.TempDir(), "secret")
	testenv.Check(t, os.WriteFile(file, []byte(secret), 0o600))
	pushed := make(chan string, 10)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call struct {
			Hook    string
			Message struct{ Content string }
		}
		if err := json.NewDecoder(r.Body).Decode(&call); err != nil || r.Header.Get("Webhook-Signature") == "" {
			t.Errorf("the call is unreadable or unsigned: %v", err)
		}
		if call.Hook == "offline" {
			pushed <- call.Message.Content
		}
		_, _ = io.WriteString(w, `{"action": "rewrite", "message": {"content": "reviewed"}}`)
	}))
	t.Cleanup(app.Close)
	api := testenv.FreeAddr(t)
	dev, url := rig.Dev(t, "--api-listen", api, "--jwt-secret-file", file, "--hook-secret-file", file,
		"--before-send-hook-url", app.URL, "--offline-hook-url", app.URL)

	if reply := rig.Dial(t, url).Call(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: "ann"}); codes.Code(reply.GetCode()) != codes.Unauthenticated {
		t.Errorf("a user's ID as a token got %v", reply)
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}).SignedString([]byte(secret))
	testenv.Check(t, err)
	ann := rig.Dial(t, url)
	ann.Must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token})
	ann.Must(protocol.CommandType_MESSAGE, &protocol.MessageCommand{Uuid: "1", ReceiverId: "bob", Content: "hello"})
	select {
	case content := <-pushed:
		if content != "reviewed" {
			t.Errorf("the offline hook was told %q", content)
		}
	case <-time.After(time.Minute):
		t.Fatal("the offline hook was not called")
	}

	for _, untrue := range []string{"without authentication", "user's ID", "emo page"} {
		if strings.Contains(dev.Log(), untrue) {
			t.Errorf("the welcome says %q:\n%s", untrue, dev.Log())
		}
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+api+"/", nil)
	testenv.Check(t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Check(t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		t.Error("the demo page is served, although it cannot log in")
	}
}

func TestDevRefusesBadFlags(t *testing.T) {
	t.Parallel()
	const url = "http://127.0.0.1:0"
	missing := filepath.Join(t.TempDir(), "missing")
	for want, flags := range map[string][]string{
		"at most one of":           {"--jwt-secret-file", missing, "--jwks-url", url},
		"--jwt-secret-file: ":      {"--jwt-secret-file", missing},
		"needs --hook-secret-file": {"--offline-hook-url", url},
		"need --jwt-secret-file":   {"--jwt-issuer", "shop"},
		"add --allow-remote":       {"--jwks-url", url, "--api-listen", ":0"},
	} {
		cmd := devCommand()
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		cmd.SetArgs(append([]string{"--listen", "127.0.0.1:0", "--api-listen", "127.0.0.1:0"}, flags...))
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", flags, err, want)
		}
	}
}
