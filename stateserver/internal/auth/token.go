package auth

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/holdfast-im/holdfast/stateserver/internal/jsonobject"
)

// maxUnverifiedBytes bounds the JSON that is parsed before a signature has been verified, which anyone can send.
const maxUnverifiedBytes = 16 << 10

// token is a JWT whose header has been read, and which is not yet verified.
type token struct {
	algorithm
	keyID      string
	payload    string // still encoded
	signedText string
	signature  []byte
}

// claims are those that decide a login. Others, such as iat and jti, may hold anything.
type claims struct {
	subject, issuer      string
	audience             []string
	expiresAt, notBefore time.Time // zero: absent
	rights               Rights
}

var errMalformed = errors.New("it is not a well-formed JWT")

// segments is used only to decode the parts of a token. The library's own reading of claims ignores the case of names,
// and overflows on large times.
var segments = jwt.NewParser(jwt.WithPaddingAllowed())

func parseToken(text string) (token, error) {
	parts := strings.SplitN(text, ".", 4)
	if len(parts) != 3 {
		return token{}, errMalformed
	}
	if len(parts[0]) > maxUnverifiedBytes {
		return token{}, errors.New("its header is too large")
	}
	header, headerErr := parseSegment(parts[0])
	signature, signatureErr := segments.DecodeSegment(parts[2])
	if errors.Join(headerErr, signatureErr) != nil {
		return token{}, errMalformed
	}

	name, _ := header.Text("alg")
	_, critical := header.Raw("crit")
	algorithm, known := algorithms[name]
	switch {
	case header.Err() != nil:
		return token{}, fmt.Errorf("in its header, %w", header.Err())
	case !known:
		return token{}, errors.New("its algorithm is not HS, RS, PS or ES with 256, 384 or 512, nor EdDSA")
	case critical: // RFC 7515, 4.1.11
		return token{}, errors.New("its header has crit, and no extension is supported")
	}
	// A kid is only a hint, so one that cannot be read counts as none.
	return token{algorithm: algorithm, keyID: header.ID("kid"), payload: parts[1], signedText: parts[0] + "." + parts[1], signature: signature}, nil
}

func parseSegment(segment string) (*jsonobject.Object, error) {
	data, err := segments.DecodeSegment(segment)
	if err != nil {
		return nil, err
	}
	return jsonobject.Parse(data)
}

func (t token) claims() (claims, error) {
	payload, err := parseSegment(t.payload)
	if err != nil {
		return claims{}, errMalformed
	}
	c := claims{
		subject: payload.ID("sub"), issuer: payload.ID("iss"), audience: payload.IDs("aud"),
		rights: ReadRights(payload),
	}
	c.expiresAt, _ = payload.Time("exp", time.Second)
	c.notBefore, _ = payload.Time("nbf", time.Second)
	if payload.Err() != nil {
		return claims{}, fmt.Errorf("its claim %w", payload.Err())
	}
	return c, nil
}

// stripBearer removes the "Bearer " of a token that was copied from an Authorization header.
func stripBearer(token string) string {
	token = strings.TrimSpace(token)
	if scheme, rest, ok := strings.Cut(token, " "); ok && strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest)
	}
	return token
}
