package controllers

import (
	"testing"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

func TestRedact(t *testing.T) {
	c := &v1alpha1.IMCluster{}
	c.Name = "chat"
	c.Spec.Hooks.Offline = &v1alpha1.Hook{URL: "https://example.com/hook/in-the-path"}
	c.Spec.Redis.External = &v1alpha1.ExternalRedis{URLSecret: v1alpha1.SecretKeyRef{Name: "redis", Key: "url"}}
	secrets := objects.Secrets{
		"chat-keys": {"api-key": []byte("\ufeffnew-key \r\nold-key\r\n"), "jwt-secret": []byte("is"), "hook-secret": []byte("whsec_aG9vaw==")},
		"redis":     {"url": []byte("redis://:p%40ss-one@sentinel?master_name=m&password=pass-two\n"), "host": []byte("sentinel")},
	}
	for _, tt := range []struct{ name, message, want string }{
		{"ordinary words", "sentinel is down: see https://example.com/help", "sentinel is down: see https://example.com/help"},
		{"each line of a key file", "new-key or old-key", "[redacted] or [redacted]"},
		{"the Redis URL", "dial redis://:p%40ss-one@sentinel?master_name=m&password=pass-two failed", "dial [redacted] failed"},
		{"its passwords", "AUTH p@ss-one, AUTH pass-two", "AUTH [redacted], AUTH [redacted]"},
		{"a hook's URL", `denied "--offline-hook-url=https://example.com/hook/in-the-path"`, `denied "--offline-hook-url=[redacted]"`},
		{"a hook secret without its prefix", "key aG9vaw==", "key [redacted]"},
		{"another URL", `"https://u:a/b@c@proxy/x?token=t" failed`, `"https://[redacted]@proxy/x?[redacted]" failed`},
	} {
		t.Run(tt.name, func(t *testing.T) { check(t, expect(redact(tt.message, c, secrets), tt.want)) })
	}
	for _, form := range []string{"valkeys://hunter2@host", "host:6380,password=hunter2,ssl=True", "redis-cli --tls -u redis://default:hunter2@host"} {
		secrets["redis"]["url"] = []byte(form)
		check(t, expect(redact("AUTH hunter2", c, secrets), "AUTH [redacted]"))
	}
}

func TestRedactArchivePassword(t *testing.T) {
	c := &v1alpha1.IMCluster{}
	c.Spec.Archive = &v1alpha1.ArchiveSpec{URLSecret: v1alpha1.SecretKeyRef{Name: "db", Key: "uri"}}
	for connection, password := range map[string]string{
		"postgresql://app:hunter%402@db-rw.prod:5432/app": "hunter@2",
		"postgres://app:hunter%402@[::1]:5432,db/app":     "hunter@2",
		"postgres://db/app?password=hunter2&user=app":     "hunter2",
		"host=db password=hunter2 user=app":               "hunter2",
		`host=db password = 'it\'s hunter 2' user=app`:    "it's hunter 2",
	} {
		secrets := objects.Secrets{"db": {"uri": []byte(connection + "\n")}}
		check(t, expect(redact("app at db sent "+password+" from "+connection, c, secrets), "app at db sent [redacted] from [redacted]"))
	}
}
