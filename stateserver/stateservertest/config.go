package stateservertest

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/internal/secretfile"
	"github.com/holdfast-im/holdfast/stateserver"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/server"
	"github.com/holdfast-im/holdfast/stateserver/internal/testbridge"
)

// Config is the application's part of a [Server]. Every field is optional, and all limits and timeouts are the
// StateServer's defaults. Without JWTSecret or AuthenticateHook, a token is the user's ID and all topics are open.
type Config struct {
	// Options are what the application gives to [stateserver.Main].
	Options []stateserver.Option

	// JWTSecret is what the file of --jwt-secret-file would hold. One that production refuses fails the test.
	JWTSecret string

	// These get the calls of each hook, as requests for the path "/". OfflineHook is called only during
	// [Server.CallOfflineHook].
	AuthenticateHook, BeforeSendHook, OfflineHook http.Handler
	// HookSecret is what the file of --hook-secret-file would hold. If it is empty, a random secret signs the calls.
	// One that production refuses fails the test.
	HookSecret string
	// OfflineHookUnread stands for --offline-hook-unread-after. The time for reading a message ends at the next
	// [Server.CallOfflineHook].
	OfflineHookUnread bool
}

// settings returns a server's settings, except its store and its API. It serves the hooks until the test ends.
func (c Config) settings(t testing.TB) server.Config {
	t.Helper()
	cfg := server.Defaults()
	cfg.Keys, cfg.ManualOfflineHook = clusterkey.Random(), true
	cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	for _, option := range c.Options {
		if extend := testbridge.Extension(option); extend != nil {
			cfg.Extensions = append(cfg.Extensions, extend)
		}
	}

	switch {
	case c.JWTSecret == "":
		cfg.Auth = auth.Development{}
	case c.AuthenticateHook == nil:
		checkKeys(t, "JWTSecret", c.JWTSecret)
		cfg.Auth = auth.JWT{Keys: auth.Secrets(secrets(c.JWTSecret))}
	default:
		t.Fatal("stateservertest: give at most one of JWTSecret and AuthenticateHook")
	}

	hookSecret := cmp.Or(c.HookSecret, rand.Text())
	checkKeys(t, "HookSecret", hookSecret)
	cfg.HookSecrets = secrets(hookSecret)
	cfg.AuthHook.URL, cfg.BeforeSendHook.URL, cfg.OfflineHook.URL = serve(t, c.AuthenticateHook), serve(t, c.BeforeSendHook), serve(t, c.OfflineHook)
	if c.OfflineHookUnread {
		cfg.UnreadAfter = time.Nanosecond
	}
	return cfg
}

// checkKeys fails the test if a StateServer would refuse the file that a field of the Config stands for.
func checkKeys(t testing.TB, field, file string) {
	t.Helper()
	if err := secretfile.CheckKeys([]byte(file)); err != nil {
		t.Fatalf("stateservertest: %s: %v", field, err)
	}
}

func secrets(file string) func() [][]byte {
	lines := plaintext.Lines([]byte(file))
	return func() [][]byte { return lines }
}

// serve returns the URL of a hook, or "" if there is none.
func serve(t testing.TB, hook http.Handler) string {
	if hook == nil {
		return ""
	}
	s := httptest.NewServer(hook)
	t.Cleanup(s.Close)
	return s.URL
}
