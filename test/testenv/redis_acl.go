package testenv

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// DocumentedACL returns the rules of the manual's nth ACL SETUSER, from 0, with a password filled in.
func DocumentedACL(t testing.TB, n int, password string) []string {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(Root(t), "docs", "redis.md"))
	Check(t, err)
	rules := strings.Fields(regexp.MustCompile(`(?m)^ACL SETUSER holdfast (.*)`).FindAllStringSubmatch(string(manual), -1)[n][1])
	for i := range rules {
		rules[i] = strings.Replace(rules[i], "PASSWORD", password, 1)
	}
	return rules
}

// RestrictedRedis is [Redis] whose URL names a user with no more rights than the manual grants. So every test that
// gives that URL to a StateServer also shows that those rights are enough. Do is not restricted.
func RestrictedRedis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	r := Redis(t, append(append([]string{"--user", "holdfast"}, DocumentedACL(t, 0, "secret")...), args...)...)
	r.URL = "redis://holdfast:secret@" + r.Addr
	return r
}
