package rebalance

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

func TestRounds(t *testing.T) {
	const rate = 50
	random := rand.New(rand.NewPCG(1, 0))
	atRandom := func(counts []int, _ int) int { return random.IntN(len(counts)) }
	toEmptiest := func(counts []int, _ int) int { return slices.Index(counts, slices.Min(counts)) }
	backAgain := func(_ []int, from int) int { return from }
	for _, tt := range []struct {
		name               string
		counts             []int
		balancer           func(counts []int, from int) int
		maxMoves, emptiest int
	}{
		{"already even", []int{1000, 900, 820}, atRandom, 0, 820},
		{"too few to matter", []int{20, 0}, atRandom, 0, 0},
		{"one gateway", []int{1000}, atRandom, 0, 1000},
		{"a new node, and a random balancer", []int{3000, 3000, 3000, 0}, atRandom, 8500, 1850},
		{"a new node, and one that counts connections", []int{3000, 3000, 3000, 0}, toEmptiest, 2250, 1850},
		{"a balancer that never chooses the new node", []int{3000, 3000, 0}, backAgain, 6000, 0},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var round *v1alpha1.RebalanceStatus
			moves, start := 0, time.Unix(1_800_000_000, 9e8)
			for elapsed := time.Duration(0); elapsed < time.Hour; elapsed += 300 * time.Millisecond {
				var step Step
				round, step = Next(round, "set", tt.counts, rate, start.Add(elapsed))
				for range step.Connections {
					tt.counts[step.Gateway]--
					tt.counts[tt.balancer(tt.counts, step.Gateway)]++
				}
				if moves += step.Connections; float64(moves) > rate*(elapsed+Interval).Seconds() {
					t.Fatalf("%d moves after %v", moves, elapsed)
				}
			}
			if moves > tt.maxMoves || slices.Min(tt.counts) < tt.emptiest || round != nil && !round.Done {
				t.Errorf("%d moves left %v, and the round is %+v", moves, tt.counts, round)
			}
		})
	}
}

func TestOneRoundForEachSet(t *testing.T) {
	done, now := &v1alpha1.RebalanceStatus{Gateways: "a b", Moved: 500, Done: true}, time.Now()
	if _, step := Next(done, "a b", []int{0, 500}, 10, now); step != (Step{}) {
		t.Errorf("the same gateways get %+v", step)
	}
	if round, step := Next(done, "a b c", []int{250, 260, 0}, 10, now); step != (Step{1, 50}) || round.Moved != 50 {
		t.Errorf("a further gateway gets %+v, in the round %+v", step, round)
	}
}
