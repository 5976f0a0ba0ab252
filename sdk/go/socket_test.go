package holdfast

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/gobwas/ws"
	"github.com/google/go-cmp/cmp"
)

// The format is in sdk/conformance/README.md.
func TestFragmentConformance(t *testing.T) {
	data, err := os.ReadFile("../conformance/fragments.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name        string
		Limit       int64
		Connections []struct {
			Parts, Messages []string
			TooLarge        bool
		}
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, tc := range cases {
		t.Run(tc.Name, func(t *testing.T) {
			for _, want := range tc.Connections {
				s, err := dial(t.Context(), &Config{URL: serveBytes(t, fragments(want.Parts)), Timeout: time.Minute})
				if err != nil {
					t.Fatal(err)
				}
				s.ws.SetReadLimit(tc.Limit)
				var got []string
				message, err := s.readMessage()
				for ; err == nil; message, err = s.readMessage() {
					got = append(got, string(message))
				}
				s.abort()
				if diff := cmp.Diff(want.Messages, got); diff != "" || errors.Is(err, websocket.ErrMessageTooBig) != want.TooLarge {
					t.Errorf("ended with %v; messages (-want +got):\n%s", err, diff)
				}
			}
		})
	}
}

func TestMessageCutAtAnyByteIsNoMessage(t *testing.T) {
	whole := fragments([]string{"ab", strings.Repeat("c", 130) + "."})
	for n := range whole {
		s, err := dial(t.Context(), &Config{URL: serveBytes(t, whole[:n]), Timeout: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		if message, err := s.readMessage(); err == nil {
			t.Errorf("cut after %d bytes: got a message of %d", n, len(message))
		}
		s.abort()
	}
}

func fragments(parts []string) (wire []byte) {
	op := ws.OpBinary
	for _, part := range parts {
		data, last := strings.CutSuffix(part, ".")
		wire = append(wire, ws.MustCompileFrame(ws.NewFrame(op, last, []byte(data)))...)
		if op = ws.OpContinuation; last {
			op = ws.OpBinary
		}
	}
	return wire
}

// serveBytes accepts a WebSocket, writes wire and hangs up.
func serveBytes(t *testing.T, wire []byte) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		conn, _, _, err := ws.UpgradeHTTP(req, w)
		if err == nil {
			defer conn.Close()
			_, err = conn.Write(wire)
		}
		if err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	return "ws" + strings.TrimPrefix(server.URL, "http")
}
