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
	// lookup returns the candidates for a key ID, which may be empty. With
	// fresh, it does not rely on a cache.
	lookup(ctx context.Context, id string, fresh bool) ([]jwt.VerificationKey, error)
	remote() bool
}

// Secrets returns the HS256 secrets that are accepted now.
type Secrets func() [][]byte

func (Secrets) algorithms() []string { return []string{"HS256"} }
func (Secrets) remote() bool         { return false }

func (s Secrets) lookup(context.Context, string, bool) ([]jwt.VerificationKey, error) {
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
	token := bare(credentials.Token)
	c, err := j.verify(ctx, token, false)
	if errors.Is(err, errSignature) && j.Remote() {
		// A provider that reuses its key IDs, or has none, may just have rotated.
		c, err = j.verify(ctx, token, true)
	}
	if err != nil {
		return Identity{}, err
	}
	return j.identify(c, time.Now())
}

var errSignature = Refused("its signature is wrong")

func (j JWT) verify(ctx context.Context, token string, fresh bool) (claims, error) {
	var c claims
	var keyErr error
	parser := jwt.NewParser(jwt.WithoutClaimsValidation())
	_, err := parser.ParseWithClaims(token, &c, func(token *jwt.Token) (any, error) {
		var set jwt.VerificationKeySet
		if accepted := j.Keys.algorithms(); slices.Contains(accepted, token.Method.Alg()) {
			id, _ := token.Header["kid"].(string)
			set.Keys, keyErr = j.Keys.lookup(ctx, id, fresh)
		} else {
			keyErr = Refused("its algorithm is not " + strings.Join(accepted, " or "))
		}
		return set, keyErr
	})
	switch {
	case keyErr != nil:
		return claims{}, keyErr
	case errors.Is(err, jwt.ErrTokenSignatureInvalid):
		return claims{}, errSignature
	case err != nil:
		return claims{}, Refused("it is not a well-formed JWT, or a claim has the wrong type")
	}
	return c, nil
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
