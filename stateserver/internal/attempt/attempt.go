// Package attempt tells a command whether its gateway has given up on this attempt to run it. By then another
// StateServer may have run the command and later ones, so going on would break their order. All of it is safe for
// concurrent use.
package attempt

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrGivenUp is the error of [Check].
var ErrGivenUp = status.Error(codes.Unavailable, "the gateway has given up on this attempt")

type contextKey struct{}

// With returns a context whose attempts are given up once their link's clock says so.
//
// It does not end the context: a command that has written to the store should still finish, and push what it wrote.
func With(ctx context.Context, clock *Clock) context.Context {
	return context.WithValue(ctx, contextKey{}, clock)
}

// Check fails if the attempt has been given up. Call it before a command starts, and again before its first effect if
// it has waited for a hook or for an application's code.
func Check(ctx context.Context) error {
	if clock, ok := ctx.Value(contextKey{}).(*Clock); ok && clock.GivenUp() {
		return ErrGivenUp
	}
	return nil
}
