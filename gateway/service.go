package gateway

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/state"
)

// service is the gateway's side of the push port.
type service struct {
	state.UnimplementedGatewayServer
	g *Gateway
}

func (s *service) Push(stream state.Gateway_PushServer) error {
	for {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&state.PushResponse{})
		}
		if id := batch.GetGatewayId(); id != "" && id != s.g.id {
			return status.Error(codes.NotFound, "another gateway has this address now")
		}
		if err != nil || batch.GetDropped() {
			s.g.lease.linkFailed()
		}
		if err != nil {
			return err
		}
		s.g.broadcast(func(l *loop) { l.receive(batch) })
		s.observeLag(batch)
	}
}

func (s *service) observeLag(batch *state.PushBatch) {
	now := time.Now()
	for _, push := range batch.GetPushes() {
		if at := push.GetEntry().GetAcceptedAt(); at != 0 {
			s.g.metrics.lagSeconds.Observe(max(now.Sub(time.UnixMilli(at)), 0).Seconds())
		}
	}
}

func (s *service) GetStatus(context.Context, *state.GetStatusRequest) (*state.GatewayStatus, error) {
	return s.g.steward.status(), nil
}

func (s *service) SetRole(_ context.Context, request *state.SetRoleRequest) (*state.GatewayStatus, error) {
	o := order{role: request.GetRole(), rate: s.g.config.DrainRate, lead: s.g.config.DrainLead}
	if _, known := state.Role_name[int32(o.role)]; !known || o.role == state.Role_ROLE_UNSPECIFIED {
		return nil, status.Errorf(codes.InvalidArgument, "unknown role %d", o.role)
	}
	if rate := request.GetDrainRate(); rate > 0 {
		o.rate = int(rate)
	}
	if lead := request.GetDrainLead(); lead != nil {
		o.lead = lead.AsDuration()
	}
	if err := s.g.steward.give(o); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return s.g.steward.status(), nil
}
