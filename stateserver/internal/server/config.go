package server

import (
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/hook"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// Config describes a StateServer. Start from [Defaults].
type Config struct {
	Listener      net.Listener // for gateways; may be nil
	APIListener   net.Listener // may be nil
	AdminListener net.Listener // may be nil
	APIFallback   http.Handler // serves the API port's other paths; may be nil
	Profiles      bool         // serve pprof on the admin port

	Name         string
	Redis        redisx.Connection
	WaitReplicas int
	stream.Limits
	ArchiveURL  func() string // nil: no archive
	Archive     archiver.Policy
	MaxDevices  int           // sessions of a user
	SenderQuota int64         // bytes a day; 0: none
	AmendWindow time.Duration // 0: no limit

	Keys        *clusterkey.Keyring
	APIKeys     func() [][]byte
	Auth        auth.Authenticator // unless AuthHook is in use
	HookSecrets func() [][]byte

	AuthHook, BeforeSendHook, OfflineHook hook.Endpoint
	AllowOnHookFailure                    bool          // of BeforeSendHook
	UnreadAfter                           time.Duration // of OfflineHook; 0: off
	ManualOfflineHook                     bool          // calls of OfflineHook stay queued until a test runs the notifier

	Extensions []func(*command.Router) error
	Logger     *slog.Logger
}

// Defaults returns the default limits and timeouts.
func Defaults() Config {
	return Config{
		Name: "holdfast",
		Limits: stream.Limits{
			HistorySize:  10000,
			HistoryBytes: 16 << 20,
			HistoryTTL:   7 * 24 * time.Hour,
			SpareSize:    1000,
			SpareBytes:   8 << 20,
		},
		Archive:        archiver.Policy{EvictAfter: 24 * time.Hour},
		MaxDevices:     16,
		SenderQuota:    256 << 20,
		AmendWindow:    48 * time.Hour,
		AuthHook:       hook.Endpoint{Timeout: 3 * time.Second},
		BeforeSendHook: hook.Endpoint{Timeout: 2 * time.Second},
		OfflineHook:    hook.Endpoint{Timeout: 5 * time.Second},
		Logger:         slog.New(slog.DiscardHandler),
	}
}

// CloseListeners closes those that are set.
func (c *Config) CloseListeners() {
	for _, l := range []net.Listener{c.Listener, c.APIListener, c.AdminListener} {
		if l != nil {
			_ = l.Close() // perhaps for the second time
		}
	}
}
