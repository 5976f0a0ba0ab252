package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/backend/backendconnect"
	"github.com/holdfast-im/holdfast/api/protocol"
)

const (
	topic = "demo.price"
	// minInterval limits the rate of ticks, so that several open pages do not multiply it. It is a little less than the
	// 500 ms at which a page asks, so that a single page is never refused.
	minInterval = 400 * time.Millisecond
	chartPoints = 60
	meanCents   = 128_00
)

// ticker publishes a made-up price as an application's backend would: each change as a message, and the recent ones as
// the topic's snapshot.
type ticker struct {
	backend backendconnect.BackendClient

	mu     sync.Mutex // held while publishing, so that snapshots follow their messages
	last   time.Time
	prices []int // in cents, oldest first
}

func newTicker(api backendconnect.BackendClient) *ticker {
	t := &ticker{backend: api, prices: []int{meanCents}}
	for len(t.prices) < chartPoints {
		t.prices = append(t.prices, t.next())
	}
	return t
}

// next returns the next price: a random step, with a pull towards the mean.
func (t *ticker) next() int {
	price := t.prices[len(t.prices)-1]
	return price + mathrand.N(121) - 60 + (meanCents-price)/30
}

// tick publishes one price, unless another page's request is doing so or just has.
func (t *ticker) tick(ctx context.Context, _ *http.Request) error {
	if !t.mu.TryLock() {
		return nil
	}
	defer t.mu.Unlock()
	if time.Since(t.last) < minInterval {
		return nil
	}
	t.last = time.Now()

	price := t.next()
	sent, err := t.backend.Send(ctx, connect.NewRequest(&backend.SendRequest{Message: &protocol.MessageCommand{
		Uuid:             rand.Text(),
		SenderId:         "demo",
		ReceiverId:       topic,
		ConversationType: protocol.ConversationTopic,
		Content:          strconv.Itoa(price),
	}}))
	if err != nil {
		return fmt.Errorf("publish a price: %w", err)
	}
	t.prices = append(t.prices[1:], price)
	state, err := json.Marshal(t.prices)
	if err != nil {
		return err
	}
	snapshot := &backend.PutSnapshotRequest{Cursor: sent.Msg.GetCursor(), Data: state}
	if _, err := t.backend.PutSnapshot(ctx, connect.NewRequest(snapshot)); err != nil {
		return fmt.Errorf("store the snapshot: %w", err)
	}
	return nil
}
