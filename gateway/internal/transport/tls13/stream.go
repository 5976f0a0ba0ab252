// Package tls13 is the transport of wss://. crypto/tls does each handshake, in a goroutine of its own and over bytes that
// the loop reads and writes. From then on a connection is a stream over package record, which needs no goroutine and can
// be handed over.
//
// A Server is safe for concurrent use. A Streams and its streams are for one goroutine, and so is each Handshake.
package tls13

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/gateway/internal/record"
	"github.com/holdfast-im/holdfast/gateway/internal/transport"
)

const (
	// A stream's ciphers take up to 2.6 kB, and several times as long to build as to use. So they are kept until it has been
	// idle for cipherIdle, by at most maxCiphers streams of a loop. Further ones build theirs for each read and write.
	cipherIdle = 250 * time.Millisecond
	maxCiphers = 8192

	// maxEmptyRecords is how many records without data one Read takes. They escape the client's command rate, and a key
	// update costs a hundred times what reading it does.
	maxEmptyRecords = 16
)

// ErrBadRecord means that the client has broken the record protocol, or that someone has changed its bytes.
var ErrBadRecord = errors.New("bad TLS record")

// Streams is what the TLS streams of one loop share. The zero value is ready.
type Streams struct {
	scratch     []byte    // for sealing a record
	withCiphers []*stream // those that keep their ciphers
	dropAt      time.Duration
}

// DropIdleCiphers frees the ciphers of the streams that have been idle. It must be called often.
func (ss *Streams) DropIdleCiphers(now time.Duration) {
	if now < ss.dropAt {
		return
	}
	ss.dropAt = now + cipherIdle
	ss.withCiphers = slices.DeleteFunc(ss.withCiphers, func(s *stream) bool {
		if s.listed, s.used = s.used, false; !s.listed {
			s.records.DropCiphers()
		}
		return !s.listed
	})
}

type stream struct {
	records record.Conn
	socket  poll.Socket
	streams *Streams
	unread  []byte // read from the socket and not yet opened: normally nothing, or the start of a record
	unsent  []byte // sealed and not yet written: at most the rest of a record, and an alert

	listed      bool // it is in Streams.withCiphers
	used        bool // since the last DropIdleCiphers
	writeClosed bool // the socket's direction ends after unsent
}

// Open continues a connection that comes from a Handshake or a handover. Nobody else may continue from the same state.
func (ss *Streams) Open(socket poll.Socket, saved *state.SavedTLS) transport.Stream {
	s := &stream{socket: socket, streams: ss, unread: saved.GetUnread(), unsent: saved.GetUnsent()}
	s.records.Restore(&record.State{
		Suite:      uint16(saved.GetCipherSuite()),
		ReadSecret: saved.GetReadSecret(), ReadSeq: saved.GetReadSeq(),
		WriteSecret: saved.GetWriteSecret(), WriteSeq: saved.GetWriteSeq(),
		UpdateRead: uint8(saved.GetKeyUpdateRead()), UpdateOwed: saved.GetKeyUpdateOwed(), Notified: saved.GetCloseNotified(),
	})
	return s
}

func (s *stream) Save(saved *state.SavedConnection) {
	saved.Tls = savedOf(s.records.State())
	saved.Tls.Unread, saved.Tls.Unsent = s.unread, s.unsent
}

func savedOf(r *record.State) *state.SavedTLS {
	return &state.SavedTLS{
		CipherSuite: uint32(r.Suite),
		ReadSecret:  r.ReadSecret, ReadSeq: r.ReadSeq, WriteSecret: r.WriteSecret, WriteSeq: r.WriteSeq,
		KeyUpdateRead: uint32(r.UpdateRead), KeyUpdateOwed: r.UpdateOwed, CloseNotified: r.Notified,
	}
}

func (s *stream) Socket() poll.Socket { return s.socket }

func (s *stream) Pending() transport.Pending {
	return transport.Pending{
		Input: s.records.Notified() || record.Next(s.unread) > 0, InputBytes: cap(s.unread), Output: len(s.unsent) > 0,
	}
}

// Read needs room for record.MaxBytes. Whole records are opened where they were read, so most reads allocate nothing.
func (s *stream) Read(buf []byte) (int, error) {
	if s.records.Notified() {
		return 0, io.EOF
	}
	sealed, borrowed := s.unread, false
	if record.Next(sealed) == 0 {
		n, err := s.socket.Read(buf)
		if n == 0 {
			return 0, err
		}
		if borrowed = len(sealed) == 0; borrowed {
			sealed = buf[:n]
		} else {
			sealed = append(sealed, buf[:n]...)
		}
	}

	n, rest, err := s.open(buf, sealed)
	switch {
	case err != nil, len(rest) == 0:
		s.unread = nil
	case borrowed || len(rest) < len(sealed):
		s.unread = bytes.Clone(rest)
	default:
		s.unread = rest
	}
	if errors.Is(err, io.EOF) && n > 0 {
		return n, nil // The next Read reports it, when the owner has dealt with the data.
	}
	if alert, ok := errors.AsType[record.AlertError](err); ok {
		_ = s.sendAlert(alert) // The connection is lost either way.
		return 0, fmt.Errorf("%w: %w", ErrBadRecord, err)
	}
	return n, err
}

// open puts the data of the whole records in sealed into buf. sealed may be the start of buf.
func (s *stream) open(buf, sealed []byte) (n int, rest []byte, err error) {
	defer s.keepCiphers()
	for empty := 0; empty < maxEmptyRecords && err == nil; {
		size := record.Next(sealed)
		if size == 0 || size > len(buf)-n {
			break
		}
		var data []byte
		if data, err = s.records.Open(sealed[:size]); len(data) == 0 {
			empty++
		}
		n, sealed = n+copy(buf[n:], data), sealed[size:]
	}
	return n, sealed, err
}

// Write seals a record only when the last has gone. What is sealed counts as taken, since it can never be sealed again.
func (s *stream) Write(data []byte) (n int, err error) {
	defer s.keepCiphers()
	for ss := s.streams; n < len(data) && len(s.unsent) == 0 && err == nil; {
		part := data[n:min(len(data), n+record.MaxData)]
		if ss.scratch, err = s.records.Seal(ss.scratch[:0], part); err == nil {
			n, err = n+len(part), s.send(ss.scratch)
		}
	}
	return n, err
}

// send writes sealed bytes, and keeps a copy of those that the socket does not take.
func (s *stream) send(sealed []byte) (err error) {
	n := 0
	if len(s.unsent) == 0 {
		n, err = s.socket.Write(sealed)
	}
	s.unsent = append(s.unsent, sealed[n:]...)
	return err
}

func (s *stream) sendAlert(alert record.AlertError) error {
	sealed, err := s.records.SealAlert(nil, alert)
	if err != nil {
		return err
	}
	return s.send(sealed)
}

func (s *stream) Flush() error {
	if len(s.unsent) == 0 {
		return nil
	}
	n, err := s.socket.Write(s.unsent)
	if s.unsent = s.unsent[n:]; len(s.unsent) > 0 {
		return err
	}
	if s.unsent = nil; s.writeClosed {
		return s.socket.CloseWrite()
	}
	return nil
}

func (s *stream) CloseWrite() error {
	s.writeClosed = true
	if err := s.sendAlert(record.CloseNotify); err != nil || len(s.unsent) > 0 {
		return err
	}
	return s.socket.CloseWrite()
}

// keepCiphers follows each use of the ciphers.
func (s *stream) keepCiphers() {
	switch ss := s.streams; {
	case s.listed:
	case len(ss.withCiphers) < maxCiphers:
		ss.withCiphers, s.listed = append(ss.withCiphers, s), true
	default:
		s.records.DropCiphers()
	}
	s.used = true
}
