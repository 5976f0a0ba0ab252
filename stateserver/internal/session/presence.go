package session

import (
	"context"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

// Grace is for how long a closed connection leaves a tombstone. Its user still counts as online for those who watch, so
// that a reconnect does not show.
const Grace = 10 * time.Second

// Presence is what those who watch a user are told, and who they are.
type Presence struct {
	Online   bool     // they have a connection, or had one within [Grace]
	Devices  []string // as from [Store.Devices]
	LastSeen int64    // when the user last logged in, was renewed or closed a connection, in Unix ms; 0 if not known
	Blocks   bool     // the user blocks the one who asks, and nothing else is set
	Watchers []string // gateways
}

// Presence reads the presence of users. If gateway is not empty, it is one of their watchers for [state.RenewTTL].
// blockField, unless empty, is the field of an inbox's meta that would block the one who asks.
func (s *Store) Presence(ctx context.Context, users []string, gateway, blockField string) ([]Presence, error) {
	replies, err := redisx.RunEach(users, func(_ int, user string) *redisx.Call {
		return s.presence.Start(ctx, s.keys(user), gateway, blockField)
	})
	if err != nil {
		return nil, err
	}
	devices, err := s.covered(ctx, replies)
	if err != nil {
		return nil, err
	}
	all := make([]Presence, len(users))
	for i, r := range replies {
		all[i] = Presence{
			Online: len(devices[i]) > 0 || r.Int(1) == 1, Devices: devices[i], LastSeen: r.Int(2), Watchers: r.Strings(3), Blocks: r.Int(4) == 1,
		}
	}
	return all, nil
}
