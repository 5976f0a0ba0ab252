package hook

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// BeforeSend lets the application allow, rewrite or refuse what clients send.
type BeforeSend struct {
	hook
	allowOnFailure bool
}

// BeforeSend returns that hook.
func (c *Caller) BeforeSend(e Endpoint, allowOnFailure bool) *BeforeSend {
	return &BeforeSend{c.hook("before_send", e), allowOnFailure}
}

type verdict struct {
	Action string `json:"action"`
	Reason string `json:"reason"`
	// Who sends what to whom stays as it is: rights and dedupe depend on it.
	Message *struct {
		Type    *int32  `json:"type"`
		Content *string `json:"content"`
		Extra   *[]byte `json:"extra"`
	} `json:"message"`
}

func (v *verdict) read(status int, body []byte) error {
	switch {
	case status == http.StatusNoContent:
		v.Action = "allow"
	case status != http.StatusOK:
		return errStatus(status)
	case json.Unmarshal(body, v) != nil:
		return errors.New("the response is not the JSON of a verdict")
	case v.Action != "allow" && v.Action != "rewrite" && v.Action != "refuse":
		return errors.New("action is not allow, rewrite or refuse")
	case v.Action == "rewrite" && v.Message == nil:
		return errors.New("a rewrite has no message")
	}
	return nil
}

// Review may change m. An error says why it must not be sent.
func (b *BeforeSend) Review(ctx context.Context, m *protocol.MessageCommand, device, clientAddress string) error {
	request := struct {
		Hook          string `json:"hook"`
		Message       asJSON `json:"message"`
		DeviceID      string `json:"device_id"`
		ClientAddress string `json:"client_address"`
	}{b.name, asJSON{m}, device, clientAddress}

	var v verdict
	if !b.call(ctx, rand.Text(), request, v.read) {
		if b.allowOnFailure {
			return nil
		}
		return status.Error(codes.Unavailable, "the application's before-send hook did not answer")
	}
	switch v.Action {
	case "refuse":
		return status.Error(codes.PermissionDenied, reason(v.Reason, "the application refused the message"))
	case "rewrite":
		replace(&m.Type, v.Message.Type)
		replace(&m.Content, v.Message.Content)
		replace(&m.Extra, v.Message.Extra)
	}
	return nil
}

func replace[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
