package load

import "slices"

// ledger is the record of one sender's messages, which are numbered from 0 and
// sent one after another, and of what one reader saw of them.
type ledger struct {
	acked []bool // by number; false if the send failed or has not returned
	seen  []int  // numbers in the order of arrival
}

// Faults counts the ways in which deliveries broke the promise.
type Faults struct {
	Lost      int // acknowledged, and never arrived
	Repeated  int // arrived again
	Reordered int // arrived after a later message of the same sender
	Invented  int // arrived, though never sent or not to this reader
}

func (f *Faults) add(g Faults) {
	f.Lost += g.Lost
	f.Repeated += g.Repeated
	f.Reordered += g.Reordered
	f.Invented += g.Invented
}

// audit compares the two sides. A message that was not acknowledged may or may
// not arrive, but if it does, the rules on repeats and order hold for it too.
func (l ledger) audit() Faults {
	var faults Faults
	missing := slices.Clone(l.acked)
	arrived := make([]bool, len(l.acked))
	highest := -1
	for _, n := range l.seen {
		switch {
		case n < 0 || n >= len(l.acked):
			faults.Invented++
			continue
		case arrived[n]:
			faults.Repeated++
		case n < highest:
			faults.Reordered++
		}
		arrived[n], missing[n] = true, false
		highest = max(highest, n)
	}
	for _, lost := range missing {
		if lost {
			faults.Lost++
		}
	}
	return faults
}
