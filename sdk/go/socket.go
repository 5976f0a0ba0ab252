package holdfast

import (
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

	goodbyeWait = 2 * time.Second
	// The limit on a received message: until the login reply names one, and whatever it names.
	defaultReadLimit = 2 * protocol.MaxSnapshotBytes
	maxReadLimit     = 64 << 20
)

// socket is one WebSocket. One goroutine reads it; any may write, and never waits.
type socket struct {
	ws     *websocket.Conn
	link   link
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
	s.link.transport = cmp.Or(client.Transport, http.DefaultTransport)
	client.Transport = &s.link
	ws, _, err := websocket.Dial(ctx, cfg.URL, &websocket.DialOptions{HTTPClient: &client, HTTPHeader: cfg.Header}) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, plain(err)
	}
	s.ws = ws
	ws.SetReadLimit(defaultReadLimit)
	return s, nil
}

// plain strips the library's layers from a network error. They add only noise and the URL.
func plain(err error) error {
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause
	}
	if errors.Is(err, errCut) {
		return errCut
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
		return nil, 0, plain(err)
	}
	frame := new(protocol.Command)
	if err := proto.Unmarshal(data, frame); err != nil {
		return nil, 0, fmt.Errorf("the server sent no Holdfast command: %w", err)
	}
	return frame, len(data), nil
}

// readMessage joins the fragments of one message. Part of one is an error.
func (s *socket) readMessage() ([]byte, error) {
	kind, r, err := s.ws.Reader(context.Background()) // abort ends it.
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

// writeIfIdle drops the message if others are waiting, so that none pile up.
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
			// The reader reports the failure: it may yet find a close frame that explains it.
			if s.broken.Load() || s.ws.Write(context.Background(), websocket.MessageBinary, message) != nil {
				s.broken.Store(true)
			}
		}
	}
}

// goodbye sends a close frame and waits a bounded time for the server's.
func (s *socket) goodbye() {
	defer time.AfterFunc(goodbyeWait, s.abort).Stop()
	_ = s.ws.Close(websocket.StatusNormalClosure, "") // The socket ends either way.
}

func (s *socket) abort() {
	_ = s.link.Close() // CloseNow alone would wait for a Close that is under way.
	_ = s.ws.CloseNow()
}

// errCut stands in for io.EOF, which the WebSocket library takes for the end of
// the message even in the middle of one. Half a protobuf message can be valid.
var errCut = errors.New("the connection ended without a close frame")

// link is the bytes under a WebSocket. As a RoundTripper, it puts itself between
// the library and the connection that the handshake upgrades.
type link struct {
	transport http.RoundTripper
	io.ReadWriteCloser
	heard atomic.Bool // set by any byte that arrives, so that a long message on a slow link is no silence
}

func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if body, ok := resp.Body.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		l.ReadWriteCloser, resp.Body = body, l
	}
	return resp, nil
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.ReadWriteCloser.Read(p)
	l.heard.Store(true)
	if errors.Is(err, io.EOF) {
		err = errCut
	}
	return n, err
}
