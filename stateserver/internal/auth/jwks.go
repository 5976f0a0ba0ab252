package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	jwksMaxAge    = time.Minute // after which a login refreshes the keys in the background
	jwksInterval  = time.Second // between fetches, however many unknown keys are tried
	jwksTimeout   = 5 * time.Second
	jwksMaxBytes  = 1 << 20
	jwksMaxLogged = 10 // skipped keys
)

// JWKS is the public keys at a URL. Known keys go on working while the URL is down. A key counts as unknown only if a
// fetch that began after the token arrived lacks it, and no HTTP cache can still be hiding it. So neither a rotation
// nor an outage refuses a good token. The keyfunc library's cache cannot tell those cases apart, and so is not used.
type JWKS struct {
	url    string
	client *http.Client
	log    *slog.Logger

	mu        sync.Mutex
	keys      []key
	missing   missingKeys
	cacheLife time.Duration // of the latest answer
	started   time.Time     // of the latest fetch
	next      *jwksFetch    // one that has not begun, and so may still be joined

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

func (*JWKS) holds(kind keyKind) bool { return kind != kindSecret }
func (*JWKS) remote() bool            { return true }

func (j *JWKS) lookup(ctx context.Context, id string, fresh bool) ([]key, error) {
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
		return nil, j.missing.errorFor(id, time.Now(), j.cacheLife)
	}
	return keys, nil
}

func (j *JWKS) match(id string) (keys []key) {
	for _, k := range j.keys {
		if id == "" || k.id == id {
			keys = append(keys, k)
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

	body, header, err := j.download(ctx)
	if err == nil {
		err = j.replaceKeys(body, cacheLife(header))
	}
	if fetch.err = err; err != nil {
		j.log.Warn("cannot fetch the JWKS", "error", err)
	}
}

func (j *JWKS) download(ctx context.Context) ([]byte, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, j.url, nil)
	if err != nil {
		return nil, nil, errors.New("the URL is not valid")
	}
	request.Header.Set("Cache-Control", "no-cache") // Proxies heed this; most CDNs do not.
	response, err := j.client.Do(request)
	if err != nil {
		return nil, nil, errors.Unwrap(err) // The outer error quotes the URL, which may hold a secret.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, jwksMaxBytes))
	if err != nil {
		return nil, nil, fmt.Errorf("read the key set: %w", err)
	}
	return body, response.Header, nil
}

// replaceKeys replaces the keys with those of a response, unless it has none.
func (j *JWKS) replaceKeys(body []byte, cacheLife time.Duration) error {
	keys, skipped, err := parseKeySet(body)
	if err != nil {
		return err
	}
	if len(skipped) > 0 && !slices.Equal(skipped, j.skipped) {
		j.log.Warn("skipped keys of the JWKS", "count", len(skipped), "reasons", skipped[:min(len(skipped), jwksMaxLogged)])
	}
	j.skipped = skipped
	if len(keys) == 0 {
		// Keep the old keys: an empty set is far more likely a provider's fault than the withdrawal of every key.
		return errors.New("the key set has no usable key")
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.missing.update(j.keys, keys, time.Now())
	j.keys, j.cacheLife = keys, cacheLife
	return nil
}
