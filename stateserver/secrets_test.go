package stateserver_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// private is in every password, bad token, bad key and message of this test.
const private = "hunter2"

// TestSecretsStayOutOfSight gives each fault a process of its own, because a StateServer logs only the first of a run
// of failures.
func TestSecretsStayOutOfSight(t *testing.T) {
	t.Parallel()
	// This application answers with what it was sent, and with the status in its path.
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/500" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = w.Write(append([]byte(private), body...))
	}))
	t.Cleanup(echo.Close)
	query := "?key=" + private
	nobody := "http://user:" + private + "@" + testenv.FreeAddr(t) + query
	redis := func(command ...any) func(*server) { return func(s *server) { s.redis.Do(command...) } }

	for _, fault := range []struct {
		name   string
		args   []string
		cause  func(*server) // may be nil
		logged string
	}{
		{"auth hook answers nonsense", []string{"--auth-hook-url", echo.URL + query}, nil, "a hook is failing"},
		{"before-send hook is down", []string{"--before-send-hook-url", nobody}, nil, "a hook is failing"},
		{"before-send hook answers nonsense", []string{"--before-send-hook-url", echo.URL + query}, nil, "a hook is failing"},
		{"offline hook fails", []string{"--offline-hook-url", echo.URL + "/500" + query}, nil, "a hook is failing"},
		{"JWKS is down", []string{"--jwks-url", nobody}, nil, "cannot fetch the JWKS"},
		{"no replica confirms", []string{"--redis-wait-replicas", "1"}, nil, "too few replicas"},
		{"Redis is full", nil, redis("CONFIG", "SET", "maxmemory", "1"), "OOM"},
		{"Redis forbids a command", nil, redis("ACL", "SETUSER", "chat", "-rpush"), "a Redis script raised an error"},
		{"Redis is down", nil, func(s *server) { s.redis.Stop(); s.await("/statusz", http.StatusOK, "cannot be reached") }, "Redis is unavailable"},
		{"Redis refuses the password", nil, func(s *server) {
			s.redis.Do("ACL", "DELUSER", "chat")
			s.await("/statusz", http.StatusOK, "refuses the credentials")
		}, "refuses the credentials"},
	} {
		t.Run(fault.name, func(t *testing.T) {
			c := newCluster(t)
			c.redis.Do("ACL", "SETUSER", "chat", "on", ">p@ss "+private, "~*", "+@all")
			s, process := c.process(append([]string{
				"--log-level", "debug", "--redis", "",
				"--redis-url-file", c.file("redis://chat:" + private + "@" + c.redis.Addr), "--redis-password-file", c.file("p@ss " + private),
			}, fault.args...)...)
			g := s.gateway()
			good := token("alice")
			login := func(c *client, token string) {
				c.try(command(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: token, Extra: []byte(private)}))
			}
			alice := g.connect()
			login(alice, good)
			if fault.cause != nil {
				fault.cause(s)
			}

			// The first has the header {"alg":"RS256"}, and so needs a JWKS.
			for _, bad := range []string{"eyJhbGciOiJSUzI1NiJ9.e30." + private + "A", private, token("alice", "exp", 1)} {
				login(g.connect(), bad)
			}
			alice.try(command(protocol.CommandType_MESSAGE, &protocol.MessageCommand{Uuid: "1", ReceiverId: "bob", Content: private}))
			alice.try([]byte("\xff" + private))
			for _, key := range []string{private, apiKey} {
				_, _, err := request(t, http.MethodPost, "http://"+s.apiAddr+"/holdfast.backend.v1.Backend/Send", `{"message": "`+private,
					"Authorization", "Bearer "+key, "Content-Type", "application/json")
				ok(t, err)
			}

			testenv.Eventually(t, "the log to say "+fault.logged, func() error {
				if !strings.Contains(process.Log(), fault.logged) {
					return errors.New("it does not")
				}
				return nil
			})
			_, status, err := request(t, http.MethodGet, "http://"+s.adminAddr+"/statusz", "")
			ok(t, err)
			process.Signal(syscall.SIGTERM)
			equal(t, "exit status", process.Wait(), 0)

			// Every JWT starts with eyJ, and JSON has bytes in base64.
			for _, secret := range []string{private, "aHVudGVy", "eyJhbGci", clusterKey, jwtSecret, hookSecret, apiKey} {
				if shown := process.Log() + status; strings.Contains(shown, secret) {
					t.Errorf("%q is in:\n%s", secret, shown)
				}
			}
		})
	}
}

// try runs a command, whatever comes of it.
func (c *client) try(payload []byte) {
	c.t.Helper()
	c.apply(receive(c.t, "an answer", c.begin(c.request(payload))))
}
