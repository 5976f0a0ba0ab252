// Package messaging is what clients, handlers and the backend API have in
// common: it changes the store, and then tells the gateways.
//
// Every method is safe to repeat and to call concurrently, and fails with a
// gRPC status error in words fit for a client.
package messaging

import (
	"context"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/hook"
	"github.com/holdfast-im/holdfast/stateserver/internal/offline"
	"github.com/holdfast-im/holdfast/stateserver/internal/push"
	"github.com/holdfast-im/holdfast/stateserver/internal/quota"
	"github.com/holdfast-im/holdfast/stateserver/internal/store"
)

// Service holds the parts. The last three are nil when they are not in use.
type Service struct {
	Store      *store.Store
	Hub        *push.Hub
	Quota      *quota.Meter
	BeforeSend *hook.BeforeSend
	Offline    *offline.Notifier
}

// AddMembers is [store.Store.AddMembers].
func (s *Service) AddMembers(ctx context.Context, group string, users []string) error {
	return s.Store.AddMembers(ctx, group, users, s.tell)
}

// RemoveMembers is [store.Store.RemoveMembers].
func (s *Service) RemoveMembers(ctx context.Context, group string, users []string) error {
	return s.Store.RemoveMembers(ctx, group, users, s.tell)
}

// DeleteGroup is [store.Store.DeleteGroup].
func (s *Service) DeleteGroup(ctx context.Context, group string) error {
	ended := func(gateways []string) {
		s.Hub.Head(gateways, &protocol.Cursor{Stream: protocol.KindGroup.Stream(group)})
	}
	return s.Store.DeleteGroup(ctx, group, ended, s.tell)
}

// Kick is [store.Store.Kick].
func (s *Service) Kick(ctx context.Context, user, device string, ban time.Duration) error {
	evictions, err := s.Store.Kick(ctx, user, device, ban)
	s.Evict(evictions)
	return err
}

// Evict asks gateways to close connections. One that does not hear of it finds
// the tombstone when it renews the session.
func (s *Service) Evict(evictions []store.Eviction) {
	for _, e := range evictions {
		s.Hub.Evict(e.Gateway, &state.Eviction{ConnectionId: e.Connection, Disconnect: Disconnect(e.Code)})
	}
}

// Disconnect explains the close code of an eviction.
func Disconnect(code uint32) *state.Disconnect {
	if code == protocol.CloseReplaced {
		return &state.Disconnect{Code: code, Reason: "replaced by another login"}
	}
	return &state.Disconnect{Code: code, Reason: "kicked by the application"}
}

func (s *Service) tell(news store.News) {
	if news.Head != nil {
		s.Hub.Head(news.Gateways, news.Head)
	}
	s.push(news, false)
}

func (s *Service) push(news store.News, repeat bool) {
	e := news.Entry
	if e == nil || len(news.Gateways) == 0 {
		return
	}
	entry := e.Proto()
	if !repeat { // whose age says nothing about our lag
		entry.AcceptedAt = e.Time.UnixMilli()
	}
	s.Hub.Push(news.Gateways, &state.Push{Stream: e.Cursor.GetStream(), Epoch: e.Cursor.GetEpoch(), Entry: entry})
}
