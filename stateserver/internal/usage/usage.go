// Package usage stores how much of something each user has used in a period, which begins with their first charge.
//
// A Counter only counts, and its callers enforce the limits. It is safe for concurrent use.
package usage

import (
	"context"
	"embed"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
)

//go:embed lua
var files embed.FS

// Usage is what a user has used in their current period.
type Usage struct {
	Amount int64
	Ends   time.Time
}

// Counter is one count for each user.
type Counter struct {
	db     *redisx.DB
	key    string
	period time.Duration
	charge *redisx.Script
}

// NewCounter returns the counts under a key of each user's slot, which start afresh after period.
func NewCounter(db *redisx.DB, key string, period time.Duration) *Counter {
	return &Counter{db, key, period, db.Lua().With("usage", files, nil).Script("charge", "int even_if_full")}
}

// SentBytes returns the count of the bytes that each user has sent in their day.
func SentBytes(db *redisx.DB) *Counter { return NewCounter(db, "usage", 24*time.Hour) }

// Charge adds to a user's usage and returns it. Charging 0 only reads.
func (c *Counter) Charge(ctx context.Context, user string, amount int64) (Usage, error) {
	id := binary.BigEndian.AppendUint32(nil, rand.Uint32())
	r, err := c.charge.Run(ctx, c.db.Keys(protocol.KindUser.Stream(user), c.key), amount, id, c.period.Milliseconds())
	return Usage{r.Int(0), time.UnixMilli(r.Int(1))}, err
}
