package record

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"hash"
	"math"

	"golang.org/x/crypto/chacha20poly1305"
)

const nonceBytes = 12

type suite struct {
	id                    uint16
	hash                  func() hash.Hash
	secretBytes, keyBytes int
	newAEAD               func(key []byte) (cipher.AEAD, error)
}

var suites = []suite{
	{tls.TLS_AES_128_GCM_SHA256, sha256.New, sha256.Size, 16, newAESGCM},
	{tls.TLS_AES_256_GCM_SHA384, sha512.New384, sha512.Size384, 32, newAESGCM},
	{tls.TLS_CHACHA20_POLY1305_SHA256, sha256.New, sha256.Size, chacha20poly1305.KeySize, chacha20poly1305.New},
}

func newAESGCM(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// direction is the traffic secret of one direction, and how many records it has protected.
type direction struct {
	suite  *suite // nil once it is closed
	secret [sha512.Size384]byte
	seq    uint64
	cipher *keyedCipher // nil while it is idle
}

// keyedCipher is what is derived from a secret (RFC 8446, 7.3).
type keyedCipher struct {
	aead      cipher.AEAD
	iv, nonce [nonceBytes]byte
}

// prepare returns the cipher and the nonce for the record with the number d.seq. The nonce lasts until the next call.
func (d *direction) prepare() (cipher.AEAD, []byte, error) {
	if d.suite == nil || d.seq == math.MaxUint64 { // The number must not wrap.
		return nil, nil, ErrClosed
	}
	if d.cipher == nil {
		key, keyErr := d.expand("key", d.suite.keyBytes)
		iv, ivErr := d.expand("iv", nonceBytes)
		aead, err := d.suite.newAEAD(key)
		if err := errors.Join(keyErr, ivErr, err); err != nil {
			return nil, nil, err
		}
		d.cipher = &keyedCipher{aead: aead, iv: [nonceBytes]byte(iv)}
	}
	c := d.cipher
	c.nonce = [nonceBytes]byte{}
	binary.BigEndian.PutUint64(c.nonce[nonceBytes-8:], d.seq)
	subtle.XORBytes(c.nonce[:], c.nonce[:], c.iv[:])
	return c.aead, c.nonce[:], nil
}

// update replaces the secret with the next (RFC 8446, 7.2).
func (d *direction) update() error {
	next, err := d.expand("traffic upd", d.suite.secretBytes)
	if err != nil {
		*d = direction{}
		return err
	}
	copy(d.secret[:], next)
	d.seq, d.cipher = 0, nil
	return nil
}

// expand is HKDF-Expand-Label of the secret, with an empty context (RFC 8446, 7.1).
func (d *direction) expand(label string, size int) ([]byte, error) {
	label = "tls13 " + label
	info := string([]byte{0, byte(size), byte(len(label))}) + label + "\x00"
	return hkdf.Expand(d.suite.hash, d.secret[:d.suite.secretBytes], info, size)
}
