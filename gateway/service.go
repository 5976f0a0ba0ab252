package gateway

import (
	"context"
	"errors"
	"io"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/role"
)

// service is the gRPC service on the push port, where the operator sets the role, and where StateServers push that
// are too old to do so on a link, or have none from this gateway.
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
		if id := batch.GetGatewayId(); id != "" && id != s.g.group.id {
			return status.Error(codes.NotFound, "another gateway has this address now")
		}
		if err != nil {
			s.g.linkFailed()
			return err
		}
		s.g.lease.Doubt(!batch.GetChecksIn()) // No other gateway may know of an older one.
		s.g.deliver(nil, batch)
	}
}

func (s *service) GetStatus(context.Context, *state.GetStatusRequest) (*state.GatewayStatus, error) {
	reply := proto.CloneOf(s.g.role.Status())
	reply.GatewayId, reply.Connections = s.g.group.id, uint32(s.g.group.Count())
	if files := s.g.group.certificate; files != nil {
		status := files.Status()
		reply.CertificateExpiry = timestamppb.New(status.Certificate.Leaf.NotAfter)
		reply.CertificateProblem = strings.ToValidUTF8(status.Problem, "\uFFFD") // It may quote a file.
	}
	return reply, nil
}

func (s *service) SetRole(ctx context.Context, request *state.SetRoleRequest) (*state.GatewayStatus, error) {
	r := role.Request{Role: request.GetRole(), Rate: s.g.group.config.DrainRate, Lead: s.g.group.config.DrainLead}
	if _, known := state.Role_name[int32(r.Role)]; !known || r.Role == state.Role_ROLE_UNSPECIFIED {
		return nil, status.Errorf(codes.InvalidArgument, "unknown role %d", r.Role)
	}
	if rate := request.GetDrainRate(); rate > 0 {
		r.Rate = int(rate)
	}
	if lead := request.GetDrainLead(); lead != nil {
		r.Lead = lead.AsDuration()
	}
	if err := s.g.role.SetRole(r); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return s.GetStatus(ctx, nil)
}

func (s *service) Shed(_ context.Context, request *state.ShedRequest) (*state.ShedResponse, error) {
	if request.GetRate() == 0 {
		return nil, status.Error(codes.InvalidArgument, "the rate must be at least 1")
	}
	s.g.role.Shed(int(request.GetConnections()), int(request.GetRate()))
	return &state.ShedResponse{}, nil
}
