package stateserver_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
)

func TestJWKS(t *testing.T) {
	rsaKey, rsaErr := rsa.GenerateKey(rand.Reader, 2048)
	ecKey, ecErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, edKey, edErr := ed25519.GenerateKey(nil)
	ok(t, errors.Join(rsaErr, ecErr, edErr))
	keys := map[string]crypto.Signer{"rsa": rsaKey, "ec": ecKey, "ed": edKey}

	var published atomic.Pointer[[]any] // nil: the provider is down
	publish := func(ids ...string) {
		set := []any{map[string]string{"kty": "from the future", "kid": "unusable"}}
		for _, id := range ids {
			key, err := jwkset.NewJWKFromKey(keys[id].Public(), jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id}})
			ok(t, err)
			set = append(set, key.Marshal())
		}
		published.Store(&set)
	}
	var fetches atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		if set := published.Load(); set != nil {
			_ = json.NewEncoder(w).Encode(map[string]any{"keys": *set})
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(provider.Close)

	_, g := start(t, "--jwks-url", provider.URL)
	byRSA, byEC := sign(jwt.SigningMethodRS256, rsaKey, "rsa", "alice"), sign(jwt.SigningMethodES256, ecKey, "ec", "alice")
	byEd := sign(jwt.SigningMethodEdDSA, edKey, "ed", "alice")

	c, err := g.tryLogin(byRSA)
	fails(t, err, codes.Unavailable, "authentication service")
	c.closed(0)

	publish("rsa", "ec")
	ok(t, errOf(g.tryLogin(byRSA)))
	ok(t, errOf(g.tryLogin(byEC)))
	ok(t, errOf(g.tryLogin(sign(jwt.SigningMethodES256, ecKey, "", "alice"))))
	equal(t, "fetches", fetches.Load(), int64(2))
	fails(t, errOf(g.tryLogin(sign(jwt.SigningMethodES256, ecKey, "rsa", "alice"))), codes.Unauthenticated, "signature")
	fails(t, errOf(g.tryLogin(sign(jwt.SigningMethodHS256, rsaKey.N.Bytes(), "rsa", "alice"))), codes.Unauthenticated, "algorithm")

	// During an outage known keys work on, and nobody can say that another is wrong.
	published.Store(nil)
	fails(t, errOf(g.tryLogin(byEd)), codes.Unavailable, "authentication service")
	ok(t, errOf(g.tryLogin(byRSA)))

	publish("ec", "ed")
	ok(t, errOf(g.tryLogin(sign(jwt.SigningMethodEdDSA, edKey, "", "alice"))))
	ok(t, errOf(g.tryLogin(byEd)))

	// The retired key is refused, and the many logins that try it share their fetches.
	before := fetches.Load()
	var answers []<-chan *state.Answer
	for range 50 {
		answers = append(answers, g.begin(g.connect().request(command(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: byRSA}))))
	}
	for _, answer := range answers {
		c := g.connect()
		fails(t, failure(c.apply(receive(t, "an answer", answer))[0]), codes.Unauthenticated, "not in the key set")
		c.closed(protocol.CloseTokenRefused)
	}
	if n := fetches.Load() - before; n > 10 {
		t.Errorf("50 logins caused %d fetches", n)
	}
}
