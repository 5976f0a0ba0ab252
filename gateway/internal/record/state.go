package record

import (
	"bytes"
	"slices"
)

// State is all that is needed to continue a connection. It is secret.
type State struct {
	Suite                   uint16
	ReadSecret, WriteSecret []byte
	ReadSeq, WriteSeq       uint64

	UpdateRead uint8
	UpdateOwed bool
	Notified   bool
}

// Restore replaces the connection with the one that a State describes, or with a closed one if it is invalid.
func (c *Conn) Restore(s *State) {
	*c = Conn{}
	i := slices.IndexFunc(suites, func(suite suite) bool { return suite.id == s.Suite })
	if i < 0 || len(s.ReadSecret) != suites[i].secretBytes || len(s.WriteSecret) != suites[i].secretBytes ||
		int(s.UpdateRead) > len(keyUpdateHeader) {
		return
	}
	c.in.setSecret(&suites[i], s.ReadSecret, s.ReadSeq)
	c.out.setSecret(&suites[i], s.WriteSecret, s.WriteSeq)
	c.updateRead, c.updateOwed, c.notified = s.UpdateRead, s.UpdateOwed, s.Notified
}

// State returns a copy of the connection's state, which is invalid if either direction is closed.
func (c *Conn) State() *State {
	suite := c.in.suite
	if suite == nil || c.out.suite == nil {
		return new(State)
	}
	return &State{
		Suite:      suite.id,
		ReadSecret: bytes.Clone(c.in.secret[:suite.secretBytes]), ReadSeq: c.in.seq,
		WriteSecret: bytes.Clone(c.out.secret[:suite.secretBytes]), WriteSeq: c.out.seq,
		UpdateRead: c.updateRead, UpdateOwed: c.updateOwed, Notified: c.notified,
	}
}

// AfterHandshake returns the state in which a handshake leaves a connection. written is all that the server has written,
// and is overwritten.
//
// crypto/tls seals session tickets with the secret that we go on with, and does not say how many. So they are counted
// here, as the records that open under it. That holds whatever a later version of it sends.
func AfterHandshake(suite uint16, clientSecret, serverSecret, written []byte) *State {
	var c Conn
	c.Restore(&State{Suite: suite, ReadSecret: clientSecret, WriteSecret: serverSecret})
	for n := Next(written); n > 0; n = Next(written) {
		_, _, _ = c.out.open(written[:n]) // It counts a record only if that opens.
		written = written[n:]
	}
	return c.State()
}
