package auth

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// provider publishes one key, under the ID that it is sent for each fetch.
type provider chan string

func (p provider) RoundTrip(*http.Request) (*http.Response, error) {
	set := fmt.Sprintf(`{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": %q, "x": %q}]}`, <-p, strings.Repeat("A", 43))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(set))}, nil
}

func TestWithdrawnKeyStopsWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ids := make(provider, 3)
		ids <- "old"
		ids <- "new"
		ids <- "new"
		keys := NewJWKS("http://provider.invalid", slog.New(slog.DiscardHandler))
		keys.client.Transport = ids

		// The second lookup starts a refresh, and does not wait for it.
		for range 2 {
			if _, err := keys.lookup(t.Context(), "old", false); err != nil {
				t.Fatal(err)
			}
			time.Sleep(jwksMaxAge + time.Second)
		}
		if _, err := keys.lookup(t.Context(), "old", false); status.Code(err) != codes.Unauthenticated {
			t.Errorf("got %v, want the key refused", err)
		}
	})
}
