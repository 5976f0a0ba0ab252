package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// notBeforeLeeway is how far in the future nbf may be, for an issuer whose clock is ahead. Expiry has no leeway, since
// the gateway closes the connection at that time.
const notBeforeLeeway = time.Minute

// Keys is where the keys that sign tokens come from.
type Keys interface {
	// holds reports whether there can be keys of a kind.
	holds(keyKind) bool
	// lookup returns the candidates for a key ID, which may be empty. With fresh, it does not rely on a cache.
	lookup(ctx context.Context, id string, fresh bool) ([]key, error)
	remote() bool
}

// Secrets returns the shared secrets that are accepted now.
type Secrets func() [][]byte

func (Secrets) holds(kind keyKind) bool { return kind == kindSecret }
func (Secrets) remote() bool            { return false }

func (s Secrets) lookup(context.Context, string, bool) ([]key, error) {
	var keys []key
	for _, secret := range s() {
		keys = append(keys, key{material: secret})
	}
	return keys, nil
}

// JWT verifies JSON Web Tokens.
type JWT struct {
	Keys     Keys
	Issuer   string // if not empty, what iss must be
	Audience string // if not empty, what aud must contain
}

// Remote implements [Authenticator].
func (j JWT) Remote() bool { return j.Keys.remote() }

// Authenticate implements [Authenticator].
func (j JWT) Authenticate(ctx context.Context, credentials Credentials) (Identity, error) {
	t, err := parseToken(stripBearer(credentials.Token))
	if err != nil {
		return Identity{}, Refused(err.Error())
	}
	if !j.Keys.holds(t.kind) {
		return Identity{}, Refused(fmt.Sprintf("its algorithm %s needs %s, and this server has none", t.method.Alg(), t.kind))
	}
	err = j.verify(ctx, t, false)
	if errors.Is(err, errSignature) && j.Remote() {
		// Try again with fresh keys, since a provider that reuses its key IDs, or has none, may just have rotated.
		err = j.verify(ctx, t, true)
	}
	// If the key is not published yet, still read the claims: a token that they rule out is refused at once.
	if err != nil && (!errors.Is(err, errKeyPending) || len(t.payload) > maxUnverifiedBytes) {
		return Identity{}, err
	}
	c, unreadable := t.claims()
	if unreadable != nil {
		return Identity{}, Refused(unreadable.Error())
	}
	if err := cmp.Or(j.check(c, time.Now()), err); err != nil {
		return Identity{}, err
	}
	return Identity{User: c.subject, ExpiresAt: c.expiresAt, Rights: c.rights}, nil
}

var errSignature = Refused("its signature is wrong, or its key is for another algorithm")

func (j JWT) verify(ctx context.Context, t token, fresh bool) error {
	keys, err := j.Keys.lookup(ctx, t.keyID, fresh)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(keys, func(k key) bool { return k.signed(t) }) {
		return errSignature
	}
	return nil
}

func (j JWT) check(c claims, now time.Time) error {
	switch err := protocol.CheckID("its sub claim", c.subject); {
	case err != nil:
		return Refused(err.Error())
	case j.Issuer != "" && c.issuer != j.Issuer:
		return Refused("it has the wrong issuer")
	case j.Audience != "" && len(c.audience) == 0:
		return Refused("it has no aud claim, and this server requires an audience")
	case j.Audience != "" && !slices.Contains(c.audience, j.Audience):
		return Refused("it has the wrong audience")
	case c.expiresAt.IsZero():
		return Refused("it has no exp claim")
	case c.notBefore.After(now.Add(notBeforeLeeway)):
		return Refused("it is not valid yet")
	case !c.expiresAt.After(now): // This comes last, so that a client is asked for a new token only if that would help.
		return ErrExpired
	}
	return nil
}
