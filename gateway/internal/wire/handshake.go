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
	"strings"

	"github.com/gobwas/ws"
)

// MaxHandshakeBytes bounds the opening request. It leaves room for the cookies
// that a browser adds.
const MaxHandshakeBytes = 16 << 10

// ErrRefused means that a request is no valid opening handshake.
var ErrRefused = errors.New("handshake refused")

// Handshake is a client's opening request, and the answer to it.
type Handshake struct {
	Length       int // 0 while it is incomplete
	Response     []byte
	Origin       string
	ForwardedFor string // all such headers, joined by commas
}

// Upgrade answers the opening handshake at the start of buf. With ErrRefused,
// there is only the response, which says why.
func Upgrade(buf []byte) (Handshake, error) {
	if bytes.HasPrefix(buf, []byte(proxyV1)) || bytes.HasPrefix(buf, []byte(proxyV2[:1])) {
		return refuse(http.StatusBadRequest, "A PROXY protocol header is not expected from this address.")
	}
	if len(buf) > 0 && (buf[0] < 'A' || buf[0] > 'Z') {
		return refuse(http.StatusBadRequest, "This is not HTTP. If it is TLS, end it in front of the gateway, or use ws://.")
	}
	h := Handshake{Length: requestLength(buf[:min(len(buf), MaxHandshakeBytes)])}
	if h.Length == 0 {
		if len(buf) < MaxHandshakeBytes {
			return h, nil
		}
		return refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("The handshake is over %d KiB.", MaxHandshakeBytes>>10))
	}

	// The upgrader reads ahead and cannot resume, so it gets exactly the request.
	var out bytes.Buffer
	_, err := ws.Upgrader{OnHeader: h.note}.Upgrade(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(buf[:h.Length]), &out})
	switch {
	case err == nil:
		h.Response = out.Bytes()
		return h, nil
	case errors.Is(err, ws.ErrHandshakeBadUpgrade):
		return refuse(http.StatusUpgradeRequired, "This is a Holdfast gateway. Connect with a WebSocket client.")
	case out.Len() == 0:
		return refuse(http.StatusBadRequest, "The request line is malformed.")
	default:
		return Handshake{Response: out.Bytes()}, ErrRefused
	}
}

// note gets a header's name in canonical case.
func (h *Handshake) note(name, value []byte) error {
	switch string(name) {
	case "Origin":
		h.Origin = string(value)
	case "X-Forwarded-For":
		h.ForwardedFor = strings.TrimPrefix(h.ForwardedFor+","+string(value), ",")
	}
	return nil
}

func refuse(status int, reason string) (Handshake, error) {
	return Handshake{Response: Refusal(status, reason)}, ErrRefused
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
