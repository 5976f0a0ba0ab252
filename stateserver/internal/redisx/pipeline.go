package redisx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-im/holdfast/stateserver/internal/batching"
)

const (
	// A call waits at most queueTimeout for its turn and then ioTimeout for Redis, of which replicaTimeout may be for
	// the replicas.
	queueTimeout   = 2 * time.Second
	ioTimeout      = 3 * time.Second
	replicaTimeout = time.Second

	// pipelineWorkers is how many batches of a pipeline may be in flight. Two keep Redis busy while one is on the wire.
	// More would only make each batch smaller, and so every call dearer.
	pipelineWorkers = 2
	// A batch ends with the call that takes it to one of these. Redis holds all of its arguments and replies at once,
	// and serves nobody else meanwhile.
	batchCalls = 256
	batchBytes = 512 << 10

	maxPause  = 5 * time.Millisecond // after a full batch of large reads
	queueSize = 4096                 // beyond it, callers block
)

var errUnconfirmed = errors.New("too few replicas confirmed a write")

// master is the pipelines to one Redis. Large reads have their own, and so have calls that wait for replicas, so that
// no other call waits behind them.
type master struct {
	plain, large, confirmed *pipeline
	closed                  chan struct{}
	used                    time.Time // kept by shards, under its lock
}

func newMaster(db *DB, client *redis.Client) *master {
	m := &master{closed: make(chan struct{})}
	client = client.WithTimeout(ioTimeout) // The client's own timeout is meant for finding masters.
	open := func(replicas, workers int) *pipeline {
		p := &pipeline{db: db, client: client, replicas: replicas, queue: make(chan *Call, queueSize), closed: m.closed}
		for range workers {
			db.workers.Go(p.work)
		}
		return p
	}
	m.plain, m.large = open(0, pipelineWorkers), open(0, 1)
	if db.WaitReplicas > 0 {
		m.confirmed = open(db.WaitReplicas, pipelineWorkers)
	}
	return m
}

func (m *master) pipelineFor(c *Call) *pipeline {
	switch {
	case c.script.durable && m.confirmed != nil:
		return m.confirmed
	case c.large:
		return m.large
	default:
		return m.plain
	}
}

// pipeline is a queue of calls, whose workers send all that are waiting to Redis as one batch. A lone call goes at
// once. The AutoPipeliner of go-redis is experimental, and handles neither an empty script cache nor calls that are too
// old.
type pipeline struct {
	db       *DB
	client   *redis.Client
	replicas int
	queue    chan *Call
	closed   <-chan struct{}

	gathering    sync.Mutex
	sending      atomic.Int32 // batches in flight
	unresponsive atomic.Bool  // the last batch got no answer
	passed       atomic.Bool  // its master has passed the gate, and has refused no call since
}

func (p *pipeline) enqueue(c *Call) {
	select {
	case p.queue <- c:
	case <-c.ctx.Done():
	case <-p.closed:
	}
}

func (p *pipeline) work() {
	buffer := make([]*Call, 0, batchCalls)
	for {
		batch, full, open := p.next(buffer)
		if !open {
			return
		}
		if len(batch) == 0 {
			continue
		}
		started := time.Now()
		p.send(batch)
		if full && batch[0].large {
			// Pause, so that large reads take at most half of the time of Redis and of whoever gets them.
			time.Sleep(min(time.Since(started), maxPause))
		}
		clear(batch)
	}
}

// next waits for a batch. One worker does so at a time, or each would take a part of the calls that arrive together.
func (p *pipeline) next(buffer []*Call) (batch []*Call, full, open bool) {
	p.gathering.Lock()
	defer p.gathering.Unlock()
	select {
	case c := <-p.queue:
		batching.Settle(p.queue)
		batch, full = p.gather(buffer, c)
		return batch, full, true
	case <-p.closed:
		return nil, false, false
	}
}

// gather fills batch from c and the queue, and reports whether it is full. It fails the calls that nobody waits for any
// more, since a write must not take effect long after it was given up.
func (p *pipeline) gather(batch []*Call, c *Call) (_ []*Call, full bool) {
	now, bytes := time.Now(), 0
	for {
		switch {
		case c.ctx.Err() != nil:
			c.err = ErrUnavailable
			close(c.done)
		case now.Sub(c.queued) > queueTimeout:
			p.db.failures.fail(c, context.DeadlineExceeded)
		default:
			batch, bytes = append(batch, c), bytes+c.bytes
		}
		if len(batch) == batchCalls || bytes >= batchBytes {
			return batch, true
		}
		select {
		case c = <-p.queue:
		default:
			return batch, false
		}
	}
}

func (p *pipeline) send(batch []*Call) {
	p.sending.Add(1)
	defer p.sending.Add(-1)
	ctx, cancel := context.WithTimeout(context.Background(), ioTimeout)
	defer cancel()

	// Redis has an empty script cache after a restart or a failover, or as a new shard. EVAL fills it on that very
	// node.
	if missed := p.exec(ctx, batch); len(missed) > 0 {
		for _, c := range missed {
			c.command[0], c.command[1] = "eval", c.script.Source
		}
		p.exec(ctx, missed)
	}
}

// exchange sends one batch. failure is the first error of any command in it.
func (p *pipeline) exchange(ctx context.Context, batch []*Call) (commands []*redis.Cmd, wait *redis.Cmd, failure error) {
	request := p.client.Pipeline()
	commands = make([]*redis.Cmd, len(batch))
	for i, c := range batch {
		commands[i] = redis.NewCmd(ctx, c.command...)
		_ = request.Process(ctx, commands[i]) // only queues it
	}
	// A new connection passes the gate by itself. But a node of a Cluster keeps its connections when it becomes a master.
	if p.db.shards != nil && !p.passed.Load() {
		if failure = p.db.Gate.pass(ctx, p.client); failure != nil {
			return commands, nil, failure
		}
		p.passed.Store(true)
	}
	if p.replicas > 0 {
		// WAIT covers the writes of its own connection, so it must be in the same batch as they are.
		wait = request.Do(ctx, "wait", p.replicas, replicaTimeout.Milliseconds())
	}
	_, failure = request.Exec(ctx)
	return commands, wait, failure
}

// exec sends a batch and completes its calls, except those whose script Redis does not know, which it returns.
func (p *pipeline) exec(ctx context.Context, batch []*Call) (missed []*Call) {
	commands, wait, failure := p.exchange(ctx, batch)
	for pooled := pooledConnections(p.client); pooled > 0 && isClosedByPeer(failure); pooled-- {
		commands, wait, failure = p.exchange(ctx, batch)
	}
	_, answered := errors.AsType[redis.Error](failure)
	p.unresponsive.Store(failure != nil && !answered)
	unconfirmed := p.confirmation(wait)

	for i, c := range batch {
		value, err := commands[i].Result()
		switch {
		case err != nil:
		case value == nil:
			err = failure // the command was never sent
		default:
			err = unconfirmed
		}
		switch {
		case err == nil:
			reply, _ := value.([]any)
			if reply == nil {
				reply = Reply{value}
			}
			p.db.succeed(c, reply)
		case redis.HasErrorPrefix(err, "NOSCRIPT") && c.command[0] == "evalsha":
			missed = append(missed, c)
		case p.db.shards != nil:
			p.passed.Store(false)
			p.db.shards.retryOrFail(c, err)
		default:
			p.db.failures.fail(c, err)
		}
	}
	return missed
}

// confirmation checks the reply to WAIT. A timeout is no error there, only a count of replicas that is too low.
func (p *pipeline) confirmation(wait *redis.Cmd) error {
	if wait == nil {
		return nil
	}
	count, err := wait.Int()
	if err == nil && count < p.replicas {
		return fmt.Errorf("%w: %d of %d within %v", errUnconfirmed, count, p.replicas, replicaTimeout)
	}
	return err
}
