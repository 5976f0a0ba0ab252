package redisx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// mapPause is the pause before a call looks again for a slot that is moving, or for a Cluster that has never
	// answered.
	mapPause = 50 * time.Millisecond
	// idleMasterTTL is after how long an unused master may be closed. No call stays in a pipeline nearly that long.
	idleMasterTTL = time.Minute
)

var errNoMap = errors.New("no node of the cluster has answered yet")

// shards gives each master of a Cluster its own pipelines. go-redis keeps the map of slots, but its own pipelines end
// only when their slowest shard has answered, and cannot put a WAIT on the connection of a write.
type shards struct {
	db     *DB
	client *redis.ClusterClient

	// mapped is set once go-redis has a map. Until then each lookup waits for the network, so failedAt paces them.
	mapped   atomic.Bool
	failedAt atomic.Int64 // Unix ms

	mu      sync.Mutex
	masters map[*redis.Client]*master // nil once closed
}

func (s *shards) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.masters {
		close(m.closed)
	}
	s.masters = nil
}

func (s *shards) route(c *Call) {
	node, err := s.lookUp(c.ctx, c.key)
	if err != nil {
		s.retryOrFail(c, err)
		return
	}
	switch p := s.pipelineFor(node, c); {
	case p == nil: // The DB is closed, which Wait reports.
	case p.unresponsive.Load() && p.sending.Load() > 0:
		// The batch in flight will show whether the master is back. Fail meanwhile, since a caller that waited here
		// would hold up its calls to other shards.
		s.retryOrFail(c, fmt.Errorf("the master at %s does not answer", node.Options().Addr))
	default:
		p.enqueue(c)
	}
}

func (s *shards) lookUp(ctx context.Context, key string) (*redis.Client, error) {
	if s.mapped.Load() {
		return s.client.MasterForKey(ctx, key)
	}
	if time.Since(time.UnixMilli(s.failedAt.Load())) < mapPause {
		return nil, errNoMap
	}
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	node, err := s.client.MasterForKey(ctx, key)
	if err == nil || errors.Is(err, redis.ErrClusterTopologyUnhealthy) {
		s.mapped.Store(true)
	} else {
		s.failedAt.Store(time.Now().UnixMilli())
	}
	return node, err
}

func (s *shards) pipelineFor(node *redis.Client, c *Call) *pipeline {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.masters == nil {
		return nil
	}
	m, now := s.masters[node], time.Now()
	if m == nil {
		// The map is about to grow, so drop the masters that are no longer used.
		for other, idle := range s.masters {
			if now.Sub(idle.used) > idleMasterTTL {
				close(idle.closed)
				delete(s.masters, other)
			}
		}
		m = newMaster(s.db, node)
		s.masters[node] = m
	}
	m.used = now
	return m.pipelineFor(c)
}

// retryOrFail reloads the map of slots, which a failure may show to be out of date. A call that was sent to the wrong
// node is sent again, until queueTimeout is over.
//
// It does not follow ASK. A slot's new master refuses a script unless all of its keys exist, and most of ours name some
// that do not.
func (s *shards) retryOrFail(c *Call, err error) {
	if !isFull(err) && !isScriptError(err) {
		s.client.ReloadState(c.ctx) // in the background, and at most five times a second
	}
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	if (moved || ask || redis.IsTryAgainError(err)) && time.Since(c.queued) < queueTimeout-mapPause {
		time.AfterFunc(mapPause, func() { s.route(c) })
		return
	}
	s.db.failures.fail(c, err)
}
