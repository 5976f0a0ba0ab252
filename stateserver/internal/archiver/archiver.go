// Package archiver keeps the archive in step with Redis: it copies what streams gain, restores the streams that Redis lacks, evicts
// those that are idle, and repairs a Redis that has gone back in time.
//
// The log is the outbox. A StateServer remembers which streams it has written, and copies each under the lock of its row in the
// archive: the entries after the row's head, and the fields that the slot's journal lists. Redis trims nothing that is not
// copied, and a sweep finds whatever a StateServer that died had yet to copy. So a send does no more than note a name.
//
//	queue.go, copy.go         from Redis to the archive
//	restore.go                and back
//	rewind.go                 finds that Redis has gone back in time
//	reconcile.go, rights.go   repair one stream then
//	peers.go, sweep.go        the work that one StateServer does for all
//
// An Archiver is safe for concurrent use. Its errors are gRPC status errors in words fit for a client.
package archiver

import (
	"cmp"
	"context"
	"embed"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/probetoken"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

//go:embed lua
var files embed.FS

// IDSuffix ends the ID of a StateServer that archives, which is how the others tell it from one that does not.
const IDSuffix = "+archive"

const (
	// checkInterval is how often the archive and Redis's masters are checked, and StateServers check in.
	checkInterval = 500 * time.Millisecond
	// stallInterval is how often the archive is checked for the locks of a StateServer that has frozen.
	stallInterval = 5 * time.Second
)

// Policy says what is archived, and for how long each store keeps it.
type Policy struct {
	Topics     func(id string) bool // may be nil
	TTL        time.Duration        // of an archived entry; 0: for ever
	EvictAfter time.Duration        // 0: Redis holds every stream
}

// Stores are what an Archiver works on. Their DB has the Archiver as its backing, and no gate, since they do the repair that the gate
// waits for.
type Stores struct {
	DB            *redisx.DB
	Streams       *stream.Store
	Groups        *group.Store
	Conversations *conversation.Store
	Sessions      *session.Store
}

// Server is what an Archiver needs of the rest of its StateServer.
type Server struct {
	ID          string
	Evict       func([]session.Eviction)
	OlderPeers  func() bool      // whether some StateServer may be of a version without an archive
	UncertainAt func() time.Time // as [redisx.DB.UncertainAt]
}

// Archiver is one StateServer's part in archiving.
type Archiver struct {
	policy  Policy
	archive *archive.Store
	log     *slog.Logger
	metrics *metrics
	stores  Stores
	server  Server
	scripts scripts

	queue        queue
	flushes      *semaphore.Weighted
	restores     singleflight.Group
	gate         gate
	peers        peers
	feedHead     atomic.Pointer[archive.Mark] // as of the last check; nil until one has succeeded
	sweepProblem atomic.Value                 // a string: why the last sweep failed, if that will recur
}

type scripts struct {
	copy, copied, probe, forget, drop, inspect, restoreBegin, restoreWrite, marker, checkIn *redisx.Script
}

// New returns an Archiver that can be given to a DB as its backing. It must be attached before it is used.
func New(store *archive.Store, policy Policy, log *slog.Logger) *Archiver {
	return &Archiver{policy: policy, archive: store, log: log, flushes: semaphore.NewWeighted(concurrentFlushes), gate: newGate(), peers: peers{sureAt: time.Now()}}
}

// Attach completes an Archiver. metrics may be nil.
func (a *Archiver) Attach(stores Stores, server Server, metrics prometheus.Registerer) {
	a.stores, a.server, a.metrics = stores, server, newMetrics(a, metrics)
	lua := stores.Streams.Lua.Backed(false).With("archiver", files, redisx.Settings{
		"RESTORE_TTL": 2 * restoreTimeout, "MIRRORED_PARTS": "'" + strings.Join(copiedParts, "', '") + "'",
	})
	a.scripts = scripts{
		copy:         lua.Script("copy", "int even_if_full stream slot parts entry tag filled page"),
		copied:       lua.Script("copied", "int even_if_full stream slot"),
		probe:        lua.Script("probe", "int stream slot entry tag"),
		forget:       lua.Script("forget", ""),
		drop:         lua.Script("drop", "stream slot idle"),
		inspect:      lua.Script("inspect", "int even_if_full stream slot age trim entry idle"),
		restoreBegin: lua.Script("restore_begin", "even_if_full stream slot"),
		restoreWrite: lua.Script("restore_write", "even_if_full stream slot parts"),
		marker:       lua.Script("marker", ""),
		checkIn:      lua.Script("check_in", "even_if_full"),
	}
}

// Backs implements [redisx.Backing].
func (a *Archiver) Backs(slot string) bool {
	kind, id, _ := strings.Cut(slot, ":")
	switch protocol.StreamKind(kind) {
	case protocol.KindGroup:
		return true
	case protocol.KindUser:
		return !probetoken.Owns(id) // So the probe neither fills the archive nor needs it.
	case protocol.KindTopic:
		return a.policy.Topics != nil && !probetoken.Owns(id) && a.policy.Topics(id)
	default:
		return false
	}
}

// Written implements [redisx.Backing].
func (a *Archiver) Written(slot string) { a.queue.add(slot, time.Time{}) }

// Run works until ctx ends. Then [Archiver.Finish] must be called.
func (a *Archiver) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { every(ctx, checkInterval, nil, a.checkArchive) })
	tasks.Go(func() { every(ctx, checkInterval, nil, a.checkIn) })
	tasks.Go(func() { every(ctx, checkInterval, a.gate.asked, newRewindWatch(a).check) })
	tasks.Go(func() { every(ctx, queueInterval, nil, a.copyDue) })
	tasks.Go(func() { every(ctx, checkInterval/2, nil, (&sweeper{Archiver: a}).step) })
	tasks.Go(func() { every(ctx, stallInterval, nil, func(ctx context.Context) { _ = a.archive.EndStalled(ctx) }) }) // It logs a failure.
	tasks.Wait()
}

// every calls do at once, and again after each pause or when woken, until ctx ends. wake may be nil.
func every(ctx context.Context, pause time.Duration, wake <-chan struct{}, do func(context.Context)) {
	for ctx.Err() == nil {
		do(ctx)
		select {
		case <-time.After(pause):
		case <-wake:
		case <-ctx.Done():
		}
	}
}

func (a *Archiver) checkArchive(ctx context.Context) {
	if head, err := a.archive.Check(ctx); err == nil {
		a.feedHead.Store(&head)
	}
}

// Finish copies what is still queued, as far as ctx allows, and leaves the rest to a sweep by another StateServer.
func (a *Archiver) Finish(ctx context.Context) {
	_ = a.Flush(ctx, a.queue.all()...) // What fails stays in the queue.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkInterval)
	defer cancel()
	a.checkOut(ctx)
}

// Status is the state of the archive, as /statusz gives it.
type Status struct {
	Problem    string  `json:"problem"`
	LagSeconds float64 `json:"lag_seconds"`
	Mixed      bool    `json:"mixed"`        // some StateServer may not be archiving
	Sweeping   bool    `json:"sweeping"`     // a sweep is owed
	AllInRedis bool    `json:"all_in_redis"` // no stream is evicted, or will be
}

// Status returns the state of the archive.
func (a *Archiver) Status() Status {
	v := a.peers.view()
	return Status{
		Problem: a.problem(), LagSeconds: a.lag().Seconds(),
		Mixed: v.mixed, Sweeping: v.sweepOwed() || a.queue.overflowed(), AllInRedis: a.policy.EvictAfter == 0 && v.allInRedis(),
	}
}

// lag returns the age of the oldest entry that is yet to be archived. While a sweep is looking for the entries that another StateServer
// has left, it assumes that there are some.
func (a *Archiver) lag() time.Duration { return max(a.queue.lag(), a.peers.unsureFor()) }

func (a *Archiver) problem() string {
	sweep, _ := a.sweepProblem.Load().(string)
	return cmp.Or(a.archive.Problem(), sweep)
}

// Misconfigured is [archive.Store.Misconfigured].
func (a *Archiver) Misconfigured() bool { return a.archive.Misconfigured() }
