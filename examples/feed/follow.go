package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/backend/backendconnect"
)

// follower copies the feed into an index.
type follower struct {
	url, apiKey string
	pause       time.Duration
}

// run goes on from the index's token until ctx ends, or something fails that waiting would not cure.
func (f *follower) run(ctx context.Context, x *index) error {
	api := backendconnect.NewBackendClient(&http.Client{Timeout: 30 * time.Second}, f.url)
	token, err := x.token(ctx)
	if err != nil {
		return err
	}
	for {
		req := connect.NewRequest(&backend.ReadFeedRequest{PageToken: token})
		req.Header().Set("Authorization", "Bearer "+f.apiKey)
		resp, err := api.ReadFeed(ctx, req)
		switch code := connect.CodeOf(err); {
		case err == nil:
			page := resp.Msg
			if err := x.apply(ctx, token, page); err != nil {
				return fmt.Errorf("store a page: %w", err)
			}
			token = page.GetNextPageToken()
			if page.GetTruncated() {
				log.Print("some entries left the archive before they were read, so the index lacks them")
			}
			if entries, deleted := len(page.GetEntries()), len(page.GetDeleted()); entries+deleted > 0 {
				log.Printf("read %d entries and %d deletions", entries, deleted)
				continue // Only an empty page means that there is no more.
			}
		case code == connect.CodeUnavailable || code == connect.CodeDeadlineExceeded:
			log.Printf("will try again: %v", err) // Holdfast or PostgreSQL is away. The token stays good.
		case code == connect.CodeFailedPrecondition && token != "":
			return fmt.Errorf("read the feed (if PostgreSQL was restored from a backup, delete the index and start again): %w", err)
		default:
			return fmt.Errorf("read the feed: %w", err)
		}

		select {
		case <-time.After(f.pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
