package offline

import (
	"context"
	"slices"
)

// At most scanners × scanBatch = 128 lookups of members are queued at once. That is half of a batch, so they do not
// delay the sends that share their pipeline.
const (
	scanners  = 2
	scanBatch = 64
)

// presence finds out who has no connection.
type presence struct {
	devices func(ctx context.Context, users []string) ([][]string, error)
	slots   chan struct{}
}

func newPresence(devices func(context.Context, []string) ([][]string, error)) *presence {
	return &presence{devices: devices, slots: make(chan struct{}, scanners)}
}

// absent returns the users who have no connection. It looks up all at once, and so is for a few users only.
func (p *presence) absent(ctx context.Context, users []string) (absent []string, err error) {
	devices, err := p.devices(ctx, users)
	for i := range devices {
		if len(devices[i]) == 0 {
			absent = append(absent, users[i])
		}
	}
	return absent, err
}

// scan is absent for many users. It takes turns with other scans.
func (p *presence) scan(ctx context.Context, users []string) (absent []string, err error) {
	for batch := range slices.Chunk(users, scanBatch) {
		select {
		case p.slots <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		found, err := p.absent(ctx, batch)
		<-p.slots
		if err != nil {
			return nil, err
		}
		absent = append(absent, found...)
	}
	return absent, nil
}
