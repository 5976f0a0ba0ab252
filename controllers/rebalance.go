package controllers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/controllers/internal/rebalance"
)

// rebalanceGateways takes the next step of rebalancing. It waits while anything else is wrong or under way, since the
// clients that it closes must be able to log in again.
func (p *pass) rebalanceGateways(ctx context.Context, healthy bool) error {
	spec, f, round := p.cluster.Spec.Gateway.Rebalance, p.gateways, &p.next.Gateway.Rebalance
	if !spec.Enabled {
		*round = nil
		return nil
	}
	if !healthy || p.paused() || f.progress.ConnectionsDraining > 0 || slices.ContainsFunc(f.gateways, func(g *gateway) bool { return g.err != nil }) {
		return nil
	}

	serving := filter(f.gateways, func(g *gateway) bool { return g.takesClients() && podReady(g.Pod) })
	var ids []string
	var connections []int
	for _, g := range serving {
		ids, connections = append(ids, g.status.GetGatewayId()), append(connections, int(g.status.GetConnections()))
	}
	next, step := rebalance.Next(*round, objects.Digest(ids), connections, int(spec.Rate), time.Now())
	if step.Connections > 0 {
		g := serving[step.Gateway]
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		_, err := state.NewGatewayClient(g.conn).Shed(ctx, &state.ShedRequest{Connections: uint32(step.Connections), Rate: uint32(spec.Rate)})
		if status.Code(err) == codes.Unimplemented {
			p.warnings = append(p.warnings, "the gateways' image is too old for spec.gateway.rebalance")
			return nil
		} else if err != nil {
			return fmt.Errorf("have gateway %s close connections: %w", g.Name, err)
		}
		if next.Moved == int64(step.Connections) {
			p.event(nil, corev1.EventTypeNormal, "Rebalancing", "Moving clients from the fullest gateways, which have up to %d, as another has %d",
				slices.Max(connections), slices.Min(connections))
		}
	}
	if *round = next; next != nil && !next.Done {
		p.nextPass = min(p.poll.ready, rebalance.Interval+time.Second)
	}
	return nil
}
