package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// NewClient returns a client for a redis:// or rediss:// URL, without
// connecting. A password that is not empty replaces the URL's. Errors do not
// repeat the URL.
func NewClient(rawURL, password string) (redis.UniversalClient, error) {
	// The parsers' own errors quote the URL, and so the password.
	u, err := url.Parse(rawURL)
	if err != nil || u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, errors.New("the Redis URL cannot be parsed; percent-encode special characters in its password")
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" {
		return nil, errors.New("the Redis URL must start with redis:// or rediss://")
	}
	opts, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("the Redis URL: %w", err)
	}
	opts.Password = cmp.Or(password, opts.Password)
	opts.Protocol = cmp.Or(opts.Protocol, 2) // nothing here needs RESP3's pushes
	opts.ContextTimeoutEnabled = true
	// One retry replaces a stale connection. Beyond that our callers retry.
	opts.MaxRetries = cmp.Or(opts.MaxRetries, 1)
	opts.DialerRetries = 1
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(opts), nil
}

// isFull also knows the wording of Redis 6, which wraps the errors of scripts.
func isFull(err error) bool {
	return redis.IsOOMError(err) || strings.Contains(err.Error(), "OOM command not allowed")
}

// Health is the state of Redis in words, without credentials.
type Health struct {
	Problem  string // empty if Redis answers
	Warnings []string
}

// Check asks Redis how it is.
func (s *Store) Check(ctx context.Context) Health {
	ctx, cancel := context.WithTimeout(ctx, ioTimeout)
	defer cancel()

	switch err := s.client.Ping(ctx).Err(); {
	case redis.IsAuthError(err):
		return Health{Problem: "Redis refuses the credentials; check the user and password"}
	case err != nil:
		return Health{Problem: "Redis cannot be reached: " + err.Error()}
	}

	// Unlike CONFIG, managed services allow INFO. Without it there is nothing to say.
	var health Health
	memory := s.client.InfoMap(ctx, "memory").Val()["Memory"]
	if policy := memory["maxmemory_policy"]; policy != "" && policy != "noeviction" {
		health.Warnings = append(health.Warnings, fmt.Sprintf(
			"Redis has maxmemory-policy %s and may discard acknowledged messages; set it to noeviction", policy))
	}
	var used, limit int64
	if _, err := fmt.Sscan(memory["used_memory"]+" "+memory["maxmemory"], &used, &limit); err == nil && limit > 0 && used > limit/100*95 {
		health.Warnings = append(health.Warnings,
			"Redis uses over 95% of its maxmemory, at which sends are refused; raise it or keep less history")
	}
	return health
}
