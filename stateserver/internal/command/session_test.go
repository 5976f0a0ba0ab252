package command

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
)

// Gateways hold these bytes across StateServer releases.
func TestSessionFormat(t *testing.T) {
	const blob = "\x08\xac\x02" + "\x12\x05phone" + "\x1a\x01a\x1a\x02b*" + "\x22\x01c"
	s := sessionState{loginAt: 300, device: "phone", Rights: auth.Rights{Subscribe: auth.Patterns{"a", "b*"}, Publish: auth.Patterns{"c"}}}
	if got := string(s.encode()); got != blob {
		t.Errorf("encoded as %q", got)
	}
	for name, c := range map[string]struct {
		blob string
		want sessionState
	}{
		"as written":              {blob, s},
		"from a later release":    {"\x70\x01\x7a\x01x" + blob, s},
		"that may send to nobody": {"\x2a\x011", sessionState{Rights: auth.Rights{SendLimited: true}}},
		"with users' rights":      {"\x2a\x011\x32\x01s\x3a\x01w", sessionState{Rights: auth.Rights{SendLimited: true, Send: auth.Patterns{"s"}, Watch: auth.Patterns{"w"}}}},
		"cut short":               {blob[:len(blob)-1], sessionState{Rights: auth.Rights{SendLimited: true}}},
	} {
		if diff := cmp.Diff(c.want, decodeSession([]byte(c.blob)), cmp.AllowUnexported(sessionState{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
