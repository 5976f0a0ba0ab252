package keyrotation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSteps(t *testing.T) {
	for _, tt := range []struct {
		name, wanted string
		o            Observation
		want         []string
	}{
		{"nothing to do", "a", Observation{}, []string{"a"}},
		{"replaced in one step", "b", Observation{}, []string{"a", "a b", "b a", "b"}},
		{"put first without being added", "b a", Observation{}, []string{"a", "a b", "b a"}},
		{"a new generation", "a", Observation{Generation: 2, NewKey: "n"}, []string{"a", "a n", "n a", "n"}},
		{"the same, with pods that read the user's list", "a", Observation{Generation: 2, NewKey: "n", Direct: true}, []string{"a", "a n", "n a", "n"}},
		{"replaced under such pods", "b", Observation{Direct: true}, []string{"a", "b"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s, seen := State{Wanted: strings.Fields(tt.wanted), InUse: []string{"a"}}, []string{"a"}
			tt.o.Settled = true
			for range 10 {
				s = Next(s, tt.o)
				seen = append(seen, strings.Join(s.InUse, " "))
			}
			if diff := cmp.Diff(tt.want, slices.Compact(seen)); diff != "" || !s.Done() {
				t.Errorf("it ends as %+v, through (-want +got):\n%s", s, diff)
			}
		})
	}
}

// TestProcessesAlwaysAgree has processes read their keys at random times, while the user changes the key and the generation.
func TestProcessesAlwaysAgree(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, o := Next(State{Wanted: []string{"first"}}, Observation{}), Observation{}
		processes := [][]string{s.InUse, s.InUse, s.InUse}
		for step := range 400 {
			switch chance := random.IntN(40); {
			case step >= 100:
			case chance == 0:
				s.Wanted = []string{fmt.Sprint("user-", random.IntN(3))}
			case chance == 1:
				o.Generation++
			}
			processes[random.IntN(len(processes))] = s.InUse
			o.NewKey, o.Settled = fmt.Sprint("new-", step), !slices.ContainsFunc(processes, func(keys []string) bool { return !slices.Equal(keys, s.InUse) })
			s = Next(s, o)

			all := append(slices.Clone(processes), s.InUse) // A pod that starts now has the latter.
			for _, caller := range all {
				if slices.ContainsFunc(all, func(keys []string) bool { return !slices.Contains(keys, caller[0]) }) {
					t.Fatalf("seed %d: the processes have %q", seed, all)
				}
			}
		}
		if !s.Done() || s.Generation != o.Generation {
			t.Fatalf("seed %d: it ends as %+v", seed, s)
		}
	}
}
