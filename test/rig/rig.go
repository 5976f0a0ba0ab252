// Package rig runs a Holdfast cluster as separate processes on loopback, the way
// a user without Kubernetes would: real binaries, key files, mutual TLS and Redis.
// It also has the clients that tests put on a cluster: a single bare [Client], and a [Chat] among many SDK clients.
//
// Everything ends with the test. Methods must be called from the test's goroutine, unless they say otherwise.
package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// slots is how many StateServers a cluster can have at once. Gateways are given every slot's address, as a name in DNS
// would stand for them.
const slots = 4

// Cluster is the secrets and addresses that its processes share.
type Cluster struct {
	// Binary is the holdfast that processes are started from.
	Binary string
	// Redis is nil if the cluster was given flags for another.
	Redis                                     *testenv.RedisServer
	ClusterKeyFile, JWTSecretFile, APIKeyFile string
	APIKey                                    string
	// Signer makes tokens with the secret in JWTSecretFile.
	Signer load.Signer
	// ArchiveFlags are given to the StateServers that start from now on. [Cluster.Archive] sets them.
	ArchiveFlags []string

	t          testing.TB
	redisFlags []string
	addrs      []string       // of the slots
	dialled    []string       // what gateways are given for them
	servers    []*StateServer // by slot
}

// New returns a cluster without gateways or StateServers. It has a Redis of its own, unless redisFlags tell the
// StateServers of another.
func New(t testing.TB, redisFlags ...string) *Cluster {
	t.Helper()
	return NewFrom(t, testenv.Build(t, "./cmd/holdfast"), redisFlags...)
}

// NewFrom is [New] with the holdfast at the given path.
func NewFrom(t testing.TB, binary string, redisFlags ...string) *Cluster {
	t.Helper()
	secret := rand.Text() + rand.Text()
	c := &Cluster{Binary: binary, APIKey: rand.Text(), Signer: load.Signer{Secret: []byte(secret)}, t: t, redisFlags: redisFlags}
	if len(redisFlags) == 0 {
		c.Redis = testenv.RestrictedRedis(t)
		c.redisFlags = []string{"--redis", c.Redis.URL}
	}
	c.ClusterKeyFile, c.JWTSecretFile, c.APIKeyFile = c.File(rand.Text()), c.File(secret), c.File(c.APIKey)
	for range slots {
		c.addrs = append(c.addrs, testenv.FreeAddr(t))
	}
	c.dialled, c.servers = slices.Clone(c.addrs), make([]*StateServer, slots)
	return c
}

// Reroute has the gateways that start from now on reach each StateServer's address by way of another, such as a
// proxy's.
func (c *Cluster) Reroute(via func(addr string) string) {
	for i, addr := range c.addrs {
		c.dialled[i] = via(addr)
	}
}

// File returns the path of a new file with one line.
func (c *Cluster) File(line string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "secret")
	testenv.Check(c.t, os.WriteFile(path, []byte(line+"\n"), 0o600))
	return path
}

// Token returns a day's token with the right to every topic. Any goroutine may call it.
func (c *Cluster) Token(user string) string {
	return c.Sign(jwt.MapClaims{"sub": user, "exp": time.Now().Add(24 * time.Hour).Unix(), "subscribe": []string{"*"}, "publish": []string{"*"}})
}

// Sign returns a token with exactly the given claims. Any goroutine may call it.
func (c *Cluster) Sign(claims jwt.MapClaims) string {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(c.Signer.Secret)
	if err != nil {
		c.t.Errorf("sign a token: %v", err)
	}
	return token
}

// StateServer is a running `holdfast stateserver`.
type StateServer struct {
	Node
	Addr, APIAddr string
	// API is a gRPC client that sends the cluster's key.
	API backend.BackendClient
}

// StateServer starts one in the first free slot, and waits until it is ready.
func (c *Cluster) StateServer(flags ...string) *StateServer {
	c.t.Helper()
	s := c.LaunchStateServer(flags...)
	s.AwaitReady()
	return s
}

// LaunchStateServer starts one in the first free slot, and does not wait.
func (c *Cluster) LaunchStateServer(flags ...string) *StateServer {
	c.t.Helper()
	slot := slices.IndexFunc(c.servers, func(s *StateServer) bool { return s == nil || s.Exited() })
	if slot < 0 {
		c.t.Fatalf("a cluster has room for %d StateServers", slots)
	}
	s := &StateServer{Addr: c.addrs[slot], APIAddr: testenv.FreeAddr(c.t)}
	s.Node = c.start("stateserver", c.redisFlags, c.ArchiveFlags, []string{
		"--listen", s.Addr, "--api-listen", s.APIAddr, "--jwt-secret-file", c.JWTSecretFile, "--api-key-file", c.APIKeyFile,
	}, flags)
	c.servers[slot] = s

	withKey := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		return invoke(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.APIKey), method, request, reply, conn, opts...)
	}
	conn, err := grpc.NewClient(s.APIAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(withKey))
	testenv.Check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	s.API = backend.NewBackendClient(conn)
	return s
}

// Gateway is a running `holdfast gateway`.
type Gateway struct {
	Node
	Addr, URL string // for clients
	PushAddr  string
	// Control is the gateway's push port, as the operator uses it.
	Control state.GatewayClient
}

// Gateway starts one on a new port, and waits until it is ready. It drains without a lead time.
func (c *Cluster) Gateway(flags ...string) *Gateway {
	c.t.Helper()
	g := c.LaunchGateway(testenv.FreeAddr(c.t), flags...)
	g.AwaitReady()
	return g
}

// TakeOver starts one in place of another, and waits until it serves. The old one then stands by.
func (c *Cluster) TakeOver(old *Gateway, flags ...string) *Gateway {
	c.t.Helper()
	g := c.LaunchGateway(old.Addr, append([]string{"--takeover"}, flags...)...)
	g.AwaitServing()
	return g
}

// LaunchGateway starts one for the given client address, and does not wait.
func (c *Cluster) LaunchGateway(addr string, flags ...string) *Gateway {
	c.t.Helper()
	pushAddr := testenv.FreeAddr(c.t)
	g := &Gateway{Addr: addr, URL: urlOf(addr, flags), PushAddr: pushAddr}
	g.Node = c.start("gateway", []string{
		"--listen", addr, "--push-listen", pushAddr, "--stateserver", strings.Join(slices.Compact(slices.Clone(c.dialled)), ","), "--drain-lead", "0s",
	}, flags)

	keys, err := clusterkey.Load(c.ClusterKeyFile, slog.Default())
	testenv.Check(c.t, err)
	conn, err := mesh.Dial(pushAddr, keys)
	testenv.Check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	g.Control = state.NewGatewayClient(conn)
	return g
}

// TLSFlags writes a new certificate to dir, and returns the flags with which a gateway or `holdfast dev` serves it. The
// rig's clients trust it.
func TLSFlags(t testing.TB, dir string) []string {
	t.Helper()
	chainFile, keyFile := testenv.NewCertificate().Write(t, dir)
	return []string{"--tls-cert-file", chainFile, "--tls-key-file", keyFile}
}

func urlOf(addr string, flags []string) string {
	if slices.Contains(flags, "--tls-cert-file") {
		return "wss://" + addr
	}
	return "ws://" + addr
}

// Status asks the gateway for its status, and gives it ten seconds to answer.
func (g *Gateway) Status() (*state.GatewayStatus, error) {
	ctx, cancel := context.WithTimeout(g.t.Context(), 10*time.Second)
	defer cancel()
	return g.Control.GetStatus(ctx, &state.GetStatusRequest{})
}

// AwaitStatus waits until the gateway reports a status that ok accepts.
func (g *Gateway) AwaitStatus(ok func(*state.GatewayStatus) bool) {
	g.t.Helper()
	testenv.Eventually(g.t, "the gateway's status", func() error {
		status, err := g.Status()
		if err == nil && !ok(status) {
			err = fmt.Errorf("it is %v", status)
		}
		return err
	})
}

// AwaitServing waits until the gateway holds the client port and is ready.
func (g *Gateway) AwaitServing() {
	g.t.Helper()
	g.AwaitStatus(func(s *state.GatewayStatus) bool { return s.GetRole() == state.Role_ROLE_SERVING && s.GetReady() })
}

// Dev starts `holdfast dev`, and waits until it has printed its URL.
func Dev(t testing.TB, flags ...string) (_ *testenv.Process, url string) {
	t.Helper()
	addr := testenv.FreeAddr(t)
	args := append([]string{"dev", "--listen", addr, "--api-listen", testenv.FreeAddr(t)}, flags...)
	dev := testenv.Start(t, testenv.Build(t, "./cmd/holdfast"), args...)
	dev.AwaitLog("chat --url " + urlOf(addr, flags))
	return dev, urlOf(addr, flags)
}

func (c *Cluster) start(command string, flags ...[]string) Node {
	c.t.Helper()
	admin := testenv.FreeAddr(c.t)
	common := []string{command, "--admin-listen", admin, "--cluster-key-file", c.ClusterKeyFile}
	return StartNode(c.t, admin, c.Binary, append(common, slices.Concat(flags...)...)...)
}
