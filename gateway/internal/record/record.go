// Package record is the record layer of TLS 1.3 (RFC 8446, 5) for a server whose handshake is over. It exists because
// crypto/tls can neither move a connection to another process nor hold one without buffers. It does no I/O, and imports
// nothing of Holdfast.
//
// A nonce is a secret's sequence number, so none repeats as long as each secret has one Conn. Only seal uses a nonce
// for writing, and it advances the number at once. The caller must write everything that is sealed, in order, and must
// not use a Conn again once another has been restored from its State.
//
// A Conn is for one goroutine. Secrets are never passed by value, because a stack trace shows arguments.
package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// MaxData is the most data in one record.
	MaxData = 1 << 14
	// MaxBytes is the size of the largest record.
	MaxBytes = headerBytes + MaxData + 256

	headerBytes = 5
	tagBytes    = 16 // in every suite

	// recordsPerKey is how many records are sealed before a key update. AES-GCM is safe for 2^24.5 (RFC 8446, 5.5).
	recordsPerKey = 1 << 23
)

// The content types.
const (
	typeAlert     = 21
	typeHandshake = 22
	typeData      = 23
)

// keyUpdateHeader is a KeyUpdate without its last byte, which is 1 if the peer must update too and otherwise 0.
const keyUpdateHeader = "\x18\x00\x00\x01"

// AlertError is a TLS alert. As an error of Open, it is the one to send before closing.
type AlertError uint8

// These are the alerts that are no error.
const (
	CloseNotify  = 0
	userCanceled = 90
)

// These are the others that a record can call for.
const (
	ErrUnexpectedMessage AlertError = 10
	ErrBadRecordMAC      AlertError = 20
	ErrRecordOverflow    AlertError = 22
	ErrIllegalParameter  AlertError = 47
	ErrDecode            AlertError = 50
)

func (a AlertError) Error() string { return fmt.Sprintf("TLS alert %d", uint8(a)) }

// ErrClosed means that a direction has no secret: an alert has ended it, or the Conn came from an invalid State.
var ErrClosed = errors.New("the TLS connection is closed")

// Conn is both directions of one connection. The zero value is closed.
type Conn struct {
	in, out direction

	updateRead uint8 // how many bytes of a KeyUpdate have come, which records may split
	updateOwed bool  // the client has asked for a KeyUpdate
	notified   bool  // the client has sent close_notify
}

// Next returns the length of the record at the start of buf, or 0 while it is incomplete. Of a record that is too long it
// counts only the header, for Open to refuse.
func Next(buf []byte) int {
	if len(buf) < headerBytes {
		return 0
	}
	switch n := headerBytes + int(binary.BigEndian.Uint16(buf[3:])); {
	case n > MaxBytes:
		return headerBytes
	case n > len(buf):
		return 0
	default:
		return n
	}
}

// Open decrypts in place a record that Next has measured, and returns its data, which may be none. The error is io.EOF
// for close_notify. After any error it opens nothing more.
func (c *Conn) Open(record []byte) ([]byte, error) {
	if c.notified {
		return nil, io.EOF
	}
	content, kind, err := c.in.open(record)
	switch {
	case err != nil:
	case kind == typeHandshake && len(content) > 0:
		err = c.readKeyUpdate(content)
	case c.updateRead > 0: // Nothing may come between the parts of a handshake message.
		err = ErrUnexpectedMessage
	case kind == typeData:
		return content, nil
	case kind == typeAlert && len(content) > 0:
		err = c.readAlert(content)
	default:
		err = ErrUnexpectedMessage
	}
	if err != nil && !c.notified {
		c.in = direction{}
	}
	return nil, err
}

// Notified reports whether the client has sent close_notify.
func (c *Conn) Notified() bool { return c.notified }

// readKeyUpdate takes a part of a handshake message. A client may send no other message after its handshake.
func (c *Conn) readKeyUpdate(content []byte) error {
	missing := []byte(keyUpdateHeader[c.updateRead:])
	if bytes.HasPrefix(missing, content) {
		c.updateRead += uint8(len(content))
		return nil
	}
	switch request, ok := bytes.CutPrefix(content, missing); {
	case !ok || len(request) > 1: // The key changes here, so the record must end here too.
		return ErrUnexpectedMessage
	case request[0] > 1:
		return ErrIllegalParameter
	default:
		c.updateRead, c.updateOwed = 0, c.updateOwed || request[0] == 1
		return c.in.update()
	}
}

func (c *Conn) readAlert(content []byte) error {
	switch {
	case len(content) != 2:
		return ErrDecode
	case content[1] == userCanceled: // Java sends it before close_notify.
		return nil
	case content[1] == CloseNotify:
		c.notified = true
		return io.EOF
	default:
		c.out = direction{} // No answer is due.
		return ErrClosed
	}
}

// Seal appends a record with up to MaxData bytes, after a KeyUpdate if one is due. dst and data must not overlap.
func (c *Conn) Seal(dst, data []byte) (_ []byte, err error) {
	if worn := c.out.seq >= recordsPerKey; worn || c.updateOwed {
		if dst, err = c.sealKeyUpdate(dst, !c.updateOwed); err != nil {
			return nil, err
		}
	}
	return c.out.seal(dst, typeData, data)
}

// sealKeyUpdate appends a KeyUpdate and changes our key. With request, the client changes its own as well.
func (c *Conn) sealKeyUpdate(dst []byte, request bool) ([]byte, error) {
	message := []byte(keyUpdateHeader + "\x00")
	if request {
		message[len(keyUpdateHeader)] = 1
	}
	dst, err := c.out.seal(dst, typeHandshake, message)
	if err != nil {
		return nil, err
	}
	c.updateOwed = false
	return dst, c.out.update()
}

// SealAlert appends an alert, after which nothing more can be sealed.
func (c *Conn) SealAlert(dst []byte, alert AlertError) ([]byte, error) {
	const warning, fatal = 1, 2
	level := byte(fatal)
	if alert == CloseNotify {
		level = warning
	}
	dst, err := c.out.seal(dst, typeAlert, []byte{level, byte(alert)})
	c.out = direction{}
	return dst, err
}

// DropCiphers frees the ciphers, which take ten times the memory of the rest. They are built again when needed.
func (c *Conn) DropCiphers() { c.in.cipher, c.out.cipher = nil, nil }

func (d *direction) seal(dst []byte, kind byte, content []byte) ([]byte, error) {
	aead, nonce, err := d.prepare()
	if err != nil {
		return nil, err
	}
	d.seq++
	size := len(content) + 1 + tagBytes
	dst = append(slices.Grow(dst, headerBytes+size), typeData, 3, 3, byte(size>>8), byte(size))
	body := len(dst)
	dst = append(append(dst, content...), kind)
	return aead.Seal(dst[:body], nonce, dst[body:], dst[body-headerBytes:body:body]), nil
}

func (d *direction) open(record []byte) (content []byte, kind byte, err error) {
	aead, nonce, err := d.prepare()
	header, body := record[:headerBytes], record[headerBytes:]
	switch {
	case err != nil:
		return nil, 0, err
	case header[0] != typeData:
		return nil, 0, ErrUnexpectedMessage
	case int(binary.BigEndian.Uint16(header[3:])) > len(body):
		return nil, 0, ErrRecordOverflow
	}
	if content, err = aead.Open(body[:0], nonce, body, header); err != nil {
		return nil, 0, ErrBadRecordMAC
	}
	d.seq++
	if len(content) > MaxData+1 {
		return nil, 0, ErrRecordOverflow
	}
	if content = bytes.TrimRight(content, "\x00"); len(content) == 0 { // Zeros after the type are padding.
		return nil, 0, ErrUnexpectedMessage
	}
	return content[:len(content)-1], content[len(content)-1], nil
}
