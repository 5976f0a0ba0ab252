package main

import (
	"context"
	"fmt"
	"log"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// consume follows the topic into a SQLite file until ctx ends or the client stops.
func consume(ctx context.Context, url, token, path string) error {
	l, err := openLedger(ctx, path)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	defer l.db.Close()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	client := holdfast.New(holdfast.Config{
		URL:   url,
		Token: holdfast.StaticToken(token),
		Store: printingLedger{l},
		OnState: func(e holdfast.StateEvent) {
			switch e.State {
			case holdfast.Disconnected:
				log.Printf("not connected: %v", e.Err)
			case holdfast.Closed:
				fail(e.Err)
			}
		},
		OnStream: func(e holdfast.StreamEvent) {
			switch {
			case e.Stream != holdfast.Topic(topic):
			case e.State == holdfast.StreamLive:
				log.Print("up to date")
			case e.State == holdfast.StreamInterrupted:
				log.Printf("will try again: %v", e.Err)
			case e.State == holdfast.StreamEnded:
				fail(e.Err)
			}
		},
	})
	defer client.Close()

	if err := client.Subscribe(ctx, topic, holdfast.Replay); err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// printingLedger shows the totals after each commit.
type printingLedger struct{ *ledger }

func (l printingLedger) Commit(ctx context.Context, u holdfast.Update) error {
	return l.CommitBatch(ctx, []holdfast.Update{u})
}

func (l printingLedger) CommitBatch(ctx context.Context, updates []holdfast.Update) error {
	if err := l.ledger.CommitBatch(ctx, updates); err != nil || updates[0].Cursor.Stream != holdfast.Topic(topic) {
		return err
	}
	seq, stock, err := l.read(ctx)
	if err == nil {
		fmt.Printf("#%d %v\n", seq, stock)
	}
	return err
}
