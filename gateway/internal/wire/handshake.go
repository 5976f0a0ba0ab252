// Package wire is the server's side of RFC 6455, over bytes in memory. It does
// no I/O and keeps no buffer between frames, and however the same bytes are
// split across calls, the outcome is the same.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/gobwas/ws"
)

// MaxHandshakeBytes bounds the opening request. It leaves room for the cookies
// that a browser adds.
const MaxHandshakeBytes = 16 << 10

// ErrRefused means that a request is no valid opening handshake.
var ErrRefused = errors.New("handshake refused")

// Upgrade answers the opening handshake at the start of buf, and returns its
// length, or 0 while it is incomplete. With ErrRefused, response says why.
func Upgrade(buf []byte) (n int, response []byte, err error) {
	if len(buf) > 0 && (buf[0] < 'A' || buf[0] > 'Z') {
		return 0, Refusal(http.StatusBadRequest, "This is not HTTP. If it is TLS, end it in front of the gateway, or use ws://."), ErrRefused
	}
	n = requestLength(buf[:min(len(buf), MaxHandshakeBytes)])
	if n == 0 {
		if len(buf) < MaxHandshakeBytes {
			return 0, nil, nil
		}
		reason := fmt.Sprintf("The handshake is over %d KiB.", MaxHandshakeBytes>>10)
		return 0, Refusal(http.StatusRequestHeaderFieldsTooLarge, reason), ErrRefused
	}

	// The upgrader reads ahead and cannot resume, so it gets exactly the request.
	var out bytes.Buffer
	_, err = ws.Upgrade(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(buf[:n]), &out})
	switch {
	case err == nil:
		return n, out.Bytes(), nil
	case errors.Is(err, ws.ErrHandshakeBadUpgrade):
		return 0, Refusal(http.StatusUpgradeRequired, "This is a Holdfast gateway. Connect with a WebSocket client."), ErrRefused
	case out.Len() == 0:
		return 0, Refusal(http.StatusBadRequest, "The request line is malformed."), ErrRefused
	default:
		return 0, out.Bytes(), ErrRefused
	}
}

// requestLength returns the offset after the first empty line, or 0.
func requestLength(buf []byte) int {
	n := 0
	for line := range bytes.Lines(buf) {
		n += len(line)
		if string(line) == "\r\n" || string(line) == "\n" {
			return n
		}
	}
	return 0
}

// Refusal returns an HTTP response that turns a client away.
func Refusal(status int, reason string) []byte {
	connection := "Connection: close"
	if status == http.StatusUpgradeRequired {
		connection = "Upgrade: websocket\r\nConnection: Upgrade, close"
	}
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n%s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\n\r\n%s\n",
		status, http.StatusText(status), connection, len(reason)+1, reason)
}
