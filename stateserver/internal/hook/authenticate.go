package hook

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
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

	var answer struct {
		UserID    string   `json:"user_id"`
		ExpiresAt int64    `json:"expires_at"`
		Subscribe []string `json:"subscribe"`
		Publish   []string `json:"publish"`
		Reason    string   `json:"reason"`
		Expired   bool     `json:"expired"`
	}
	var refused bool
	ok := a.call(ctx, rand.Text(), request, func(status int, body []byte) error {
		unreadable := json.Unmarshal(body, &answer) != nil
		switch {
		case status == http.StatusUnauthorized || status == http.StatusForbidden:
			refused = true // with or without a body
			return nil
		case status != http.StatusOK:
			return errStatus(status)
		case unreadable:
			return errors.New("the response is not the JSON of an identity")
		}
		return protocol.CheckID("user_id", answer.UserID)
	})

	identity := auth.Identity{User: answer.UserID, Rights: auth.Rights{Subscribe: answer.Subscribe, Publish: answer.Publish}}
	if answer.ExpiresAt != 0 {
		identity.ExpiresAt = time.UnixMilli(answer.ExpiresAt)
	}
	switch {
	case !ok:
		return auth.Identity{}, auth.ErrUnavailable
	case refused && !answer.Expired:
		return auth.Identity{}, auth.Refused(reason(answer.Reason, "the application does not accept it"))
	case refused, answer.ExpiresAt != 0 && !identity.ExpiresAt.After(time.Now()):
		return auth.Identity{}, auth.ErrExpired
	}
	return identity, nil
}
