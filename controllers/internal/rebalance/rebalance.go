// Package rebalance decides when the fullest gateway closes some connections, so that emptier ones get clients.
//
// Where a client lands is up to the load balancer, which may never choose the empty gateway. So there is at most one
// round for each set of gateways, and a round closes no more connections than the cluster has.
package rebalance

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// Interval is the time between two steps, in which the clients of the first reconnect and are counted again.
const Interval = 5 * time.Second

// Gateways are balanced while the emptiest lacks at most a fifth of what the fullest has, or at most minGap connections.
const minGap = 20

// Step asks the gateway with an index to close so many connections. It is zero if there is nothing to do.
type Step struct{ Gateway, Connections int }

// Next returns the round as it is after the step to take now. connections has a count for each serving gateway, set
// identifies those gateways, and rate is in connections a second.
func Next(round *v1alpha1.RebalanceStatus, set string, connections []int, rate int, now time.Time) (*v1alpha1.RebalanceStatus, Step) {
	known := round != nil && round.Gateways == set
	// The stored time lacks its fraction of a second.
	if len(connections) < 2 || known && (round.Done || now.Sub(round.LastStep.Time) < Interval+time.Second) {
		return round, Step{}
	}
	most, total := slices.Max(connections), 0
	for _, n := range connections {
		total += n
	}
	balanced := most-slices.Min(connections) <= max(most/5, minGap)
	if !known && balanced {
		return nil, Step{}
	}

	next := v1alpha1.RebalanceStatus{Gateways: set}
	if known {
		next = *round
	}
	if next.Done = balanced || next.Moved >= int64(total); next.Done {
		return &next, Step{}
	}
	count := min(most-total/len(connections), rate*int(Interval/time.Second), total-int(next.Moved))
	next.Moved, next.LastStep = next.Moved+int64(count), metav1.NewTime(now.Truncate(time.Second))
	return &next, Step{slices.Index(connections, most), count}
}
