package auth

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// notBeforeLeeway forgives an issuer whose clock is ahead. Expiry has no leeway,
// since the gateway closes the connection at that time.
const notBeforeLeeway = time.Minute

// Keys is where the keys that sign tokens come from.
type Keys interface {
	// algorithms keeps a public key from being taken for a shared secret.
	algorithms() []string
	// lookup returns the candidates for a key ID, which may be empty.
	lookup(ctx context.Context, id string) ([]jwt.VerificationKey, error)
	remote() bool
}

// Secrets returns the HS256 secrets that are accepted now.
type Secrets func() [][]byte

func (Secrets) algorithms() []string { return []string{"HS256"} }
func (Secrets) remote() bool         { return false }

func (s Secrets) lookup(context.Context, string) ([]jwt.VerificationKey, error) {
	var keys []jwt.VerificationKey
	for _, secret := range s() {
		keys = append(keys, secret)
	}
	return keys, nil
}

// JWT verifies JSON Web Tokens.
type JWT struct {
	Keys     Keys
	Issuer   string // if not empty, what iss must be
	Audience string // if not empty, what aud must contain
}

type claims struct {
	jwt.RegisteredClaims
	Subscribe jwt.ClaimStrings `json:"subscribe"`
	Publish   jwt.ClaimStrings `json:"publish"`
}

// Remote implements [Authenticator].
func (j JWT) Remote() bool { return j.Keys.remote() }

// Authenticate implements [Authenticator].
func (j JWT) Authenticate(ctx context.Context, credentials Credentials) (Identity, error) {
	var c claims
	var keyErr error
	parser := jwt.NewParser(jwt.WithoutClaimsValidation())
	_, err := parser.ParseWithClaims(bare(credentials.Token), &c, func(token *jwt.Token) (any, error) {
		var set jwt.VerificationKeySet
		if accepted := j.Keys.algorithms(); slices.Contains(accepted, token.Method.Alg()) {
			id, _ := token.Header["kid"].(string)
			set.Keys, keyErr = j.Keys.lookup(ctx, id)
		} else {
			keyErr = Refused("its algorithm is not " + strings.Join(accepted, " or "))
		}
		return set, keyErr
	})
	switch {
	case keyErr != nil:
		return Identity{}, keyErr
	case errors.Is(err, jwt.ErrTokenSignatureInvalid):
		return Identity{}, Refused("its signature is wrong")
	case err != nil:
		return Identity{}, Refused("it is not a well-formed JWT, or a claim has the wrong type")
	}
	return j.identify(c, time.Now())
}

func (j JWT) identify(c claims, now time.Time) (Identity, error) {
	switch err := protocol.CheckID("its sub claim", c.Subject); {
	case err != nil:
		return Identity{}, Refused(err.Error())
	case j.Issuer != "" && c.Issuer != j.Issuer:
		return Identity{}, Refused("it has the wrong issuer")
	case j.Audience != "" && !slices.Contains(c.Audience, j.Audience):
		return Identity{}, Refused("it has the wrong audience")
	case c.ExpiresAt == nil:
		return Identity{}, Refused("it has no exp claim")
	case c.NotBefore != nil && c.NotBefore.After(now.Add(notBeforeLeeway)):
		return Identity{}, Refused("it is not valid yet")
	case !c.ExpiresAt.After(now): // last, so that a new token is asked for only if that would help
		return Identity{}, ErrExpired
	}
	return Identity{
		User:      c.Subject,
		ExpiresAt: c.ExpiresAt.Time,
		Rights:    Rights{Subscribe: Patterns(c.Subscribe), Publish: Patterns(c.Publish)},
	}, nil
}

// bare forgives a token that was copied from an Authorization header.
func bare(token string) string {
	token = strings.TrimSpace(token)
	if scheme, rest, ok := strings.Cut(token, " "); ok && strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest)
	}
	return token
}
