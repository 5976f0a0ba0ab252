// Package wire is the server's side of RFC 6455, over bytes in memory. It does no I/O and keeps no buffer between
// frames, and however the same bytes are split across calls, the outcome is the same.
package wire

import (
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const (
	// These are fixed by RFC 6455, 4.2.
	version   = "13"
	keyBytes  = 16
	keySuffix = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

	healthPath = "/healthz"
)

// healthMethods has OPTIONS because that is what HAProxy checks with by default.
var healthMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions}

// ErrRefused means that a request is neither a valid opening handshake nor a health check.
var ErrRefused = errors.New("handshake refused")

// Handshake is a connection's opening request.
type Handshake struct {
	Length       int    // 0 while it is incomplete
	Refusal      []byte // the response, with ErrRefused
	Subprotocols []string
	Origin       string // all such headers, joined by commas
	ForwardedFor string // likewise

	// HealthCheck is set for a load balancer's check, whose answer is HealthResponse.
	HealthCheck bool
	method, key string
}

// HealthResponse answers a health check.
func (h Handshake) HealthResponse(ready bool) []byte {
	if ready {
		return response(h.method, http.StatusOK, "ok")
	}
	return response(h.method, http.StatusServiceUnavailable, "This gateway is starting or draining.")
}

// Upgrade reads the request at the start of buf, which may be up to limit bytes long. With ErrRefused, there is only
// the refusal, which says why.
//
// An earlier call has found the first seen bytes incomplete. They are not searched again, so a request that trickles in
// costs time in proportion to its length.
func Upgrade(buf []byte, seen, limit int) (Handshake, error) {
	start := requestStart(buf)
	switch {
	case start == len(buf):
		return Handshake{}, nil
	case HasProxyHeader(buf):
		return refuse(http.MethodGet, http.StatusBadRequest, "A PROXY protocol header is not expected from this address.")
	case buf[start] < 'A' || buf[start] > 'Z':
		return refuse(http.MethodGet, http.StatusBadRequest, "This is not HTTP. If it is TLS, give the gateway a certificate, or use ws://.")
	}
	end := requestEnd(buf[:min(len(buf), limit)], max(start, seen-len("\n\r")))
	if end == 0 {
		if len(buf) < limit {
			return Handshake{}, nil
		}
		return refuse(http.MethodGet, http.StatusRequestHeaderFieldsTooLarge,
			fmt.Sprintf("The handshake is over %.4g KiB. Send fewer cookies, or raise the gateway's --max-handshake-size.", float64(limit)/1024))
	}

	r, err := parseRequest(string(buf[start:end]))
	if err != nil {
		return refuse(http.MethodGet, http.StatusBadRequest, fmt.Sprintf("The request is malformed: %v.", err))
	}
	if r.isHealthCheck() {
		return Handshake{Length: end, HealthCheck: true, method: r.method}, nil
	}
	if status, reason := r.checkUpgrade(); status != http.StatusSwitchingProtocols {
		return refuse(r.method, status, reason)
	}
	return Handshake{
		Length:       end,
		Subprotocols: r.list("Sec-WebSocket-Protocol"),
		key:          r.key(),
		Origin:       strings.Join(r.list("Origin"), ","),
		ForwardedFor: strings.Join(r.list("X-Forwarded-For"), ","),
	}, nil
}

func refuse(method string, status int, reason string) (Handshake, error) {
	return Handshake{Refusal: response(method, status, reason)}, ErrRefused
}

func (r request) isHealthCheck() bool {
	return !r.has("Upgrade", "websocket") && slices.Contains(healthMethods, r.method) && r.path() == healthPath
}

// checkUpgrade returns the status that RFC 6455, 4.2.1 calls for, and the reason for a refusal.
func (r request) checkUpgrade() (status int, reason string) {
	switch {
	case r.major != 1 || r.minor < 1:
		return http.StatusHTTPVersionNotSupported, "A WebSocket needs HTTP/1.1, also from any proxy on the way."
	case r.method != http.MethodGet:
		return http.StatusMethodNotAllowed, "A WebSocket is opened with GET."
	case !slices.ContainsFunc(r.header, func(f field) bool { return f.is("Host") }):
		return http.StatusBadRequest, "The Host header is missing."
	case !r.has("Upgrade", "websocket"):
		return http.StatusUpgradeRequired, "This is a Holdfast gateway. Connect with a WebSocket client, and have any proxy pass on the Upgrade header."
	case !r.has("Connection", "upgrade"):
		return http.StatusBadRequest, "The Connection header must list Upgrade, also after any proxy on the way."
	case r.last("Sec-WebSocket-Version") == "":
		return http.StatusBadRequest, "The Sec-WebSocket-Version header is missing."
	case !r.has("Sec-WebSocket-Version", version):
		return http.StatusUpgradeRequired, "The Sec-WebSocket-Version header must be " + version + "."
	case r.key() == "":
		return http.StatusBadRequest, "The Sec-WebSocket-Key header must be 16 bytes in base64."
	default:
		return http.StatusSwitchingProtocols, ""
	}
}

// key returns the last Sec-WebSocket-Key, or "" if that is not valid.
func (r request) key() string {
	key := r.last("Sec-WebSocket-Key")
	if nonce, err := base64.StdEncoding.DecodeString(key); err != nil || len(nonce) != keyBytes {
		return ""
	}
	return key
}

// Acceptance returns the response that opens the WebSocket, with one of the offered subprotocols or "".
func (h Handshake) Acceptance(subprotocol string) []byte {
	if subprotocol != "" {
		subprotocol = "Sec-WebSocket-Protocol: " + subprotocol + "\r\n"
	}
	sum := sha1.Sum([]byte(h.key + keySuffix))
	return []byte("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " +
		base64.StdEncoding.EncodeToString(sum[:]) + "\r\n" + subprotocol + "\r\n")
}
