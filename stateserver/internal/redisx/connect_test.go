package redisx_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-im/holdfast/stateserver/internal/notice"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const password = "p@ss/w#r?d&+ %:;é"

// createUser runs the manual's nth ACL SETUSER, with our password.
func createUser(t *testing.T, n int, servers ...*testenv.RedisServer) {
	t.Helper()
	command := []any{"ACL", "SETUSER", "holdfast"}
	for _, rule := range testenv.DocumentedACL(t, n, password) {
		command = append(command, rule)
	}
	for _, server := range servers {
		server.Do(command...)
	}
}

func withUser(rawURL, password string) string {
	return strings.Replace(rawURL, "://", "://"+url.UserPassword("holdfast", password).String()+"@", 1)
}

// replicated goes through every script that waits for replicas.
func replicated(f *storetest.Fixture) {
	ctx := f.T.Context()
	cursor := send(f, "topic:t", "confirmed")
	for name, write := range map[string]func() error{
		"a snapshot": func() error { return f.Streams.PutSnapshot(ctx, cursor, nil) },
		"a member":   func() error { return f.Groups.AddMembers(ctx, "g", []string{"bob"}, storetest.Ignore) },
		"a deletion": func() error { return f.Groups.Delete(ctx, "g", storetest.Ignore) },
		"a kick":     func() error { _, err := f.Sessions.Kick(ctx, "bob", "", time.Hour); return err },
		"an unban":   func() error { return f.Sessions.Unban(ctx, "carol", "") },
		"a notice":   func() error { return f.Notices.Add(ctx, notice.Notice{Cursor: cursor, Time: f.Now()}, 0) },
	} {
		testenv.Eventually(f.T, name+" to be confirmed", write)
	}
	f.Equal("notices", f.Client.ZCard(ctx, f.Key("offline", "queue")).Val(), int64(1))
	f.Equal("keys left by a write that changed nothing", f.Client.Exists(ctx, f.Key("user:carol", "sessions")).Val(), int64(0))
}

// TestDocumentedACL shows that the rules in the manual are enough to connect, check health and wait for replicas.
// storetest.Run tests every operation of the stores under them.
func TestDocumentedACL(t *testing.T) {
	t.Parallel()
	t.Run("single", func(t *testing.T) {
		t.Parallel()
		server := testenv.Redis(t)
		createUser(t, 0, server)
		f := storetest.New(t, connect(t, withUser(server.URL, password)), storetest.Limits)
		send(f, "topic:t", "allowed")
		awaitHealth(f)
	})
	for _, rule := range [][]any{{"-evalsha"}, {"-eval"}, {"resetkeys", "~hf1:another:*"}} {
		t.Run(fmt.Sprint("not with ", rule), func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t)
			createUser(t, 0, server)
			server.Do(append([]any{"ACL", "SETUSER", "holdfast"}, rule...)...)
			f := storetest.New(t, connect(t, withUser(server.URL, password)), storetest.Limits)
			f.Equal("reached", reports(f, "check its access rules").Reached, false)
		})
	}
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		set := testenv.RedisSentinel(t)
		createUser(t, 0, set.Master)
		createUser(t, 1, set.Sentinels...)
		c := redisx.Connection{Mode: redisx.Sentinel, URL: withUser(set.URL, "wrong") + storetest.LongTimeouts + "&username=holdfast&password=wrong"}
		reports(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "refuses the credentials")
		c.SentinelPassword = password
		reports(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "refuses the credentials")

		c.URL = strings.Replace(c.URL, "password=wrong", "password="+strings.ReplaceAll(url.QueryEscape(password), "+", "%20"), 1)
		set.Master.Do("ACL", "LOG", "RESET")
		f := storetest.New(t, storetest.Dial(t, c), storetest.Limits, waitForOne)
		replicated(f)
		expectHealthy(f)
		f.Equal("what the master refused", set.Master.Do("ACL", "LOG"), []any{})
		testenv.Eventually(t, "the client to subscribe to failovers", func() error {
			for _, sentinel := range set.Sentinels {
				if list, _ := sentinel.Do("CLIENT", "LIST").(string); regexp.MustCompile(`flags=P.* user=holdfast`).MatchString(list) {
					return nil
				}
			}
			return os.ErrNotExist
		})
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testenv.RedisCluster(t)
		for _, s := range cluster.Shards {
			createUser(t, 0, s.Master, s.Replica)
		}
		c := redisx.Connection{Mode: redisx.Cluster, URL: withUser(cluster.URL, "wrong") + storetest.LongTimeouts}
		reports(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "refuses the credentials")
		c.Password = password
		f := storetest.New(t, storetest.Dial(t, c), storetest.Limits, waitForOne)
		replicated(f)
		awaitHealth(f)
		for _, s := range cluster.Shards {
			f.Equal("commands that were refused", strings.Count(fmt.Sprint(s.Master.Do("ACL", "LOG")), "reason command"), 0)
		}
	})
}

// certificate returns Redis's arguments for TLS on a port, and whom to trust.
func certificate(t *testing.T, port string) ([]string, *x509.CertPool) {
	t.Helper()
	must := func(der []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	template.Subject.CommonName = "redis"
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
	path := filepath.Join(t.TempDir(), "redis.pem")
	must(nil, os.WriteFile(path, append(key, cert...), 0o600))

	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(cert)
	return []string{"--tls-port", port, "--tls-cert-file", path, "--tls-key-file", path, "--tls-ca-cert-file", path, "--tls-auth-clients", "no"}, pool
}

func TestTLS(t *testing.T) {
	t.Parallel()
	addr := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	args, pool := certificate(t, port)
	_, bus, _ := net.SplitHostPort(testenv.FreeAddr(t))
	server := testenv.Redis(t, append(args, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1")...)
	server.Do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)

	for _, mode := range []string{redisx.Single, redisx.Cluster} {
		t.Run(mode, func(t *testing.T) {
			c := redisx.Connection{Mode: mode, URL: "rediss://" + addr + "?dial_timeout=1m"}
			reports(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "unknown authority")
			c.Authorities = pool
			send(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "topic:t", "over TLS")
		})
	}
	t.Run(redisx.Sentinel, func(t *testing.T) {
		masterAddr, sentinelAddr := testenv.FreeAddr(t), testenv.FreeAddr(t)
		host, masterPort, _ := net.SplitHostPort(masterAddr)
		_, sentinelPort, _ := net.SplitHostPort(sentinelAddr)
		testenv.Redis(t, append(slices.Clone(args), "--tls-port", masterPort)...)
		config := filepath.Join(t.TempDir(), "sentinel.conf")
		if err := os.WriteFile(config, []byte("sentinel monitor main "+host+" "+masterPort+" 1\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		testenv.Start(t, testenv.Program(t, "redis-server"), slices.Concat([]string{config, "--sentinel"}, args,
			[]string{"--bind", host, "--port", "0", "--tls-port", sentinelPort, "--tls-replication", "yes"})...)

		c := redisx.Connection{URL: "rediss://" + sentinelAddr + "?dial_timeout=1m", Authorities: pool}
		reports(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "set --redis-mode sentinel")
		c.Mode, c.URL = redisx.Sentinel, c.URL+"&master_name=main"
		send(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "topic:t", "over TLS")
	})
	t.Run("a certificate for the node and not for the URL's host", func(t *testing.T) {
		c := redisx.Connection{URL: "rediss://localhost:" + port + "?dial_timeout=1m", Authorities: pool}
		reports(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "localhost")
		c.Mode, c.URL = redisx.Cluster, c.URL+"&addr="+addr
		send(storetest.New(t, storetest.Dial(t, c), storetest.Limits), "topic:t", "over TLS")
	})
}

func TestWrongMode(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	reports(storetest.New(t, storetest.Dial(t, redisx.Connection{Mode: redisx.Cluster, URL: server.URL}), storetest.Limits), "not a Cluster")
}

func TestURLs(t *testing.T) {
	t.Parallel()
	cases := []struct{ name, url, want string }{
		{"encoded password", "redis://u:hunter2%40%2F%23@localhost", ""},
		{"at sign in password", "redis://u:hunter2@x@localhost", ""},
		{"IPv6", "redis://:hunter2@[::1]:6379", ""},
		{"IPv6 without a port", "rediss://[::1]", ""},
		{"IPv6 without brackets", "redis://:hunter2@::1:6379", "[IPv6 address]"},
		{"list of hosts", "redis://:hunter2@a:1,b:2", "addr=host:port"},
		{"no scheme", "hunter2@localhost:6379", "must start with"},
		{"another scheme", "http://:hunter2@localhost", "must start with"},
		{"slash in password", "redis://:1/hunter2@localhost", "percent-encode"},
		{"hash in password", "redis://:#hunter2@localhost", "percent-encode"},
		{"question mark in password", "redis://:?hunter2@localhost", "percent-encode"},
		{"percent in password", "redis://:%hunter2@localhost", "percent-encode"},
		{"ampersand in password option", "redis://localhost?password=a&hunter2", "percent-encode"},
		{"plus in password option", "redis://localhost?password=a+hunter2", "percent-encode"},
		{"semicolon in password option", "redis://localhost?password=a;hunter2", "percent-encode"},
		{"bad database", "redis://localhost/hunter2", "database"},
		{"bad value", "redis://localhost?dial_timeout=hunter2", "not valid"},
		{"bad addr", "redis://localhost?addr=::1:6379", "addr"},
		{"reads from replicas", "redis://localhost?route_randomly=true", "only masters"},
	}
	for _, mode := range []string{redisx.Single, redisx.Sentinel, redisx.Cluster} {
		for _, c := range cases {
			t.Run(mode+"/"+c.name, func(t *testing.T) {
				if mode == redisx.Sentinel {
					c.url += map[bool]string{false: "?", true: "&"}[strings.Contains(c.url, "?")] + "master_name=m"
				}
				refused(t, redisx.Connection{Mode: mode, URL: c.url}, c.want)
			})
		}
	}
	for want, c := range map[string]redisx.Connection{
		"single, sentinel or cluster": {Mode: "ring", URL: "redis://localhost"},
		"needs ?master_name":          {Mode: redisx.Sentinel, URL: "redis://localhost"},
		"needs --redis-mode sentinel": {URL: "redis://localhost?master_name=m"},
		"only database 0":             {Mode: redisx.Cluster, URL: "redis://localhost/1"},
		"must start with rediss://":   {URL: "redis://localhost", Authorities: x509.NewCertPool()},
	} {
		t.Run(want, func(t *testing.T) { refused(t, c, want) })
	}
}

// refused checks the cause that is given; if want is empty, that there is none.
func refused(t *testing.T, c redisx.Connection, want string) {
	t.Helper()
	client, err := redisx.NewClient(c)
	switch {
	case err == nil:
		client.Close()
		if want != "" {
			t.Errorf("accepted, want %q", want)
		}
	case want == "" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2"):
		t.Errorf("got %v, want %q and no password", err, want)
	}
}

func connect(t *testing.T, url string) redis.UniversalClient {
	return storetest.Dial(t, redisx.Connection{URL: url})
}
