package auth

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
)

const (
	jwksMaxAge    = time.Minute // after which a login refreshes the keys in the background
	jwksInterval  = time.Second // between fetches, however many unknown keys are tried
	jwksTimeout   = 5 * time.Second
	jwksMaxBytes  = 1 << 20
	jwksMaxLogged = 10 // skipped keys
)

// JWKS is the public keys at a URL. Known keys go on working while the URL is
// down. A key is called unknown only on the word of a fetch that began after
// the token arrived, so neither a rotation nor an outage refuses a good token.
// That is the reason for not using keyfunc's cache, which cannot tell those apart.
type JWKS struct {
	url    string
	client *http.Client
	log    *slog.Logger

	mu      sync.Mutex
	keys    []jwkset.JWK
	started time.Time  // of the latest fetch
	next    *jwksFetch // one that has not begun, and so may still be joined

	fetching sync.Mutex // keeps an older answer from replacing a newer one
	skipped  []string   // by the latest fetch, so that only a change is logged; guarded by fetching
}

type jwksFetch struct {
	done chan struct{}
	err  error
}

// NewJWKS returns the keys at a URL, which it fetches when they are first needed.
func NewJWKS(url string, log *slog.Logger) *JWKS {
	return &JWKS{url: url, client: &http.Client{Timeout: jwksTimeout}, log: log}
}

func (*JWKS) algorithms() []string { return []string{"RS256", "ES256", "EdDSA"} }
func (*JWKS) remote() bool         { return true }

func (j *JWKS) lookup(ctx context.Context, id string, fresh bool) ([]jwt.VerificationKey, error) {
	j.mu.Lock()
	keys := j.match(id)
	wait := fresh || len(keys) == 0
	if j.next == nil && (wait || time.Since(j.started) > jwksMaxAge) {
		j.next = &jwksFetch{done: make(chan struct{})}
		go j.refresh(context.WithoutCancel(ctx), j.next)
	}
	fetch := j.next
	j.mu.Unlock()
	if !wait {
		return keys, nil
	}

	select {
	case <-fetch.done:
	case <-time.After(jwksInterval + jwksTimeout):
		return nil, ErrUnavailable
	case <-ctx.Done():
		return nil, ErrUnavailable
	}
	if fetch.err != nil {
		return nil, ErrUnavailable
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if keys = j.match(id); len(keys) == 0 {
		return nil, Refused("its key is not in the key set")
	}
	return keys, nil
}

func (j *JWKS) match(id string) (keys []jwt.VerificationKey) {
	for _, key := range j.keys {
		if id == "" || key.Marshal().KID == id {
			keys = append(keys, key.Key())
		}
	}
	return keys
}

func (j *JWKS) refresh(ctx context.Context, fetch *jwksFetch) {
	defer close(fetch.done)
	j.fetching.Lock()
	defer j.fetching.Unlock()

	time.Sleep(time.Until(j.started.Add(jwksInterval))) // only the holder of fetching writes started
	j.mu.Lock()
	j.started, j.next = time.Now(), nil
	j.mu.Unlock()

	keys, err := j.download(ctx)
	if fetch.err = err; err != nil {
		j.log.Warn("cannot fetch the JWKS", "error", err)
		return
	}
	j.mu.Lock()
	j.keys = keys
	j.mu.Unlock()
}

func (j *JWKS) download(ctx context.Context) ([]jwkset.JWK, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, j.url, nil)
	if err != nil {
		return nil, errors.New("the URL is not valid")
	}
	response, err := j.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the URL, which may hold a secret
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP status %d", response.StatusCode)
	}

	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, jwksMaxBytes)).Decode(&set); err != nil {
		return nil, fmt.Errorf("read the key set: %w", err)
	}
	if set.Keys == nil {
		return nil, errors.New(`the response has no "keys"; is the URL that of a JWKS?`)
	}
	var keys []jwkset.JWK
	var skipped []string
	for i, raw := range set.Keys {
		if key, err := parseKey(raw); err != nil {
			skipped = append(skipped, fmt.Sprintf("keys[%d] %v", i, err))
		} else {
			keys = append(keys, key)
		}
	}
	if len(skipped) > 0 && !slices.Equal(skipped, j.skipped) {
		j.log.Warn("skipped keys of the JWKS", "count", len(skipped), "reasons", skipped[:min(len(skipped), jwksMaxLogged)])
	}
	j.skipped = skipped
	if len(keys) == 0 {
		// Far likelier a provider's fault than the withdrawal of every key.
		return nil, errors.New("the key set has no usable key")
	}
	return keys, nil
}

// parseKey fails for a key that can verify no token. Providers list such keys
// beside those that we need. Its errors quote nothing of the key.
func parseKey(raw json.RawMessage) (jwkset.JWK, error) {
	// Certificates are not what we trust, so those go unchecked.
	key, err := jwkset.NewJWKFromRawJSON(raw, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
	if err != nil {
		return key, errors.New("is malformed or of an unknown type")
	}
	if key.Marshal().USE == jwkset.UseEnc {
		return key, errors.New("is for encryption")
	}
	switch key.Key().(type) {
	case *rsa.PublicKey, *ecdsa.PublicKey, ed25519.PublicKey:
		return key, nil
	default:
		return key, errors.New("is not an RSA, ECDSA or Ed25519 public key")
	}
}
