package hook

import (
	"context"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Offline tells the application of messages to users who are not connected.
type Offline struct{ hook }

// Offline returns the offline hook at an endpoint.
func (c *Caller) Offline(e Endpoint) *Offline { return &Offline{c.hook("offline", e)} }

// Notify makes one attempt, and reports whether the application took it.
func (o *Offline) Notify(ctx context.Context, id string, users []string, m *protocol.MessageCommand, at *protocol.Cursor) bool {
	request := struct {
		Hook    string   `json:"hook"`
		ID      string   `json:"id"`
		UserIDs []string `json:"user_ids"`
		Message asJSON   `json:"message"`
		Cursor  asJSON   `json:"cursor"`
	}{o.name, id, users, asJSON{m}, asJSON{at}}

	return o.call(ctx, id, request, func(status int, _ []byte) error {
		if status/100 != 2 {
			return errStatus(status)
		}
		return nil
	})
}
