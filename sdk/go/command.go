package holdfast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Page is a run of a stream's past entries.
type Page struct {
	// Entries are newest first. They have no Begin and no Previous.
	Entries []Update
	// More reports whether there are older ones: ask again before the last entry's Seq.
	More bool
}

// History returns up to limit entries of a stream with a Seq below before. A before of 0 starts at the newest, and a
// limit of 0 leaves it to the server. Direct messages are in the user's own inbox. No cursor moves.
func (c *Client) History(ctx context.Context, stream Stream, before uint64, limit int) (Page, error) {
	if _, _, err := protocol.ParseStream(string(stream)); err != nil {
		return Page{}, invalid("%v", err)
	}
	wireLimit, err := limitToWire(limit)
	if err != nil {
		return Page{}, err
	}
	defer c.trackCaller()()
	data := marshal(&protocol.HistoryCommand{Stream: string(stream), BeforeSeq: before, Limit: wireLimit})
	var reply *protocol.Command
	err = c.retry(ctx, func(s *session) (err error) {
		reply, err = c.call(ctx, s, protocol.CommandType_HISTORY, data)
		return err
	})
	if err != nil {
		return Page{}, err
	}
	var history protocol.HistoryReply
	if err := proto.Unmarshal(reply.GetData(), &history); err != nil {
		return Page{}, fmt.Errorf("read the history of %s: %w", stream, err)
	}
	page := Page{More: history.GetMore()}
	for _, entry := range history.GetEntries() {
		page.Entries = append(page.Entries, c.decodeEntry(entry))
	}
	return page, nil
}

func limitToWire(limit int) (uint32, error) {
	if limit < 0 {
		return 0, invalid("the limit is negative")
	}
	return uint32(min(limit, math.MaxInt32)), nil //nolint:gosec // In range.
}

// Call runs one of the application's own commands, whose types start at 1000, and returns the data of its reply. It
// waits for a connection, but never sends the command twice: after [ErrOutcomeUnknown], only the caller knows whether
// that is safe.
func (c *Client) Call(ctx context.Context, commandType int32, data []byte) ([]byte, error) {
	kind := protocol.CommandType(commandType)
	if kind < protocol.FirstApplicationType {
		return nil, invalid("command type %d is not an application's; those start at %d", commandType, protocol.FirstApplicationType)
	}
	defer c.trackCaller()()
	s, err := c.await(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := c.call(ctx, s, kind, data)
	if err != nil {
		return nil, err
	}
	return reply.GetData(), nil
}

// retry runs a command that is safe to repeat until it has a final answer. Each attempt waits for a session.
func (c *Client) retry(ctx context.Context, attempt func(*session) error) error {
	var waitErr error // It is final, even if it names a failed login that was worth a retry.
	err := c.repeat(ctx, func() error {
		var s *session
		if s, waitErr = c.await(ctx); waitErr != nil {
			return nil
		}
		return attempt(s)
	})
	return cmp.Or(waitErr, err)
}

// repeat calls attempt, with backoff, until it succeeds or is not worth another try.
func (c *Client) repeat(ctx context.Context, attempt func() error) error {
	exhausted := 0
	for failures := 0; ; failures++ {
		failure := attempt()
		if errors.Is(failure, errDisconnected) {
			continue // The manager backs off, and the next attempt waits for its connection.
		}
		if errors.Is(failure, ResourceExhausted) {
			exhausted++
		}
		if !retryable(failure) || exhausted >= exhaustedTries {
			return failure
		}
		if err := c.sleep(ctx, c.cfg.backoff(failures)); err != nil {
			return fmt.Errorf("%w; gave up: %w", failure, err)
		}
	}
}
