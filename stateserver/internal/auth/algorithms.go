package auth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"

	"github.com/golang-jwt/jwt/v5"
)

// keyKind is a kind of key. Each algorithm takes one kind only, so that a token cannot have a public key used as a
// shared secret.
type keyKind string

const (
	kindSecret  keyKind = "a shared secret"
	kindRSA     keyKind = "an RSA key"
	kindP256    keyKind = "a P-256 key"
	kindP384    keyKind = "a P-384 key"
	kindP521    keyKind = "a P-521 key"
	kindEd25519 keyKind = "an Ed25519 key"
)

type algorithm struct {
	method jwt.SigningMethod
	kind   keyKind
}

// algorithms lists what a token's alg may be.
var algorithms = map[string]algorithm{
	"HS256":   {jwt.SigningMethodHS256, kindSecret},
	"HS384":   {jwt.SigningMethodHS384, kindSecret},
	"HS512":   {jwt.SigningMethodHS512, kindSecret},
	"RS256":   {jwt.SigningMethodRS256, kindRSA},
	"RS384":   {jwt.SigningMethodRS384, kindRSA},
	"RS512":   {jwt.SigningMethodRS512, kindRSA},
	"PS256":   {jwt.SigningMethodPS256, kindRSA},
	"PS384":   {jwt.SigningMethodPS384, kindRSA},
	"PS512":   {jwt.SigningMethodPS512, kindRSA},
	"ES256":   {jwt.SigningMethodES256, kindP256},
	"ES384":   {jwt.SigningMethodES384, kindP384},
	"ES512":   {jwt.SigningMethodES512, kindP521},
	"EdDSA":   {jwt.SigningMethodEdDSA, kindEd25519},
	"Ed25519": {jwt.SigningMethodEdDSA, kindEd25519},
}

var curves = map[string]keyKind{"P-256": kindP256, "P-384": kindP384, "P-521": kindP521}

// key is something that verifies signatures.
type key struct {
	id       string
	material any               // []byte, or a public key
	method   jwt.SigningMethod // if not nil, the only one that its publisher allows
}

// kind is empty for a key that no algorithm takes.
func (k key) kind() keyKind {
	switch material := k.material.(type) {
	case []byte:
		return kindSecret
	case *rsa.PublicKey:
		return kindRSA
	case *ecdsa.PublicKey:
		return curves[material.Params().Name]
	case ed25519.PublicKey:
		return kindEd25519
	default:
		return ""
	}
}

// signed reports whether the token's signature is this key's, by an algorithm that the key allows. Every RSA key allows
// RS256 whatever its alg says, so that the tokens of a provider that mislabels its key keep working after an upgrade.
func (k key) signed(t token) bool {
	allowed := k.method == nil || k.method == t.method || t.method == jwt.SigningMethodRS256
	return k.kind() == t.kind && allowed && t.method.Verify(t.signedText, t.signature, k.material) == nil
}
