package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// usage is what a process holds.
type usage struct {
	goroutines, descriptors float64
	heap, resident          float64 // MiB
}

func (u usage) String() string {
	return fmt.Sprintf("%.0f goroutines, %.0f descriptors, %.1f MiB of live heap, %.0f MiB resident", u.goroutines, u.descriptors, u.heap, u.resident)
}

func (u usage) plus(more usage) usage {
	return usage{u.goroutines + more.goroutines, u.descriptors + more.descriptors, u.heap + more.heap, u.resident}
}

// within reports whether u has grown by no more than slack. It leaves out resident memory, which Go gives back in its
// own time.
func (u usage) within(before, slack usage) bool {
	return u.goroutines <= before.goroutines+slack.goroutines &&
		u.descriptors <= before.descriptors+slack.descriptors && u.heap <= before.heap+slack.heap
}

// measure takes the least of a few samples, as gateways keep dialling the addresses that have no StateServer. It takes
// two collections to empty a sync.Pool.
func measure(t testing.TB, n rig.Node) usage {
	const mib = 1 << 20
	var least usage
	for i := range 3 {
		_, err := n.Get("/debug/pprof/heap?gc=1")
		testenv.Check(t, err)
		u := usage{
			n.Metric("go_goroutines"), n.Metric("process_open_fds"),
			n.Metric("go_memstats_heap_alloc_bytes") / mib, n.Metric("process_resident_memory_bytes") / mib,
		}
		if i > 0 {
			u = usage{min(u.goroutines, least.goroutines), min(u.descriptors, least.descriptors), min(u.heap, least.heap), u.resident}
		}
		least = u
	}
	return least
}

// watchResources notes what a process holds now. The function that it returns waits until a deadline for the process to
// be back there.
func watchResources(t testing.TB, name string, n rig.Node) func(slack usage, deadline time.Time) {
	before := measure(t, n)
	return func(slack usage, deadline time.Time) {
		after := measure(t, n)
		for ; !after.within(before, slack) && time.Now().Before(deadline); after = measure(t, n) {
			time.Sleep(time.Second)
		}
		t.Logf("%s before: %v", name, before)
		t.Logf("%s after:  %v", name, after)
		if !after.within(before, slack) {
			stacks, _ := n.Get("/debug/pprof/goroutine?debug=1")
			t.Errorf("the %s holds more than it may:\n%s", name, stacks)
		}
	}
}
