package load

import (
	"fmt"
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Latency sums up a set of durations, in milliseconds. A percentile is rounded up by less than 1%.
type Latency struct {
	P50  float64 `json:"p50_ms"`
	P90  float64 `json:"p90_ms"`
	P99  float64 `json:"p99_ms"`
	P999 float64 `json:"p999_ms"`
	Max  float64 `json:"max_ms"`
}

// String gives the median, the 99th percentile and the maximum.
func (l Latency) String() string {
	return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms, max %.1f ms", l.P50, l.P99, l.Max)
}

// stepBits gives each power of two 128 buckets.
const stepBits = 7

// A Histogram counts durations in fixed memory, for any number of goroutines.
type Histogram struct {
	buckets [(64 - stepBits) << stepBits]atomic.Int64
	longest atomic.Int64
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	// Keep the top 8 bits: 1,003 ns is 250<<2 and a bit, so bucket 2*128+250.
	ns := max(int64(d), 0)
	shift := max(bits.Len64(uint64(ns))-stepBits-1, 0)
	h.buckets[shift<<stepBits+int(ns>>shift)].Add(1)
	for longest := h.longest.Load(); ns > longest && !h.longest.CompareAndSwap(longest, ns); {
		longest = h.longest.Load()
	}
}

// quantile returns a duration that the share q of those added do not exceed.
func (h *Histogram) quantile(q float64) time.Duration {
	var total int64
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	rank := int64(math.Ceil(q * float64(total)))
	for i := range h.buckets {
		if rank -= h.buckets[i].Load(); rank <= 0 {
			shift := max(i>>stepBits-1, 0)
			top := int64(i-shift<<stepBits+1)<<shift - 1
			return time.Duration(min(top, h.longest.Load()))
		}
	}
	return 0
}

// Summary returns the percentiles so far.
func (h *Histogram) Summary() Latency {
	if h.longest.Load() == 0 {
		return Latency{}
	}
	ms := func(q float64) float64 { return float64(h.quantile(q)) / float64(time.Millisecond) }
	return Latency{P50: ms(0.5), P90: ms(0.9), P99: ms(0.99), P999: ms(0.999), Max: ms(1)}
}
