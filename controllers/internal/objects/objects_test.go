package objects

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// defaulted is the part of a minimal spec, after defaulting, that the builders need.
const defaulted = `
gateway:
  image: holdfast:1
  network: Pod
  port: 8002
  internalPortBase: 18000
  terminationGracePeriodSeconds: 60
  rollout: {drainRate: 500, drainLead: 5s}
stateServer: {image: "holdfast:1"}
redis: {storage: {size: 4Gi}}
`

// cluster returns the minimal IMCluster with more of its spec set.
func cluster(t *testing.T, spec string) *v1alpha1.IMCluster {
	t.Helper()
	c := &v1alpha1.IMCluster{}
	c.Namespace, c.Name = "prod", "chat"
	for _, layer := range []string{defaulted, spec} {
		if err := yaml.UnmarshalStrict([]byte(layer), &c.Spec); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func TestRevision(t *testing.T) {
	for spec, wantNew := range map[string]bool{
		`gateway: {image: "holdfast:2"}`:                         true,
		`gateway: {network: Host}`:                               true,
		`gateway: {port: 9000}`:                                  true,
		`gateway: {allowedOrigins: ["https://example.com"]}`:     true,
		`gateway: {trustedProxies: [10.0.0.0/8]}`:                true,
		`gateway: {proxyProtocol: true}`:                         true,
		`gateway: {maxConnections: 1}`:                           true,
		`gateway: {maxConnectionsPerAddress: 1}`:                 true,
		`gateway: {maxUnfinishedBytes: 1Gi}`:                     true,
		`gateway: {maxConnections: 0, allowedOrigins: []}`:       false,
		`networkPolicy: {enabled: true}`:                         false,
		`gateway: {commandRate: 0}`:                              true,
		`gateway: {podAnnotations: {restart: "1"}}`:              true,
		`gateway: {nodeSelector: {pool: edge}}`:                  true,
		`gateway: {nodeSelector: {}, env: []}`:                   false,
		`gateway: {internalPortBase: 19000}`:                     false,
		`gateway: {rollout: {drainRate: 1, paused: true}}`:       false,
		`gateway: {rebalance: {enabled: true}}`:                  false,
		`rollback: {enabled: true}`:                              false,
		`gateway: {service: {type: LoadBalancer, port: 80}}`:     false,
		`stateServer: {image: "holdfast:2"}`:                     false,
		`redis: {external: {urlSecret: {name: a, key: b}}}`:      false,
		`archive: {urlSecret: {name: a, key: b}}`:                false,
		`auth: {issuer: x}`:                                      false,
		`hooks: {offline: {url: "https://example.com/offline"}}`: false,
	} {
		t.Run(spec, func(t *testing.T) {
			if isNew := Revision(cluster(t, spec).Spec.Gateway) != Revision(cluster(t, "").Spec.Gateway); isNew != wantNew {
				t.Errorf("new revision: %t, want %t", isNew, wantNew)
			}
		})
	}
}

// TestFlagsExist has the real program parse every flag that the builders can set.
func TestFlagsExist(t *testing.T) {
	holdfast := testenv.Build(t, "./cmd/holdfast")
	for name, spec := range map[string]string{
		"minimal": "",
		"everything": `
gateway: {network: Host, idleTimeout: 1m, loginTimeout: 5s, maxMessageSize: 1Mi, commandRate: 0, logLevel: warn,
  allowedOrigins: ["https://a.example.com", "https://b.example.com"], trustedProxies: [10.0.0.0/8], proxyProtocol: true,
  maxConnections: 1, maxConnectionsPerAddress: 1, maxUnfinishedBytes: 1Gi, maxHandshakeSize: 128Ki}
stateServer: {logLevel: debug, trustedCA: {name: a, key: ca}}
redis: {external: {urlSecret: {name: a, key: url}, passwordSecret: {name: a, key: password},
  mode: Sentinel, sentinelPasswordSecret: {name: a, key: sentinel}, caSecret: {name: a, key: ca}, waitReplicas: 1}}
archive: {urlSecret: {name: a, key: uri}, caSecret: {name: a, key: ca}, ttl: 1h, topics: [a, "b.*"], evictAfter: 0s}
auth: {jwksURL: "https://example.com/keys", issuer: i, audience: a}
hooks:
  beforeSend: {url: "https://example.com/b", timeout: 1s, onFailure: Allow}
  offline: {url: "https://example.com/o", timeout: 1s, unreadAfter: 1m}
history: {size: 1, bytes: 1Gi, ttl: 1h}
limits: {senderQuota: 0, maxDevices: 1, amendWindow: 1h}`,
		"sentinel":  `redis: {replicas: 3}`,
		"auth hook": `hooks: {authenticate: {url: "https://example.com/a", timeout: 1s}}`,
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster(t, spec)
			for _, pod := range []corev1.PodTemplateSpec{GatewayDaemonSet(c, Ports{1, 2, 3}, true).Spec.Template, *StateServerTemplate(c, nil)} {
				args := slices.Concat(pod.Spec.Containers[0].Args, []string{"--help"})
				if out, err := exec.CommandContext(t.Context(), holdfast, args...).CombinedOutput(); err != nil {
					t.Errorf("holdfast %q: %v\n%s", args, err, out)
				}
			}
		})
	}
}

func TestEdgeFlags(t *testing.T) {
	c := cluster(t, `gateway: {allowedOrigins: ["https://a.example.com", "https://*.example.org"], trustedProxies: [10.0.0.0/8, "fd00::/8"],
  proxyProtocol: true, maxConnections: 9000, maxConnectionsPerAddress: 20, maxUnfinishedBytes: 2Mi, maxHandshakeSize: 128Ki}`)
	args := GatewayDaemonSet(c, Ports{}, true).Spec.Template.Spec.Containers[0].Args
	for _, want := range []string{
		"--allowed-origins=https://a.example.com,https://*.example.org", "--trusted-proxies=10.0.0.0/8,fd00::/8", "--proxy-protocol",
		"--max-connections=9000", "--max-connections-per-address=20", "--max-unfinished-bytes=2097152", "--max-handshake-size=131072",
	} {
		if !slices.Contains(args, want) {
			t.Errorf("%q lacks %q", args, want)
		}
	}
}

// TestNewFlagsOnlyWhenAsked guards the images that lack these flags, and would not start with them.
func TestNewFlagsOnlyWhenAsked(t *testing.T) {
	for spec, want := range map[string][]string{
		``:                                    nil,
		`hooks: {offline: {url: "http://a"}}`: nil,
		`hooks: {offline: {url: "http://a", unreadAfter: 30s}}`: {"--offline-hook-unread-after=30s"},
		`limits: {amendWindow: 0s}`:                             {"--amend-window=0s"},
	} {
		got := slices.DeleteFunc(StateServerTemplate(cluster(t, spec), nil).Spec.Containers[0].Args,
			func(arg string) bool {
				return !strings.Contains(arg, "unread-after") && !strings.Contains(arg, "amend")
			})
		if !slices.Equal(got, want) {
			t.Errorf("spec %q gives %q, want %q", spec, got, want)
		}
	}
}

func TestOneWayToAuthenticate(t *testing.T) {
	for spec, want := range map[string]string{
		``:                                       "--jwt-secret-file",
		`auth: {jwtSecret: {name: a, key: b}}`:   "--jwt-secret-file",
		`auth: {jwksURL: "https://example.com"}`: "--jwks-url",
		`hooks: {authenticate: {url: "https://example.com"}}`: "--auth-hook-url",
	} {
		var got []string
		for _, arg := range StateServerTemplate(cluster(t, spec), nil).Spec.Containers[0].Args {
			if flag, _, _ := strings.Cut(arg, "="); slices.Contains([]string{"--jwt-secret-file", "--jwks-url", "--auth-hook-url"}, flag) {
				got = append(got, flag)
			}
		}
		if !slices.Equal(got, []string{want}) {
			t.Errorf("spec %q gives %q, want only %s", spec, got, want)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	args := StateServerTemplate(cluster(t, `auth: {issuer: "$(HOME) --x"}`), nil).Spec.Containers[0].Args
	if want := "--jwt-issuer=$$(HOME) --x"; !slices.Contains(args, want) {
		t.Errorf("%q lacks %q", args, want)
	}
}

func TestOnlyRedisSecretsRollStateServers(t *testing.T) {
	digest := func(changed string) string {
		keys := map[string][]byte{changed: []byte("new")}
		return StateServerTemplate(cluster(t, ""), Secrets{"chat-keys": keys}).Annotations[annotationSecrets]
	}
	for _, key := range GeneratedKeys {
		if rolls := digest(key) != digest(""); rolls != (key == RedisPassword) {
			t.Errorf("changing %s rolls the StateServers: %t", key, rolls)
		}
	}
}

func TestHostPod(t *testing.T) {
	pod := GatewayDaemonSet(cluster(t, `gateway: {network: Host}`), Ports{8002, 18000, 18001}, true).Spec.Template
	container := pod.Spec.Containers[0]
	if len(container.Ports) > 0 || pod.Spec.DNSPolicy != corev1.DNSClusterFirstWithHostNet || !slices.Contains(container.Args, "--standby") {
		t.Errorf("ports %v, DNS policy %s, arguments %q: want none, the cluster's and --standby", container.Ports, pod.Spec.DNSPolicy, container.Args)
	}
	if got := PortsOf(&pod.ObjectMeta); got != (Ports{8002, 18000, 18001}) {
		t.Errorf("the recorded ports are %v", got)
	}
}

func TestChoosePorts(t *testing.T) {
	spec := cluster(t, `gateway: {network: Host, port: 18001}`).Spec.Gateway
	taken := []Ports{{Client: 18002}}
	for want := int32(18004); want < 18100; want += 2 {
		got, ok := ChoosePorts(spec, taken)
		if !ok || got != (Ports{18001, want, want + 1}) {
			t.Fatalf("got %v, %t; want ports from %d", got, ok, want)
		}
		taken = append(taken, got)
	}
	if got, ok := ChoosePorts(spec, taken); ok {
		t.Errorf("got %v from a range that is used up", got)
	}
}

// TestBuiltInRedis runs the container's command, with its paths moved.
func TestBuiltInRedis(t *testing.T) {
	const password = `a "b" $c`
	dir, addr := t.TempDir(), testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	if err := os.WriteFile(filepath.Join(dir, RedisPassword), []byte(password+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	command := func(words ...string) *exec.Cmd {
		moved := strings.NewReplacer(secretsDir, dir, "/data", dir)
		for i := range words {
			words[i] = moved.Replace(words[i])
		}
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Env = append(os.Environ(), fmt.Sprintf("PATH=%s:%s", filepath.Dir(testenv.Program(t, "redis-server")), os.Getenv("PATH")))
		return cmd
	}

	c := cluster(t, `redis: {resources: {limits: {memory: 1Gi}}}`)
	container := RedisTemplate(c, "redis", nil, nil).Spec.Containers[0]
	testenv.StartCmd(t, command(slices.Concat(container.Command, container.Args, []string{"--bind", "127.0.0.1", "--port", port})...))

	client := redis.NewClient(&redis.Options{Addr: addr, Password: password})
	defer client.Close()
	testenv.Eventually(t, "Redis", func() error { return client.Ping(t.Context()).Err() })
	for name, want := range map[string]string{
		"requirepass": password, "appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "maxmemory": "429496729",
	} {
		if got := client.ConfigGet(t.Context(), name).Val()[name]; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
