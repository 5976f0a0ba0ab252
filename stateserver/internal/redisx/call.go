package redisx

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// Call is a command on its way to Redis. It belongs to a pipeline until done is closed.
type Call struct {
	ctx     context.Context //nolint:containedctx // a call is a request in a queue
	script  *Script
	key     string // any of its keys
	command []any
	bytes   int  // of its arguments, or of its reply if it is large
	large   bool // it is a read with a large reply
	queued  time.Time

	backedSlot string // its slot, if it runs a backed variant
	restores   int

	done  chan struct{}
	reply Reply
	err   error
}

// Run runs the script and waits for its reply.
func (s *Script) Run(ctx context.Context, keys []string, args ...any) (Reply, error) {
	return s.Start(ctx, keys, args...).Wait()
}

// RunLarge is [Script.Run] for a read whose reply has about so many bytes. It goes in the pipeline for large reads.
func (s *Script) RunLarge(ctx context.Context, bytes int, keys []string, args ...any) (Reply, error) {
	return s.prepare(ctx, &Call{bytes: bytes, large: true}, keys, args).Wait()
}

// Start queues the script, and does not wait for it.
func (s *Script) Start(ctx context.Context, keys []string, args ...any) *Call {
	return s.prepare(ctx, &Call{bytes: Reply(args).Size()}, keys, args)
}

// StartCommand queues a plain Redis command whose first argument is its only key.
func (db *DB) StartCommand(ctx context.Context, name, key string, args ...any) *Call {
	return (&Script{Name: name, db: db}).start(ctx, &Call{key: key, command: append([]any{name, key}, args...)})
}

func (s *Script) command(keys []string, args []any) []any {
	command := append(make([]any, 0, 4+len(keys)+len(args)), "evalsha", &s.hash, len(keys))
	for i := range keys {
		command = append(command, &keys[i]) // Unlike a string, a pointer fits an interface without allocating.
	}
	return append(append(command, s.db.Now().UnixMilli()), args...)
}

func (s *Script) start(ctx context.Context, c *Call) *Call {
	c.ctx, c.script, c.queued, c.done = ctx, s, time.Now(), make(chan struct{})
	s.db.send(c)
	return c
}

func (db *DB) send(c *Call) {
	if db.single != nil {
		db.single.pipelineFor(c).enqueue(c)
	} else {
		db.shards.route(c)
	}
}

// Wait returns the call's reply. It gives up when the call's context ends or the DB is closed.
func (c *Call) Wait() (Reply, error) {
	select {
	case <-c.done: // A reply that is there counts, even if the context has ended.
		return c.reply, c.err
	default:
	}
	select {
	case <-c.done:
		return c.reply, c.err
	case <-c.ctx.Done():
	case <-c.script.db.closed:
	}
	if c.script.durable { // It may yet store something, which nobody will push.
		c.script.db.failures.noteUncertain()
	}
	return nil, ErrUnavailable
}

// RunEach runs a call for each item, all at once, and returns the replies in order, with nil for a call that failed.
func RunEach[T any](items []T, start func(int, T) *Call) (replies []Reply, failure error) {
	calls := make([]*Call, len(items))
	for i, item := range items {
		calls[i] = start(i, item)
	}
	replies = make([]Reply, len(items))
	for i, c := range calls {
		r, err := c.Wait()
		replies[i], failure = r, PreferRetryable(failure, err)
	}
	return replies, failure
}

// PreferRetryable picks one of two errors, which may be nil. It picks [ErrScript] last, since no retry cures that.
func PreferRetryable(a, b error) error {
	if errors.Is(a, ErrScript) {
		return cmp.Or(b, a)
	}
	return cmp.Or(a, b)
}
