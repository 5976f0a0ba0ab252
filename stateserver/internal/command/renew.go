package command

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/lease"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
)

// Renew keeps a gateway's sessions and routes alive. It fails only if it could renew none of them.
func (r *Router) Renew(ctx context.Context, gateway string, request *state.RenewRequest) (*state.RenewResponse, error) {
	response := &state.RenewResponse{}
	// Renew routes and sessions concurrently, so that a frozen shard is waited for only once.
	var routes errgroup.Group
	routes.Go(func() (err error) {
		response.Heads, err = r.Streams.Follow(ctx, gateway, request.GetStreams())
		return err
	})
	sessions := storeSessions(gateway, request.GetSessions(), request.GetLeaseMode())
	admissions, err := r.Sessions.Renew(ctx, sessions)
	err = cmp.Or(routes.Wait(), unlessScript(err))

	renewed := len(response.GetHeads())
	for i, a := range admissions {
		if a == nil {
			continue
		}
		renewed++
		r.Hub.Evict(a.Evictions)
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
	return &state.ReleaseResponse{}, unlessScript(r.Sessions.Release(ctx, storeSessions(gateway, request.GetSessions(), false)))
}

// Lease records that a gateway is alive, or that it has gone.
func (r *Router) Lease(ctx context.Context, hello *state.Hello, request *state.LeaseRequest) (*state.LeaseResponse, error) {
	if request.GetOlderServer() {
		r.Self.Doubt()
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
