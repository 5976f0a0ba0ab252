package hook

import (
	"context"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Offline tells the application of messages to users who are not connected.
type Offline struct{ hook }

// Offline returns the offline hook at an endpoint.
func (c *Caller) Offline(e Endpoint) *Offline { return &Offline{c.hook("offline", e)} }

// Call is what the offline hook is told.
type Call struct {
	ID      string
	Users   []string
	Badges  map[string]uint32 // by user; may be nil
	Unread  bool              // the users were connected, and have not read the message in time
	Message *protocol.MessageCommand
	Cursor  *protocol.Cursor
}

// Notify makes one attempt, and reports whether the application took it.
func (o *Offline) Notify(ctx context.Context, c Call) bool {
	request := struct {
		Hook    string            `json:"hook"`
		ID      string            `json:"id"`
		UserIDs []string          `json:"user_ids"`
		Message asJSON            `json:"message"`
		Cursor  asJSON            `json:"cursor"`
		Badges  map[string]uint32 `json:"badges,omitempty"`
		Unread  bool              `json:"unread,omitempty"`
	}{o.name, c.ID, c.Users, asJSON{c.Message}, asJSON{c.Cursor}, c.Badges, c.Unread}

	return o.call(ctx, c.ID, request, func(status int, _ []byte) error {
		if status/100 != 2 {
			return errStatus(status)
		}
		return nil
	})
}
