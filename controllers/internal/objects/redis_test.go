package objects

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/internal/secretfile"
)

// TestRedisReadsItsPasswordAsStateServersDo runs the commands of the server and its probe, with programs in their place
// that print the password they get.
func TestRedisReadsItsPasswordAsStateServersDo(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	write("redis-server", "#!/bin/sh\nprintf %s \"$2\"")
	write("redis-cli", "#!/bin/sh\nprintf %s \"$REDISCLI_AUTH\"")
	c := cluster(t, `{}`)
	secrets := func(raw string) Secrets { return Secrets{Name(c, "keys"): {RedisPassword: []byte(raw)}} }

	for raw, cut := range map[string]bool{
		"a $b": false, "a $b\n\n": false, "p\xe4ss\n": false,
		"a $b\r\n": true, "\ufeffa $b": true, "\ufeff\r\n a $b\u00a0\r\n\r\n": true,
	} {
		write(RedisPassword, raw)
		want, err := secretfile.Read(filepath.Join(dir, RedisPassword))
		if err != nil || CheckRedisPassword(c, secrets(raw)) != nil {
			t.Fatalf("%q is refused", raw)
		}
		container := RedisTemplate(c, "redis", secrets(raw), nil).Spec.Containers[0]
		for _, words := range [][]string{container.Command, container.ReadinessProbe.Exec.Command} {
			// Any other command would restart a Redis that works when the operator is upgraded.
			if plain := `"$(cat ` + secretsDir + `/redis-password)"`; strings.Contains(words[2], plain) == cut {
				t.Errorf("%q is read with %s", raw, words[2])
			}
			cmd := exec.Command(words[0], words[1], strings.NewReplacer(secretsDir, dir, "/data", dir).Replace(words[2]))
			cmd.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"))
			if got, err := cmd.Output(); err != nil || string(got) != string(want) {
				t.Errorf("%q: got %q and %v, want %q", raw, got, err, want)
			}
		}
	}
	if CheckRedisPassword(c, secrets("\xff\xfea\x00b\x00")) == nil {
		t.Error("UTF-16 is accepted, which the shell cannot read")
	}
}
