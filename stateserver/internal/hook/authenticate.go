package hook

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/jsonobject"
)

// Authenticator returns the hook that lets the application check tokens.
func (c *Caller) Authenticator(e Endpoint) auth.Authenticator {
	return authenticator{c.hook("authenticate", e)}
}

type authenticator struct{ hook }

func (authenticator) Remote() bool { return true }

func (a authenticator) Authenticate(ctx context.Context, c auth.Credentials) (auth.Identity, error) {
	request := struct {
		Hook          string `json:"hook"`
		Token         string `json:"token"`
		Extra         []byte `json:"extra"`
		DeviceID      string `json:"device_id"`
		ClientAddress string `json:"client_address"`
	}{a.name, c.Token, append([]byte{}, c.Extra...), c.Device, c.ClientAddress}

	var identity auth.Identity
	var refusal error
	ok := a.call(ctx, rand.Text(), request, func(status int, body []byte) (err error) {
		switch status {
		case http.StatusOK:
			identity, err = readIdentity(body)
		case http.StatusUnauthorized, http.StatusForbidden:
			answer, _ := jsonobject.ParseLenient(body) // A refusal needs no body.
			if answer.Bool("expired") {
				refusal = auth.ErrExpired
			} else {
				refusal = auth.Refused(a.reason(answer, "the application does not accept it"))
			}
		default:
			err = errStatus(status)
		}
		return err
	})

	switch {
	case !ok:
		return auth.Identity{}, auth.ErrUnavailable
	case refusal != nil:
		return auth.Identity{}, refusal
	case identity.ExpiresAt.IsZero() || identity.ExpiresAt.After(time.Now()):
		return identity, nil
	case identity.ExpiresAt.Year() == 1970:
		a.warnOfAnswer(errors.New("expires_at is in 1970; give it in milliseconds, not seconds"))
	}
	return auth.Identity{}, auth.ErrExpired
}

func readIdentity(body []byte) (auth.Identity, error) {
	answer, err := jsonobject.ParseLenient(body)
	if err != nil {
		return auth.Identity{}, fmt.Errorf("the response is %w", err)
	}
	identity := auth.Identity{
		User:   answer.ID("user_id"),
		Rights: auth.ReadRights(answer),
	}
	if at, given := answer.Time("expires_at", time.Millisecond); given && at.UnixMilli() != 0 {
		identity.ExpiresAt = at
	}
	return identity, cmp.Or(answer.Err(), protocol.CheckID("user_id", identity.User))
}
