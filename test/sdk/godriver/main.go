// Godriver is the Go client's driver for the tests in test/sdk, whose package doc says what it must do.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) != 6 {
		return errors.New("usage: godriver URL TOKEN PEER GROUP TOPIC SENDS")
	}
	sends, err := strconv.Atoi(args[5])
	if err != nil {
		return err
	}
	client := holdfast.New(holdfast.Config{
		URL:        args[0],
		Token:      holdfast.StaticToken(args[1]),
		DeviceID:   "driver",
		MinBackoff: time.Millisecond,
		MaxBackoff: 20 * time.Millisecond,
		Store:      &flakyStore{cursors: make(map[holdfast.Stream]holdfast.Cursor)},
		OnState: func(e holdfast.StateEvent) {
			if e.State == holdfast.Connected {
				fmt.Println("connected")
			}
		},
	})
	defer client.Close()

	senders, ctx := errgroup.WithContext(context.Background())
	if err := client.Subscribe(ctx, args[4], holdfast.Replay); err != nil {
		return err
	}
	for _, to := range []holdfast.Stream{holdfast.User(args[2]), holdfast.Group(args[3]), holdfast.Topic(args[4])} {
		senders.Go(func() error {
			for n := range sends {
				at, err := client.Send(ctx, holdfast.Message{To: to, Content: strconv.Itoa(n)})
				if err != nil {
					return err
				}
				fmt.Println("sent", to, at.Seq, n)
			}
			return nil
		})
	}
	if err := senders.Wait(); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, client.Err())
}

type flakyStore struct {
	cursors map[holdfast.Stream]holdfast.Cursor
	commits int
}

func (s *flakyStore) Cursors(context.Context) ([]holdfast.Cursor, error) {
	return slices.Collect(maps.Values(s.cursors)), nil
}

func (s *flakyStore) Commit(_ context.Context, u holdfast.Update) error {
	if s.commits++; s.commits%1000 == 300 {
		return errors.New("failed before saving")
	}
	at := u.Cursor
	s.cursors[at.Stream] = at
	switch {
	case u.Message != nil:
		fmt.Println("message", at.Stream, at.Seq, u.Message.From, u.Message.Content)
	case u.Membership != nil:
		fmt.Println("membership", at.Stream, at.Seq)
	case u.Begin != nil:
		fmt.Println("begin", at.Stream, at.Seq)
	default:
		fmt.Println("unknown", at.Stream, at.Seq)
	}
	if s.commits%1000 == 700 {
		return errors.New("failed after saving")
	}
	return nil
}
