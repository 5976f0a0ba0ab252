package auth

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/MicahParks/jwkset"

	"github.com/holdfast-im/holdfast/stateserver/internal/jsonobject"
)

// parseKeySet returns the usable keys of a JWKS, and why each other one was skipped. An unusable key is no error, since
// providers list keys for other purposes in the same set.
func parseKeySet(data []byte) (keys []key, skipped []string, err error) {
	set, err := jsonobject.ParseLenient(data)
	if err != nil {
		return nil, nil, fmt.Errorf("the response is %w", err)
	}
	list, found := set.List("keys")
	if set.Err() != nil {
		return nil, nil, set.Err()
	} else if !found {
		return nil, nil, errors.New(`the response has no "keys"; is the URL that of a JWKS?`)
	}
	for i, raw := range list {
		if k, err := parseKey(raw); err != nil {
			skipped = append(skipped, fmt.Sprintf("keys[%d] %v", i, err))
		} else {
			keys = append(keys, k)
		}
	}
	return keys, skipped, nil
}

// parseKey fails for a key that can verify no token. Its errors quote nothing of the key.
func parseKey(data []byte) (key, error) {
	jwk, err := jsonobject.ParseLenient(data)
	if err != nil {
		return key{}, fmt.Errorf("is %w", err)
	}
	use, _ := jwk.Text("use")
	name, _ := jwk.Text("alg")
	k := key{id: jwk.ID("kid"), method: algorithms[name].method}
	k.material, err = publicKeyOf(jwk)
	switch {
	case jwk.Err() != nil:
		return key{}, fmt.Errorf("is malformed: %w", jwk.Err())
	case err != nil:
		return key{}, errors.New("is malformed or of an unknown type")
	case use == "enc":
		return key{}, errors.New("is for encryption")
	case k.kind() == "":
		return key{}, errors.New("is not an RSA, ECDSA or Ed25519 public key")
	}
	return k, nil
}

// publicKeyOf returns the key in a JWK's numbers or, if it has none, in its first certificate. We trust the URL and not
// the certificates, so those go unchecked.
func publicKeyOf(jwk *jsonobject.Object) (any, error) {
	text := func(name string) string {
		value, _ := jwk.Text(name)
		return value
	}
	numbers := jwkset.JWKMarshal{
		KTY: jwkset.KTY(text("kty")), CRV: jwkset.CRV(text("crv")),
		N: text("n"), E: text("e"), X: text("x"), Y: text("y"),
	}
	if numbers.N == "" && numbers.X == "" {
		if chain := jwk.IDs("x5c"); len(chain) > 0 {
			return certifiedKey(chain[0])
		}
	}
	parsed, err := jwkset.NewJWKFromMarshal(numbers, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
	return parsed.Key(), err
}

func certifiedKey(encoded string) (any, error) {
	der, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return certificate.PublicKey, nil
}
