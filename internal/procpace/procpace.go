// Package procpace runs a server on one processor for as long as that is plenty.
//
// A call passes through several goroutines. While a processor is idle, Go wakes a thread for each of those steps, which
// finds little to do and goes back to sleep. At a moderate load that is a quarter of a StateServer's CPU.
package procpace

import (
	"context"
	"os"
	"runtime"
	"time"
)

const (
	interval = 100 * time.Millisecond // between samples

	// The process gets all processors after one sample in which it used busyCores, and one again after calmSamples in a
	// row below calmCores.
	busyCores   = 0.6
	calmCores   = 0.45
	calmSamples = 10
)

// Run sets the whole process's GOMAXPROCS until ctx ends, unless the variable of that name is set.
func Run(ctx context.Context) {
	if os.Getenv("GOMAXPROCS") != "" || runtime.GOMAXPROCS(0) == 1 {
		return
	}
	defer runtime.SetDefaultGOMAXPROCS()
	var p pacer
	for tick, lastAt, last := time.Tick(interval), time.Now(), cpuTime(); last > 0; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		now, used := time.Now(), cpuTime()
		changed := p.next(float64(used-last) / float64(now.Sub(lastAt)))
		if lastAt, last = now, used; changed && p.single {
			runtime.GOMAXPROCS(1)
		} else if changed {
			runtime.SetDefaultGOMAXPROCS()
		}
	}
}

type pacer struct {
	single bool
	calm   int // samples in a row
}

// next takes the cores used in a sample, and reports whether single has changed.
func (p *pacer) next(cores float64) (changed bool) {
	if p.calm++; cores >= calmCores {
		p.calm = 0
	}
	single := p.calm >= calmSamples || p.single && cores < busyCores
	changed, p.single = single != p.single, single
	return changed
}
