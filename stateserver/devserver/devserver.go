// Package devserver runs a StateServer inside another process, for "holdfast dev" and for tests. It has no
// authentication of clients: the token is the user ID, and every topic is open.
//
// It takes the module's internal types, so it is of no use outside the module and is not part of its public API.
package devserver

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"

	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/server"
)

// Config says where a server listens and keeps its data.
type Config struct {
	Listener    net.Listener // for gateways
	APIListener net.Listener // for the backend API; may be nil
	APIFallback http.Handler // serves the API port's other paths, without a key; may be nil
	Keys        *clusterkey.Keyring
	RedisURL    string
	ArchiveURL  string // empty: no archive
	APIKey      string
	Name        string       // the prefix of the keys in Redis; empty: holdfast
	Logger      *slog.Logger // nil: no log
}

// Run serves with the default limits until ctx ends, and then stops gracefully and returns nil. It closes the
// listeners.
func Run(ctx context.Context, c Config) error {
	return server.Run(ctx, c.settings())
}

// CheckArchive says what is wrong with the archive, if there is one. [Run] would only log that, and keep trying.
func CheckArchive(ctx context.Context, c Config) error { return server.CheckArchive(ctx, c.settings()) }

func (c Config) settings() server.Config {
	cfg := server.Defaults()
	cfg.Listener, cfg.APIListener, cfg.APIFallback = c.Listener, c.APIListener, c.APIFallback
	cfg.Keys, cfg.Redis.URL, cfg.Auth = c.Keys, c.RedisURL, auth.Development{}
	cfg.APIKeys = func() [][]byte { return [][]byte{[]byte(c.APIKey)} }
	cfg.Name, cfg.Logger = cmp.Or(c.Name, cfg.Name), cmp.Or(c.Logger, cfg.Logger)
	if c.ArchiveURL != "" {
		cfg.ArchiveURL = func() string { return c.ArchiveURL }
	}
	return cfg
}
