package handover

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
)

// The two sides, as the first byte of their nonces.
const giver, taker byte = 'g', 't'

var errForged = errors.New("a message of the handover does not authenticate")

// sealer encrypts and authenticates the messages of version 2. The proofs alone would let a process that relays them
// between two gateways read TLS secrets, or forge a refusal so that both gateways went on with one connection.
type sealer struct {
	// ciphers has one for each cluster key, until the first message shows which is the other side's. The taker sends it.
	ciphers        []cipher.AEAD
	ours, theirs   byte
	sent, received uint64
}

// newSealer takes keys that are particular to this handover.
func newSealer(keys [][]byte, ours, theirs byte) (*sealer, error) {
	s := &sealer{ours: ours, theirs: theirs}
	for _, key := range keys {
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCM(block)
		if err != nil {
			return nil, err
		}
		s.ciphers = append(s.ciphers, aead)
	}
	return s, nil
}

func (s *sealer) seal(message []byte) []byte {
	s.ciphers = s.ciphers[:1]
	s.sent++
	return s.ciphers[0].Seal(message[:0], messageNonce(s.ours, s.sent), message, nil)
}

func (s *sealer) open(sealed []byte) ([]byte, error) {
	s.received++
	for i, aead := range s.ciphers {
		if message, err := aead.Open(nil, messageNonce(s.theirs, s.received), sealed, nil); err == nil {
			s.ciphers = s.ciphers[i : i+1]
			return message, nil
		}
	}
	return nil, errForged
}

func messageNonce(side byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{side, 0, 0, 0}, number)
}
