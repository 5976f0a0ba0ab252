package load

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gobwas/ws"
)

const (
	// readBufferBytes lets one read take a burst of small messages.
	readBufferBytes = 8 << 10
	// maxMessageBytes bounds a message from the server.
	maxMessageBytes = 16 << 20
)

// A Socket is the client's end of a WebSocket. One goroutine reads; any may write.
type Socket struct {
	conn    net.Conn
	tcp     *net.TCPConn // beneath conn, which may be TLS
	timeout time.Duration

	reader *bufio.Reader
	header [ws.MaxHeaderSize]byte
	joined []byte // a message that came in fragments or outgrew the reader

	writing sync.Mutex
}

// CloseError is the server's close frame.
type CloseError struct {
	Code   int
	Reason string
}

func (e CloseError) Error() string {
	return fmt.Sprintf("the server closed it with %d %q", e.Code, e.Reason)
}

// Dial connects, from the source address if that is valid. Of the config it uses the Protocol, which may be nil, TLS
// and Timeout. That bounds the handshake and each write.
func Dial(ctx context.Context, url string, source netip.Addr, config Config) (*Socket, error) {
	s := &Socket{timeout: config.Timeout}
	// TCP keepalives would be load that no browser makes.
	network := net.Dialer{KeepAlive: -1}
	if source.IsValid() {
		network.LocalAddr, network.Control = net.TCPAddrFromAddrPort(netip.AddrPortFrom(source, 0)), choosePortLate
	}
	dialer := ws.Dialer{
		TLSConfig: config.TLS,
		Timeout:   config.Timeout,
		NetDial: func(ctx context.Context, kind, addr string) (net.Conn, error) {
			conn, err := network.DialContext(ctx, kind, addr)
			s.tcp, _ = conn.(*net.TCPConn)
			return conn, err
		},
	}
	if config.Protocol != nil {
		dialer.Protocols = config.Protocol.Subprotocols()
	}
	conn, early, _, err := dialer.Dial(ctx, url)
	if err != nil {
		return nil, err
	}
	var from io.Reader = conn
	if early != nil {
		from = early // It holds what followed the handshake, and then reads on.
	}
	s.conn, s.reader = conn, bufio.NewReaderSize(from, readBufferBytes)
	return s, nil
}

// AppendFrame appends a whole, masked frame.
func AppendFrame(b []byte, op ws.OpCode, payload []byte) []byte {
	const final, masked = 0x80, 0x80
	b = append(b, final|byte(op))
	switch n := len(payload); {
	case n < 126:
		b = append(b, masked|byte(n))
	case n < 1<<16:
		b = binary.BigEndian.AppendUint16(append(b, masked|126), uint16(n))
	default:
		b = binary.BigEndian.AppendUint64(append(b, masked|127), uint64(n))
	}
	var mask [4]byte
	binary.BigEndian.PutUint32(mask[:], rand.Uint32())
	b = append(append(b, mask[:]...), payload...)
	ws.Cipher(b[len(b)-len(payload):], mask, 0)
	return b
}

// Write writes frames from [AppendFrame].
func (s *Socket) Write(frames []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.conn.SetWriteDeadline(time.Now().Add(s.timeout)); err != nil {
		return err
	}
	_, err := s.conn.Write(frames)
	return err
}

// Read returns the next message, which lasts until the next call. It answers pings. A close frame gives a
// [CloseError], and a malformed frame a [ws.ProtocolError].
func (s *Socket) Read() ([]byte, error) {
	s.joined = s.joined[:0]
	for state := ws.StateClientSide; ; {
		header, err := ws.ReadHeaderBuffer(s.reader, s.header[:])
		if err == nil {
			err = ws.CheckHeader(header, state)
		}
		if err != nil {
			return nil, err
		}
		if header.Length > int64(maxMessageBytes-len(s.joined)) {
			return nil, ws.ProtocolError("the server sent a message of more than 16 MiB")
		}
		size := int(header.Length)

		if !header.OpCode.IsControl() && (!header.Fin || len(s.joined) > 0 || size > readBufferBytes) {
			start := len(s.joined)
			s.joined = slices.Grow(s.joined, size)[:start+size]
			if _, err := io.ReadFull(s.reader, s.joined[start:]); err != nil || header.Fin {
				return s.joined, err
			}
			state |= ws.StateFragmented
			continue
		}

		payload, err := s.reader.Peek(size)
		if err != nil {
			return nil, err
		}
		_, _ = s.reader.Discard(size) // cannot fail after Peek
		switch header.OpCode {
		case ws.OpPing:
			// A close frame may follow, so a broken connection is left to the next read.
			if err := s.Write(AppendFrame(nil, ws.OpPong, payload)); errors.Is(err, os.ErrDeadlineExceeded) {
				return nil, err
			}
		case ws.OpPong:
		case ws.OpClose:
			code, reason := ws.ParseCloseFrameData(payload)
			return nil, CloseError{int(code), reason}
		default:
			return payload, nil
		}
	}
}

// Close closes the connection without a close frame.
func (s *Socket) Close() { _ = s.tcp.Close() }

// Reset drops the connection. A graceful close would keep each local port in TIME_WAIT for a minute, and the next run
// would find too few.
func (s *Socket) Reset() {
	_ = s.tcp.SetLinger(0)
	s.Close()
}
