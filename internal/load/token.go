package load

import (
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// tokenLife outlasts any run, since a connection closes when its token expires.
const tokenLife = 7 * 24 * time.Hour

// rights are the topics, if any, that a user's token must allow.
type rights struct{ subscribe, publish string }

// Signer makes tokens. Without a secret the token is the user ID, as under `holdfast dev`.
type Signer struct {
	Secret           []byte // for HS256
	Issuer, Audience string
}

func (s Signer) token(user string, r rights) (string, error) {
	if s.Secret == nil {
		return user, nil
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
		jwt.RegisteredClaims{Subject: user, Issuer: s.Issuer, Audience: list(s.Audience), ExpiresAt: jwt.NewNumericDate(time.Now().Add(tokenLife))},
		list(r.subscribe), list(r.publish),
	}).SignedString(s.Secret)
}
