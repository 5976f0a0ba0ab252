//go:build kube

package controllers

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// overlay merges patch into base, as a JSON merge patch would.
func overlay(base, patch map[string]any) {
	for key, value := range patch {
		inner, isMap := value.(map[string]any)
		if existing, wasMap := base[key].(map[string]any); isMap && wasMap {
			overlay(existing, inner)
		} else {
			base[key] = value
		}
	}
}

// testSchema checks what the API server accepts and refuses. No operator may run, or it would write the status.
func testSchema(t *testing.T, server *apiServer) {
	f := newFixture(t, server, nil)
	minimal := func(t *testing.T, patch string) *unstructured.Unstructured {
		obj := readYAML(t, "../config/samples/minimal.yaml")
		obj.SetNamespace(f.namespace)
		var fields map[string]any
		check(t, yaml.Unmarshal([]byte(patch), &fields))
		overlay(obj.Object, fields)
		return obj
	}
	archive := func(fields string) string { return `spec: {archive: {urlSecret: {name: a, key: b}, ` + fields + `}}` }

	for _, tt := range []struct{ name, patch, want string }{
		{"no image", `spec: {gateway: {image: null}}`, "spec.gateway.image: Required"},
		{"empty image", `spec: {stateServer: {image: ""}}`, "spec.stateServer.image"},
		{"long name", `metadata: {name: ` + strings.Repeat("a", 41) + `}`, "metadata.name"},
		{"name with a dot", `metadata: {name: a.b}`, "metadata.name"},
		{"unknown network", `spec: {gateway: {network: host}}`, "spec.gateway.network"},
		{"privileged port", `spec: {gateway: {port: 80}}`, "spec.gateway.port"},
		{"admin port", `spec: {gateway: {port: 8005}}`, "spec.gateway.port"},
		{"proxy that is no range", `spec: {gateway: {trustedProxies: [example.com]}}`, "spec.gateway.trustedProxies[0]"},
		{"PROXY protocol from anyone", `spec: {gateway: {proxyProtocol: true}}`, "spec.gateway.proxyProtocol"},
		{"origin without scheme", `spec: {gateway: {allowedOrigins: [example.com]}}`, "spec.gateway.allowedOrigins[0]"},
		{"origin with a path", `spec: {gateway: {allowedOrigins: ["https://example.com/chat"]}}`, "spec.gateway.allowedOrigins[0]"},
		{"socket as origin", `spec: {gateway: {allowedOrigins: ["wss://example.com"]}}`, "origin of the page"},
		{"huge handshake", `spec: {gateway: {maxHandshakeSize: 2Mi}}`, "must be from 1Ki to 1Mi"},
		{"tiny handshake", `spec: {gateway: {maxHandshakeSize: 64}}`, "must be from 1Ki to 1Mi"},
		{"message beyond a batch", `spec: {gateway: {maxMessageSize: 3Mi}}`, "must be from 1Ki to 2Mi"},
		{"the same in bytes", `spec: {gateway: {maxMessageSize: 2097153}}`, "must be from 1Ki to 2Mi"},
		{"negative cap", `spec: {gateway: {maxConnections: -1}}`, "spec.gateway.maxConnections"},
		{"negative cap for an address", `spec: {gateway: {maxConnectionsPerAddress: -1}}`, "spec.gateway.maxConnectionsPerAddress"},
		{"no room for input", `spec: {gateway: {maxUnfinishedBytes: 64m}}`, "spec.gateway.maxUnfinishedBytes"},
		{"unknown Redis mode", `spec: {redis: {external: {urlSecret: {name: a, key: b}, mode: ring}}}`, "spec.redis.external.mode"},
		{"negative wait", `spec: {redis: {external: {urlSecret: {name: a, key: b}, waitReplicas: -1}}}`, "spec.redis.external.waitReplicas"},
		{"password of no sentinel", `spec: {redis: {external: {urlSecret: {name: a, key: b}, sentinelPasswordSecret: {name: a, key: c}}}}`, "needs mode Sentinel"},
		{"empty peer", `spec: {networkPolicy: {apiFrom: [{}]}}`, "spec.networkPolicy.apiFrom[0]"},
		{"peer of both kinds", `spec: {networkPolicy: {adminFrom: [{podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}}]}}`, "spec.networkPolicy.adminFrom[0]"},
		{"no drain rate", `spec: {gateway: {rollout: {drainRate: 0}}}`, "spec.gateway.rollout.drainRate"},
		{"negative lead", `spec: {gateway: {rollout: {drainLead: -1s}}}`, "spec.gateway.rollout.drainLead"},
		{"node port on ClusterIP", `spec: {gateway: {service: {nodePort: 30000}}}`, "spec.gateway.service.nodePort"},
		{"negative replicas", `spec: {stateServer: {replicas: -1}}`, "spec.stateServer.replicas"},
		{"duration in days", `spec: {history: {ttl: 7d}}`, "must be a duration of at least 1s, written in h, m, s or ms: a week is 168h"},
		{"duration without a unit", `spec: {gateway: {idleTimeout: "30"}}`, "written in h, m, s or ms"},
		{"soak in days", `spec: {rollback: {enabled: true, soak: 1d}}`, "spec.rollback.soak"},
		{"no nodes", `spec: {gateway: {rollout: {maxNodes: 0}}}`, "a percentage from 1% to 100%"},
		{"no share of them", `spec: {gateway: {rollout: {maxNodes: 0%}}}`, "a percentage from 1% to 100%"},
		{"more than all", `spec: {gateway: {rollout: {maxNodes: 101%}}}`, "a percentage from 1% to 100%"},
		{"a quoted number", `spec: {gateway: {rollout: {maxNodes: "2"}}}`, "without quotes"},
		{"two Redis pods", `spec: {redis: {replicas: 2}}`, "must be 1, or 3"},
		{"maxMemory above the limit", `spec: {redis: {maxMemory: 2Gi, resources: {limits: {memory: 1Gi}}}}`, "spec.redis.maxMemory: Invalid value"},
		{"the same in bytes", `spec: {redis: {maxMemory: 2000000, resources: {limits: {memory: 1999999}}}}`, "is above resources.limits.memory"},
		{"memory limit below the request", `spec: {gateway: {resources: {limits: {memory: 1Gi}, requests: {memory: 1025Mi}}}}`, "the limit of memory is below its request"},
		{"CPU limit below the request", `spec: {stateServer: {resources: {limits: {cpu: 500m}, requests: {cpu: 1}}}}`, "the limit of cpu is below its request"},
		{"the same for Redis", `spec: {redis: {resources: {limits: {memory: 1Mi}, requests: {memory: 1Gi}}}}`, "spec.redis.resources.limits"},
		{"image with a space", `spec: {gateway: {image: "holdfast: 1"}}`, "must name an image, without spaces"},
		{"a value as a Secret's key", `spec: {auth: {apiKey: {name: a, key: "c2VjcmV0=="}}}`, "and not its value"},
		{"size with a wrong unit", `spec: {history: {bytes: 16MB}}`, "spec.history.bytes"},
		{"size in thousandths", `spec: {history: {bytes: 16m}}`, "spec.history.bytes"},
		{"negative quota", `spec: {limits: {senderQuota: -1}}`, "spec.limits.senderQuota"},
		{"no devices", `spec: {limits: {maxDevices: 0}}`, "spec.limits.maxDevices"},
		{"negative amend window", `spec: {limits: {amendWindow: -1s}}`, "spec.limits.amendWindow"},
		{"long wait for a read", `spec: {hooks: {offline: {url: "http://a", unreadAfter: 12h1s}}}`, "from 0s to 12h"},
		{"negative wait for a read", `spec: {hooks: {offline: {url: "http://a", unreadAfter: -1s}}}`, "from 0s to 12h"},
		{"unreadAfter for logins", `spec: {hooks: {authenticate: {url: "http://a", unreadAfter: 1s}}}`, "only for hooks.offline"},
		{"unreadAfter before sending", `spec: {hooks: {beforeSend: {url: "http://a", unreadAfter: 1s}}}`, "only for hooks.offline"},
		{"hook without scheme", `spec: {hooks: {offline: {url: example.com/x}}}`, "spec.hooks.offline.url"},
		{"two kinds of key", `spec: {auth: {jwksURL: "https://example.com", jwtSecret: {name: a, key: b}}}`, "spec.auth.jwksURL"},
		{"hook and JWT", `spec: {auth: {issuer: x}, hooks: {authenticate: {url: "https://example.com"}}}`, "spec.hooks.authenticate"},
		{"Redis without URL", `spec: {redis: {external: {}}}`, "spec.redis.external.urlSecret"},
		{"archive without URL", `spec: {archive: {}}`, "spec.archive.urlSecret"},
		{"negative archive TTL", archive(`ttl: -1h`), "must be 0s, which is for ever"},
		{"archive TTL in days", archive(`ttl: 365d`), "spec.archive.ttl"},
		{"instant eviction", archive(`evictAfter: 1ms`), "must be 0s, which is never"},
		{"empty topic", archive(`topics: [""]`), "spec.archive.topics[0]"},
		{"two topics in one", archive(`topics: [a, "b,c"]`), "spec.archive.topics[1]"},
		{"star in the middle", archive(`topics: ["a.*.b"]`), "a final *"},
		{"stream as a topic", archive(`topics: ["topic:orders"]`), "without topic: in front"},
		{"quote in a topic", archive(`topics: ['a"b']`), "spec.archive.topics[0]"},
		{"newline in a topic", archive(`topics: ["a\n"]`), "spec.archive.topics[0]"},
		{"path as a Secret's name", `spec: {auth: {apiKey: {name: a/b, key: c}}}`, "spec.auth.apiKey.name"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			err := f.Create(t.Context(), minimal(t, tt.patch), client.DryRunAll)
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got error %v, want one that names %s", err, tt.want)
			} else if text := err.Error(); strings.Contains(text, "should match") || strings.Contains(text, "evaluating rule") {
				t.Errorf("the error is not in words: %s", text)
			}
		})
	}

	// Kubernetes puts words of its own before ours for these.
	for patch, want := range map[string]string{
		`spec: {history: {ttl: 9999999999h}}`:                                              "must be a duration",
		`spec: {gateway: {resources: {limits: {memory: 512MB}, requests: {memory: 1Mi}}}}`: "with Ki, Mi or Gi, such as 512Mi",
	} {
		if err := f.Create(t.Context(), minimal(t, patch), client.DryRunAll); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives the error %v", patch, err)
		}
	}

	t.Run("what the release ran", func(t *testing.T) {
		for _, patch := range []string{
			`spec: {gateway: {idleTimeout: 1.5h, loginTimeout: "+1h30m0.5s", rollout: {maxNodes: 2147483647, drainLead: "0"}}}`,
			`spec: {gateway: {idleTimeout: .5h, loginTimeout: 5.s, rollout: {drainLead: 1500µs, progressDeadline: 2000000000ns}}}`,
			`spec: {history: {bytes: 1e6, ttl: 1000000h}, limits: {senderQuota: "0"}, redis: {maxMemory: 1.5Gi, storage: {size: 10G}}}`,
			`spec: {history: {bytes: "1e6"}, limits: {senderQuota: 5000000000}, gateway: {maxMessageSize: "+1Mi"}}`,
			`spec: {redis: {maxMemory: 1Gi, resources: {limits: {memory: 1024Mi}, requests: {memory: 1073741824, cpu: "0.5"}}}}`,
			`spec: {redis: {maxMemory: 1Gi, resources: {limits: {memory: 0, cpu: 1}}}}`,
			`spec: {redis: {external: {urlSecret: {name: a.b, key: A_b-c.d}}, maxMemory: 2Gi, resources: {limits: {memory: 1Gi}, requests: {memory: 2Gi}}}}`,
			`spec: {gateway: {resources: {limits: {example.com/device: 1}, requests: {}}}, stateServer: {resources: {}, image: "a.example.com:5000/b@sha256:00"}}`,
		} {
			check(t, f.Create(t.Context(), minimal(t, patch), client.DryRunAll))
		}
	})

	t.Run("origins", func(t *testing.T) {
		var entries struct{ Accepted, Refused []string } // by the gateway
		check(t, yaml.Unmarshal([]byte(readFile(t, "../gateway/internal/edge/testdata/origins.json")), &entries))
		for _, entry := range slices.Concat(entries.Accepted, entries.Refused) {
			err := f.Create(t.Context(), minimal(t, `spec: {gateway: {allowedOrigins: ["`+entry+`"]}}`), client.DryRunAll)
			if (err == nil) != slices.Contains(entries.Accepted, entry) {
				t.Errorf("%q gave the error %v, unlike in the gateway", entry, err)
			}
		}
	})
	t.Run("archive", func(t *testing.T) {
		for _, fields := range []string{`ttl: 0s, evictAfter: "0"`, `ttl: 1s, evictAfter: 1s`, `topics: ["*", "orders.*", "café menu"]`} {
			check(t, f.Create(t.Context(), minimal(t, archive(fields)), client.DryRunAll))
		}
	})
	t.Run("samples", func(t *testing.T) {
		for _, name := range []string{"minimal.yaml", "host-network.yaml", "production.yaml", "archive.yaml", "archive-pooler.yaml", "tls.yaml", "redis-replicas.yaml"} {
			all := documents(t, readFile(t, filepath.Join("../config/samples", name)))
			check(t, expect(all["IMCluster chat"] != nil, true))
			for _, fields := range all {
				// This API server has no CRDs of CloudNativePG or cert-manager.
				if obj := (&unstructured.Unstructured{Object: fields}); obj.GetAPIVersion() != "postgresql.cnpg.io/v1" && obj.GetAPIVersion() != "cert-manager.io/v1" {
					obj.SetNamespace(f.namespace)
					check(t, f.Create(t.Context(), obj, client.DryRunAll, client.FieldValidation("Strict")))
				}
			}
		}
	})

	check(t, f.Create(t.Context(), minimal(t, "")))
	t.Run("not yet observed", func(t *testing.T) {
		check(t, expect(f.cluster().Status.ObservedGeneration, -1))
	})
	t.Run("revision is pinned", func(t *testing.T) {
		// If one of these changes, upgrading the CRD or the operator replaces that tier's pods.
		check(t, expect(objects.Revision(f.cluster().Spec.Gateway), "6856726e00"))
		check(t, expect(objects.StateServerRevision(f.cluster(), nil), "f03dc9284a"))
		check(t, expect(objects.RedisRevision(f.cluster(), nil, nil), "0d37c91b07"))
	})
	t.Run("storage is fixed", func(t *testing.T) {
		for patch, want := range map[string]string{`{"size":"8Gi"}`: "storage.size", `{"storageClassName":"fast"}`: "storage.storageClassName"} {
			out, _ := f.try(t, "kubectl", "patch", "imc/chat", "-n", f.namespace, "--type=merge", "-p", `{"spec":{"redis":{"storage":`+patch+`}}}`)
			if !strings.Contains(out, want) || !strings.Contains(out, "cannot be changed") {
				t.Errorf("changing %s gave %q", patch, out)
			}
		}
	})
	t.Run("three Redis pods stay three", func(t *testing.T) {
		f.change(`{"redis":{"replicas":3}}`)
		for _, replicas := range []string{"1", "null"} {
			out, _ := f.try(t, "kubectl", "patch", "imc/chat", "-n", f.namespace, "--type=merge", "-p", `{"spec":{"redis":{"replicas":`+replicas+`}}}`)
			check(t, expect(strings.Contains(out, "cannot go from 3 back to 1"), true))
		}
	})
	t.Run("storage is free while Redis is external", func(*testing.T) {
		f.change(`{"redis":{"external":{"urlSecret":{"name":"a","key":"b"}}}}`)
		f.change(`{"redis":{"external":null,"storage":{"size":"8Gi","storageClassName":"fast"}}}`)
	})
}
