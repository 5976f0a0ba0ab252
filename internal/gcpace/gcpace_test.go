package gcpace

import "testing"

const maxHeadroom = StateServerHeadroom

func TestPacerFollowsTheLoad(t *testing.T) {
	const live = 16 << 20
	p := pacer{maxHeadroom: maxHeadroom}
	run := func(intervals int, allocated uint64) (changes, releases int) {
		for range intervals {
			percent, release := p.next(allocated, live)
			if percent > 0 {
				changes++
			}
			if release {
				releases++
			}
		}
		return changes, releases
	}

	if changes, releases := run(100, 100<<10); p.percent != minPercent || changes != 1 || releases != 0 {
		t.Errorf("quiet: %d percent, after %d changes and %d releases", p.percent, changes, releases)
	}
	if changes, releases := run(100, 1<<30); p.percent != 100*maxHeadroom/live || changes != 1 || releases != 0 {
		t.Errorf("busy: %d percent, after %d changes and %d releases", p.percent, changes, releases)
	}
	if _, releases := run(100, 100<<10); p.percent > minPercent*5/4 || releases != 1 {
		t.Errorf("quiet again: %d percent, after %d releases", p.percent, releases)
	}
}

func TestHeadroomDoesNotGrowWithTheLiveHeap(t *testing.T) {
	p := pacer{maxHeadroom: maxHeadroom}
	p.next(1<<30, runtimeFloor)
	const live = 8 * runtimeFloor
	if percent := p.fit(live); percent != 100*maxHeadroom/live {
		t.Errorf("got %d percent", percent)
	}
}

func TestABusyLargeHeapGetsMoreThanTheLimit(t *testing.T) {
	p := pacer{maxHeadroom: maxHeadroom}
	if percent, _ := p.next(1<<30, 100*maxHeadroom); percent != largePercent {
		t.Errorf("got %d percent", percent)
	}
}
