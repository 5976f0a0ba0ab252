package store

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"
)

const (
	// A call waits at most queueTimeout for its turn and then ioTimeout for
	// Redis, of which replicaTimeout may be for the replicas.
	queueTimeout   = 2 * time.Second
	ioTimeout      = 3 * time.Second
	replicaTimeout = time.Second
)

// pipe takes calls to the lanes of their masters, and settles them.
//
// go-redis's own AutoPipeliner is experimental, and knows nothing of an empty
// script cache or of calls that have become too old to send.
type pipe struct {
	replicas int // that must confirm
	log      *slog.Logger
	logEvery rate.Sometimes
	failures *prometheus.CounterVec

	only   *master // nil in a Cluster
	shards *shards // nil otherwise

	closed  chan struct{}
	workers sync.WaitGroup
}

// call belongs to the pipe until done is closed.
type call struct {
	ctx     context.Context //nolint:containedctx // a call is a request in a queue
	script  *script
	key     string // any of its keys
	command []any
	queued  time.Time
	closed  <-chan struct{}

	done  chan struct{}
	reply reply
	err   error
}

func newPipe(client redis.UniversalClient, cfg Config) *pipe {
	p := &pipe{
		replicas: cfg.WaitReplicas,
		log:      cfg.Logger,
		logEvery: rate.Sometimes{Interval: 10 * time.Second},
		failures: promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_stateserver_redis_errors_total",
			Help: "Redis calls that failed, because Redis was full or unavailable, or too few replicas confirmed them.",
		}, []string{"reason"}),
		closed: make(chan struct{}),
	}
	for _, reason := range []string{"full", "unavailable", "unconfirmed"} {
		p.failures.WithLabelValues(reason)
	}
	switch client := client.(type) {
	case *redis.ClusterClient:
		p.shards = newShards(p, client)
	case *redis.Client:
		p.only = newMaster(p, client)
	}
	return p
}

func (p *pipe) close() {
	close(p.closed)
	if p.only != nil {
		p.only.close()
	} else {
		p.shards.close()
	}
	p.workers.Wait()
}

func (p *pipe) start(ctx context.Context, sc *script, key string, command []any) *call {
	c := &call{ctx: ctx, script: sc, key: key, command: command, queued: time.Now(), closed: p.closed, done: make(chan struct{})}
	if p.only != nil {
		p.only.lane(c).enqueue(c)
	} else {
		p.shards.route(c)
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

func (p *pipe) fail(c *call, cause error) {
	defer close(c.done)
	var reason string
	switch {
	case errors.Is(cause, errShortfall):
		c.err, reason = unconfirmedError{}, "unconfirmed"
	case isFull(cause):
		c.err, reason = ErrFull, "full"
	default:
		c.err, reason = ErrUnavailable, "unavailable"
	}
	p.failures.WithLabelValues(reason).Inc()
	p.logEvery.Do(func() { p.log.Warn("Redis calls are failing", "error", describe(cause)) })
}

// isFull also knows the wording of Redis 6, which wraps the errors of scripts.
func isFull(err error) bool {
	return redis.IsOOMError(err) || strings.Contains(err.Error(), "OOM command not allowed")
}

// describe leaves out the arguments, which Redis quotes if it does not know a command.
func describe(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return text
}
