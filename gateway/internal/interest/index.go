// Package interest is what a gateway's loops know together about streams: which loops follow each, when each last had a
// push, and who was last found at the head of a group. An Index is safe for concurrent use.
package interest

import (
	"hash/maphash"
	"math/bits"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
)

// MaxLoops is how many loops an Index can tell apart.
const MaxLoops = 64

// Index is shared by the loops of one gateway.
type Index struct {
	origin time.Time
	seed   maphash.Seed

	mu    sync.Mutex
	loops map[string]uint64 // by stream, a bit for each loop that follows it
	// These have the time of the last push, by the hash of its stream. Streams share places, so a time may be too late,
	// which only costs a call. Groups have a larger table of their own, as they are asked about over minutes.
	pushedAt      [1 << 12]time.Duration
	groupPushedAt [1 << 16]time.Duration
	heads         heads
}

// New returns an index in which no loop follows anything.
func New() *Index {
	return &Index{origin: time.Now(), seed: maphash.MakeSeed(), loops: map[string]uint64{}}
}

// Follow has a loop given the pushes of a stream.
func (x *Index) Follow(loop int, stream string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.loops[stream] |= 1 << loop
}

// Unfollow is the reverse of Follow.
func (x *Index) Unfollow(loop int, stream string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if rest := x.loops[stream] &^ (1 << loop); rest != 0 {
		x.loops[stream] = rest
	} else {
		delete(x.loops, stream)
	}
}

// Route notes the arrival of a batch, and calls give for each of its pushes and each loop that follows the stream.
func (x *Index) Route(batch *state.PushBatch, give func(loop int, push *state.Push)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	now := time.Since(x.origin)
	for _, push := range batch.GetPushes() {
		if !push.GetEphemeral() {
			*x.lastPush(push.GetStream()) = now
		}
		for loops := x.loops[push.GetStream()]; loops != 0; loops &= loops - 1 {
			give(bits.TrailingZeros64(loops), push)
		}
	}
	for _, head := range batch.GetHeads() {
		*x.lastPush(head.GetStream()) = now
	}
}

// PushedSince reports whether an entry or a head of a stream may have arrived since a time. A loop that calls Follow and
// then this misses none.
func (x *Index) PushedSince(stream string, t time.Time) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return *x.lastPush(stream) >= t.Sub(x.origin)
}

func (x *Index) lastPush(stream string) *time.Duration {
	table := x.pushedAt[:]
	if strings.HasPrefix(stream, string(protocol.KindGroup)) {
		table = x.groupPushedAt[:]
	}
	return &table[maphash.String(x.seed, stream)&uint64(len(table)-1)]
}
