// Package state is the contract inside a cluster: the generated messages and services of holdfast/state/v1, and the
// timings that both tiers rely on.
package state

import "time"

const (
	// MaxBatchBytes is the largest gRPC message that either tier accepts.
	MaxBatchBytes = 8 << 20

	// PulseInterval is the longest that a StateServer goes without sending a batch on a link.
	PulseInterval = time.Second

	// LeaseInterval is how often a gateway renews its lease.
	LeaseInterval = 3 * time.Second
	// LeaseTTL is how long a gateway counts as alive after a renewal.
	LeaseTTL = 15 * time.Second

	// RenewInterval is how often a gateway renews each session, and each route: its interest in a stream's pushes.
	RenewInterval = 30 * time.Second
	// RenewTTL is how long a session or route lasts after a renewal.
	RenewTTL = 4 * RenewInterval

	// LongRenewInterval replaces RenewInterval in lease mode, except for the routes of topics; see [Confidence].
	LongRenewInterval = 10 * time.Minute
	// LongRenewTTL is how long a session written in lease mode lasts, and any route of an inbox or a group.
	LongRenewTTL = 3 * LongRenewInterval
)
