package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/spf13/pflag"

	"github.com/holdfast-im/holdfast/internal/secretfile"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/hook"
	"github.com/holdfast-im/holdfast/stateserver/internal/offline"
)

// AppFlags is the flags that plug an application in: how its tokens are checked, and where its hooks are.
// "holdfast stateserver" and "holdfast dev" share them.
type AppFlags struct {
	jwtSecretFile, jwksURL                string
	jwt                                   auth.JWT
	hookSecretFile, onFailure             string
	authHook, beforeSendHook, offlineHook hook.Endpoint
	unreadAfter                           time.Duration
	hookSecrets                           func() [][]byte
}

// Register adds the flags to a set, and gives them their defaults.
func (f *AppFlags) Register(fs *pflag.FlagSet) {
	fs.StringVar(&f.jwtSecretFile, "jwt-secret-file", "", "file with the secret of HS256, HS384 and HS512 tokens")
	fs.StringVar(&f.jwksURL, "jwks-url", "", "URL of the public keys of tokens signed with RSA, ECDSA or Ed25519")
	fs.StringVar(&f.jwt.Issuer, "jwt-issuer", "", "what a token's iss must be")
	fs.StringVar(&f.jwt.Audience, "jwt-audience", "", "what a token's aud must contain")

	defaults := Defaults()
	f.authHook, f.beforeSendHook, f.offlineHook = defaults.AuthHook, defaults.BeforeSendHook, defaults.OfflineHook
	fs.StringVar(&f.hookSecretFile, "hook-secret-file", "", "file with the secret that signs calls to hooks")
	for _, h := range f.hooks() {
		fs.StringVar(&h.URL, h.flag+"-url", "", "URL of the hook that "+h.purpose)
		fs.DurationVar(&h.Timeout, h.flag+"-timeout", h.Timeout, "how long a call to --"+h.flag+"-url may take")
	}
	fs.DurationVar(&f.unreadAfter, "offline-hook-unread-after", 0,
		"also call the offline hook for connected users who have not read a message after this long, and give it badge counts; 0 is off")
	fs.StringVar(&f.onFailure, "before-send-hook-on-failure", "refuse", "what becomes of a message when the before-send hook fails: refuse or allow")
}

type hookFlags struct {
	*hook.Endpoint
	flag, purpose string
}

func (f *AppFlags) hooks() []hookFlags {
	return []hookFlags{
		{&f.authHook, "auth-hook", "checks tokens"},
		{&f.beforeSendHook, "before-send-hook", "allows, rewrites or refuses clients' messages"},
		{&f.offlineHook, "offline-hook", "hears of messages to offline users"},
	}
}

// Authenticators counts the ways to check tokens that are given. Each command says how many it takes.
func (f *AppFlags) Authenticators() (n int) {
	for _, value := range []string{f.jwtSecretFile, f.jwksURL, f.authHook.URL} {
		if value != "" {
			n++
		}
	}
	return n
}

// Validate reports every mistake at once, except in the number of [AppFlags.Authenticators].
func (f *AppFlags) Validate() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	checksClaims := f.jwt.Issuer != "" || f.jwt.Audience != ""
	require(!checksClaims || f.authHook.URL == "", "--jwt-issuer and --jwt-audience have no effect with --auth-hook-url")
	require(!checksClaims || f.Authenticators() > 0, "--jwt-issuer and --jwt-audience need --jwt-secret-file or --jwks-url")
	require(f.jwksURL == "" || isHTTP(f.jwksURL), "--jwks-url must be an http:// or https:// URL")
	require(f.unreadAfter >= 0 && f.unreadAfter <= offline.MaxUnreadAfter, "--offline-hook-unread-after must be from 0 to %v", offline.MaxUnreadAfter)
	require(f.unreadAfter == 0 || f.offlineHook.URL != "", "--offline-hook-unread-after needs --offline-hook-url")
	require(f.onFailure == "refuse" || f.onFailure == "allow", "--before-send-hook-on-failure must be refuse or allow")
	for _, h := range f.hooks() {
		require(h.URL == "" || isHTTP(h.URL), "--%s-url must be an http:// or https:// URL", h.flag)
		require(h.URL == "" || f.hookSecretFile != "", "--%s-url needs --hook-secret-file, since every call is signed", h.flag)
		require(h.Timeout > 0, "--%s-timeout must be above 0", h.flag)
	}
	return errors.Join(errs...)
}

func isHTTP(rawURL string) bool {
	u, err := url.Parse(rawURL)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// ReadSecrets opens the files that the flags name.
func (f *AppFlags) ReadSecrets(log *slog.Logger) error {
	var errs []error
	watch := func(flag, path string) func() [][]byte {
		file, err := secretfile.WatchKeys(path, log)
		if err != nil {
			errs = append(errs, fmt.Errorf("--%s: %w", flag, err))
			return nil
		}
		return file.Lines
	}
	if f.hookSecretFile != "" {
		f.hookSecrets = watch("hook-secret-file", f.hookSecretFile)
	}
	if f.jwtSecretFile != "" {
		f.jwt.Keys = auth.Secrets(watch("jwt-secret-file", f.jwtSecretFile))
	} else if f.jwksURL != "" {
		f.jwt.Keys = auth.NewJWKS(f.jwksURL, log)
	}
	return errors.Join(errs...)
}

// Apply puts the settings in cfg, after [AppFlags.ReadSecrets]. It leaves cfg.Auth alone unless tokens are JWTs.
func (f *AppFlags) Apply(cfg *Config) {
	cfg.AuthHook, cfg.BeforeSendHook, cfg.OfflineHook = f.authHook, f.beforeSendHook, f.offlineHook
	cfg.HookSecrets, cfg.AllowOnHookFailure, cfg.UnreadAfter = f.hookSecrets, f.onFailure == "allow", f.unreadAfter
	if f.jwt.Keys != nil {
		cfg.Auth = f.jwt
	}
}
