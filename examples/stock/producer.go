package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/backend/backendconnect"
	"github.com/holdfast-im/holdfast/api/protocol"
)

// producer is the application's backend, and the topic's only writer.
type producer struct {
	url, apiKey          string
	count, snapshotEvery uint64
	interval             time.Duration
}

// nthChange stands in for the backend's own database: it lets a producer that starts again know every change, and so
// the totals.
func nthChange(n uint64) change {
	items := []string{"bolts", "nuts", "screws", "washers"}
	r := rand.New(rand.NewPCG(n, 0))
	return change{Item: items[r.IntN(len(items))], Delta: []int{-3, -2, -1, 1, 2, 5, 10}[r.IntN(7)]}
}

func totalsAfter(seq uint64) totals {
	t := totals{}
	for n := range seq {
		c := nthChange(n + 1)
		t[c.Item] += c.Delta
	}
	return t
}

func (p *producer) run(ctx context.Context) error {
	api := backendconnect.NewBackendClient(&http.Client{Timeout: 30 * time.Second}, p.url,
		connect.WithInterceptors(connect.UnaryInterceptorFunc(p.authorizeAndRetry)))

	history, err := api.GetHistory(ctx, connect.NewRequest(&backend.GetHistoryRequest{Stream: protocol.KindTopic.Stream(topic), Limit: 1}))
	if err != nil {
		return fmt.Errorf("find the end of the topic: %w", err)
	}
	at := history.Msg.GetHead()
	stock := totalsAfter(at.GetSeq())

	for range p.count {
		n := at.GetSeq() + 1
		c := nthChange(n)
		sent, err := api.Send(ctx, connect.NewRequest(&backend.SendRequest{Message: &protocol.MessageCommand{
			Uuid:             fmt.Sprintf("%s/%d", at.GetEpoch(), n), // A retry has the same ID, so it is stored once.
			SenderId:         "inventory",
			ReceiverId:       topic,
			ConversationType: protocol.ConversationTopic,
			Content:          string(mustJSON(c)),
		}}))
		if err != nil {
			return fmt.Errorf("send change %d: %w", n, err)
		}
		if at = sent.Msg.GetCursor(); at.GetSeq() != n {
			return fmt.Errorf("change %d was stored as #%d: the topic has another writer, or was emptied", n, at.GetSeq())
		}
		stock[c.Item] += c.Delta

		// The cursor is the watermark: it says exactly which changes the snapshot includes.
		if p.snapshotEvery > 0 && n%p.snapshotEvery == 0 {
			snapshot := &backend.PutSnapshotRequest{Cursor: at, Data: mustJSON(stock)}
			if _, err := api.PutSnapshot(ctx, connect.NewRequest(snapshot)); err != nil {
				return fmt.Errorf("store the snapshot at %d: %w", n, err)
			}
		}
		time.Sleep(p.interval)
	}
	fmt.Printf("#%d %v\n", at.GetSeq(), stock)
	return nil
}

// authorizeAndRetry adds the API key, and retries during a short outage. Every write of the API is safe to repeat.
func (p *producer) authorizeAndRetry(next connect.UnaryFunc) connect.UnaryFunc {
	const tries = 10
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		req.Header().Set("Authorization", "Bearer "+p.apiKey)
		for try := 1; ; try++ {
			resp, err := next(ctx, req)
			if err == nil || connect.CodeOf(err) != connect.CodeUnavailable || try == tries {
				return resp, err
			}
			log.Printf("trying again: %v", err)
			time.Sleep(time.Second)
		}
	}
}

func mustJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // Strings and numbers always encode.
	}
	return data
}
