// Package keyrotation decides the steps by which processes go from one cluster key to another.
//
// A process proves the first of its keys and accepts them all. So a key is first added last, then moved first, and only
// then is the old one dropped. While every process has one list or the next, any two accept each other.
package keyrotation

import "slices"

// State is all that is remembered of the cluster key.
type State struct {
	// Wanted is the user's list of keys, and InUse the list that pods are given.
	Wanted, InUse []string
	// Previous is what InUse was, until every process is seen to have the new list.
	Previous []string
	// Next is the key that the spec's generation has asked for, until Wanted has become that key alone.
	Next string
	// Generation is the last of the spec's generations that was seen.
	Generation int64
}

// Done reports whether every process has the wanted keys, and no rotation is under way.
func (s State) Done() bool {
	return s.Previous == nil && s.Next == "" && slices.Equal(s.InUse, s.Wanted)
}

// Observation is what else the next step depends on.
type Observation struct {
	// Generation is the spec's, and NewKey a random key, in case that asks for one.
	Generation int64
	NewKey     string
	// Settled means that every process has InUse.
	Settled bool
	// Direct means that some pods read Wanted itself, as those of the first release's operator do. The others must then
	// follow it at once, whatever the order.
	Direct bool
}

// Next returns the state after one step. If Wanted changes, store that first.
func Next(s State, o Observation) State {
	if s.InUse == nil {
		return State{Wanted: s.Wanted, InUse: s.Wanted, Generation: o.Generation}
	}
	if o.Settled {
		s.Previous = nil
	}

	switch {
	case s.Next == "" && s.Generation != o.Generation:
		s.Next, s.Generation = o.NewKey, o.Generation
	case s.Next == "" || s.Previous != nil || !slices.Equal(s.InUse, s.Wanted):
	case slices.Equal(s.Wanted, []string{s.Next}):
		s.Next = ""
	default:
		s.Wanted = towards(s.Wanted, []string{s.Next}) // It takes steps too, for the pods that read it.
	}

	switch {
	case slices.Equal(s.InUse, s.Wanted):
	case o.Direct:
		s.Previous, s.InUse = s.InUse, s.Wanted
	case s.Previous == nil:
		s.Previous, s.InUse = s.InUse, towards(s.InUse, s.Wanted)
	}
	return s
}

// towards returns the list that is one safe step from have on the way to want.
func towards(have, want []string) []string {
	without := func(keys, others []string) []string {
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(others, key) })
	}
	switch missing := without(want, have); {
	case len(missing) > 0:
		return slices.Concat(have, missing)
	case have[0] != want[0]:
		return slices.Concat(want[:1], without(have, want[:1]))
	default:
		return want
	}
}
