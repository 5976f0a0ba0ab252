package bench

import (
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// tokenLife outlasts any run, since a connection closes when its token expires.
const tokenLife = 7 * 24 * time.Hour

// grant is a user and the topics, if any, that it needs.
type grant struct{ User, Subscribe, Publish string }

// Signer makes tokens. Without a secret the token is the user ID, as under `holdfast dev`.
type Signer struct {
	Secret           []byte // for HS256
	Issuer, Audience string
}

func (s Signer) token(g grant) (string, error) {
	if s.Secret == nil {
		return g.User, nil
	}
	list := func(item string) []string {
		if item == "" {
			return nil
		}
		return []string{item}
	}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, struct {
		jwt.RegisteredClaims
		Subscribe []string `json:"subscribe,omitempty"`
		Publish   []string `json:"publish,omitempty"`
	}{
		jwt.RegisteredClaims{Subject: g.User, Issuer: s.Issuer, Audience: list(s.Audience), ExpiresAt: jwt.NewNumericDate(time.Now().Add(tokenLife))},
		list(g.Subscribe), list(g.Publish),
	}).SignedString(s.Secret)
}
