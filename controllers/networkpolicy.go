package controllers

import (
	"context"
	"errors"

	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// reconcileNetworkPolicies applies the NetworkPolicies if the spec enables them, and deletes them otherwise.
func (p *pass) reconcileNetworkPolicies(ctx context.Context) error {
	gateways, err := p.pods(ctx, objects.Gateway)
	if err != nil {
		return err
	}
	act := p.remove
	if p.cluster.Spec.NetworkPolicy.Enabled {
		act = p.apply
	}
	var errs []error
	for _, policy := range objects.NetworkPolicies(p.cluster, gateways, p.namespace) {
		errs = append(errs, act(ctx, policy))
	}
	return errors.Join(errs...)
}
