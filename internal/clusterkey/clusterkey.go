// Package clusterkey turns a shared secret into the identity of a cluster's processes, so that they need no certificate
// authority.
//
// A key file lists one key on each line. The first is used and all are accepted, so a key is rotated in three steps:
// add it last, move it first, drop the old. The key derivations must never change, or different releases could not
// talk.
package clusterkey

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/internal/secretfile"
)

// Keyring is the keys of one cluster. It is safe for concurrent use.
type Keyring struct {
	keys func() [][]byte // never empty
}

// Load returns a keyring that follows a key file as it changes. It keeps the last keys while the file is invalid.
func Load(path string, log *slog.Logger) (*Keyring, error) {
	file, err := secretfile.WatchKeys(path, log)
	if err != nil {
		return nil, fmt.Errorf("read cluster key: %w", err)
	}
	return &Keyring{keys: file.Lines}, nil
}

// Parse returns a fixed keyring from the contents of a key file.
func Parse(text []byte) (*Keyring, error) {
	if err := secretfile.CheckKeys(text); err != nil {
		return nil, fmt.Errorf("read cluster key: %w", err)
	}
	keys := plaintext.Lines(text)
	return &Keyring{keys: func() [][]byte { return keys }}, nil
}

// Random returns a keyring with a new key, for tiers that share a process.
func Random() *Keyring {
	keys := [][]byte{[]byte(rand.Text())}
	return &Keyring{keys: func() [][]byte { return keys }}
}

// ServerTLS returns a TLS 1.3 configuration that admits only holders of a key.
func (k *Keyring) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return k.certificate() },
		VerifyConnection:       k.verifyPeer,
	}
}

// ClientTLS returns a TLS 1.3 configuration that trusts only holders of a key.
func (k *Keyring) ClientTLS() *tls.Config {
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		InsecureSkipVerify:   true, //nolint:gosec // verifyPeer pins the public key, in place of names and chains.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return k.certificate() },
		VerifyConnection:     k.verifyPeer,
	}
}

// Sign returns a proof that the caller holds a key, bound to message.
func (k *Keyring) Sign(message []byte) []byte {
	return sign(k.keys()[0], message)
}

// Verify reports whether proof is what Sign gives for message under any of the keys.
func (k *Keyring) Verify(message, proof []byte) bool {
	return slices.ContainsFunc(k.keys(), func(key []byte) bool {
		return hmac.Equal(proof, sign(key, message))
	})
}

// Derive returns 32 secret bytes for a purpose from each of the keys, in their order.
func (k *Keyring) Derive(purpose string) (derived [][]byte) {
	for _, key := range k.keys() {
		derived = append(derived, derive(key, "holdfast derived v1 "+purpose))
	}
	return derived
}

// certificate returns a self-signed certificate for the first key. Peers check only its public key.
func (k *Keyring) certificate() (*tls.Certificate, error) {
	private := identity(k.keys()[0])
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, fmt.Errorf("make certificate: %w", err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, nil
}

// verifyPeer accepts a peer whose public key is derived from one of our keys. That is enough, because the TLS handshake
// has already proved that the peer holds the private key.
func (k *Keyring) verifyPeer(state tls.ConnectionState) error {
	if len(state.PeerCertificates) > 0 {
		shown, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
		for _, key := range k.keys() {
			if shown.Equal(identity(key).Public()) {
				return nil
			}
		}
	}
	return errors.New("the peer has another cluster key")
}

func identity(key []byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(derive(key, "holdfast tls v1"))
}

func sign(key, message []byte) []byte {
	mac := hmac.New(sha256.New, derive(key, "holdfast proof v1"))
	mac.Write(message)
	return mac.Sum(nil)
}

func derive(key []byte, purpose string) []byte {
	derived, err := hkdf.Key(sha256.New, key, nil, purpose, 32)
	if err != nil {
		panic(err) // Only for lengths that HKDF cannot give.
	}
	return derived
}
