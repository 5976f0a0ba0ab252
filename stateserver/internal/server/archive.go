package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// archiveTimeout is how long a StateServer that stops goes on archiving what it has written.
const archiveTimeout = 2 * time.Second

// archiving is a StateServer's archive. Without one its fields are nil.
type archiving struct {
	store    *archive.Store
	archiver *archiver.Archiver
}

func openArchive(cfg Config, metrics prometheus.Registerer) (archiving, error) {
	if cfg.ArchiveURL == nil {
		return archiving{}, nil
	}
	store, err := archive.Open(archive.Config{URL: cfg.ArchiveURL, Name: cfg.Name, Logger: cfg.Logger, Metrics: metrics})
	if err != nil {
		return archiving{}, err
	}
	return archiving{store, archiver.New(store, cfg.Archive, cfg.Logger)}, nil
}

// start runs the archiver until stop is called. It gets a connection to Redis of its own, and stores on that, since it must reach a
// master that db is kept from.
func (a archiving) start(ctx context.Context, cfg Config, db *redisx.DB, self *lease.Self, hub *push.Hub, metrics prometheus.Registerer) (stop func(), _ error) {
	own, closeOwn, err := openRedis(cfg.Redis, redisx.Config{Name: cfg.Name, Logger: cfg.Logger, Backing: a.archiver})
	if err != nil {
		return nil, err
	}
	streams := stream.New(own, cfg.Limits, a.store)
	a.archiver.Attach(archiver.Stores{
		DB: own, Streams: streams, Groups: group.New(own, streams), Conversations: conversation.New(own, streams, hub.Publish),
		Sessions: session.New(own, lease.New(own), cfg.MaxDevices),
	}, archiver.Server{ID: self.ID, Evict: hub.Evict, OlderPeers: self.MayHaveOlderServers, UncertainAt: db.UncertainAt}, metrics)

	ctx = context.WithoutCancel(ctx)
	running, cancel := context.WithCancel(ctx)
	var task sync.WaitGroup
	task.Go(func() { a.archiver.Run(running) })
	return func() {
		cancel()
		task.Wait()
		ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
		defer cancel()
		a.archiver.Finish(ctx)
		closeOwn()
	}, nil
}

// CheckArchive connects to an archive once, and says what is wrong with it.
func CheckArchive(ctx context.Context, cfg Config) error {
	cfg.Logger = slog.New(slog.DiscardHandler)
	a, err := openArchive(cfg, nil)
	if a.store == nil {
		return err
	}
	defer a.store.Close()
	if _, err := a.store.Check(ctx); err != nil {
		return errors.New(a.store.Problem())
	}
	return nil
}
