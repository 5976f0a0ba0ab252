//go:build !linux

package procpace

import "time"

// cpuTime returns 0, so that Run leaves the processors alone.
func cpuTime() time.Duration { return 0 }
