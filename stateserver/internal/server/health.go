package server

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/archiver"
	"github.com/holdfast-im/holdfast/stateserver/internal/command"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// recheckInterval is how often Redis is checked while it has a problem.
const recheckInterval = 250 * time.Millisecond

// health follows the state of Redis, for lease mode, the log, /readyz and /statusz.
type health struct {
	db         *redisx.DB
	self       *lease.Self
	archiver   *archiver.Archiver // may be nil
	wrapsProbe bool
	log        *slog.Logger
	stopping   <-chan struct{}
	reached    atomic.Bool
	latest     atomic.Pointer[redisx.Health]
}

func newHealth(db *redisx.DB, commands *command.Router, log *slog.Logger, stopping <-chan struct{}) *health {
	h := &health{db: db, self: commands.Self, archiver: commands.Messages.Archiver, wrapsProbe: commands.WrapsProbe(), log: log, stopping: stopping}
	h.latest.Store(&redisx.Health{Problem: "Redis has not answered yet"})
	return h
}

func (h *health) watch(ctx context.Context) {
	var before redisx.Health
	for {
		now := h.db.Check(ctx)
		h.self.CheckIn(ctx, now)
		if ctx.Err() != nil {
			return
		}
		h.latest.Store(&now)
		h.logChange(before, now)
		before = now

		interval := recheckInterval
		if now.Reached {
			h.reached.Store(true)
		}
		if now.Problem == "" {
			interval = lease.CheckInInterval
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
	}
}

func (h *health) logChange(before, now redisx.Health) {
	switch {
	case now.Problem != "" && before.Problem == "":
		h.log.Error("Redis is unavailable", "problem", now.Problem)
	case now.Problem == "" && before.Problem != "":
		h.log.Info("Redis is available")
	}
	for _, warning := range now.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			h.log.Error("Redis needs attention", "warning", warning)
		}
	}
}

// ready reports why the server should get no traffic, or nil. An outage of Redis after the first contact is no reason:
// it would take out every StateServer at once, and gateways need them in order to tell clients what is wrong.
func (h *health) ready() error {
	select {
	case <-h.stopping:
		return errors.New("stopping")
	default:
	}
	if !h.reached.Load() {
		return errors.New(h.latest.Load().Problem)
	} else if h.archiver != nil && h.archiver.Misconfigured() { // This stops a rollout with a wrong password at its first pod.
		return errors.New(h.archiver.Status().Problem)
	}
	return nil
}

// ServeHTTP serves /statusz.
func (h *health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	latest := h.latest.Load()
	var archive *archiver.Status
	if h.archiver != nil {
		archive = new(h.archiver.Status())
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // fails if the caller has gone
		Redis        string           `json:"redis"`
		Warnings     []string         `json:"warnings"`
		OlderServers bool             `json:"older_servers"`
		TakesProbes  bool             `json:"takes_probes"`
		WrapsProbe   bool             `json:"wraps_probe,omitempty"`
		Archive      *archiver.Status `json:"archive,omitempty"`
	}{latest.Problem, append([]string{}, latest.Warnings...), h.self.OlderServers(), true, h.wrapsProbe, archive})
}
