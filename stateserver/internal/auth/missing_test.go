package auth

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	awaited = "Unavailable: the token's key is not in the key set yet"
	unknown = "Unauthenticated: the token was refused: its key is not in the key set"
)

// newKey returns a JWK, and a token that it verifies.
func newKey(id string) (jwk, token string) {
	private := newEd25519()
	return jwkOf(private, id, ""), signToken(jwt.SigningMethodEdDSA, private, fmt.Sprintf(`{"alg": "EdDSA", "kid": %q}`, id), ann)
}

func TestRotationBehindACache(t *testing.T) {
	for cacheControl, life := range map[string]time.Duration{
		"":                                  5 * time.Minute,
		"max-age=15":                        5 * time.Minute,
		"public, max-age=60, s-maxage=1200": 20 * time.Minute,
		"max-age=99999999999999999999":      time.Hour,
	} {
		t.Run(cacheControl, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				keys, byOld := newKey("old")
				next, byNext := newKey("next")
				_, garbage := newKey("garbage")
				j := published(&keys, cacheControl)

				expect(t, j, byNext, awaited)
				expect(t, j, garbage, awaited)
				expect(t, JWT{Keys: j.Keys, Issuer: "us"}, garbage, "wrong issuer")
				time.Sleep(life - 10*time.Second)
				expect(t, j, byNext, awaited)
				expect(t, j, garbage, awaited)

				keys += "," + next
				expect(t, j, byNext, "user ann")
				time.Sleep(10 * time.Second)
				expect(t, j, garbage, unknown)
				expect(t, j, byOld, "user ann")
			})
		})
	}
}

func TestCachesThatDisagree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, byOld := newKey("old")
		next, byNext := newKey("next")
		keys := old
		j := published(&keys, "")
		expect(t, j, byOld, "user ann")

		keys = next
		expect(t, j, byNext, "user ann")
		expect(t, j, byOld, unknown)

		keys = old
		expect(t, j, byOld, "user ann")
		expect(t, j, byNext, awaited)
	})
}

func TestMadeUpKeyIDsAreBoundedAndRefuseNoOther(t *testing.T) {
	var missing missingKeys
	now := time.Now()
	for i := range 2 * maxMissingKeys {
		if err := missing.errorFor(fmt.Sprint(i), now, time.Minute); !errors.Is(err, errKeyPending) {
			t.Fatalf("ID %d: got %v, want it awaited", i, err)
		}
	}
	if len(missing) != maxMissingKeys {
		t.Errorf("%d IDs are kept, want %d", len(missing), maxMissingKeys)
	}
}
