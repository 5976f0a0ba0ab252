package stateserver_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	clusterKey = "a cluster key that is long enough for anything"
	jwtSecret  = "a secret that signs the tokens of these tests"
	hookSecret = "a secret that signs the calls to hooks"
	apiKey     = "the key of the backend API"

	waitLimit = time.Minute
)

func TestMain(m *testing.M) {
	// After an outage, go-redis's redialling sleeps for up to a second before it sees that its pool has closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// cluster is a Redis and the secrets for StateServers that use it.
type cluster struct {
	t     *testing.T
	redis *testenv.RedisServer
	keys  *clusterkey.Keyring
	dir   string
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	keys, err := clusterkey.Parse([]byte(clusterKey))
	ok(t, err)
	return &cluster{t: t, redis: testenv.RestrictedRedis(t), keys: keys, dir: t.TempDir()}
}

// start returns a gateway that is linked to a new cluster's only StateServer.
func start(t *testing.T, args ...string) (*server, *gateway) {
	t.Helper()
	s := newCluster(t).server(nil, args...)
	return s, s.gateway()
}

func (c *cluster) file(content string) string {
	c.t.Helper()
	path := filepath.Join(c.dir, rand.Text())
	ok(c.t, os.WriteFile(path, []byte(content+"\n"), 0o600))
	return path
}

// server is the stateserver command, running in this process.
type server struct {
	*cluster
	backend.BackendClient
	addr, apiAddr, adminAddr string
	stop                     func() // gracefully, and waits
}

func (c *cluster) newServer(args ...string) (*server, []string) {
	c.t.Helper()
	s := &server{cluster: c, addr: testenv.FreeAddr(c.t), apiAddr: testenv.FreeAddr(c.t), adminAddr: testenv.FreeAddr(c.t)}
	if all := strings.Join(args, " "); !strings.Contains(all, "--jwks-url") && !strings.Contains(all, "--auth-hook-url") {
		args = append([]string{"--jwt-secret-file", c.file(jwtSecret)}, args...)
	}

	conn, err := grpc.NewClient("passthrough:///"+s.apiAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if _, given := metadata.FromOutgoingContext(ctx); !given {
				ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+apiKey)
			}
			return invoke(ctx, method, in, out, cc, opts...)
		}))
	ok(c.t, err)
	s.BackendClient = backend.NewBackendClient(conn)
	c.t.Cleanup(func() { conn.Close() })

	return s, append([]string{
		"--listen", s.addr, "--api-listen", s.apiAddr, "--admin-listen", s.adminAddr, "--log-level", "error",
		"--redis", c.redis.URL, "--cluster-key-file", c.file(clusterKey),
		"--api-key-file", c.file(apiKey), "--hook-secret-file", c.file(hookSecret),
	}, args...)
}

func (c *cluster) server(opts []stateserver.Option, args ...string) *server {
	c.t.Helper()
	s := c.unreadyServer(opts, args...)
	s.await("/readyz", http.StatusOK, "")
	return s
}

func (c *cluster) unreadyServer(opts []stateserver.Option, args ...string) *server {
	c.t.Helper()
	s, args := c.newServer(args...)
	cmd := stateserver.Command(opts...)
	cmd.SetArgs(args)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- cmd.ExecuteContext(ctx) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			c.t.Errorf("the server failed: %v", err)
		}
	})
	c.t.Cleanup(s.stop)
	return s
}

// process runs the example StateServer as a child, which unlike a server in this process can be killed.
func (c *cluster) process(args ...string) (*server, *testenv.Process) {
	c.t.Helper()
	s, args := c.newServer(args...)
	p := testenv.Start(c.t, testenv.Build(c.t, "./examples/custom-command"), append([]string{"stateserver"}, args...)...)
	s.await("/readyz", http.StatusOK, "")
	return s, p
}

// await waits until a page of the admin port has a status and contains words.
func (s *server) await(path string, code int, words string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%s to say %q", path, words), func() error {
		got, body, err := request(s.t, http.MethodGet, "http://"+s.adminAddr+path, "")
		if err == nil && (got != code || !strings.Contains(body, words)) {
			err = fmt.Errorf("status %d: %s", got, body)
		}
		return err
	})
}

// request takes headers as names and values in turn.
func request(t *testing.T, method, url, body string, headers ...string) (int, string, error) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	ok(t, err)
	r.Close = true
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// token signs claims, given as names and values in turn, for an hour. A nil value removes a claim.
func token(user string, claims ...any) string {
	return sign(jwt.SigningMethodHS256, []byte(jwtSecret), "", user, claims...)
}

func sign(method jwt.SigningMethod, key any, keyID, user string, claims ...any) string {
	all := jwt.MapClaims{"sub": user, "exp": time.Now().Add(time.Hour).Unix()}
	for i := 0; i < len(claims); i += 2 {
		name := fmt.Sprint(claims[i])
		if all[name] = claims[i+1]; all[name] == nil {
			delete(all, name)
		}
	}
	unsigned := jwt.NewWithClaims(method, all)
	if keyID != "" {
		unsigned.Header["kid"] = keyID
	}
	signed, err := unsigned.SignedString(key)
	if err != nil {
		panic(err)
	}
	return signed
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform(), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t *testing.T, err error, code codes.Code, words string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), words) {
		t.Errorf("got error %v, want %v with %q", err, code, words)
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(waitLimit):
		t.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

// errOf drops the result of a call.
func errOf[T any](_ T, err error) error { return err }
