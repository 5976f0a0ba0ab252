package command

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/presence"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
)

// Renew keeps a gateway's sessions and routes alive. It fails only if it could renew none of them.
func (r *Router) Renew(ctx context.Context, gateway string, request *state.RenewRequest) (*state.RenewResponse, error) {
	response := &state.RenewResponse{}
	// Renew routes and sessions concurrently, so that a frozen shard is waited for only once.
	var streams, watched []string
	for _, name := range request.GetStreams() {
		if user, ok := presence.Watched(name); ok {
			watched = append(watched, user)
		} else {
			streams = append(streams, name)
		}
	}
	var routes errgroup.Group
	var presences []*protocol.Cursor
	routes.Go(func() (err error) {
		presences, err = r.Presence.Follow(ctx, gateway, watched)
		return unlessScript(err)
	})
	routes.Go(func() (err error) {
		response.Heads, err = r.Streams.Follow(ctx, gateway, streams)
		return err
	})
	sessions := storeSessions(gateway, request.GetSessions(), request.GetLeaseMode())
	admissions, err := r.Sessions.Renew(ctx, sessions)
	err = cmp.Or(routes.Wait(), unlessScript(err))

	response.Heads = append(response.Heads, presences...)
	renewed := len(response.GetHeads())
	for i, a := range admissions {
		if a == nil {
			continue
		}
		renewed++
		r.Hub.Evict(a.Evictions)
		r.Presence.Arrived(sessions[i].User, a.Watchers)
		if a.Closed != 0 {
			response.Evictions = append(response.Evictions,
				&state.Eviction{ConnectionId: sessions[i].Connection, Disconnect: session.Disconnect(a.Closed)})
		}
	}
	if err != nil && renewed == 0 {
		return nil, err
	}
	response.Incomplete = err != nil
	return response, nil
}

// Release ends the sessions of closed connections.
func (r *Router) Release(ctx context.Context, gateway string, request *state.ReleaseRequest) (*state.ReleaseResponse, error) {
	watched, err := r.Sessions.Release(ctx, storeSessions(gateway, request.GetSessions(), false))
	r.Presence.Left(watched)
	return &state.ReleaseResponse{}, unlessScript(err)
}

// Lease records that a gateway is alive, or that it has gone.
func (r *Router) Lease(ctx context.Context, hello *state.Hello, request *state.LeaseRequest) (*state.LeaseResponse, error) {
	if request.GetOlderServer() {
		r.Self.NoteOlderServer()
	} else if !hello.GetTakesPushes() {
		r.Self.NoteOlderGateway()
	}
	held := lease.Lease{Address: hello.GetPushAddress(), VoidBefore: request.GetVoidBefore()}
	if request.GetSurrender() {
		held = lease.Lease{}
	}
	previous, err := r.Leases.Renew(ctx, hello.GetGatewayId(), request.GetSerial(), held)
	return &state.LeaseResponse{PreviousSerial: previous, ServerIds: r.Self.Servers()}, err
}

func storeSessions(gateway string, sessions []*state.Session, leaseMode bool) []session.Session {
	list := make([]session.Session, len(sessions))
	for i, s := range sessions {
		blob := decodeSession(s.GetSession())
		list[i] = session.Session{
			User: s.GetUid(), Device: blob.device, Connection: s.GetConnectionId(), Gateway: gateway,
			LoginAt: blob.loginAt, LeaseMode: leaseMode,
		}
	}
	return list
}

// unlessScript drops the error of a script, which redisx has logged. Reporting it would make the gateway repeat the
// whole batch, in which the same user's part would fail again.
func unlessScript(err error) error {
	if errors.Is(err, redisx.ErrScript) {
		return nil
	}
	return err
}
