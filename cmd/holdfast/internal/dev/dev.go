// Package dev runs a whole cluster in one process. The tiers are the real ones and talk over loopback as they would
// between pods; only the store may be an imitation, and tokens are checked only if the flags say how.
package dev

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/cmd/holdfast/internal/demo"
	"github.com/holdfast-im/holdfast/gateway"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/stateserver/devserver"
)

const apiKey = "dev"

// Config is the settings of `holdfast dev`.
type Config struct {
	Listen, APIListen       string
	TLSCertFile, TLSKeyFile string // for Listen; empty: ws://
	RedisURL                string // empty: in memory
	ArchiveURL              string // empty: none
	AllowRemote             bool
	App                     *devserver.AppFlags // authentication and hooks
	Log                     *slog.Logger
	Out                     io.Writer // for the welcome
}

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) error {
	if err := config.App.Load(config.Log); err != nil {
		return err
	}
	// Anyone may reach the port for clients once tokens are checked, but the backend API's key is no secret.
	if err := checkLoopback(config.Listen, config.AllowRemote || config.App.Authenticates()); err != nil {
		return err
	}
	if err := checkLoopback(config.APIListen, config.AllowRemote); err != nil {
		return err
	}
	if err := devserver.CheckArchive(ctx, devserver.Config{ArchiveURL: config.ArchiveURL}); err != nil {
		return fmt.Errorf("--archive: %w", err)
	}
	redisURL := config.RedisURL
	if redisURL == "" {
		url, stop, err := startMemoryStore()
		if err != nil {
			return err
		}
		defer stop()
		redisURL = url
	}

	var listen net.ListenConfig
	internal, err := listen.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer func() { _ = internal.Close() }()
	api, err := listen.Listen(ctx, "tcp", config.APIListen)
	if err != nil {
		return fmt.Errorf("bind API port: %w", err)
	}
	defer func() { _ = api.Close() }()

	keys := clusterkey.Random()
	settings := gateway.DefaultConfig()
	settings.Listen, settings.PushListen = config.Listen, "127.0.0.1:0"
	settings.StateServers, settings.Keys = []string{internal.Addr().String()}, keys
	settings.DrainLead, settings.GracePeriod = 0, 2*time.Second
	settings.TLSCertFile, settings.TLSKeyFile = config.TLSCertFile, config.TLSKeyFile
	settings.Log = config.Log
	g, err := gateway.New(settings)
	if err != nil {
		return err
	}

	var page http.Handler
	if !config.App.Authenticates() { // The page logs in with users' IDs as tokens.
		page, err = demo.Handler(demo.Config{
			Gateway: g.Addr(), TLS: config.TLSCertFile != "", API: api.Addr().String(), APIKey: apiKey,
			InMemory: config.RedisURL == "" && config.ArchiveURL == "",
		})
		if err != nil {
			return err
		}
	}

	// The StateServer stops last, as the gateway needs it to release its sessions and its lease.
	group, ctx := errgroup.WithContext(ctx)
	serverCtx, stopServer := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		return devserver.Run(serverCtx, devserver.Config{
			Listener: internal, APIListener: api, APIFallback: page,
			Keys: keys, RedisURL: redisURL, ArchiveURL: config.ArchiveURL, APIKey: apiKey, Logger: settings.Log, App: config.App,
		})
	})
	group.Go(func() error {
		defer stopServer()
		return g.Run(ctx)
	})
	group.Go(func() error {
		for g.Ready() != nil {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(10 * time.Millisecond):
			}
		}
		return welcome(config.Out, g.Addr(), api.Addr().String(), config)
	})
	return group.Wait()
}

func checkLoopback(addr string, allowRemote bool) error {
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return err
	}
	if !allowRemote && !resolved.IP.IsLoopback() {
		return fmt.Errorf("%s is not a loopback address, and anyone who reaches it could be any user; add --allow-remote if you mean it", addr)
	}
	return nil
}
