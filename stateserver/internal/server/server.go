// Package server puts the parts of a StateServer together, runs them, and stops them in an order that loses nothing.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/admin"
	"github.com/holdfast-im/holdfast/internal/mesh"
	"github.com/holdfast-im/holdfast/stateserver/internal/api"
	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/hook"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/link"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/notice"
	"github.com/holdfast-im/holdfast/stateserver/internal/offline"
	"github.com/holdfast-im/holdfast/stateserver/internal/presence"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
	"github.com/holdfast-im/holdfast/stateserver/internal/quota"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/stateserver/internal/usage"
	"github.com/holdfast-im/holdfast/stateserver/internal/userdata"
)

// These bound the stages of stopping. With archiveTimeout and the last batch to Redis, they add up to about 20 s.
const (
	finishTimeout = 11 * time.Second // for the calls that have begun
	flushTimeout  = 3 * time.Second  // for pushes, quotas and folds
)

// The budget for reads, and the part of it that one gateway or the backend API may hold.
const (
	budgetBytes  = 64 << 20
	accountBytes = 8 << 20
)

// Run serves until ctx ends, and then stops gracefully and returns nil. It closes the listeners. Redis need not be up.
func Run(ctx context.Context, cfg Config) error {
	defer cfg.CloseListeners()
	metrics := admin.NewRegistry()

	archiving, err := openArchive(cfg, metrics)
	if err != nil {
		return err
	}
	settings, suffix := redisx.Config{Name: cfg.Name, WaitReplicas: cfg.WaitReplicas, Logger: cfg.Logger, Metrics: metrics}, ""
	if archiving.store != nil {
		defer archiving.store.Close()
		settings.Backing, settings.Gate, suffix = archiving.archiver, archiving.archiver.Gate, archiver.IDSuffix
		if cfg.Archive.TTL > 0 { // What the archive may not keep, Redis may not either.
			cfg.HistoryTTL = min(cfg.HistoryTTL, cfg.Archive.TTL)
		}
	}
	db, closeDB, err := openRedis(cfg.Redis, settings)
	if err != nil {
		return err
	}
	defer closeDB()
	streams, leases := stream.New(db, cfg.Limits, archiving.archiver), lease.New(db)
	groups, sessions, self := group.New(db, streams), session.New(db, leases, cfg.MaxDevices), leases.NewSelf(suffix)

	hooks := hook.NewCaller(cfg.HookSecrets, cfg.Logger, metrics)
	defer hooks.Close()
	hub := push.NewHub(leases, cfg.Keys, cfg.Logger, metrics)
	conversations := conversation.New(db, streams, hub.Publish)
	watches := presence.New(sessions, conversations, hub.Publish)
	service := &messaging.Service{
		Streams: streams, Groups: groups, Conversations: conversations, Presence: watches, Hub: hub, AmendWindow: cfg.AmendWindow,
		Archiver: archiving.archiver,
	}
	if archiving.store != nil {
		stop, err := archiving.start(ctx, cfg, db, self, hub, metrics)
		if err != nil {
			return err
		}
		defer stop()
	}
	defer flush(ctx, service)
	if cfg.SenderQuota > 0 {
		service.Quota = quota.New(usage.SentBytes(db), cfg.SenderQuota)
	}
	if cfg.BeforeSendHook.URL != "" {
		service.BeforeSend = hooks.BeforeSend(cfg.BeforeSendHook, cfg.AllowOnHookFailure)
	}
	if cfg.OfflineHook.URL != "" {
		service.Offline = offline.New(notice.New(db), notice.NewReminders(db), streams, groups, sessions, conversations,
			hooks.Offline(cfg.OfflineHook), cfg.UnreadAfter, cfg.Logger)
	}
	if cfg.AuthHook.URL != "" {
		cfg.Auth = hooks.Authenticator(cfg.AuthHook)
	}

	deps := command.Deps{
		Auth: auth.WithProbes{Authenticator: cfg.Auth, Keys: cfg.Keys}, Messages: service, Streams: streams, Conversations: conversations, Presence: watches,
		Sessions: sessions, Leases: leases, Self: self, Hub: hub,
	}
	commands := command.New(deps, cfg.Logger, metrics)
	for _, extend := range cfg.Extensions {
		if err := extend(commands); err != nil {
			return err
		}
	}
	users := userdata.New(userdata.Deps{
		DB: db, Streams: streams, Groups: groups, Conversations: conversations, Sessions: sessions, Evict: hub.Evict,
		Archive: archiving.store, Archiver: archiving.archiver,
	})
	backend := api.Deps{
		Messages: service, Streams: streams, Groups: groups, Conversations: conversations, Sessions: sessions, Hub: hub,
		Users: users, Archive: archiving.store,
	}
	return serve(ctx, cfg, db, commands, api.NewHandler(backend, cfg.APIKeys, cfg.APIFallback), metrics)
}

func openRedis(connection redisx.Connection, settings redisx.Config) (_ *redisx.DB, closeDB func(), _ error) {
	connection.Gate = settings.Gate
	client, err := redisx.NewClient(connection)
	if err != nil {
		return nil, nil, err
	}
	db, err := redisx.New(client, settings)
	if err != nil {
		return nil, nil, errors.Join(err, client.Close())
	}
	return db, func() {
		db.Close()
		_ = client.Close() // Nothing is left to lose.
	}, nil
}

func flush(ctx context.Context, service *messaging.Service) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	var flushes sync.WaitGroup
	flushes.Go(func() { service.Hub.Close(ctx) })
	flushes.Go(func() { service.Conversations.FoldSent(ctx) })
	if service.Quota != nil {
		flushes.Go(func() { service.Quota.Flush(ctx) })
	}
	flushes.Wait()
}

// serve runs the listeners and background tasks. It returns once all have ended, or been aborted.
func serve(ctx context.Context, cfg Config, db *redisx.DB, commands *command.Router, backend http.Handler, metrics *prometheus.Registry) error {
	// When ctx ends, no new work is taken. When work ends, finishTimeout later, what is still running is aborted.
	tasks, ctx := errgroup.WithContext(ctx)
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	context.AfterFunc(ctx, func() {
		deadline := time.AfterFunc(finishTimeout, abort)
		context.AfterFunc(work, func() { deadline.Stop() })
	})

	health := newHealth(db, commands, cfg.Logger, ctx.Done())
	tasks.Go(func() error { health.watch(ctx); return nil })
	tasks.Go(func() error { commands.Presence.Run(ctx); return nil })
	tasks.Go(func() error { commands.Conversations.Run(ctx); return nil })
	if meter := commands.Messages.Quota; meter != nil {
		tasks.Go(func() error { meter.Run(ctx); return nil })
	}
	if notifier := commands.Messages.Offline; notifier != nil && !cfg.ManualOfflineHook {
		tasks.Go(func() error { notifier.Run(ctx, work); return nil })
	}
	reads := budget.New(budgetBytes, accountBytes, metrics)
	if cfg.Listener != nil {
		tasks.Go(func() error { return serveGateways(ctx, work, cfg, commands, reads) })
	}
	if cfg.APIListener != nil {
		tasks.Go(func() error { return serveAPI(ctx, work, cfg, backend, reads.Account(work.Done())) })
	}

	// The admin port stays up while the rest stops, or probes would take that for a hang.
	var last errgroup.Group
	if cfg.AdminListener != nil {
		last.Go(func() error {
			return admin.Serve(work, cfg.AdminListener, health.ready, metrics,
				admin.Route{Pattern: "GET /statusz", Handler: health}, admin.Profiles(cfg.Profiles))
		})
	}
	err := tasks.Wait()
	abort()
	return errors.Join(err, last.Wait())
}

func serveGateways(ctx, work context.Context, cfg Config, commands *command.Router, reads *budget.Budget) error {
	server := mesh.NewServer(cfg.Keys)
	state.RegisterStateServerServer(server, link.NewServer(work, commands, reads, ctx.Done()))
	defer server.Stop()
	defer context.AfterFunc(ctx, server.GracefulStop)()
	defer context.AfterFunc(work, server.Stop)()
	// Serve returns once GracefulStop or Stop is complete.
	if err := server.Serve(cfg.Listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serve gateways: %w", err)
	}
	return nil
}

func serveAPI(ctx, work context.Context, cfg Config, handler http.Handler, reads *budget.Account) error {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, call := reads.Begin(r.Context())
			defer call.Release()
			handler.ServeHTTP(w, r.WithContext(ctx))
		}),
		Protocols:         &http.Protocols{},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      5 * time.Minute, // deleting a large group takes a while
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	defer server.Close()

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(cfg.APIListener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve the backend API: %w", err)
	case <-ctx.Done():
	}
	if server.Shutdown(work) != nil {
		cfg.Logger.Warn("backend API calls were cut off by the shutdown")
	}
	return nil
}
