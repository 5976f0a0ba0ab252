// Package gcpace adjusts GOGC to a server's rate of allocation.
//
// Go collects when the heap has doubled. That suits neither tier: a busy StateServer has a few megabytes live and would
// collect dozens of times a second, and a quiet gateway would keep as much garbage as it has connections.
package gcpace

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	interval = 250 * time.Millisecond // between samples

	// The headroom is how much the heap may grow before the next collection. It is what the process allocates in
	// about spacing, and at least minPercent of the live heap. It is at most a tier's limit, or largePercent of a large heap.
	spacing      = time.Second
	minPercent   = 15
	largePercent = 35

	// runtimeFloor is the runtime's minimum heap target at GOGC=100. It applies however little is live.
	runtimeFloor = 4 << 20
)

// These are the tiers' limits on the headroom. A gateway's is lower, because connections that are made amid the garbage
// of TLS handshakes keep the pages that they share with it.
const (
	GatewayHeadroom     = 32 << 20
	StateServerHeadroom = 64 << 20
)

// Run paces the whole process's collector until ctx ends, unless GOGC is set.
func Run(ctx context.Context, maxHeadroom float64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	p := pacer{maxHeadroom: maxHeadroom}
	collected := make(chan struct{}, 1)
	signalAfterCollection(collected)
	for tick, last := time.Tick(interval), uint64(0); ; {
		var percent int
		var release bool
		select {
		case <-ctx.Done():
			return
		case <-tick:
			metrics.Read(samples)
			allocated := samples[0].Value.Uint64()
			percent, release = p.next(allocated-last, samples[1].Value.Uint64())
			last = allocated
		case <-collected:
			// GOGC is relative to the live heap, so fit it again after each collection: the percentage that gave 64 MiB
			// of headroom over a live heap of 4 MiB would give 400 MiB over one of 25.
			signalAfterCollection(collected)
			if metrics.Read(samples); p.percent > 0 {
				percent = p.fit(samples[1].Value.Uint64())
			}
		}
		if percent > 0 {
			debug.SetGCPercent(percent)
		}
		if release {
			debug.FreeOSMemory()
		}
	}
}

// signalAfterCollection sends on collected once the next collection has run. The channel must have room.
func signalAfterCollection(collected chan<- struct{}) {
	runtime.AddCleanup(new([16]byte), func(c chan<- struct{}) { c <- struct{}{} }, collected)
}

type pacer struct {
	maxHeadroom float64
	headroom    float64 // bytes; it rises at once and falls slowly
	peak        float64 // of headroom, since memory was last released
	percent     int
}

// next takes the bytes allocated in an interval and the live heap. It returns a new GOGC, or 0 for no change, and
// whether a burst has ended, so that its memory should be returned to the operating system.
func (p *pacer) next(allocated, live uint64) (percent int, release bool) {
	p.headroom = min(max(float64(allocated)*float64(spacing/interval), 0.9*p.headroom), max(p.maxHeadroom, float64(live)*largePercent/100))
	p.peak = max(p.peak, p.headroom)
	if release = p.peak > p.maxHeadroom/4 && p.headroom < p.peak/8; release {
		p.peak = 0
	}
	return p.fit(live), release
}

// fit returns the GOGC that gives a live heap its headroom, or 0 to leave it as it is.
func (p *pacer) fit(live uint64) int {
	// Setting GOGC stops the world, so a change of less than a quarter is skipped.
	percent := max(minPercent, int(100*p.headroom/float64(max(live, runtimeFloor))))
	if 4*percent < 5*p.percent && 4*p.percent < 5*percent {
		return 0
	}
	p.percent = percent
	return percent
}
