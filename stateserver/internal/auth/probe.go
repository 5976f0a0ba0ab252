package auth

import (
	"context"
	"time"

	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/probetoken"
)

// WithProbes admits the operator's probes, and leaves every other token to the Authenticator within.
type WithProbes struct {
	Authenticator
	Keys *clusterkey.Keyring
}

// Authenticate implements [Authenticator].
func (a WithProbes) Authenticate(ctx context.Context, c Credentials) (Identity, error) {
	if !probetoken.Is(c.Token) {
		return a.Authenticator.Authenticate(ctx, c)
	}
	user, expiry, ok := probetoken.Verify(a.Keys, c.Token, time.Now())
	if !ok {
		return Identity{}, Refused("it is a probe's, and has expired or is signed with another cluster key")
	}
	topic := Patterns{probetoken.Topic}
	return Identity{User: user, ExpiresAt: expiry, Rights: Rights{Subscribe: topic, Publish: topic, SendLimited: true, Probe: true}}, nil
}

// IsProbe reports whether a token is a valid one of a probe.
func (a WithProbes) IsProbe(token string) bool {
	_, _, ok := probetoken.Verify(a.Keys, token, time.Now())
	return ok
}
