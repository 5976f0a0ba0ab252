package probetoken

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

func TestVerify(t *testing.T) {
	keys, now := clusterkey.Random(), time.Unix(1_800_000_000, 0)
	token := New(keys, 3, now)
	if user, expiry, ok := Verify(keys, token, now.Add(time.Minute)); !ok || user != "holdfast.im/probe/3" || !expiry.Equal(now.Add(lifetime)) {
		t.Errorf("a good token gives %q, %v, %v", user, expiry, ok)
	}
	for name, bad := range map[string]string{
		"expired":        New(keys, 3, now.Add(-lifetime-time.Second)),
		"another key":    New(clusterkey.Random(), 3, now),
		"another user":   strings.Replace(token, ".3.", ".4.", 1),
		"a later expiry": strings.Replace(token, ".18", ".19", 1),
		"no proof":       token[:strings.LastIndexByte(token, '.')+1],
		"more after it":  token + ".x",
		"only the start": prefix,
	} {
		if user, _, ok := Verify(keys, bad, now); ok {
			t.Errorf("%s: accepted as %q", name, user)
		}
	}
}
