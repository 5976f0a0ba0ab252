//go:build kube

package controllers

import (
	"encoding/base64"
	"fmt"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// checkHookSecret checks that Standard Webhooks' library takes the generated secret as it is.
func checkHookSecret(f *fixture) {
	secret := string(f.keys()["hook-secret"])
	_, err := standardwebhooks.NewWebhook(secret)
	check(f.t, err)
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	check(f.t, err)
	check(f.t, expect(prefixed && len(key) == 32, true))
}

func testTypedSecrets(f *fixture) {
	hexSecret := strings.Repeat("0f", 32)
	f.putSecret("chat-keys", map[string]string{"hook-secret": hexSecret, "redis-password": "\ufeff\r\n"})
	f.putSecret("authority", map[string]string{"ca.crt": "\ufeff-----BEGIN CERTIFICATE-----\r\n"})
	f.create(func(c *v1alpha1.IMCluster) {
		c.Spec.StateServer.TrustedCA = &v1alpha1.SecretKeyRef{Name: "authority", Key: "ca.crt"}
	})
	f.awaitCondition("Stalled", "SecretInvalid", "redis-password", "blank")

	f.patch(&corev1.Secret{}, "chat-keys", `{"stringData":{"redis-password":"from Notepad\r\n"}}`)
	f.awaitCondition("Ready", "RolledOut", "ca.crt in Secret authority starts with a byte order mark")
	command := get[appsv1.StatefulSet](f, "chat-redis").Spec.Template.Spec.Containers[0].Command
	check(f.t, expect(strings.Contains(command[2], "head -c -2"), true))
	check(f.t, expect(string(f.keys()["hook-secret"]), hexSecret))
}

// testNoSecretIsQuoted has a StateServer, and then Kubernetes, repeat secrets to the operator.
func testNoSecretIsQuoted(f *fixture) {
	const redisURL, hookURL = "redis://:hunter2@redis.example.com", "https://example.com/hunter3"
	f.putSecret("managed", map[string]string{"url": redisURL})
	f.launch(func(c *v1alpha1.IMCluster) {
		c.Spec.Redis.External = &v1alpha1.ExternalRedis{URLSecret: v1alpha1.SecretKeyRef{Name: "managed", Key: "url"}}
		c.Spec.Hooks.Offline = &v1alpha1.Hook{URL: hookURL}
	})
	apiKey := string(f.keys()["api-key"])

	f.locked(func() { f.health = stateServerHealth{Redis: "no " + redisURL, Warnings: []string{"hunter2 " + apiKey}} })
	f.awaitCondition("Reconciling", "RedisUnreachable", "no [redacted]", "Warning: [redacted] [redacted]")
	f.change(`{"stateServer":{"podLabels":{"hook":"` + hookURL + `"}}}`)
	f.awaitCondition("Stalled", "Rejected", `"[redacted]"`)
	f.awaitEvents("RedisUnreachable", "Rejected")

	var events eventsv1.EventList
	check(f.t, f.List(f.ctx, &events, client.InNamespace(f.namespace)))
	if said := fmt.Sprint(events.Items, f.cluster().Status); strings.Contains(said, "hunter") || strings.Contains(said, apiKey) {
		f.t.Errorf("a secret is in an event or the status: %s", said)
	}
}
