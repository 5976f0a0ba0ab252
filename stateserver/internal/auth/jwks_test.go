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

// provider answers each fetch with the next list of keys that it is sent.
type provider chan string

func publicKey(id string) string {
	return fmt.Sprintf(`{"kty": "OKP", "crv": "Ed25519", "kid": %q, "x": %q}`, id, strings.Repeat("A", 43))
}

func (p provider) RoundTrip(*http.Request) (*http.Response, error) {
	set := `{"keys": [` + <-p + `]}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(set))}, nil
}

func TestWithdrawnKeyStopsWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ids := make(provider, 3)
		ids <- publicKey("old")
		ids <- publicKey("new")
		ids <- publicKey("new")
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

func TestSetWithoutAUsableKeyIsAFailedFetch(t *testing.T) {
	for name, tt := range map[string]struct {
		keys   string
		logged int
	}{
		"empty":          {"", 0},
		"malformed":      {`{"kty": "RSA", "n": "!"}`, 1},
		"for encryption": {strings.Replace(publicKey("enc"), "{", `{"use": "enc", `, 1), 1},
		"not for JWTs":   {strings.Replace(publicKey("x"), "Ed25519", "X25519", 1), 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sets := make(provider, 1)
				var log strings.Builder
				keys := NewJWKS("http://provider.invalid", slog.New(slog.NewTextHandler(&log, nil)))
				keys.client.Transport = sets
				lookup := func(id string, want codes.Code) {
					t.Helper()
					if _, err := keys.lookup(t.Context(), id, false); status.Code(err) != want {
						t.Fatalf("key %s: got %v, want %v", id, err, want)
					}
				}

				sets <- publicKey("good")
				lookup("good", codes.OK)
				for range 2 {
					sets <- tt.keys
					lookup("other", codes.Unavailable)
					lookup("good", codes.OK)
				}
				if got := strings.Count(log.String(), "skipped keys"); got != tt.logged {
					t.Errorf("skipped keys were logged %d times, want %d:\n%s", got, tt.logged, &log)
				}
			})
		})
	}
}
