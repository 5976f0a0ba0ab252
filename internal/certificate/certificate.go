// Package certificate reads the certificates of wss://: a gateway's own, which the operator checks by the same rules, and
// the authorities that a client trusts. No error quotes a key.
package certificate

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/holdfast-im/holdfast/internal/plaintext"
)

// Parse returns the certificate in a chain and a key, both in PEM, if a TLS 1.3 server can use it. It ignores the dates.
func Parse(chain, key []byte) (*tls.Certificate, error) {
	chain, key = normalize(chain), normalize(key)
	if bytes.Contains(key, []byte("ENCRYPTED")) {
		return nil, errors.New("the key has a password; remove it with `openssl pkey`")
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	// crypto/tls passes over a damaged block, and clients would then refuse the rest of the chain.
	if bytes.Count(chain, []byte("-----BEGIN CERTIFICATE-----")) != len(pair.Certificate) {
		return nil, errors.New("a certificate of the chain is cut short or damaged")
	}
	if _, err := x509.ParseCertificates(bytes.Join(pair.Certificate, nil)); err != nil {
		return nil, fmt.Errorf("a certificate of the chain is damaged: %w", err)
	}
	if tooSmall(pair.PrivateKey) {
		return nil, errors.New("the key is too small: use RSA of at least 2048 bits, or ECDSA of at least 256")
	}
	return &pair, nil
}

// normalize undoes what Windows and indented YAML do to PEM.
func normalize(text []byte) []byte { return bytes.Join(plaintext.Lines(text), []byte("\n")) }

func tooSmall(key any) bool {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return key.N.BitLen() < 2048
	case *ecdsa.PrivateKey:
		return key.Params().BitSize < 256
	default:
		return false
	}
}

// CheckDates returns an error unless a certificate is valid now.
func CheckDates(c *tls.Certificate, now time.Time) error {
	switch {
	case now.After(c.Leaf.NotAfter):
		return fmt.Errorf("the certificate expired at %s", c.Leaf.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(c.Leaf.NotBefore):
		return fmt.Errorf("the certificate is not valid until %s", c.Leaf.NotBefore.UTC().Format(time.RFC3339))
	default:
		return nil
	}
}

// Trusting returns a client's settings that trust only the authorities in a PEM file. For an empty path it returns nil,
// which stands for the system's authorities.
func Trusting(path string) (*tls.Config, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(normalize(text)) {
		return nil, fmt.Errorf("%s has no certificate in PEM", path)
	}
	return &tls.Config{RootCAs: roots}, nil
}
