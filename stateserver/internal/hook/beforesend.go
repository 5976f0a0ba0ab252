package hook

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/jsonobject"
)

// BeforeSend lets the application allow, rewrite or refuse what clients send.
type BeforeSend struct {
	hook
	allowOnFailure bool
}

// BeforeSend returns the before-send hook at an endpoint.
func (c *Caller) BeforeSend(e Endpoint, allowOnFailure bool) *BeforeSend {
	return &BeforeSend{c.hook("before_send", e), allowOnFailure}
}

// verdict is the hook's answer. The zero value allows the message as it is.
type verdict struct {
	refusal error
	// These are what a rewrite replaces; a nil one is left as it is. The sender, receiver and uuid cannot change, since
	// rights and dedupe depend on them.
	messageType *int32
	content     *string
	extra       *[]byte
}

func (b *BeforeSend) readVerdict(code int, body []byte) (verdict, error) {
	if code == http.StatusNoContent {
		return verdict{}, nil
	} else if code != http.StatusOK {
		return verdict{}, errStatus(code)
	}
	answer, err := jsonobject.ParseLenient(body)
	if err != nil {
		return verdict{}, fmt.Errorf("the response is %w", err)
	}
	switch action, _ := answer.Text("action"); action {
	case "allow":
		return verdict{}, nil
	case "refuse":
		return verdict{refusal: status.Error(codes.PermissionDenied, b.reason(answer, "the application refused the message"))}, nil
	case "rewrite":
		return readRewrite(answer)
	default:
		return verdict{}, cmp.Or(answer.Err(), errors.New("action is not allow, rewrite or refuse"))
	}
}

func readRewrite(answer *jsonobject.Object) (verdict, error) {
	raw, given := answer.Raw("message")
	if !given {
		return verdict{}, cmp.Or(answer.Err(), errors.New("a rewrite has no message"))
	}
	m, err := jsonobject.ParseLenient(raw)
	if err != nil {
		return verdict{}, fmt.Errorf("message is %w", err)
	}
	v := verdict{messageType: optional(m.Int32("type")), content: optional(m.Text("content")), extra: optional(m.Bytes("extra"))}
	if m.Err() != nil {
		return verdict{}, fmt.Errorf("message.%w", m.Err())
	}
	return v, nil
}

// Review shows a message to the application, which may rewrite it in place. An error says why it must not be sent.
func (b *BeforeSend) Review(ctx context.Context, m *protocol.MessageCommand, device, clientAddress string) error {
	request := struct {
		Hook          string `json:"hook"`
		Message       asJSON `json:"message"`
		DeviceID      string `json:"device_id"`
		ClientAddress string `json:"client_address"`
	}{b.name, asJSON{m}, device, clientAddress}

	var v verdict
	ok := b.call(ctx, rand.Text(), request, func(code int, body []byte) (err error) {
		v, err = b.readVerdict(code, body)
		return err
	})
	if !ok {
		if b.allowOnFailure {
			return nil
		}
		return status.Error(codes.Unavailable, "the application's before-send hook did not answer")
	}
	replace(&m.Type, v.messageType)
	replace(&m.Content, v.content)
	replace(&m.Extra, v.extra)
	return v.refusal
}

func optional[T any](value T, given bool) *T {
	if !given {
		return nil
	}
	return &value
}

func replace[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
