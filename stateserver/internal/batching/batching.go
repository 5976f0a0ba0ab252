// Package batching lets a batch form from work that is under way, without a timer.
package batching

import "runtime"

// maxYields bounds the wait under a steady load.
const maxYields = 8

// Settle yields to other goroutines until a queue has stopped growing. A single yield would let only some of the calls
// that arrived together catch up, and a second write costs as much as several calls.
func Settle[T any](queue chan T) {
	for range maxYields {
		before := len(queue)
		if runtime.Gosched(); len(queue) == before {
			return
		}
	}
}
