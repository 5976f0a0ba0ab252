package handover

import (
	"bytes"
	"errors"
	"testing"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// newSides returns two gateways in the middle of a rotation, each of which has another key first.
func newSides(t *testing.T) (oldSide, newSide *sealer) {
	t.Helper()
	a, b := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	oldSide, oldErr := newSealer([][]byte{a, b}, giver, taker)
	newSide, newErr := newSealer([][]byte{b, a}, taker, giver)
	testenv.Check(t, errors.Join(oldErr, newErr))
	_, err := oldSide.open(newSide.seal(nil)) // the receipt of the offer
	testenv.Check(t, err)
	return oldSide, newSide
}

func TestSealedMessagesCrossInSecret(t *testing.T) {
	oldSide, newSide := newSides(t)
	sealed := oldSide.seal([]byte("secret"))
	if got, err := newSide.open(sealed); err != nil || string(got) != "secret" || bytes.Contains(sealed, got) {
		t.Errorf("%q opened as %q and %v", sealed, got, err)
	}
}

func TestARelayCannotChangeTheMessages(t *testing.T) {
	for name, relay := range map[string]func(oldSide, newSide *sealer) ([]byte, error){
		"a forged refusal": func(oldSide, _ *sealer) ([]byte, error) { return oldSide.open([]byte("\x0a\x12a refusal of its own")) },
		"a withheld receipt": func(oldSide, newSide *sealer) ([]byte, error) {
			newSide.seal(nil)
			return oldSide.open(newSide.seal([]byte("refusal")))
		},
		"a repeated batch": func(oldSide, newSide *sealer) ([]byte, error) {
			batch := oldSide.seal([]byte("batch"))
			_, _ = newSide.open(batch)
			return newSide.open(batch)
		},
		"a reflected batch": func(oldSide, _ *sealer) ([]byte, error) {
			oldSide.seal(nil)
			return oldSide.open(oldSide.seal([]byte("batch")))
		},
	} {
		if got, err := relay(newSides(t)); !errors.Is(err, errForged) {
			t.Errorf("%s gave %q and %v", name, got, err)
		}
	}
}
