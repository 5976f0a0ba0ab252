package wire

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The key and its answer are RFC 6455's own example.
const (
	key     = "dGhlIHNhbXBsZSBub25jZQ=="
	opened  = "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
	opening = "GET /any/path?x=1 HTTP/1.1\r\nHost: chat\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
		"Sec-WebSocket-Key: " + key + "\r\nSec-WebSocket-Version: 13\r\n\r\n"

	healthy        = " 200 "
	handshakeLimit = 32 << 10
)

// edited returns the opening request with pairs of old and new text replaced.
func edited(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(opening) }

func withFields(fields string) string { return edited("Host", fields+"\r\nHost") }

func ofLength(n int) string {
	return withFields("Cookie: " + strings.Repeat("c", n-len(withFields("Cookie: "))))
}

var handshakes = map[string]struct{ request, want string }{
	"plain":                 {opening, opened},
	"bare newlines":         {edited("\r", ""), opened},
	"leading empty lines":   {"\r\n\r\n\n" + opening, opened},
	"names, any case":       {edited("Host", "HOST", "Sec-WebSocket", "sec-websocket", "Upgrade", "upgrade"), opened},
	"values, any case":      {edited(": websocket", ": WebSocket", ": Upgrade", ": UPGRADE"), opened},
	"no whitespace":         {edited(": ", ":"), opened},
	"tabs and spaces":       {edited(": ", ":\t \t", "\r\nS", " \t\r\nS"), opened},
	"space before a colon":  {edited(": ", " : "), opened},
	"spaced request line":   {edited("GET ", "GET  ", " HTTP/1.1", "\tHTTP/1.1 "), opened},
	"folded lines":          {edited(": Upgrade", ": keep-alive,\r\n\tUpgrade", ": 13", ":\r\n 13"), opened},
	"from Firefox":          {edited(": Upgrade", ": keep-alive, Upgrade"), opened},
	"list of upgrades":      {edited(": websocket", ": h2c,\twebsocket , TLS/1.2"), opened},
	"lists over lines":      {edited("Host", "Connection: keep-alive\r\nUpgrade: h2c\r\nHost", "13\r\n", "13\r\nConnection: TE\r\n"), opened},
	"empty list elements":   {edited(": Upgrade", ": , ,Upgrade,", ": websocket", ": ,websocket,,"), opened},
	"empty values":          {edited("Host: chat", "Connection:\r\nUpgrade: \r\nOrigin:\r\nSec-WebSocket-Protocol:\r\nHost:"), opened},
	"repeated fields":       {withFields("Sec-WebSocket-Key: " + key + "\r\nSec-WebSocket-Version: 13"), opened},
	"repeated, then joined": {edited(key, key+", "+key, ": 13", ": 13, 13"), opened},
	"fields of a proxy":     {withFields("Via: 1.1 a (b, c)\r\nForwarded: for=\"[::1]\"\r\nContent-Length: 0\r\nTE: trailers"), opened},
	"absolute target":       {edited("/any", "http://chat:8002/any"), opened},
	"stray % in the path":   {edited("/any", "/100%"), opened},
	"any bytes in a cookie": {withFields("Cookie: a=\xff\x01\"; b"), opened},
	"at the limit":          {ofLength(handshakeLimit), opened},
	"upgrade at /healthz":   {edited("/any/path?x=1", "/healthz"), opened},

	"health":                  {"GET /healthz HTTP/1.1\r\nHost: chat\r\n\r\n", healthy},
	"health, HTTP/1.0":        {"GET /healthz HTTP/1.0\r\n\r\n", healthy},
	"health, HEAD":            {"HEAD /healthz HTTP/1.1\r\nConnection: close\r\n\r\n", healthy},
	"health, OPTIONS":         {"OPTIONS /healthz HTTP/1.0\r\n\r\n", healthy},
	"health, query":           {"GET /healthz?from=lb&x=% HTTP/1.1\r\n\r\n", healthy},
	"health, absolute target": {"GET http://chat/healthz HTTP/1.1\r\n\r\n", healthy},
	"health, offering HTTP/2": {"GET /healthz HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", healthy},
	"health, POST":            {"POST /healthz HTTP/1.1\r\n\r\n", "Allow: GET"},
	"health, another path":    {"GET /healthzz?/healthz HTTP/1.1\r\nHost: chat\r\n\r\n", " 426 "},

	"over the limit":      {ofLength(handshakeLimit + 1), "over 32 KiB"},
	"plain HTTP":          {"GET / HTTP/1.1\r\nHost: chat\r\n\r\n", " 426 "},
	"POST":                {edited("GET", "POST"), " 405 "},
	"HTTP/1.0":            {edited("/1.1", "/1.0"), "needs HTTP/1.1"},
	"HTTP/2":              {"PRI * HTTP/2.0\r\n\r\n", "needs HTTP/1.1"},
	"no host":             {edited("Host: chat\r\n", ""), "Host header"},
	"another upgrade":     {edited(": websocket", ": websockets"), " 426 "},
	"connection replaced": {edited(": Upgrade", ": close"), "Connection header"},
	"old version":         {edited(": 13", ": 8"), "Sec-WebSocket-Version: 13"},
	"no version":          {edited(": 13", ":"), "Version header is missing"},
	"short key":           {edited("dGhlIHNh", ""), "Key header"},
	"no key":              {edited(key, ""), "Key header"},
	"no colon":            {withFields("Cookie"), `"Cookie" has no colon`},
	"bad request line":    {"HELLO\r\n\r\n", "request line"},
	"no HTTP version":     {"GET /\r\n\r\n", "request line"},
	"endless empty lines": {strings.Repeat("\r\n", 20) + opening, "not HTTP"},
	"PROXY header":        {"PROXY UNKNOWN\r\n" + opening, "not expected"},
	"PROXY header, v2":    {proxyV2 + "\x20\x00\x00\x00" + opening, "not expected"},
	"TLS":                 {"\x16\x03\x01\x02\x00", "TLS"},
}

// upgradeInPieces feeds input in pieces of the sizes that next gives, until there is an outcome.
func upgradeInPieces(input []byte, next func() int) (h Handshake, err error) {
	for seen := 0; seen < len(input) && h.Length == 0 && err == nil; {
		end := min(seen+next(), len(input))
		h, err = Upgrade(input[:end], seen, handshakeLimit)
		seen = end
	}
	return h, err
}

func TestUpgrade(t *testing.T) {
	for name, tt := range handshakes {
		t.Run(name, func(t *testing.T) {
			h, err := upgradeInPieces([]byte(tt.request+"a frame"), func() int { return 1 })
			response := h.Acceptance("")
			if err != nil {
				response = h.Refusal
			} else if h.HealthCheck {
				response = h.HealthResponse(true)
			}
			if !strings.Contains(string(response), tt.want) {
				t.Errorf("response lacks %q:\n%s", tt.want, response)
			}
			if accepted := tt.want == opened || tt.want == healthy; accepted != (err == nil) || accepted && h.Length != len(tt.request) {
				t.Errorf("got length %d and error %v with this response:\n%s", h.Length, err, response)
			}
		})
	}
}

func TestUpgradeJoinsRepeatedHeaders(t *testing.T) {
	const fields = "ORIGIN: https://a\r\nx-forwarded-for: 1, ,2,\r\nX-Forwarded-For:\r\nX-Forwarded-For:3\r\norigin:https://b"
	h, err := Upgrade([]byte(withFields(fields)), 0, handshakeLimit)
	if err != nil || h.Origin != "https://a,https://b" || h.ForwardedFor != "1,2,3" {
		t.Errorf("got %q, %q, %v", h.Origin, h.ForwardedFor, err)
	}
}

func TestUpgradeDoesNotSearchSeenBytesAgain(t *testing.T) {
	input := []byte(opening + "more")
	if h, err := Upgrade(input, len(input), handshakeLimit); h.Length != 0 || err != nil {
		t.Errorf("it found the end at %d, with error %v", h.Length, err)
	}
}

func TestOnlyHEADIsAnsweredWithoutABody(t *testing.T) {
	for _, method := range healthMethods {
		check, _ := Upgrade([]byte(method+" /healthz HTTP/1.1\r\n\r\n"), 0, handshakeLimit)
		refused, _ := Upgrade([]byte(method+" / HTTP/1.1\r\n\r\n"), 0, handshakeLimit)
		for _, raw := range [][]byte{check.HealthResponse(true), check.HealthResponse(false), refused.Refusal} {
			in := bufio.NewReader(bytes.NewReader(raw))
			response, err := http.ReadResponse(in, &http.Request{Method: method})
			if err != nil {
				t.Fatal(err)
			}
			body, err := io.ReadAll(response.Body)
			response.Body.Close()
			if err != nil || in.Buffered() > 0 || (len(body) == 0) != (method == http.MethodHead) {
				t.Errorf("%s was answered with %q (error %v)", method, raw, err)
			}
		}
	}
}

// FuzzUpgrade checks that it does not matter how bytes are split.
func FuzzUpgrade(f *testing.F) {
	for _, tt := range handshakes {
		for seed := range uint64(10) {
			f.Add([]byte(tt.request+"more"), seed)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte, seed uint64) {
		rng := rand.New(rand.NewPCG(seed, 0))
		whole, _ := Upgrade(input, 0, handshakeLimit)
		split, _ := upgradeInPieces(input, func() int { return 1 + rng.IntN(9) })
		if diff := cmp.Diff(whole, split, cmp.AllowUnexported(Handshake{})); diff != "" {
			t.Errorf("(-whole +split):\n%s", diff)
		}
	})
}
