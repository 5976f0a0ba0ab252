package store

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"
)

const (
	// A call waits at most queueTimeout for its turn and then ioTimeout for Redis.
	queueTimeout = 2 * time.Second
	ioTimeout    = 3 * time.Second

	// Two pipelines keep Redis busy while one of them is on the wire. More
	// would only make each smaller, and every call dearer.
	pipelines    = 2
	pipelineSize = 256
	queueSize    = 4096 // beyond it, callers block
)

// pipe sends the calls that are waiting as one pipeline. A lone call goes at once.
//
// go-redis's own AutoPipeliner is experimental, and knows nothing of an empty
// script cache or of calls that have become too old to send.
type pipe struct {
	client   redis.UniversalClient
	log      *slog.Logger
	logEvery rate.Sometimes
	failures *prometheus.CounterVec

	queue   chan *call
	closed  chan struct{}
	workers sync.WaitGroup
}

// call belongs to the pipe until done is closed.
type call struct {
	ctx     context.Context //nolint:containedctx // a call is a request in a queue
	script  *script
	command []any
	queued  time.Time
	closed  <-chan struct{}

	done  chan struct{}
	reply reply
	err   error
}

func newPipe(client redis.UniversalClient, log *slog.Logger, metrics prometheus.Registerer) *pipe {
	p := &pipe{
		client:   client,
		log:      log,
		logEvery: rate.Sometimes{Interval: 10 * time.Second},
		failures: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_stateserver_redis_errors_total",
			Help: "Redis calls that failed, because Redis was full or unavailable.",
		}, []string{"reason"}),
		queue:  make(chan *call, queueSize),
		closed: make(chan struct{}),
	}
	p.failures.WithLabelValues("full")
	p.failures.WithLabelValues("unavailable")
	for range pipelines {
		p.workers.Go(p.work)
	}
	return p
}

func (p *pipe) close() {
	close(p.closed)
	p.workers.Wait()
}

func (p *pipe) start(ctx context.Context, sc *script, command []any) *call {
	c := &call{ctx: ctx, script: sc, command: command, queued: time.Now(), closed: p.closed, done: make(chan struct{})}
	select {
	case p.queue <- c:
	case <-ctx.Done():
	case <-p.closed:
	}
	return c
}

func (c *call) wait() (reply, error) {
	select {
	case <-c.done:
		return c.reply, c.err
	case <-c.ctx.Done():
	case <-c.closed:
	}
	return nil, ErrUnavailable
}

func (p *pipe) work() {
	batch := make([]*call, 0, pipelineSize)
	for {
		select {
		case c := <-p.queue:
			batch = p.gather(batch, c)
			p.send(batch)
			clear(batch)
			batch = batch[:0]
		case <-p.closed:
			return
		}
	}
}

// gather fills batch from c and the queue. It fails the calls that nobody waits
// for any more: a write must not take effect long after it was given up.
func (p *pipe) gather(batch []*call, c *call) []*call {
	now := time.Now()
	for {
		switch {
		case c.ctx.Err() != nil:
			c.err = ErrUnavailable
			close(c.done)
		case now.Sub(c.queued) > queueTimeout:
			p.finish(c, nil, context.DeadlineExceeded)
		default:
			batch = append(batch, c)
		}
		if len(batch) == pipelineSize {
			return batch
		}
		select {
		case c = <-p.queue:
		default:
			return batch
		}
	}
}

func (p *pipe) send(batch []*call) {
	ctx, cancel := context.WithTimeout(context.Background(), ioTimeout)
	defer cancel()

	// A restart, a failover or a new shard has an empty script cache. EVAL
	// fills it on the very node that needs it.
	if missed := p.exec(ctx, batch); len(missed) > 0 {
		for _, c := range missed {
			c.command[0], c.command[1] = "eval", c.script.source
		}
		p.exec(ctx, missed)
	}
}

// exec finishes all calls but those whose script Redis does not know.
func (p *pipe) exec(ctx context.Context, batch []*call) (missed []*call) {
	pipeline := p.client.Pipeline()
	commands := make([]*redis.Cmd, len(batch))
	for i, c := range batch {
		commands[i] = redis.NewCmd(ctx, c.command...)
		commands[i].SetFirstKeyPos(3)
		_ = pipeline.Process(ctx, commands[i]) // only queues it
	}
	_, failure := pipeline.Exec(ctx)

	for i, c := range batch {
		value, err := commands[i].Result()
		if value == nil && err == nil {
			err = failure // the command was never sent
		}
		if redis.HasErrorPrefix(err, "NOSCRIPT") && c.command[0] == "evalsha" {
			missed = append(missed, c)
			continue
		}
		p.finish(c, value, err)
	}
	return missed
}

func (p *pipe) finish(c *call, value any, err error) {
	defer close(c.done)
	switch {
	case err == nil:
		c.reply, _ = value.([]any)
		return
	case isFull(err):
		c.err = ErrFull
		p.failures.WithLabelValues("full").Inc()
	default:
		c.err = ErrUnavailable
		p.failures.WithLabelValues("unavailable").Inc()
	}
	p.logEvery.Do(func() { p.log.Warn("Redis calls are failing", "error", err) })
}
