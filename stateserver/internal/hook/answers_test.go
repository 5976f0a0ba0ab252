package hook

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
)

type answerCase struct {
	status       int
	body         string
	want, logged string // parts of the outcome and of the log
}

// run has an application give the answer to what call asks it.
func (c answerCase) run(t *testing.T, call func(*Caller, Endpoint) (string, error)) {
	t.Run(c.body, func(t *testing.T) {
		app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		defer app.Close()
		var log strings.Builder
		caller := NewCaller(func() [][]byte { return nil }, slog.New(slog.NewTextHandler(&log, nil)), prometheus.NewRegistry())
		defer caller.Close()

		got, err := call(caller, Endpoint{URL: app.URL, Timeout: time.Minute})
		if err != nil {
			got = fmt.Sprintf("%v: %s", status.Code(err), status.Convert(err).Message())
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
		if !strings.Contains(log.String(), c.logged) || (c.logged == "") != (log.Len() == 0) || strings.Contains(log.String(), "hunter2") {
			t.Errorf("the log is %q, want %q and no value", &log, c.logged)
		}
	})
}

func TestAuthenticateAnswers(t *testing.T) {
	const failed = "Unavailable"
	for _, c := range []answerCase{
		{200, `{"user_id": "ann", "expiresAt": 4000000000000}`, "ann until 4000000000000 ", ""},
		{200, `{"userId": 42, "expires_at": 4000000000000.5}`, "42 until 4000000000000 ", ""},
		{200, `{"userId": 42, "user_id": "42", "expires_at": "4000000000000", "expiresAt": null}`, "42 until 4000000000000 ", ""},
		{200, `{"user_id": "ann", "expires_at": 4.0E12}`, "until 4000000000000 ", ""},
		{200, `{"user_id": "ann", "expires_at": 9223372036854775807}`, "until 253402300799999 ", ""},
		{200, `{"user_id": "ann", "expires_at": 1e999}`, "until 253402300799999 ", ""},
		{200, `{"user_id": "ann", "expires_at": 0, "subscribe": "news", "publish": [7]}`, "ann for ever {[news] [7] [] false [] false}", ""},
		{200, "\ufeff" + `{"user_id": "ann", "USER_ID": "root", "subscribe": null}`, "ann for ever {[] [] [] false [] false}", ""},
		{200, `{"user_id": "ann", "expires_at": -62135596800000}`, "has expired", ""},
		{200, `{"user_id": "ann", "expires_at": 4000000000}`, "has expired", "milliseconds, not seconds"},
		{200, `{"user_id": "ann", "userId": "hunter2"}`, failed, "user_id is given twice"},
		{200, `{"UserID": "ann", "ExpiresAt": 4000000000000}`, "ann until 4000000000000 ", ""},
		{200, `{"UserID": "ann", "USER_ID": "hunter2"}`, failed, "user_id is given twice"},
		{200, `{"user_id": "ann", "expires_at": "hunter2"}`, failed, "expires_at is not a number"},
		{200, `{"user_id": ["hunter2"]}`, failed, "user_id is not"},
		{200, `{"user_id": "ann", "publish": true}`, failed, "publish is not"},
		{200, `{"user_id": "ann", "expiresAt": "2096-10-02T07:06:40.000Z"}`, "until 4000000000000 ", ""},
		{200, `{"user_id": "ann", "expires_at": 0.5}`, "has expired", "milliseconds, not seconds"},
		{200, `["hunter2"]`, failed, "not a JSON object"},
		{401, `{"expired": true, "reason": 5}`, "has expired", ""},
		{401, `{"expired": 0, "reason": "banned"}`, "banned", "expired is not true or false"},
		{403, `{"reason": ["hunter2"]}`, "does not accept it", "reason is not a string"},
	} {
		c.run(t, func(caller *Caller, e Endpoint) (string, error) {
			identity, err := caller.Authenticator(e).Authenticate(t.Context(), auth.Credentials{})
			if identity.ExpiresAt.IsZero() {
				return fmt.Sprintf("%s for ever %v", identity.User, identity.Rights), err
			}
			return fmt.Sprintf("%s until %d %v", identity.User, identity.ExpiresAt.UnixMilli(), identity.Rights), err
		})
	}
}

func TestBeforeSendAnswers(t *testing.T) {
	const failed, rewrite = "Unavailable", `{"action": "rewrite", "message": `
	for _, c := range []answerCase{
		{200, `{"action": "allow", "message": "ok"}`, `1 "hi" 01`, ""},
		{200, `{"action": "refuse", "ACTION": "allow"}`, "PermissionDenied", ""},
		{200, `{"action": "refuse", "reason": {"en": "hunter2"}}`, "PermissionDenied", "reason is not a string"},
		{200, `{"action": "refuse", "action": "allow"}`, failed, "action is given twice"},
		{200, `{"Action": "allow"}`, `1 "hi" 01`, ""},
		{200, rewrite + `{"type": "2", "content": "", "extra": "-_8"}}`, `2 "" fbff`, ""},
		{200, rewrite + `{"type": 2.0, "content": null, "extra": "+/8=", "receiverId": 5}}`, `2 "hi" fbff`, ""},
		{200, rewrite + `{"content": "cut \ud83d"}}`, "\"cut \ufffd\"", ""},
		{200, rewrite + `{"Content": "ho"}}`, `1 "ho" 01`, ""},
		{200, rewrite + `{"type": 2147483648}}`, failed, "message.type is not"},
		{200, rewrite + `{"extra": "hunter2!"}}`, failed, "message.extra is not base64"},
		{200, rewrite + `"hunter2"}`, failed, "message is not a JSON object"},
		{200, rewrite + `null}`, failed, "has no message"},
	} {
		c.run(t, func(caller *Caller, e Endpoint) (string, error) {
			m := &protocol.MessageCommand{Type: 1, Content: "hi", Extra: []byte{1}}
			err := caller.BeforeSend(e, false).Review(t.Context(), m, "", "")
			return fmt.Sprintf("%d %q %x", m.GetType(), m.GetContent(), m.GetExtra()), err
		})
	}
}
