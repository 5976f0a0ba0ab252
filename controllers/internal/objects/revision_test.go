package objects

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// TestReleasedWorkloadsAreRecognised fails if upgrading from the first release's operator would replace a pod. The digests
// are those that its builders give.
func TestReleasedWorkloadsAreRecognised(t *testing.T) {
	for _, tt := range []struct{ spec, stateServers, redis string }{
		{``, "47eba7aa1a", "d2e9f110c2"},
		{`{stateServer: {trustedCA: {name: a, key: ca}}, redis: {external: {urlSecret: {name: a, key: url}}}}`, "ec2f20b035", "d2e9f110c2"},
		{`{redis: {resources: {limits: {memory: 1001Mi}}}, hooks: {offline: {url: "http://a"}}}`, "113d047a32", "e35dcf7d26"},
	} {
		c := cluster(t, tt.spec)
		deployment, set := &appsv1.Deployment{}, &appsv1.StatefulSet{}
		deployment.Annotations, set.Annotations = map[string]string{AnnotationApplied: tt.stateServers}, map[string]string{AnnotationApplied: tt.redis}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Name: Redis, Image: "redis:8.2-alpine"}}
		if ReleasedStateServers(c, nil, deployment) == nil || ReleasedRedis(c, nil, set) == nil {
			t.Errorf("what the release applied for %q is not recognised", tt.spec)
		}

		c.Spec.StateServer.LogLevel, c.Spec.Redis.PriorityClassName = "debug", "high"
		if ReleasedStateServers(c, nil, deployment) != nil || ReleasedRedis(c, nil, set) != nil {
			t.Errorf("a change to %q would be taken as applied", tt.spec)
		}
	}
}

func TestWhatReplacesPods(t *testing.T) {
	type tiers struct{ stateServers, redis, connection bool }
	minimal := cluster(t, "")
	for spec, want := range map[string]tiers{
		`stateServer: {image: "holdfast:2"}`:                {stateServers: true},
		`archive: {urlSecret: {name: a, key: b}}`:           {stateServers: true},
		`auth: {issuer: x}`:                                 {stateServers: true},
		`hooks: {offline: {url: "http://a"}}`:               {stateServers: true},
		`history: {size: 5}`:                                {stateServers: true},
		`limits: {maxDevices: 5}`:                           {stateServers: true},
		`redis: {maxMemory: 1Gi}`:                           {redis: true},
		`redis: {replicas: 3}`:                              {stateServers: true, connection: true},
		`redis: {external: {urlSecret: {name: a, key: b}}}`: {true, true, true},
		`redis: {replicas: 1}`:                              {},
		`stateServer: {replicas: 9}`:                        {},
		`gateway: {image: "holdfast:2"}`:                    {},
		`{rollback: {enabled: true}, probe: {enabled: false}, clusterKey: {generation: 2}, networkPolicy: {enabled: true}}`: {},
	} {
		c := cluster(t, spec)
		got := tiers{
			StateServerRevision(c, nil) != StateServerRevision(minimal, nil),
			RedisRevision(c, nil, nil) != RedisRevision(minimal, nil, nil),
			RedisConnection(c, nil) != RedisConnection(minimal, nil),
		}
		if got != want {
			t.Errorf("%s changes %+v, want %+v", spec, got, want)
		}
	}
}
