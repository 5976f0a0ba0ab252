package lease

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

const (
	// Servers is the slot and the part of the key that lua/check_in.lua describes.
	Servers = "servers"
	// CheckInInterval is how often [Self.CheckIn] must be called.
	CheckInInterval = 5 * time.Second
	// doubtTTL is for how long a doubt is reported. Gateways hear of it within a pulse, and remember it themselves.
	doubtTTL = 2 * state.LeaseInterval
)

// Self is this StateServer's part in lease mode: it makes itself known to the others, and says whether it can vouch that
// gateways miss nothing. It is safe for concurrent use.
type Self struct {
	ID string // unique to the process

	store *Store

	mu          sync.Mutex
	servers     []string
	fingerprint string // of Redis, at the last check-in
	checkedInAt time.Time
	doubtedAt   time.Time
	olderAt     time.Time // when a gateway last reported an older StateServer
	blindAt     time.Time // when a gateway last renewed its lease that is too old to report one
}

// NewSelf returns a StateServer that is in doubt until it has checked in. Its ID ends in the suffix.
func (s *Store) NewSelf(suffix string) *Self { return &Self{ID: rand.Text() + suffix, store: s} }

// CheckIn records this StateServer in Redis, reads the others, and takes note of what a health check has just found.
func (s *Self) CheckIn(ctx context.Context, health redisx.Health) {
	var r redisx.Reply
	if health.Reached {
		r, _ = s.store.checkIn.Run(ctx, s.store.db.Keys(Servers, Servers), s.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r == nil || health.Fingerprint == "" {
		s.checkedInAt = time.Time{}
		return
	}
	if s.fingerprint != "" && s.fingerprint != health.Fingerprint {
		s.doubtedAt = s.store.db.Now()
	}
	s.servers, s.fingerprint, s.checkedInAt = r.Strings(0), health.Fingerprint, s.store.db.Now()
}

// Servers returns the IDs of the StateServers that have checked in within [state.RenewTTL].
func (s *Self) Servers() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.servers)
}

// Doubt reports that a gateway may have missed something, or that its sessions and routes may end early.
func (s *Self) Doubt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubtedAt = s.store.db.Now()
}

// NoteOlderServer reports that a gateway has lately been linked to a StateServer of the first release. That is a doubt too.
func (s *Self) NoteOlderServer() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.olderAt, s.doubtedAt = s.store.db.Now(), s.store.db.Now()
}

// OlderServers reports whether a gateway has said so within [state.RenewInterval]. Each StateServer gets only some of the requests that
// renew leases, so this is given longer than a doubt.
func (s *Self) OlderServers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store.db.Now().Sub(s.olderAt) < state.RenewInterval
}

// NoteOlderGateway reports that a gateway of the first release is linked. It would not say if it met an older StateServer.
func (s *Self) NoteOlderGateway() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blindAt = s.store.db.Now()
}

// MayHaveOlderServers is [Self.OlderServers] that is also true while a gateway is too old to tell.
func (s *Self) MayHaveOlderServers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.store.db.Now()
	return min(now.Sub(s.olderAt), now.Sub(s.blindAt)) < state.RenewInterval
}

// Confidence returns what to tell gateways now.
func (s *Self) Confidence() state.Confidence {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.store.db.Now()
	if now.Sub(s.checkedInAt) > 2*CheckInInterval || now.Sub(s.doubtedAt) < doubtTTL || now.Sub(s.store.db.UncertainAt()) < doubtTTL {
		return state.Confidence_CONFIDENCE_IN_DOUBT
	}
	return state.Confidence_CONFIDENCE_SURE
}
