// Package auth turns a client's token into an identity.
//
// An Authenticator keeps three failures apart, because clients act differently on each: refused, expired, and no
// verdict. All are safe for concurrent use, and none puts a token into an error.
package auth

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/jsonobject"
)

// These are the failures besides those of [Refused].
var (
	ErrExpired     = status.Error(codes.Unauthenticated, "the token has expired")
	ErrUnavailable = status.Error(codes.Unavailable, "the authentication service cannot be reached")
)

// Refused returns the error for a token that will never be accepted.
func Refused(cause string) error {
	return status.Error(codes.Unauthenticated, "the token was refused: "+cause)
}

// Credentials is what a client presents.
type Credentials struct {
	Token         string
	Extra         []byte
	Device        string
	ClientAddress string
}

// Identity is who a client is.
type Identity struct {
	User      string
	ExpiresAt time.Time // zero: never
	Rights
}

// Rights is the topics that a user may use, and the users whom they may write to and watch.
type Rights struct {
	Subscribe, Publish Patterns
	Send               Patterns // it applies only if SendLimited is true
	SendLimited        bool
	Watch              Patterns
	Probe              bool // the user is the operator's probe, which no hook or quota sees
}

// ReadRights reads the rights in a token's claims or a hook's answer.
func ReadRights(o *jsonobject.Object) Rights {
	_, limited := o.Raw("send")
	return Rights{Subscribe: o.IDs("subscribe"), Publish: o.IDs("publish"), Send: o.IDs("send"), SendLimited: limited, Watch: o.IDs("watch")}
}

// MaySendTo reports whether the user may write to another.
func (r Rights) MaySendTo(user string) bool { return !r.SendLimited || r.Send.Match(user) }

// Patterns lists IDs. A final * matches any ending.
type Patterns []string

// Match reports whether a pattern matches the ID.
func (p Patterns) Match(id string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return id == pattern || (wild && strings.HasPrefix(id, prefix))
	})
}

// Authenticator checks credentials.
type Authenticator interface {
	// Authenticate fails with [ErrExpired] or [Refused] or, if it has no verdict, with code Unavailable, as
	// [ErrUnavailable] has.
	Authenticate(ctx context.Context, c Credentials) (Identity, error)
	// Remote reports whether Authenticate may wait for another service.
	Remote() bool
}

// Development takes the token for the user ID, and opens every topic.
type Development struct{}

// Authenticate implements [Authenticator].
func (Development) Authenticate(_ context.Context, c Credentials) (Identity, error) {
	if err := protocol.CheckID("the user ID", c.Token); err != nil {
		return Identity{}, Refused(err.Error())
	}
	return Identity{User: c.Token, Rights: Rights{Subscribe: Patterns{"*"}, Publish: Patterns{"*"}}}, nil
}

// Remote implements [Authenticator].
func (Development) Remote() bool { return false }
