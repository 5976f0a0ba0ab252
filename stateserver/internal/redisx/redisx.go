// Package redisx runs Lua scripts on a single Redis, a Sentinel set or a Cluster, and knows nothing of what they store.
//
// Each script works in one hash slot and must be safe to repeat, because its outcome is unknown after [ErrUnavailable].
// Errors are gRPC status errors in words fit for a client, the only text here that mentions messages. Everything here
// is safe for concurrent use, and concurrent calls share pipelines.
package redisx

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
)

// ClockSkew is how far the clocks that scripts are given may differ between processes.
const ClockSkew = time.Minute

// Config describes a DB.
type Config struct {
	Name         string // keeps the keys of clusters that share a Redis apart
	WaitReplicas int    // how many replicas must have the writes of a [Lua.Durable] script before its call succeeds
	Logger       *slog.Logger
	Metrics      prometheus.Registerer // may be nil
	Now          func() time.Time      // nil: time.Now
	Backing      Backing               // may be nil
	Gate         Gate                  // that of the client's [Connection]
}

// DB is the keys of one Holdfast cluster, and the pipelines that reach them.
type DB struct {
	Config
	prefix   string
	scripts  []*Script
	failures *failures
	redeem   *Script

	single *master // nil in a Cluster
	shards *shards // nil otherwise

	closed  chan struct{}
	workers sync.WaitGroup
}

// New returns a DB that uses client, which comes from [NewClient], until it is closed. It does not wait for Redis.
func New(client redis.UniversalClient, cfg Config) (*DB, error) {
	if strings.ContainsAny(cfg.Name, "{}") {
		return nil, errors.New("the cluster's name must not contain braces")
	}
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	db := &DB{Config: cfg, prefix: "hf1:" + cmp.Or(cfg.Name, "holdfast") + ":", failures: newFailures(cfg), closed: make(chan struct{})}
	db.redeem = db.Lua().Script("redeem", "")
	switch client := client.(type) {
	case *redis.ClusterClient:
		db.shards = &shards{db: db, client: client, masters: map[*redis.Client]*master{}}
	case *redis.Client:
		db.single = newMaster(db, client)
	}
	return db, nil
}

// Close fails the calls that are waiting, and leaves the client open.
func (db *DB) Close() {
	close(db.closed)
	if db.single != nil {
		close(db.single.closed)
	} else {
		db.shards.close()
	}
	db.workers.Wait()
}

// slotEscaper keeps braces out of a slot's name, since Redis Cluster hashes what stands between a key's first braces.
var slotEscaper = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")

// Keys returns the keys of some parts of a slot, in the released format of docs/storage.md. They are slices of one
// string, which spares the hottest call four allocations.
func (db *DB) Keys(slot string, parts ...string) []string {
	const longPart = 12 // in bytes; a longer one only costs an allocation
	prefix := db.prefix + "{" + slotEscaper.Replace(slot) + "}:"
	var all strings.Builder
	all.Grow(len(parts) * (len(prefix) + longPart))
	keys := make([]string, len(parts))
	for i, part := range parts {
		start := all.Len()
		all.WriteString(prefix)
		all.WriteString(part)
		keys[i] = all.String()[start:]
	}
	return keys
}
