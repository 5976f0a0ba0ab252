package demo

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/backend/backendconnect"
	"github.com/holdfast-im/holdfast/api/protocol"
)

// The page itself is tested in a browser, by sdk/js/test/system.

func serve(t *testing.T, gateway string, r *http.Request) *httptest.ResponseRecorder {
	t.Helper()
	handler, err := Handler(Config{Gateway: gateway})
	if err != nil {
		t.Fatal(err)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func TestPageNamesTheGateway(t *testing.T) {
	for _, tc := range []struct{ name, gateway, host, socket, source string }{
		{"its own address", "127.0.0.1:8002", "localhost:8003", "ws://127.0.0.1:8002", "ws://127.0.0.1:8002"},
		{"on every address, the page's host", "[::]:9002", "box.example:8003", "ws://box.example:9002", "ws://box.example:9002"},
		{"a host without a port", "0.0.0.0:9002", "box.example", "ws://box.example:9002", "ws://box.example:9002"},
		{"IPv6", "[::1]:8002", "[::1]:8003", "ws://[::1]:8002", "ws://*:8002"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.Host = tc.host
			w := serve(t, tc.gateway, r)
			if want := `data-gateway="` + tc.socket + `"`; !strings.Contains(w.Body.String(), want) {
				t.Errorf("the page lacks %s", want)
			}
			policy := w.Header().Get("Content-Security-Policy")
			if !strings.HasPrefix(policy, "default-src 'none';") || !strings.HasSuffix(policy, "connect-src 'self' "+tc.source) {
				t.Errorf("policy = %s", policy)
			}
		})
	}
}

func TestRoutes(t *testing.T) {
	for _, tc := range []struct {
		name, method, path, host, site string
		status                         int
		contentType                    string
	}{
		{name: "script", method: "GET", path: "/app.js", status: 200, contentType: "text/javascript"},
		{name: "style", method: "GET", path: "/base.css", status: 200, contentType: "text/css"},
		{name: "the other page", method: "GET", path: "/resume", host: "localhost", status: 200, contentType: "text/html"},
		{name: "a group from another site", method: "POST", path: "/groups", site: "cross-site", status: 403},
		{name: "a group without a body", method: "POST", path: "/groups", site: "same-origin", status: 400},
		{name: "the raw template", method: "GET", path: "/index.html", status: 404},
		{name: "a host that would change the policy", method: "GET", path: "/", host: "a;script-src", status: 400},
		{name: "a tick by GET", method: "GET", path: "/tick", status: 405},
		{name: "a tick from another site", method: "POST", path: "/tick", site: "cross-site", status: 403},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := httptest.NewRequest(tc.method, tc.path, nil)
			r.Host = tc.host
			r.Header.Set("Sec-Fetch-Site", tc.site)
			w := serve(t, "0.0.0.0:8002", r)
			if got := w.Header().Get("Content-Type"); w.Code != tc.status || !strings.HasPrefix(got, tc.contentType) {
				t.Errorf("got %d %s, want %d %s", w.Code, got, tc.status, tc.contentType)
			}
		})
	}
}

type recorder struct {
	backendconnect.BackendClient
	prices   []string
	snapshot *backend.PutSnapshotRequest
}

func (r *recorder) Send(_ context.Context, request *connect.Request[backend.SendRequest]) (*connect.Response[backend.SendResponse], error) {
	r.prices = append(r.prices, request.Msg.GetMessage().GetContent())
	return connect.NewResponse(&backend.SendResponse{Cursor: &protocol.Cursor{Seq: uint64(len(r.prices))}}), nil
}

func (r *recorder) PutSnapshot(_ context.Context, request *connect.Request[backend.PutSnapshotRequest]) (*connect.Response[backend.PutSnapshotResponse], error) {
	r.snapshot = request.Msg
	return connect.NewResponse(&backend.PutSnapshotResponse{}), nil
}

func TestSeveralPagesShareOneTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds = 100
		published := new(recorder)
		ticker := action(newTicker(published).tick)
		for range rounds {
			var pages sync.WaitGroup
			for range 3 {
				pages.Go(func() { ticker.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/tick", nil)) })
			}
			pages.Wait()
			time.Sleep(500 * time.Millisecond)
		}
		time.Sleep(time.Hour) // With no page open.

		if len(published.prices) != rounds || published.snapshot.GetCursor().GetSeq() != rounds {
			t.Fatalf("%d prices, and a snapshot at %v; want %d", len(published.prices), published.snapshot.GetCursor(), rounds)
		}
		var state []int
		if err := json.Unmarshal(published.snapshot.GetData(), &state); err != nil || len(state) != chartPoints {
			t.Fatalf("the snapshot has %d prices: %v", len(state), err)
		}
		for i, price := range published.prices[rounds-chartPoints:] {
			if price != strconv.Itoa(state[i]) {
				t.Errorf("the snapshot has %d at %d, but %s was published", state[i], i, price)
			}
		}
	})
}
