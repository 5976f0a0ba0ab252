package holdfast

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptrace"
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

	goodbyeWait = 2 * time.Second
	// The limit on a received message: until the login reply names one, and whatever it names.
	defaultReadLimit = 2 * protocol.MaxSnapshotBytes
	maxReadLimit     = 64 << 20
	// readStep is how much of a large message must arrive to count as a sign of life.
	readStep = 4 << 10
)

// socket is one WebSocket. One goroutine reads it; any may write, and never waits.
type socket struct {
	ws     *websocket.Conn
	tcp    net.Conn    // nil if the HTTP client does not reveal it
	heard  atomic.Bool // set by anything that arrives
	broken atomic.Bool // a write has failed

	mu      sync.Mutex
	unsent  [][]byte
	writing bool
}

func dial(ctx context.Context, cfg *Config) (*socket, error) {
	s := new(socket)
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { s.tcp = info.Conn },
	})
	ws, _, err := websocket.Dial(ctx, cfg.URL, &websocket.DialOptions{ //nolint:bodyclose // Dial closes it.
		HTTPClient: cfg.HTTPClient,
		HTTPHeader: cfg.Header,
		OnPingReceived: func(context.Context, []byte) bool {
			s.heard.Store(true)
			return true
		},
	})
	if err != nil {
		// The layers above a network error add only noise and the URL.
		if cause, ok := errors.AsType[*net.OpError](err); ok {
			return nil, cause
		}
		return nil, err
	}
	s.ws = ws
	ws.SetReadLimit(defaultReadLimit)
	return s, nil
}

// read returns the next command and its size on the wire.
func (s *socket) read() (*protocol.Command, int, error) {
	data, err := s.readMessage()
	if closed, ok := errors.AsType[websocket.CloseError](err); ok {
		return nil, 0, &CloseError{Code: int(closed.Code), Reason: closed.Reason}
	}
	if err != nil {
		return nil, 0, fmt.Errorf("read from the server: %w", err)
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
	return io.ReadAll(progressReader{r, &s.heard})
}

// progressReader keeps a large message on a slow link from looking like silence.
type progressReader struct {
	io.Reader
	heard *atomic.Bool
}

func (r progressReader) Read(p []byte) (int, error) {
	defer r.heard.Store(true)
	return r.Reader.Read(p[:min(len(p), readStep)])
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
	if s.tcp != nil {
		_ = s.tcp.Close() // CloseNow alone would wait for a Close that is under way.
	}
	_ = s.ws.CloseNow()
}
