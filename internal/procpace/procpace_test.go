package procpace

import "testing"

func TestOneProcessorAfterACalmSecondAndAllAtOnce(t *testing.T) {
	var p pacer
	for i, step := range []struct {
		cores   float64
		samples int
		single  bool
	}{
		{0.1, calmSamples - 1, false}, {0.5, 1, false}, {0.1, calmSamples - 1, false}, {0.1, 1, true},
		{0.5, 100, true}, {0.9, 1, false}, {0.5, 100, false}, {0, calmSamples, true},
	} {
		was, changes := p.single, 0
		for range step.samples {
			if p.next(step.cores) {
				changes++
			}
		}
		if p.single != step.single || (changes == 1) != (was != p.single) {
			t.Fatalf("after step %d, single is %t, with %d changes", i, p.single, changes)
		}
	}
}
