package auth

import (
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func BenchmarkAuthenticate(b *testing.B) {
	secret := make([]byte, 32)
	claims := jwt.MapClaims{"sub": "alice", "exp": time.Now().Add(time.Hour).Unix(), "subscribe": []string{"*"}, "publish": []string{"*"}}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret)
	verifier := JWT{Keys: Secrets(func() [][]byte { return [][]byte{secret} })}
	b.ReportAllocs()
	for err == nil && b.Loop() {
		_, err = verifier.Authenticate(b.Context(), Credentials{Token: token})
	}
	if err != nil {
		b.Fatal(err)
	}
}
