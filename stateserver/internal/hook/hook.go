// Package hook calls the application over HTTP: to authenticate, before a send, and for receivers who are offline.
//
// Every call is signed as Standard Webhooks describes, and has a timeout. The bodies are a released format; see
// docs/hooks.md. Hooks are safe for concurrent use, and no call waits for another.
package hook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/stateserver/internal/jsonobject"
)

const (
	maxResponseBytes = 1 << 20 // fits the largest message with every byte escaped
	maxReasonBytes   = 512
)

// Endpoint is where a hook is. One without a URL is not in use.
type Endpoint struct {
	URL     string
	Timeout time.Duration
}

// Caller is the HTTP client, the secrets and the metrics that all hooks share.
type Caller struct {
	secrets func() [][]byte
	client  *http.Client
	log     *slog.Logger
	calls   *prometheus.CounterVec
}

// NewCaller returns a Caller that signs with each of the current secrets.
func NewCaller(secrets func() [][]byte, log *slog.Logger, metrics prometheus.Registerer) *Caller {
	return &Caller{
		secrets: secrets,
		client: &http.Client{
			Transport: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				ForceAttemptHTTP2:   true,
				MaxIdleConnsPerHost: 256,
				IdleConnTimeout:     30 * time.Second,
			},
			// Follow no redirect, which would carry tokens and messages to an address that nobody configured.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		log: log,
		calls: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_stateserver_hook_calls_total",
			Help: "Calls to the application's hooks, by whether they gave a usable answer.",
		}, []string{"hook", "outcome"}),
	}
}

// Close closes idle connections.
func (c *Caller) Close() { c.client.CloseIdleConnections() }

type hook struct {
	*Caller
	Endpoint
	name string
	// Each has its own limit, so that warnings about answers do not hide a failure.
	logFailure, logFlaw *rate.Sometimes
}

func (c *Caller) hook(name string, e Endpoint) hook {
	const interval = 10 * time.Second
	return hook{Caller: c, Endpoint: e, name: name, logFailure: &rate.Sometimes{Interval: interval}, logFlaw: &rate.Sometimes{Interval: interval}}
}

// call posts a request, and reports whether read accepted the response. A failure is logged here, so read's errors must
// not quote the body.
func (h hook) call(ctx context.Context, id string, request any, read func(status int, body []byte) error) bool {
	status, body, err := h.post(ctx, id, request)
	if err == nil {
		err = read(status, body)
	}
	if err != nil {
		h.calls.WithLabelValues(h.name, "failed").Inc()
		h.logFailure.Do(func() { h.log.Warn("a hook is failing", "hook", h.name, "error", err) })
		return false
	}
	h.calls.WithLabelValues(h.name, "answered").Inc()
	return true
}

func (h hook) warnOfAnswer(cause error) {
	h.logFlaw.Do(func() { h.log.Warn("a hook's answer is partly wrong", "hook", h.name, "error", cause) })
}

func (h hook) post(ctx context.Context, id string, request any) (int, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, h.Timeout)
	defer cancel()

	body, err := json.Marshal(request)
	if err != nil {
		return 0, nil, fmt.Errorf("encode the request: %w", err)
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URL, bytes.NewReader(body))
	if err != nil {
		return 0, nil, errors.New("the URL is not valid")
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Webhook-Id", id)
	r.Header.Set("Webhook-Timestamp", timestamp)
	r.Header.Set("Webhook-Signature", sign(h.secrets(), id, timestamp, body))
	// A nil Idempotency-Key is not sent, but lets net/http retry when the application has just closed an idle
	// connection. That is safe, since hooks must accept repeats anyway.
	r.Header["Idempotency-Key"] = nil

	response, err := h.client.Do(r)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // The outer error quotes the URL, which may hold a secret.
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxResponseBytes))
	if err != nil {
		return 0, nil, fmt.Errorf("read the response: %w", err)
	}
	return response.StatusCode, answer, nil
}

func sign(secrets [][]byte, id, timestamp string, body []byte) string {
	signatures := make([]string, len(secrets))
	for i, secret := range secrets {
		if encoded, ok := strings.CutPrefix(string(secret), "whsec_"); ok {
			if key, err := base64.StdEncoding.DecodeString(encoded); err == nil {
				secret = key
			}
		}
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return strings.Join(signatures, " ")
}

// asJSON encodes a message as the backend API does.
type asJSON struct{ proto.Message }

func (m asJSON) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(m.Message)
}

func errStatus(status int) error { return fmt.Errorf("HTTP status %d", status) }

// reason returns what the application wants a refused client to be told, within a bound. The refusal stands even if its
// reason cannot be read.
func (h hook) reason(answer *jsonobject.Object, fallback string) string {
	text, _ := answer.Text("reason")
	if err := answer.Err(); err != nil {
		h.warnOfAnswer(err)
	}
	if text == "" {
		return fallback
	}
	return strings.ToValidUTF8(text[:min(len(text), maxReasonBytes)], "")
}
