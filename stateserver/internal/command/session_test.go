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
		"as written":           {blob, s},
		"from a later release": {"\x28\x01\x32\x01x" + blob, s},
		"cut short":            {blob[:len(blob)-1], sessionState{}},
	} {
		if diff := cmp.Diff(c.want, decodeSession([]byte(c.blob)), cmp.AllowUnexported(sessionState{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
