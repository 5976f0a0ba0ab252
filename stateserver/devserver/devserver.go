// Package devserver runs a StateServer inside another process, for "holdfast dev" and for tests. Unless its
// flags say how to check tokens, the token is the user ID, and every topic is open.
//
// It takes the module's internal types, so it is of no use outside the module and is not part of its public API.
package devserver

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"

	"github.com/spf13/pflag"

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
	App         *AppFlags    // nil: no authentication and no hooks
}

// AppFlags is the flags of "holdfast stateserver" for authentication and hooks.
type AppFlags struct{ flags server.AppFlags }

// NewAppFlags adds the flags to a set.
func NewAppFlags(fs *pflag.FlagSet) *AppFlags {
	f := &AppFlags{}
	f.flags.Register(fs)
	return f
}

// Authenticates reports whether the flags give a way to check tokens.
func (f *AppFlags) Authenticates() bool { return f != nil && f.flags.Authenticators() > 0 }

// Load checks the flags and reads their secrets. Call it before [Run].
func (f *AppFlags) Load(log *slog.Logger) error {
	if f == nil {
		return nil
	}
	err := f.flags.Validate()
	if f.flags.Authenticators() > 1 {
		err = errors.Join(errors.New("give at most one of --jwt-secret-file, --jwks-url and --auth-hook-url"), err)
	}
	if err != nil {
		return err
	}
	return f.flags.ReadSecrets(log)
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
	if c.App != nil {
		c.App.flags.Apply(&cfg)
	}
	return cfg
}
