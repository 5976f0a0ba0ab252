package holdfast

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

const (
	closeNormal   = int(websocket.StatusNormalClosure)
	closeAbnormal = int(websocket.StatusAbnormalClosure)
	closeTooLarge = int(websocket.StatusMessageTooBig)

	closeHandshakeWait = 2 * time.Second
	// A received message may have defaultReadLimit bytes until the login reply names a limit, capped at maxReadLimit.
	defaultReadLimit = 2 * protocol.MaxSnapshotBytes
	maxReadLimit     = 64 << 20
)

// socket is one WebSocket. One goroutine reads it. Any may write, and a write only queues the message.
type socket struct {
	ws     *websocket.Conn
	conn   trackedConn
	broken atomic.Bool // a write has failed

	mu      sync.Mutex
	unsent  [][]byte
	writing bool
}

func dial(ctx context.Context, cfg *Config) (*socket, error) {
	s := new(socket)
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	client := *cmp.Or(cfg.HTTPClient, http.DefaultClient)
	s.conn.transport = cmp.Or(client.Transport, http.DefaultTransport)
	client.Transport = &s.conn
	ws, response, err := websocket.Dial(ctx, cfg.URL, &websocket.DialOptions{HTTPClient: &client, HTTPHeader: cfg.Header}) //nolint:bodyclose // Dial closes it.
	if err != nil && response != nil && response.StatusCode >= http.StatusBadRequest {
		cause, _ := io.ReadAll(response.Body) // Dial has kept its first kilobyte, in which a gateway names the cause.
		return nil, fmt.Errorf("%w: %.200q", err, bytes.TrimSpace(cause))
	} else if err != nil {
		return nil, unwrapNetError(err)
	}
	s.ws = ws
	ws.SetReadLimit(defaultReadLimit)
	return s, nil
}

// unwrapNetError strips the WebSocket library's wrapping from a network error. It adds only noise and the URL.
func unwrapNetError(err error) error {
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause
	}
	if errors.Is(err, errNoCloseFrame) {
		return errNoCloseFrame
	}
	return err
}

// read returns the next command and its size on the wire.
func (s *socket) read() (*protocol.Command, int, error) {
	data, err := s.readMessage()
	if closed, ok := errors.AsType[websocket.CloseError](err); ok {
		return nil, 0, &CloseError{Code: int(closed.Code), Reason: closed.Reason}
	}
	if err != nil {
		return nil, 0, unwrapNetError(err)
	}
	frame := new(protocol.Command)
	if err := proto.Unmarshal(data, frame); err != nil {
		return nil, 0, fmt.Errorf("the server sent no Holdfast command: %w", err)
	}
	return frame, len(data), nil
}

// readMessage joins the fragments of one message. It fails if the connection ends before the last.
func (s *socket) readMessage() ([]byte, error) {
	kind, r, err := s.ws.Reader(context.Background()) // The read is ended by abort, not by a context.
	if err != nil {
		return nil, err
	}
	if kind != websocket.MessageBinary {
		return nil, errors.New("got a text message; is this a Holdfast gateway?")
	}
	return io.ReadAll(r)
}

// write queues a message. The caller bounds how many.
func (s *socket) write(message []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsent = append(s.unsent, message)
	if !s.writing {
		s.writing = true
		go s.flush()
	}
}

// writeIfIdle writes a message only if no other is queued, so that heartbeats do not pile up.
func (s *socket) writeIfIdle(message []byte) {
	s.mu.Lock()
	idle := len(s.unsent) == 0
	s.mu.Unlock()
	if idle {
		s.write(message)
	}
}

func (s *socket) flush() {
	for {
		s.mu.Lock()
		batch := s.unsent
		s.unsent, s.writing = nil, len(batch) > 0
		s.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, message := range batch {
			// Leave a failure for the reader to report: it may yet find a close frame that explains it.
			if s.broken.Load() || s.ws.Write(context.Background(), websocket.MessageBinary, message) != nil {
				s.broken.Store(true)
			}
		}
	}
}

// closeHandshake sends a close frame and waits a bounded time for the server's.
func (s *socket) closeHandshake() {
	defer time.AfterFunc(closeHandshakeWait, s.abort).Stop()
	_ = s.ws.Close(websocket.StatusNormalClosure, "") // The socket ends either way.
}

func (s *socket) abort() {
	_ = s.conn.Close() // CloseNow alone would wait for a Close that is under way.
	_ = s.ws.CloseNow()
}

// errNoCloseFrame replaces io.EOF, which the WebSocket library takes for the end of a message even in the middle of
// one. The cut message could then be accepted, since half a protobuf message can be valid.
var errNoCloseFrame = errors.New("the connection ended without a close frame")

// trackedConn wraps the connection under a WebSocket, to note each read and to replace io.EOF. It is also the
// handshake's RoundTripper, which is how it gets between the library and the upgraded connection.
type trackedConn struct {
	transport http.RoundTripper
	io.ReadWriteCloser
	heard atomic.Bool // set by every read, so that a long message on a slow link does not count as silence
}

func (c *trackedConn) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if body, ok := resp.Body.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		c.ReadWriteCloser, resp.Body = body, c
	}
	return resp, nil
}

func (c *trackedConn) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	c.heard.Store(true)
	if errors.Is(err, io.EOF) {
		err = errNoCloseFrame
	}
	return n, err
}
