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

// direction is the traffic secret of one direction, and how many records it has protected. It keeps the key and the IV,
// because deriving them takes three times as long as building a cipher.
type direction struct {
	suite  *suite // nil once it is closed
	secret [sha512.Size384]byte
	key    [chacha20poly1305.KeySize]byte
	iv     [nonceBytes]byte
	nonce  [nonceBytes]byte // of the current record; a variable would be allocated each time
	seq    uint64
	cipher cipher.AEAD // nil while it is idle
}

// setSecret starts a direction, or closes it if that fails (RFC 8446, 7.3).
func (d *direction) setSecret(s *suite, secret []byte, seq uint64) {
	*d = direction{suite: s, seq: seq}
	copy(d.secret[:], secret)
	key, keyErr := d.expand("key", s.keyBytes)
	iv, ivErr := d.expand("iv", nonceBytes)
	copy(d.key[:], key)
	copy(d.iv[:], iv)
	if keyErr != nil || ivErr != nil {
		*d = direction{}
	}
}

// prepare returns the cipher and the nonce for the record with the number d.seq. The nonce lasts until the next call.
func (d *direction) prepare() (_ cipher.AEAD, nonce []byte, err error) {
	if d.suite == nil || d.seq == math.MaxUint64 { // The number must not wrap.
		return nil, nil, ErrClosed
	}
	if d.cipher == nil {
		d.cipher, err = d.suite.newAEAD(d.key[:d.suite.keyBytes])
	}
	d.nonce = [nonceBytes]byte{}
	binary.BigEndian.PutUint64(d.nonce[nonceBytes-8:], d.seq)
	subtle.XORBytes(d.nonce[:], d.nonce[:], d.iv[:])
	return d.cipher, d.nonce[:], err
}

// update replaces the secret with the next (RFC 8446, 7.2).
func (d *direction) update() error {
	next, err := d.expand("traffic upd", d.suite.secretBytes)
	if err != nil {
		*d = direction{}
		return err
	}
	d.setSecret(d.suite, next, 0)
	return nil
}

// expand is HKDF-Expand-Label of the secret, with an empty context (RFC 8446, 7.1).
func (d *direction) expand(label string, size int) ([]byte, error) {
	label = "tls13 " + label
	info := string([]byte{0, byte(size), byte(len(label))}) + label + "\x00"
	return hkdf.Expand(d.suite.hash, d.secret[:d.suite.secretBytes], info, size)
}
